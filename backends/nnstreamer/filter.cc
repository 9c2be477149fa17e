#include "backends/nnstreamer/filter.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "backends/nnstreamer/common/accelerators.h"
#include "exec/spinner.h"

namespace nnmux::nnstreamer {
namespace {

constexpr const char* kChangeable[] = {"model",       "custom",       "accelerator",
                                       "inputlayout", "outputlayout", "suspend"};

std::string LayoutsText(const std::vector<uint32_t>& layouts) {
  return absl::StrJoin(layouts, ",",
                       [](std::string* text, uint32_t layout) { *text += kLayoutNames[layout]; });
}

}  // namespace

Filter::Filter(const Runtime& runtime, const nns_framework& framework, Settings settings,
               std::shared_ptr<ModelFolder> folder)
    : runtime_(runtime),
      framework_(framework),
      folder_(std::move(folder)),
      framework_name_(settings.framework),
      declared_inputs_(settings.inputs),
      output_format_(settings.outputs.format),
      is_dynamic_(settings.invoke_dynamic),
      copies_inputs_(settings.copies_inputs),
      settings_(std::move(settings)) {}

absl::StatusOr<std::unique_ptr<Filter>> Filter::Open(const Runtime& runtime,
                                                     const OpaqueModel& model) {
  NNMUX_ASSIGN_OR_RETURN(Settings settings, Settings::Of(model));
  NNMUX_ASSIGN_OR_RETURN(const nns_framework* const framework, runtime.Find(settings.framework));
  if (!settings.shared_key.empty()) NNMUX_RETURN_IF_ERROR(runtime.PrepareSharedModels());
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<ModelFolder> folder, ModelFolder::For(model, settings));
  std::unique_ptr<Filter> filter(new Filter(runtime, *framework, std::move(settings), folder));
  const std::lock_guard lock(folder->mutex());
  NNMUX_RETURN_IF_ERROR(filter->Reopen());
  filter->NoteUse();
  return filter;
}

Filter::~Filter() {
  {
    const std::lock_guard lock(folder_->mutex());
    is_ending_ = true;
    Close();
  }
  timer_changed_.Post();
  if (timer_.joinable()) timer_.join();
}

absl::Status Filter::Use(const TensorSpecs& inputs, absl::FunctionRef<absl::Status(Awake)> work) {
  const std::lock_guard lock(folder_->mutex());
  absl::Status status = Wake();
  if (status.ok()) status = Renegotiate(*plugin_, inputs, agreement_);
  if (status.ok()) status = work({*plugin_, agreement_, statistics_});
  NoteUse();
  return status;
}

absl::Status Filter::Wake() {
  if (is_suspended_ && plugin_->Resume() != 0) Close();
  is_suspended_ = false;
  return plugin_ != nullptr ? absl::OkStatus() : Reopen();
}

absl::Status Filter::Reopen() {
  Close();
  NNMUX_ASSIGN_OR_RETURN(plugin_, SubPlugin::Open(framework_, settings_, *folder_));
  const absl::Status status = Agree();
  if (!status.ok()) Close();
  return status;
}

absl::Status Filter::Agree() {
  NNMUX_ASSIGN_OR_RETURN(Negotiated now, Negotiate(*plugin_, settings_));
  if (first_.ports.inputs.empty()) first_ = now;
  if (!HaveSamePorts(now, first_)) {
    return absl::FailedPreconditionError(
        Cat("the model's ports would change, to inputs ", ToString(now.agreement.inputs),
            " and outputs ", ToString(now.agreement.outputs), "; edit its settings file instead"));
  }
  agreement_ = std::move(now.agreement);
  Inspect();
  return absl::OkStatus();
}

void Filter::Close() {
  plugin_.reset();
  is_suspended_ = false;
}

void Filter::Suspend() {
  if (plugin_ == nullptr || is_suspended_) return;
  is_suspended_ = plugin_->Suspend() == 0;
  if (!is_suspended_) Close();
}

void Filter::NoteUse() {
  if (settings_.suspend_ms == 0) return;
  last_use_ns_ = SteadyNanoseconds();
  if (!timer_.joinable()) timer_ = std::thread([this] { SuspendWhenIdle(); });
  if (!std::exchange(is_timing_, true)) timer_changed_.Post();
}

void Filter::SuspendWhenIdle() {
  for (int64_t deadline = kNever;;) {
    timer_changed_.Wait(deadline);
    const std::lock_guard lock(folder_->mutex());
    if (is_ending_) return;
    deadline = last_use_ns_ + int64_t{settings_.suspend_ms} * 1'000'000;
    if (SteadyNanoseconds() < deadline) continue;
    if (settings_.suspend_ms != 0) Suspend();
    is_timing_ = false;
    deadline = kNever;
  }
}

