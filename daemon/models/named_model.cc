#include "daemon/models/named_model.h"

#include <algorithm>
#include <thread>

#include "daemon/devices/devices.h"
#include "daemon/log.h"
#include "daemon/models/lock_all.h"
#include "daemon/models/model_keeper.h"
#include "daemon/models/model_proxy.h"
#include "daemon/models/named_models.h"
#include "daemon/models/stand_in.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// A version cannot be suspended while a shape is being planned for it, which takes milliseconds.
constexpr auto kSuspendRetry = 1ms;
constexpr int kSuspendTries = 2000;

constexpr size_t kDigestLogged = 12;

void LogModel(Severity severity, const std::string& name, std::string_view text) {
  Log(severity, Cat("model ", Quoted(name), ": ", Printable(text)));
}

}  // namespace

NamedModel::NamedModel(std::string name, ModelStore& store, FolderWatcher& watcher,
                       std::function<void()> on_new_files)
    : store_(store),
      watcher_(watcher),
      on_new_files_(std::move(on_new_files)),
      history_(new ModelHistory{std::move(name)}) {}

NamedModel::Report NamedModel::report() const {
  std::unique_lock lock(mutex_);
  Report report{.source = source_.value_or(ModelSource()), .pinned = IsPinned(), .error = error_};
  report.source.settings = settings_;
  const std::shared_ptr<ModelVersion> version = version_;
  if (version != nullptr || source_) report.file = version != nullptr ? file_ : source_->files[0];
  const std::vector<std::shared_ptr<ModelProxy>> holders = LockAll(holders_);
  lock.unlock();

  if (version != nullptr) report.model = store_.Serve(version, history_, nullptr);
  report.holders = holders.size();
  for (const auto& holder : holders) report.outdated += holder->version() != version ? 1 : 0;
  return report;
}

ModelFile NamedModel::ChosenFile(const Report& report) const {
  const std::vector<ModelFile>& files = report.source.files;
  if (report.model != nullptr || std::ranges::all_of(files, [&](const ModelFile& file) {
        return file.format == report.file.format;
      })) {
    return report.file;
  }
  const absl::StatusOr<DeviceChoice> choice =
      store_.devices().Choose(report.source.settings.device, /*owner=*/"");
  return choice.ok() ? InOrderOfPreference(files, *choice)[0] : report.file;
}

bool NamedModel::is_in_folder() const {
  const std::lock_guard lock(mutex_);
  return source_.has_value();
}

bool NamedModel::is_held() const {
  const std::lock_guard lock(mutex_);
  return std::any_of(holders_.begin(), holders_.end(),
                     [](const auto& holder) { return !holder.expired(); });
}

std::set<fs::path> NamedModel::files_read() const {
  const std::lock_guard lock(mutex_);
  std::set<fs::path> paths;
  for (const auto& [path, stamp] : stamps_) paths.insert(path);
  return paths;
}

void NamedModel::Update(std::optional<ModelSource> source) {
  const std::lock_guard lock(mutex_);
  const bool is_new = source != source_;
  source_ = std::move(source);
  if (!source_) return Retire();
  if (!source_->problem.ok()) {
    tried_.reset();
    return SetError(source_->problem);
  }
  if (is_new) {
    if (source_->settings.pinned != settings_.pinned) pin_override_.reset();
    settings_ = source_->settings;
    protocol_ = std::make_shared<ProtocolSettings>(settings_.protocol);
    if (version_ == nullptr) error_ = absl::OkStatus();
    ApplyRetention();
  }
  const bool is_wanted = version_ != nullptr || !stamps_.empty() || !holders_.empty() ||
                         settings_.preload || IsPinned();
  if (!is_wanted || std::exchange(is_refresh_posted_, true)) return;
  store_.side_threads().Post(
      nullptr, [self = shared_from_this()] { self->Refresh(Urge::kIfChanged).IgnoreError(); });
}

absl::StatusOr<std::shared_ptr<const CompiledModel>> NamedModel::Get(
    std::shared_ptr<TimeAccount> payer) {
  NNMUX_ASSIGN_OR_RETURN(Served served, Serve(std::move(payer)));
  return std::move(served.model);
}

absl::StatusOr<NamedModel::Served> NamedModel::Serve(std::shared_ptr<TimeAccount> payer) {
  std::unique_lock lock(mutex_);
  if (version_ == nullptr) {
    lock.unlock();
    const absl::Status status = RefreshFor(payer, Urge::kIfUnloaded);
    lock.lock();
    // An older version may serve in spite of an error.
    if (version_ == nullptr) return status.ok() ? NamedModels::Unknown(name()) : status;
  }
  auto model = store_.Serve(version_, history_, std::move(payer));
  std::erase_if(holders_, [](const auto& holder) { return holder.expired(); });
  holders_.push_back(model->proxy);
  return Served{std::move(model), file_.version, protocol_};
}

