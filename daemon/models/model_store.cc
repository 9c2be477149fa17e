#include "daemon/models/model_store.h"

#include <fcntl.h>
#include <openssl/sha.h>

#include <algorithm>
#include <future>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "daemon/devices/devices.h"
#include "daemon/models/growth_charge.h"
#include "daemon/models/model_keeper.h"
#include "daemon/models/model_proxy.h"
#include "daemon/ops/plugin.h"

namespace nnmux {
namespace {

// Hashing this much takes several times as long as starting a thread.
constexpr size_t kSmallestHashedAside = size_t{1} << 20;

std::string Sha256(std::span<const std::byte> bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), sizeof digest});
}

// The digest of all that `digest` stands for, and `more`.
std::string Extend(const std::string& digest, std::string_view more) {
  const std::string text = Cat(digest, more);
  return Sha256(std::as_bytes(std::span(text)));
}

absl::StatusOr<std::string> DigestOf(const SealedFile& file) {
  NNMUX_ASSIGN_OR_RETURN(const Mapping mapping, file.Map());
  return Sha256(mapping.bytes());
}

// Before any weights file is known.
absl::StatusOr<std::string> DigestOf(const ModelFiles& files) {
  NNMUX_ASSIGN_OR_RETURN(const std::string digest, DigestOf(files.model));
  const std::string settings = files.SettingsKey();
  return settings.empty() ? digest : Extend(digest, settings);
}

absl::StatusOr<SealedFile> Duplicate(const SealedFile& file) {
  UniqueFd copy(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return ErrnoStatus("opening the model's file");
  return SealedFile::Adopt(std::move(copy));
}

bool RunsAsChosen(const Placement& placement, const DeviceChoice& choice) {
  if (choice.intermediates) return false;
  if (choice.is_auto && choice.backends.size() == 1) return true;
  std::vector<std::string> devices = placement.devices;
  std::ranges::replace(devices, kOpsBackend, "cpu");
  return devices[0] == choice.backends[0] &&
         std::ranges::all_of(devices, [&](const std::string& device) {
           return std::ranges::count(choice.backends, device) > 0;
         });
}

std::vector<Port> WithPrintableNames(std::vector<Port> ports) {
  for (Port& port : ports) {
    port.name = Printable(port.name);
    if (!port.dimensions) continue;
    for (Dimension& dimension : *port.dimensions) dimension.name = Printable(dimension.name);
  }
  return ports;
}

}  // namespace

// The sole right to look up or compile the model with some content, for one choice of devices.
class ModelStore::Claim {
 public:
  Claim(ModelStore& store, const std::string& content, const DeviceChoice& choice)
      : store_(store),
        own_(Extend(content, choice.Key())),
        on_cpu_(choice.PrefersCpu() ? Extend(content, choice.KeyOnCpu()) : own_) {
    std::unique_lock lock(store_.mutex_);
    store_.claim_ended_.wait(lock, [this] { return store_.claimed_.insert(on_cpu_).second; });
  }

  ~Claim() {
    const std::lock_guard lock(store_.mutex_);
    store_.claimed_.erase(on_cpu_);
    store_.claim_ended_.notify_all();
  }

  std::shared_ptr<ModelVersion> Find() const {
    const std::lock_guard lock(store_.mutex_);
    for (const std::string& digest : {on_cpu_, own_}) {
      const auto found = store_.versions_.find(digest);
      if (found == store_.versions_.end()) continue;
      if (std::shared_ptr<ModelVersion> version = found->second.lock()) return version;
    }
    return nullptr;
  }

  // Only what needs no worker is shared between tenants.
  const std::string& DigestFor(const Placement& placement) const {
    return placement.DeviceList() == "cpu" && placement.nodes.empty() ? on_cpu_ : own_;
  }

  void Publish(const std::shared_ptr<ModelVersion>& version) {
    const std::lock_guard lock(store_.mutex_);
    std::erase_if(store_.versions_, [](const auto& entry) { return entry.second.expired(); });
    store_.versions_[version->interface().digest] = version;
  }

 private:
  ModelStore& store_;
  const std::string own_;
  const std::string on_cpu_;
};