absl::StatusOr<Properties> Filter::Manage(const Properties& changes) {
  const std::lock_guard lock(folder_->mutex());
  if (!changes.empty()) {
    const absl::Status status = Change(changes);
    is_timing_ = false;  // The time may be shorter now.
    NoteUse();
    NNMUX_RETURN_IF_ERROR(status);
  }
  return Report();
}

absl::Status Filter::Change(const Properties& changes) {
  Settings wanted = settings_;
  for (const auto& [key, value] : changes) {
    NNMUX_RETURN_IF_ERROR(wanted.Set(key, value));
    if (std::ranges::count(kChangeable, key) == 0) {
      return absl::FailedPreconditionError(
          Cat(Quoted(key), " could alter the model's ports; edit its settings file instead"));
    }
  }
  // A reload would reach the sharers too, whose ports nothing checks.
  if (wanted.models != settings_.models && !settings_.shared_key.empty()) {
    return absl::FailedPreconditionError(
        "'model' cannot change while it is shared; edit its settings file instead");
  }
  NNMUX_RETURN_IF_ERROR(Wake());
  // Back to the tensors that the ports will be compared on.
  if (!first_.agreement.inputs.empty()) {
    NNMUX_RETURN_IF_ERROR(Renegotiate(*plugin_, first_.agreement.inputs, agreement_));
  }
  const Settings before = std::exchange(settings_, wanted);
  absl::Status status;
  bool is_touched = false;
  bool must_reopen = false;
  for (const auto& [key, value] : changes) {
    if (key == "suspend") continue;
    const absl::StatusOr<bool> is_handled = SendChange(key, wanted);
    status = is_handled.status();
    if (!status.ok()) break;
    is_touched |= *is_handled;
    must_reopen |= !*is_handled;
  }
  if (status.ok() && (is_touched || must_reopen)) {
    status = must_reopen ? Reopen() : Agree();
    is_touched = true;
  }
  if (status.ok()) {
    plugin_->properties().suspend_ms = settings_.suspend_ms;
    return status;
  }
  settings_ = before;
  if (is_touched) Reopen().IgnoreError();  // The next run tries again, and reports it.
  return status;
}

absl::StatusOr<bool> Filter::SendChange(const std::string& key, const Settings& wanted) {
  int result = 0;
  if (key == "model") {
    NNMUX_RETURN_IF_ERROR(plugin_->CheckModels(wanted.models));
    result = plugin_->Reload(wanted.models);
  } else if (key == "custom") {
    result = plugin_->SetCustom(*wanted.custom);
  } else if (key == "accelerator") {
    NNMUX_RETURN_IF_ERROR(plugin_->CheckAccelerator(*wanted.accelerator));
    result = plugin_->SetAccelerator(*wanted.accelerator);
  } else {
    const bool of_inputs = key == "inputlayout";
    result = plugin_->SetLayouts(of_inputs, (of_inputs ? wanted.inputs : wanted.outputs).layouts);
  }
  if (result != 0 && result != -ENOENT) return FailureOf(Cat("changing ", Quoted(key)), result);
  return result == 0;
}

void Filter::Inspect() {
  std::vector<const char*> available = AcceleratorNames();
  std::erase_if(available,
                [&](const char* name) { return !plugin_->IsAvailable(AcceleratorNamed(name)); });
  inspected_ = {{"api", plugin_->is_v1() ? "V1" : "V0"},
                {"accelerators_available", absl::StrJoin(available, ",")}};
  const char* const name = plugin_->info().name;
  for (const auto& [key, text] :
       runtime_.CustomProperties(name != nullptr ? name : framework_name_))
    inspected_.emplace_back(Cat("custom.", key), text);
}

Properties Filter::Report() const {
  const bool is_awake = plugin_ != nullptr && !is_suspended_;
  Properties report = {{"framework", framework_name_},
                       {"state", is_awake        ? "open"
                                 : is_suspended_ ? "suspended"
                                                 : "closed"},
                       {"model", absl::StrJoin(settings_.models, ",")},
                       {"custom", settings_.custom.value_or("")},
                       {"accelerator", settings_.accelerator.value_or("")},
                       {"inputlayout", LayoutsText(settings_.inputs.layouts)},
                       {"outputlayout", LayoutsText(settings_.outputs.layouts)},
                       {"shared-tensor-filter-key", settings_.shared_key},
                       {"suspend", settings_.suspend_ms == 0 ? "" : Cat(settings_.suspend_ms)}};
  report.insert(report.end(), inspected_.begin(), inspected_.end());
  std::erase_if(report, [](const auto& property) { return property.second.empty(); });
  statistics_.Report(report);
  if (const nns_statistics* const own = is_awake ? plugin_->info().statistics : nullptr) {
    report.insert(report.end(), {{"framework_runs", Cat(own->runs)},
                                 {"framework_run_us", Cat(own->run_us)},
                                 {"framework_overhead_us", Cat(own->overhead_us)}});
  }
  return report;
}

}  // namespace nnmux::nnstreamer