absl::StatusOr<std::shared_ptr<const CompiledModel>> NamedModel::LoadElsewhere(
    std::shared_ptr<const CompiledModel> named, const DeviceChoice& choice,
    std::shared_ptr<TimeAccount> payer) {
  const Report now = report();
  std::vector<ModelFile> files = now.source.files;
  std::erase_if(files, [&](const ModelFile& file) {
    return file.version != now.file.version || file.format == &kNnstreamerFormat;
  });
  const bool takes_any = choice.is_auto && choice.backends.size() == 1 && !choice.intermediates;
  if (!takes_any) files = InOrderOfPreference(std::move(files), choice);
  if (takes_any || files.empty() || files[0].format == now.file.format ||
      named->device == choice.backends[0]) {
    return store_.LoadElsewhere(std::move(named), choice, std::move(payer));
  }
  NNMUX_RETURN_IF_ERROR(now.source.problem);
  const ModelFile& file = files[0];
  ModelReader reader(&watcher_);
  NNMUX_ASSIGN_OR_RETURN(ModelFiles copied, reader.Read(file));
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const CompiledModel> loaded,
                         store_.Load(std::move(copied), choice, reader.WeightsOf(file), payer));
  absl::Status status;
  store_.side_threads().Run(std::move(payer),
                            [&] { status = CheckStandIn(*loaded, file, now.source.files); });
  NNMUX_RETURN_IF_ERROR(status);
  return loaded;
}

absl::StatusOr<Properties> NamedModel::Manage(const Properties& changes,
                                              std::shared_ptr<TimeAccount> payer) {
  if (!changes.empty()) NNMUX_RETURN_IF_ERROR(Get(payer).status());
  std::unique_lock lock(mutex_);
  const std::shared_ptr<ModelVersion> version = version_;
  lock.unlock();
  absl::StatusOr<Properties> properties = Properties();
  if (version != nullptr) {
    store_.side_threads().Run(std::move(payer),
                              [&] { properties = version->Manage(changes, *history_); });
  }
  return properties;
}

absl::Status NamedModel::Reload(std::shared_ptr<TimeAccount> payer) {
  return RefreshFor(std::move(payer), Urge::kAlways);
}

absl::Status NamedModel::Pin(bool pinned, std::shared_ptr<TimeAccount> payer) {
  if (pinned) NNMUX_RETURN_IF_ERROR(Get(payer).status());
  {
    const std::lock_guard lock(mutex_);
    pin_override_ = pinned;
    ApplyRetention();
  }
  return pinned ? RefreshFor(std::move(payer), Urge::kIfUnloaded) : absl::OkStatus();
}

absl::Status NamedModel::Suspend() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<ModelVersion> version = version_;
  lock.unlock();
  if (version == nullptr) return absl::OkStatus();
  absl::Status status;
  for (int tries = 0; tries < kSuspendTries; ++tries) {
    status = version->Suspend(/*only_if_idle=*/false);
    if (!absl::IsUnavailable(status)) break;
    std::this_thread::sleep_for(kSuspendRetry);
  }
  if (!status.ok()) {
    return absl::FailedPreconditionError(
        Cat("model ", Quoted(name()), " cannot be suspended: ", status.message()));
  }
  store_.keeper().reaper().Flush();
  return absl::OkStatus();
}

std::vector<ModelFile> NamedModel::InOrderOfPreference(std::vector<ModelFile> files,
                                                       const DeviceChoice& choice) const {
  constexpr size_t kUnusable = SIZE_MAX;
  std::map<const VendorFormat*, size_t> ranks;
  for (const ModelFile& file : files) {
    if (!ranks.contains(file.format))
      ranks[file.format] = store_.devices().Rank(file.format, choice).value_or(kUnusable);
  }
  std::ranges::stable_sort(files, [&](const ModelFile& a, const ModelFile& b) {
    return a.version != b.version ? a.version > b.version : ranks[a.format] < ranks[b.format];
  });
  const auto is_needless = [&](const ModelFile& before, const ModelFile& file) {
    return file.version == before.version && ranks[file.format] == kUnusable;
  };
  files.erase(std::unique(files.begin(), files.end(), is_needless), files.end());
  return files;
}

absl::Status NamedModel::RefreshFor(std::shared_ptr<TimeAccount> payer, Urge urge) {
  absl::Status status;
  store_.side_threads().Run(std::move(payer), [&] { status = Refresh(urge); });
  return WithContext(status, Cat("model ", Quoted(name())));
}

absl::Status NamedModel::Refresh(Urge urge) {
  const std::lock_guard loading(loading_);
  std::unique_lock lock(mutex_);
  if (urge == Urge::kIfChanged) is_refresh_posted_ = false;
  lock.unlock();
  absl::Status status;
  if (NeedsLoad(urge)) {
    const std::set<fs::path> files = files_read();
    status = LoadBest(urge);
    if (files_read() != files) on_new_files_();
  }
  lock.lock();
  const std::shared_ptr<ModelVersion> pinned = IsPinned() ? version_ : nullptr;
  lock.unlock();
  if (pinned != nullptr) status.Update(pinned->Wake(*history_).status());
  return status;
}