// Notes the size of a model's file for as long as it is being loaded.
class ModelStore::Upload {
 public:
  Upload(ModelStore& store, size_t size) : store_(store) {
    std::vector<std::shared_ptr<ModelVersion>> versions;  // Released after the lock is.
    const std::lock_guard lock(store_.mutex_);
    has_new_size_ = !store_.upload_sizes_.contains(size);
    versions.reserve(store_.versions_.size());
    for (const auto& [digest, held] : store_.versions_) {
      const auto& version = versions.emplace_back(held.lock());
      if (version != nullptr && version->files().model.size() == size) has_new_size_ = false;
    }
    entry_ = store_.upload_sizes_.insert(size);
  }

  ~Upload() {
    const std::lock_guard lock(store_.mutex_);
    store_.upload_sizes_.erase(entry_);
  }

  // Whether no other model, loaded or loading, has a file of that size.
  bool has_new_size() const { return has_new_size_; }

 private:
  ModelStore& store_;
  std::multiset<size_t>::iterator entry_;
  bool has_new_size_;
};

ModelStore::ModelStore(const Devices& devices, SideThreads& side_threads)
    : devices_(devices), side_threads_(side_threads), keeper_(std::make_unique<ModelKeeper>()) {}

// A wake can outlast the request that it was for.
ModelStore::~ModelStore() { side_threads_.Drain(); }

void ModelStore::Configure(const ModelsConfig& config) { keeper_->Configure(config); }

const ModelCounts& ModelStore::counts() const { return keeper_->counts(); }

uint64_t ModelStore::resident_bytes() const { return keeper_->resident_bytes(); }

absl::StatusOr<std::shared_ptr<const CompiledModel>> ModelStore::Load(
    ModelFiles files, const DeviceChoice& choice, const FileSource& external_files,
    std::shared_ptr<TimeAccount> payer) {
  const auto ask_client = [&](const std::string& location) {
    absl::StatusOr<SealedFile> part;
    side_threads_.WhileWaiting([&] { part = external_files(location); });
    return part;
  };
  absl::StatusOr<std::shared_ptr<ModelVersion>> version;
  side_threads_.Run(payer, [&] {
    const GrowthCharge charge(GrowthCharge::kLoad, payer.get());
    version = LoadVersion(std::move(files), choice, ask_client, payer);
  });
  ++(version.ok() ? keeper_->counts().loads : keeper_->counts().failed_loads);
  NNMUX_RETURN_IF_ERROR(version.status());
  auto model = Serve(*version, (*version)->upload_history(), std::move(payer));
  model->device_notes = choice.notes;
  return model;
}

absl::StatusOr<std::shared_ptr<const CompiledModel>> ModelStore::LoadElsewhere(
    std::shared_ptr<const CompiledModel> named, const DeviceChoice& choice,
    std::shared_ptr<TimeAccount> payer) {
  if (RunsAsChosen(*named->placement, choice)) {
    if (choice.notes.empty()) return {std::move(named)};
    auto noted = std::make_shared<CompiledModel>(*named);
    noted->device_notes = choice.notes;
    return noted;
  }
  const std::shared_ptr<ModelVersion> version = named->proxy->version();
  const ModelFiles& files = version->files();
  if (!files.settings.name.empty()) {
    return Unsupported("the model runs only on ", named->device, ", as its settings describe");
  }
  const auto weights = [&](const std::string& location) -> absl::StatusOr<SealedFile> {
    const auto found = files.weights.find(location);
    if (found != files.weights.end()) return Duplicate(found->second);
    return Invalid("the weights file ", Quoted(location), " was not loaded with the model");
  };
  NNMUX_ASSIGN_OR_RETURN(SealedFile file, Duplicate(files.model));
  return Load({.model = std::move(file), .settings = files.settings}, choice, weights,
              std::move(payer));
}

