#include "backends/nnstreamer/sub_plugin.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "backends/nnstreamer/common/accelerators.h"

namespace nnmux::nnstreamer {
namespace {

// NNStreamer lets some of a C++ sub-plugin's exceptions through.
template <typename Function, typename... Arguments>
int Call(Function* function, Arguments... arguments) try {
  return function != nullptr ? function(arguments...) : -ENOENT;
} catch (const std::exception& error) {
  std::fprintf(stderr, "a sub-plugin threw: %s\n", error.what());
  return -EINVAL;
}

void AssignSide(nns_side& side, const TensorSpecs& tensors) {
  Assign(side.info, tensors);
  for (size_t index = 0; index < tensors.size(); ++index)
    side.ranks[index] = tensors[index].shape.size();
}

void Declare(nns_side& side, const SideSettings& settings) {
  Init(side.info);
  AssignSide(side, DeclaredTensors(settings, settings.count()));
  std::ranges::copy(settings.layouts, side.layouts);
}

}  // namespace

absl::Status FailureOf(std::string_view what, int result) {
  // -1 seldom means EPERM.
  const std::string cause = result < -1 && result > -EHWPOISON
                                ? Cat(std::generic_category().message(-result), " (", result, ")")
                                : Cat("it returned ", result);
  return absl::Status(
      result == -ENOMEM ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInvalidArgument,
      Cat(what, " failed: ", cause, "; the daemon's log has what it printed"));
}

TensorSpecs DeclaredTensors(const SideSettings& side, size_t count) {
  TensorSpecs tensors(count);
  for (size_t index = 0; index < count; ++index) {
    if (index < side.names.size()) tensors[index].name = side.names[index];
    if (index < side.types.size()) tensors[index].type = side.types[index];
    if (index < side.extents.size()) tensors[index].shape = side.extents[index].sample;
  }
  return tensors;
}

SubPlugin::SubPlugin(const nns_framework& framework, const Settings& settings,
                     const ModelFolder& folder)
    : framework_(framework),
      folder_(folder),
      name_(settings.framework),
      files_(PathsOf(settings.models)),
      custom_(settings.custom),
      accelerator_(settings.accelerator),
      shared_key_(settings.shared_key.empty() ? "" : folder.KeyFor(settings.shared_key)) {
  Declare(properties_.inputs, settings.inputs);
  Declare(properties_.outputs, settings.outputs);
  properties_.invoke_dynamic = settings.invoke_dynamic;
  properties_.suspend_ms = settings.suspend_ms;
  PointAtMembers();
}

absl::StatusOr<std::unique_ptr<SubPlugin>> SubPlugin::Open(const nns_framework& framework,
                                                           const Settings& settings,
                                                           const ModelFolder& folder) {
  std::unique_ptr<SubPlugin> plugin(new SubPlugin(framework, settings, folder));
  if (const int result = plugin->Describe()) return FailureOf("describing the sub-plugin", result);
  NNMUX_RETURN_IF_ERROR(plugin->CheckModels(settings.models));
  if (settings.accelerator && plugin->is_v1()) plugin->hw_ = plugin->Resolve(*settings.accelerator);
  plugin->PointAtMembers();
  if (framework.open != nullptr) {
    const int result = Call(framework.open, &plugin->properties_, &plugin->state_);
    if (result < 0) return FailureOf(Cat("opening it with ", Quoted(settings.framework)), result);
  }
  plugin->properties_.opened = 1;
  if (const int result = plugin->Describe()) return FailureOf("describing the sub-plugin", result);
  if (settings.accelerator) NNMUX_RETURN_IF_ERROR(plugin->CheckAccelerator(*settings.accelerator));
  return plugin;
}

SubPlugin::~SubPlugin() {
  if (properties_.opened && framework_.close != nullptr) framework_.close(&properties_, &state_);
  Free(properties_.inputs.info);
  Free(properties_.outputs.info);
}

// Once the model is open, the answer may depend on it.
int SubPlugin::Describe() {
  if (is_v1()) return Call(framework_.v1.describe, &framework_, &properties_, state_, &info_);
  const nns_v0& v0 = framework_.v0;
  info_ = {.name = v0.name,
           .allocates_outputs = v0.allocates_outputs,
           .runs_without_model = v0.runs_without_model,
           .wants_paths_verified = v0.wants_paths_verified,
           .statistics = v0.statistics};
  return 0;
}

void SubPlugin::PointAtMembers() {
  properties_.framework = name_.c_str();
  properties_.file_count = static_cast<int>(files_.paths.size());
  properties_.files = files_.paths.empty() ? nullptr : files_.pointers.data();
  properties_.custom = custom_ ? custom_->c_str() : nullptr;
  properties_.accelerator = accelerator_ ? accelerator_->c_str() : nullptr;
  properties_.hw_count = static_cast<int>(hw_.size());
  properties_.hw = hw_.empty() ? nullptr : hw_.data();
  properties_.shared_key = shared_key_.empty() ? nullptr : shared_key_.data();
}

SubPlugin::Paths SubPlugin::PathsOf(const std::vector<std::string>& models) const {
  Paths files;
  for (const std::string& name : models) files.paths.push_back(folder_.Resolve(name));
  for (const std::string& path : files.paths) files.pointers.push_back(path.c_str());
  files.pointers.push_back(nullptr);  // Some take the list for a GLib string vector.
  return files;
}

absl::Status SubPlugin::CheckModels(const std::vector<std::string>& models) const {
  if (info_.runs_without_model) return absl::OkStatus();
  if (models.empty()) return Invalid(Quoted(name_), " needs a model, but 'files' names none");
  for (const std::string& name : models) {
    std::error_code ignored;
    if (info_.wants_paths_verified &&
        !std::filesystem::is_regular_file(folder_.Resolve(name), ignored)) {
      return Invalid("'model': ", Quoted(name),
                     " is neither one of 'files' nor a regular file that the worker can see");
    }
  }
  return absl::OkStatus();
}

void SubPlugin::GetTensors(nns_tensors_info& inputs, nns_tensors_info& outputs) {
  if (!is_v1()) {
    if (Call(framework_.v0.get_inputs, &properties_, &state_, &inputs) != 0) Free(inputs);
    if (Call(framework_.v0.get_outputs, &properties_, &state_, &outputs) != 0) Free(outputs);
  } else if (Call(framework_.v1.tensors, &framework_, &properties_, state_, NNS_GET_TENSORS,
                  &inputs, &outputs) != 0) {
    Free(inputs);
    Free(outputs);
  }
}

int SubPlugin::SetInputs(nns_tensors_info& inputs, nns_tensors_info& outputs) {
  return is_v1() ? Call(framework_.v1.tensors, &framework_, &properties_, state_, NNS_SET_INPUTS,
                        &inputs, &outputs)
                 : Call(framework_.v0.set_inputs, &properties_, &state_, &inputs, &outputs);
}

void SubPlugin::Publish(const TensorSpecs& inputs, const TensorSpecs& outputs) {
  AssignSide(properties_.inputs, inputs);
  AssignSide(properties_.outputs, outputs);
  properties_.inputs_configured = properties_.outputs_configured = 1;
}

int SubPlugin::Invoke(const nns_memory* inputs, nns_memory* outputs) {
  return is_v1() ? Call(framework_.v1.invoke, &framework_, &properties_, state_, inputs, outputs)
                 : Call(framework_.v0.invoke, &properties_, &state_, inputs, outputs);
}

bool SubPlugin::AllocatesOutputs() {
  if (properties_.invoke_dynamic) return true;
  if (!info_.allocates_outputs) return false;
  return is_v1() || !framework_.v0.check_allocates ||
         Call(framework_.v0.check_allocates, &state_) == 0;
}

void SubPlugin::Destroy(void* output) {
  if (!is_v1() && framework_.v0.destroy != nullptr) return framework_.v0.destroy(&state_, output);
  nns_event event{};
  event.destroyed = output;
  if (!is_v1() || Send(NNS_DESTROY_NOTIFY, event) == -ENOENT) std::free(output);
}

int SubPlugin::Send(int kind, nns_event event) {
  return is_v1() ? Call(framework_.v1.handle_event, &framework_, &properties_, state_, kind, &event)
                 : Call(framework_.v0.handle_event, kind, &event);
}

// V0 finds the new files in the properties, and V1 in the event.
int SubPlugin::Reload(const std::vector<std::string>& models) {
  Paths files = PathsOf(models);
  nns_event event{};
  event.reload = {files.pointers.data(), static_cast<int>(files.paths.size())};
  int result = is_v1() ? Send(NNS_RELOAD_MODEL, event) : 0;
  std::swap(files, files_);
  PointAtMembers();
  if (!is_v1()) result = Call(framework_.v0.reload, &properties_, &state_);
  if (result != 0) std::swap(files, files_);
  PointAtMembers();
  return result != 0 ? result : Describe();
}

// V0's handler is not told which instance is meant, so it gets none of the next three.
int SubPlugin::SetCustom(const std::string& custom) {
  nns_event event{};
  event.custom = custom.c_str();
  if (const int result = is_v1() ? Send(NNS_SET_CUSTOM, event) : -ENOENT) return result;
  custom_ = custom;
  PointAtMembers();
  return 0;
}

int SubPlugin::SetAccelerator(const std::string& accelerator) {
  std::vector<nns_hw> hw = Resolve(accelerator);
  nns_event event{};
  event.accelerator = {hw.data(), static_cast<int>(hw.size())};
  if (const int result = is_v1() ? Send(NNS_SET_ACCELERATOR, event) : -ENOENT) return result;
  hw_ = std::move(hw);
  accelerator_ = accelerator;
  PointAtMembers();
  return 0;
}

int SubPlugin::SetLayouts(bool of_inputs, const std::vector<uint32_t>& layouts) {
  nns_side& side = of_inputs ? properties_.inputs : properties_.outputs;
  nns_event event{};
  event.side.info = &side.info;
  std::ranges::copy(layouts, event.side.layouts);
  const int kind = of_inputs ? NNS_SET_INPUT_PROPERTIES : NNS_SET_OUTPUT_PROPERTIES;
  if (const int result = is_v1() ? Send(kind, event) : -ENOENT) return result;
  std::ranges::copy(event.side.layouts, side.layouts);
  return 0;
}

std::vector<nns_hw> SubPlugin::Resolve(const std::string& accelerator) const {
  if (info_.hw == nullptr || info_.hw_count <= 0) return {};
  std::vector<const char*> offered(info_.hw_count);
  std::transform(info_.hw, info_.hw + info_.hw_count, offered.begin(), AcceleratorName);
  std::vector<nns_hw> wanted = ParseAccelerators(accelerator.c_str(), offered);
  for (nns_hw& hw : wanted) {
    if (hw == NNS_HW_AUTO || hw == NNS_HW_DEFAULT) {
      hw = hw == NNS_HW_AUTO ? info_.hw_for_auto : info_.hw_for_default;
    }
    if (hw < 0) hw = info_.hw[0];
  }
  return wanted;
}

bool SubPlugin::IsAvailable(nns_hw hw) {
  const bool is_offered = is_v1() ? info_.hw != nullptr && info_.hw_count > 0 &&
                                        std::count(info_.hw, info_.hw + info_.hw_count, hw) > 0
                                  : Call(framework_.v0.check_availability, hw) == 0;
  if (!is_offered || !custom_) return is_offered;
  // Custom properties may rule one out.
  nns_event event{};
  event.availability = {hw, custom_->c_str()};
  const int result = Send(NNS_CHECK_AVAILABILITY, event);
  return result == 0 || result == -ENOENT;
}

absl::Status SubPlugin::CheckAccelerator(const std::string& accelerator) {
  for (const nns_hw hw : ParseAccelerators(accelerator.c_str(), AcceleratorNames())) {
    const nns_hw family = hw & NNS_HW_FAMILY;
    if (family == 0 || family == NNS_HW_CPU || IsAvailable(hw) || IsAvailable(family)) {
      return absl::OkStatus();
    }
  }
  return Unsupported("'accelerator': ", Quoted(name_), " has none of the devices in ",
                     Quoted(accelerator), "; add 'cpu' or 'auto' to let it fall back");
}

}  // namespace nnmux::nnstreamer