bool NamedModel::NeedsLoad(Urge urge) const {
  std::unique_lock lock(mutex_);
  if (urge == Urge::kIfUnloaded) return version_ == nullptr;
  if (urge == Urge::kAlways || tried_ != source_) return true;
  const FileStamps stamps = stamps_;
  lock.unlock();
  return std::any_of(stamps.begin(), stamps.end(),
                     [](const auto& entry) { return StampOf(entry.first) != entry.second; });
}

// Tries the versions from the highest down, but none below the one that serves.
absl::Status NamedModel::LoadBest(Urge urge) {
  std::unique_lock lock(mutex_);
  if (!source_) return absl::NotFoundError("it has left the models folder");
  const ModelSource source = *source_;
  const fs::path serving = version_ != nullptr ? file_.path : fs::path();
  lock.unlock();
  NNMUX_RETURN_IF_ERROR(source.problem);

  const absl::StatusOr<DeviceChoice> choice =
      store_.devices().Choose(source.settings.device, /*owner=*/"");
  absl::Status error = choice.status();
  ModelReader reader(urge == Urge::kAlways ? nullptr : &watcher_);
  bool is_unfinished = false;
  for (const ModelFile& file :
       choice.ok() ? InOrderOfPreference(source.files, *choice) : std::vector<ModelFile>()) {
    const auto version = LoadFile(file, *choice, reader);
    absl::Status status =
        version.ok() ? CheckStandIn((*version)->interface(), file, source.files) : version.status();
    if (status.ok()) status = Publish(*version, file);
    error.Update(status);
    is_unfinished |= absl::IsAborted(status);
    if (status.ok() || file.path == serving) break;
  }

  lock.lock();
  if (!source_) return error;
  tried_ = is_unfinished ? std::nullopt : std::optional(source);
  stamps_ = reader.stamps();
  SetError(source_->problem.ok() ? error : source_->problem);
  return error;
}

absl::StatusOr<std::shared_ptr<ModelVersion>> NamedModel::LoadFile(const ModelFile& file,
                                                                   const DeviceChoice& choice,
                                                                   ModelReader& reader) {
  NNMUX_ASSIGN_OR_RETURN(ModelFiles files, reader.Read(file));
  auto version = store_.LoadVersion(std::move(files), choice, reader.WeightsOf(file));
  if (!version.ok()) return WithContext(version.status(), file.label);
  return version;
}

absl::Status NamedModel::Publish(const std::shared_ptr<ModelVersion>& version,
                                 const ModelFile& file) {
  std::unique_lock lock(mutex_);
  if (version == version_) {
    file_ = file;
    return absl::OkStatus();
  }
  lock.unlock();
  // The store may have had it already, suspended.
  NNMUX_ASSIGN_OR_RETURN(const ModelVersion::Awake awake, version->Wake(*history_));
  lock.lock();
  if (!source_) return absl::OkStatus();
  const std::shared_ptr<ModelVersion> previous = std::exchange(version_, version);
  file_ = file;
  ApplyRetention();
  const std::vector<std::shared_ptr<ModelProxy>> holders = LockAll(holders_);
  lock.unlock();

  size_t outdated = 0;
  for (const auto& holder : holders) outdated += holder->MoveTo(version, *awake) ? 0 : 1;
  ModelCounts& counts = store_.keeper().counts();
  ++(previous != nullptr ? counts.reloads : counts.loads);
  if (previous != nullptr) {
    previous->SetRetention(name(), std::nullopt);
    ++history_->reloads;
  }
  std::string news =
      Cat("serving ", file.label, " (", version->interface().digest.substr(0, kDigestLogged), ")");
  if (outdated > 0) {
    news += Cat("; its ports or shapes differ, so ", outdated,
                " of its holders keep an older version until they load it again");
  }
  LogModel(Severity::kInfo, name(), news);
  return absl::OkStatus();
}

void NamedModel::ApplyRetention() {
  if (version_ == nullptr) return;
  version_->SetRetention(name(), Retention{IsPinned(), settings_.idle_timeout});
}

void NamedModel::SetError(const absl::Status& error) {
  if (std::exchange(error_, error) == error || error.ok()) return;
  ModelCounts& counts = store_.keeper().counts();
  ++(version_ != nullptr ? counts.failed_reloads : counts.failed_loads);
  LogModel(Severity::kError, name(),
           Cat(error.message(), version_ != nullptr ? "; the last good version serves" : ""));
}

void NamedModel::Retire() {
  tried_.reset();
  stamps_.clear();
  error_ = absl::OkStatus();
  if (version_ == nullptr) return;
  version_->SetRetention(name(), std::nullopt);
  store_.keeper().reaper().Drop(std::exchange(version_, nullptr));
  LogModel(Severity::kInfo, name(), "it has left the models folder");
}

}  // namespace nnmux