absl::StatusOr<std::shared_ptr<ModelVersion>> ModelStore::LoadVersion(
    ModelFiles files, DeviceChoice choice, const FileSource& external_files,
    std::shared_ptr<TimeAccount> payer) try {
  NNMUX_ASSIGN_OR_RETURN(choice.format, files.Format());
  const Upload upload(*this, files.model.size());
  std::string content;
  std::optional<Claim> claim;
  std::shared_ptr<ModelVersion> version;
  // Hashing takes as long as importing, so a model that must be new does both at once.
  std::future<absl::StatusOr<std::string>> hashing;
  if (files.model.size() >= kSmallestHashedAside && upload.has_new_size()) {
    hashing = std::async([&files, payer] {
      absl::StatusOr<std::string> digest;
      SideThreads::RunHere(payer.get(), [&] { digest = DigestOf(files); });
      return digest;
    });
  } else {
    NNMUX_ASSIGN_OR_RETURN(content, DigestOf(files));
    version = claim.emplace(*this, content, choice).Find();
    if (version != nullptr) return version;
  }
  const auto await_hash = [&]() -> absl::Status {
    if (hashing.valid()) {
      NNMUX_ASSIGN_OR_RETURN(content, hashing.get());
    }
    return content.empty() ? OverLimit("out of memory") : absl::OkStatus();
  };

  // Importing and compiling leave much free memory on the heap, whether or not they succeed.
  const absl::Cleanup trim = [this] { keeper_->reaper().TrimSoon(); };
  const auto add_weights = [&](const std::string& location) -> absl::Status {
    // The content is not final after all, and nobody may be kept waiting on this client.
    claim.reset();
    NNMUX_RETURN_IF_ERROR(await_hash());
    NNMUX_ASSIGN_OR_RETURN(SealedFile part, external_files(location));
    NNMUX_ASSIGN_OR_RETURN(const std::string digest, DigestOf(part));
    content = Extend(content, Cat(digest, location));
    files.weights.emplace(location, std::move(part));
    return absl::OkStatus();
  };
  const auto import = [&](ImportOptions options) -> absl::StatusOr<Model> {
    absl::StatusOr<Model> model;
    if (version == nullptr) model = files.Import(options, add_weights);
    NNMUX_RETURN_IF_ERROR(await_hash());
    if (!claim) version = claim.emplace(*this, content, choice).Find();
    if (version != nullptr) return absl::AlreadyExistsError("the model is loaded already");
    return model;
  };
  absl::StatusOr<PlacedModel> placed = devices_.Compile(choice, import, std::move(payer));
  if (version != nullptr) return version;
  NNMUX_RETURN_IF_ERROR(placed.status());

  Model& model = placed->model;
  ModelInterface interface;
  interface.digest = claim->DigestFor(placed->placement);
  interface.format = std::move(model.format);
  interface.device = placed->placement.DeviceList();
  interface.placement = std::make_shared<const Placement>(std::move(placed->placement));
  interface.inputs = WithPrintableNames(std::move(model.inputs));
  interface.outputs = WithPrintableNames(std::move(model.outputs));
  interface.states = std::move(model.states);
  interface.metadata = std::move(model.metadata);
  const auto recompile =
      [this, settled = std::move(placed->settled)](
          const ModelFiles& same) -> absl::StatusOr<std::shared_ptr<const Executable>> {
    NNMUX_ASSIGN_OR_RETURN(
        PlacedModel again,
        devices_.Compile(
            settled, [&](ImportOptions options) { return same.Import(options); }, nullptr));
    return std::move(again.executable);
  };
  version = std::make_shared<ModelVersion>(std::move(interface), std::move(files), recompile,
                                           std::move(placed->executable), *keeper_);
  claim->Publish(version);
  keeper_->Add(version);
  return version;
} catch (const std::bad_alloc&) {
  return OverLimit("out of memory");
}

std::shared_ptr<CompiledModel> ModelStore::Serve(std::shared_ptr<ModelVersion> version,
                                                 std::shared_ptr<ModelHistory> history,
                                                 std::shared_ptr<TimeAccount> payer) {
  const std::shared_ptr<ModelVersion> served = std::move(version);
  auto proxy =
      std::make_shared<ModelProxy>(served, history, std::move(payer), *keeper_, side_threads_);
  return std::make_shared<CompiledModel>(served->interface(), std::move(proxy), std::move(history));
}

}  // namespace nnmux
