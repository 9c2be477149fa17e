#include "daemon/ops/op_registry.h"

#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "daemon/log.h"
#include "daemon/ops/plugin_folder.h"
#include "daemon/workers/workers.h"

namespace nnmux {
namespace {

// Enough that a few plugins that hang keep no other waiting, and few enough for a small board.
constexpr int kMostOpeningWorkers = 8;

// Of a plugin's own claims. Clashes are looked for among all pairs of operators.
constexpr size_t kMostOperators = 1024;
constexpr size_t kMostNotes = 16;
constexpr size_t kLongestText = 1000;

void LogPlugin(Severity severity, const std::string& name, std::string_view text) {
  Log(severity, Cat("plugin ", Quoted(name), ": ", Printable(text)));
}

// The plugin's code has run in the worker that says these.
absl::Status CheckClaims(std::vector<PluginOperator>& operators) {
  if (operators.size() > kMostOperators)
    return OverLimit("it has ", operators.size(), " operators, over the limit of ", kMostOperators);
  const auto tame = [](std::string& text) { text = Printable(text.substr(0, kLongestText)); };
  for (PluginOperator& op : operators) {
    if (op.name.empty() || op.name.size() > kLongestText || Printable(op.name) != op.name)
      return Invalid("an operator's name is ", Quoted(op.name), ", expected printable text");
    op.notes.resize(std::min(op.notes.size(), kMostNotes));
    for (std::string& note : op.notes) tame(note);
    for (std::string* text : {&op.interface, &op.target, &op.version, &op.problem}) tame(*text);
    for (ElementType& type : op.output_types)
      type = ElementTypeFromNumber(static_cast<int64_t>(type)).value_or(ElementType::kUndefined);
  }
  return absl::OkStatus();
}

// Leaves the settings, with what the upload adds to them, in NAME.toml.
absl::Status CompleteSettings(OpRegistry::Upload& upload, const PluginFolder& folder) {
  const std::string file_name = upload.name + ".toml";
  NNMUX_RETURN_IF_ERROR(GatherSettings(upload.name, upload.files).status());
  if (!upload.files.contains(file_name)) {
    absl::StatusOr<SealedFile> earlier = folder.ReadSettings(upload.name);
    if (!absl::IsNotFound(earlier.status())) NNMUX_RETURN_IF_ERROR(earlier.status());
    if (earlier.ok()) upload.files.emplace(file_name, *std::move(earlier));
  }
  NNMUX_ASSIGN_OR_RETURN(const std::string text, GatherSettings(upload.name, upload.files));
  NNMUX_ASSIGN_OR_RETURN(const PluginSettings settings, PluginSettings::Parse(text, file_name));
  std::string added;
  if (upload.overrides && !settings.overrides) added += "override = true\n";
  if (!upload.runtime.empty() && upload.runtime != settings.runtime) {
    if (upload.runtime != "rknn" && upload.runtime != "snpe")
      return Invalid("the runtime is ", Quoted(upload.runtime), "; expected rknn or snpe");
    added += Cat("for = \"", upload.runtime, "\"\n");
  }
  if (added.empty()) return absl::OkStatus();
  // Keys that are in no table come first, where a byte order mark may no longer be.
  const std::string whole = Cat(added, absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (!PluginSettings::Parse(whole, file_name).ok())
    return Invalid(file_name, " contradicts --override or --for");
  NNMUX_ASSIGN_OR_RETURN(SealedFile file, SealedFile::CopyBytes(std::as_bytes(std::span(whole))));
  upload.files.insert_or_assign(file_name, std::move(file));
  return absl::OkStatus();
}

}  // namespace

OpRegistry::OpRegistry(Workers& workers, std::function<void()> on_change)
    : workers_(workers), on_change_(std::move(on_change)) {}

OpRegistry::~OpRegistry() {
  std::unique_lock lock(mutex_);
  opening_ended_.wait(lock, [this] { return openings_ == 0; });
}

std::shared_ptr<const PluginSet> OpRegistry::current() const {
  const std::lock_guard lock(mutex_);
  return plugins_;
}

absl::Status OpRegistry::Unknown(const std::string& name) {
  return absl::NotFoundError(Cat("the daemon has no plugin named ", Quoted(name)));
}

absl::StatusOr<PluginFolder> OpRegistry::Folder() const {
  const std::lock_guard lock(mutex_);
  if (!folder_.empty()) return PluginFolder(folder_);
  return absl::FailedPreconditionError(
      "the daemon has no folder to keep plugins in; start it with --ops DIR, or set ops.folder in "
      "its configuration and reload it");
}

absl::Status OpRegistry::Configure(const OpsConfig& config) {
  const std::lock_guard changing(changing_);
  std::vector<Plugin> plugins;
  if (!config.folder.empty()) {
    NNMUX_ASSIGN_OR_RETURN(plugins, PluginFolder(config.folder).Read());
  }
  const std::shared_ptr<const PluginSet> before = current();
  for (Plugin& plugin : plugins) {
    if (plugin.package == nullptr) {
      LogPlugin(Severity::kError, plugin.name, Cat(plugin.facts.get().status().message()));
      continue;
    }
    const Plugin* const known = before->Find(plugin.name);
    if (known != nullptr && known->package != nullptr &&
        known->package->digest == plugin.package->digest) {
      plugin.package = known->package;
      plugin.facts = known->facts;
      plugin.opened_at = known->opened_at;
      plugin.failed_openings = known->failed_openings;
      if (plugin.IsOpening() || plugin.facts.get().ok()) continue;
      ++plugin.failed_openings;
    }
    StartOpening(plugin, /*log_failure=*/true);
  }
  std::unique_lock lock(mutex_);
  folder_ = config.folder;
  lock.unlock();
  Publish(PluginSet(std::move(plugins)));
  return absl::OkStatus();
}

absl::Status OpRegistry::Add(Upload upload) {
  NNMUX_RETURN_IF_ERROR(CheckPluginName(upload.name));
  NNMUX_ASSIGN_OR_RETURN(const PluginFolder opened_for, Folder());
  const auto named = [&](const absl::Status& status) {
    return WithContext(status, Cat("plugin ", Quoted(upload.name)));
  };
  NNMUX_RETURN_IF_ERROR(named(CompleteSettings(upload, opened_for)));
  if (upload.files.size() > kMostPluginFiles)
    return named(OverLimit("it has more than ", kMostPluginFiles, " files"));
  absl::StatusOr<Plugin> plugin = Plugin::Of(upload.name, std::move(upload.files));
  NNMUX_RETURN_IF_ERROR(named(plugin.status()));
  StartOpening(*plugin, /*log_failure=*/false);
  NNMUX_RETURN_IF_ERROR(named(plugin->facts.get().status()));

  const std::lock_guard changing(changing_);
  NNMUX_ASSIGN_OR_RETURN(const PluginFolder folder, Folder());
  const std::shared_ptr<const PluginSet> before = current();
  before->AwaitBriefly();
  if (const std::vector<std::string> conflicts = before->Conflicts(*plugin); !conflicts.empty())
    return named(absl::FailedPreconditionError(conflicts[0]));
  NNMUX_RETURN_IF_ERROR(named(folder.Store(*plugin->package)));
  plugin->path = folder.path() / plugin->name;
  const bool is_new = before->Find(upload.name) == nullptr;
  Publish(before->With(*std::move(plugin)));
  LogPlugin(Severity::kInfo, upload.name, is_new ? "added" : "replaced");
  return absl::OkStatus();
}

absl::Status OpRegistry::Remove(const std::string& name) {
  const std::lock_guard changing(changing_);
  NNMUX_ASSIGN_OR_RETURN(const PluginFolder folder, Folder());
  const std::shared_ptr<const PluginSet> before = current();
  const bool is_known = before->Find(name) != nullptr;
  if (!is_known && !CheckPluginName(name).ok()) return Unknown(name);
  const absl::Status erased = folder.Erase(name);
  if (absl::IsNotFound(erased) && !is_known) return Unknown(name);
  if (!absl::IsNotFound(erased)) NNMUX_RETURN_IF_ERROR(erased);
  Publish(before->Without(name));
  LogPlugin(Severity::kInfo, name, "removed");
  return absl::OkStatus();
}

absl::StatusOr<PluginSet> OpRegistry::Check() {
  std::unique_lock changing(changing_);
  const absl::StatusOr<PluginFolder> folder = Folder();
  if (!folder.ok()) return PluginSet();
  NNMUX_ASSIGN_OR_RETURN(std::vector<Plugin> plugins, folder->Read());
  changing.unlock();
  for (Plugin& plugin : plugins) {
    if (plugin.package != nullptr) StartOpening(plugin, /*log_failure=*/false);
  }
  for (const Plugin& plugin : plugins) plugin.facts.wait();
  return PluginSet(std::move(plugins));
}

void OpRegistry::StartOpening(Plugin& plugin, bool log_failure) try {
  plugin.opened_at = std::chrono::steady_clock::now();
  if (!plugin.settings.runtime.empty()) {
    plugin.facts = ReadyFacts(std::vector<PluginOperator>());
    return;
  }
  std::promise<PluginFacts> promise;
  plugin.facts = promise.get_future();
  const std::lock_guard lock(mutex_);
  // Not a side thread, since loads on those wait for this.
  std::thread([this, log_failure, package = plugin.package, told = std::move(promise)]() mutable {
    PluginFacts facts = Open(package);
    if (log_failure && !facts.ok())
      LogPlugin(Severity::kError, package->name, Cat(facts.status().message()));
    told.set_value(std::move(facts));
    const std::lock_guard ending(mutex_);
    --openings_;
    --opening_workers_;
    opening_ended_.notify_all();
  }).detach();
  ++openings_;
} catch (const std::system_error& error) {
  plugin.facts = ReadyFacts(OverLimit("starting a thread: ", error.what()));
}

PluginFacts OpRegistry::Open(const std::shared_ptr<const Package>& package) try {
  std::unique_lock lock(mutex_);
  opening_ended_.wait(lock, [this] { return opening_workers_ < kMostOpeningWorkers; });
  ++opening_workers_;
  lock.unlock();
  PluginFacts facts = workers_.Inspect(kOpsBackend, package);
  const absl::Status status = facts.ok() ? CheckClaims(*facts) : facts.status();
  if (status.ok()) return facts;
  // Whoever reports it names the plugin. UNAVAILABLE would tell a client to try again.
  absl::string_view cause = status.message();
  if (absl::ConsumePrefix(&cause, Cat("backend ", Quoted(kOpsBackend))))
    cause = absl::StripLeadingAsciiWhitespace(cause.substr(cause.find(':') + 1));
  absl::ConsumePrefix(&cause, Cat("plugin ", Quoted(package->name), ": "));
  return absl::FailedPreconditionError(cause);
} catch (const std::bad_alloc&) {
  return OverLimit("out of memory");
}

void OpRegistry::Publish(PluginSet plugins) {
  const std::string key = plugins.Key();
  auto other = std::make_shared<const PluginSet>(std::move(plugins));
  std::unique_lock lock(mutex_);
  plugins_.swap(other);
  lock.unlock();
  if (other->Key() != key) on_change_();
}

}  // namespace nnmux
