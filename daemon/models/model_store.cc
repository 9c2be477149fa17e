#include "daemon/models/model_store.h"

#include <openssl/sha.h>

#include <algorithm>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "daemon/models/model_keeper.h"
#include "daemon/models/model_proxy.h"
#include "graph/import/import.h"

namespace nnmux {
namespace {

constexpr absl::string_view kDevices[] = {"auto",        "cpu",  "gpu",  "npu",    "opencl",
                                          "onnxruntime", "rknn", "snpe", "neuron", "nnstreamer"};

absl::StatusOr<bool> AllowsCpu(std::string_view devices) {
  bool allows_cpu = false;
  for (absl::string_view name :
       absl::StrSplit(devices.empty() ? "auto" : ForAbseil(devices), ',')) {
    name = absl::StripAsciiWhitespace(name);
    if (std::find(std::begin(kDevices), std::end(kDevices), name) == std::end(kDevices)) {
      return Invalid("unknown device ", Quoted(std::string(name)), "; expected one or more of ",
                     absl::StrJoin(kDevices, ", "));
    }
    allows_cpu |= name == "auto" || name == "cpu";
  }
  return allows_cpu;
}

std::string Sha256(std::span<const std::byte> bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), sizeof digest});
}

// The digest of all that `digest` stands for, and one more named part.
std::string Extend(const std::string& digest, std::string_view name,
                   std::span<const std::byte> part) {
  const std::string text = Cat(digest, Sha256(part), name);
  return Sha256(std::as_bytes(std::span(text)));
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

// The sole right to look up or compile the model with one digest.
class ModelStore::Claim {
 public:
  Claim(ModelStore& store, std::string digest) : store_(store), digest_(std::move(digest)) {
    std::unique_lock lock(store_.mutex_);
    store_.claim_ended_.wait(lock, [this] { return store_.claimed_.insert(digest_).second; });
  }

  ~Claim() {
    const std::lock_guard lock(store_.mutex_);
    store_.claimed_.erase(digest_);
    store_.claim_ended_.notify_all();
  }

  std::shared_ptr<ModelVersion> Find() const {
    const std::lock_guard lock(store_.mutex_);
    const auto found = store_.versions_.find(digest_);
    return found == store_.versions_.end() ? nullptr : found->second.lock();
  }

  void Publish(const std::shared_ptr<ModelVersion>& version) {
    const std::lock_guard lock(store_.mutex_);
    std::erase_if(store_.versions_, [](const auto& entry) { return entry.second.expired(); });
    store_.versions_[digest_] = version;
  }

 private:
  ModelStore& store_;
  const std::string digest_;
};

ModelStore::ModelStore(const Backend& cpu, SideThreads& side_threads)
    : cpu_(cpu), side_threads_(side_threads), keeper_(std::make_unique<ModelKeeper>()) {}

// A wake can outlast the request that it was for.
ModelStore::~ModelStore() { side_threads_.Drain(); }

void ModelStore::Configure(const ModelsConfig& config) { keeper_->Configure(config); }

const ModelCounts& ModelStore::counts() const { return keeper_->counts(); }

uint64_t ModelStore::resident_bytes() const { return keeper_->resident_bytes(); }

absl::Status ModelStore::CheckDevices(std::string_view devices) {
  return AllowsCpu(devices).status();
}

absl::StatusOr<const Backend*> ModelStore::ChooseBackend(std::string_view devices) const {
  NNMUX_ASSIGN_OR_RETURN(const bool allows_cpu, AllowsCpu(devices));
  if (allows_cpu) return &cpu_;
  return Unsupported("device ", Quoted(devices), " is not available; this daemon has only 'cpu'");
}

absl::StatusOr<std::shared_ptr<const CompiledModel>> ModelStore::Load(
    SealedFile file, const Backend& backend, const FileSource& external_files,
    std::shared_ptr<TimeAccount> payer) {
  const auto ask_client = [&](const std::string& location) {
    absl::StatusOr<SealedFile> part;
    side_threads_.WhileWaiting([&] { part = external_files(location); });
    return part;
  };
  absl::StatusOr<std::shared_ptr<ModelVersion>> version;
  side_threads_.Run(payer, [&] { version = LoadVersion(std::move(file), backend, ask_client); });
  ++(version.ok() ? keeper_->counts().loads : keeper_->counts().failed_loads);
  NNMUX_RETURN_IF_ERROR(version.status());
  return Serve(*version, (*version)->upload_history(), std::move(payer));
}

absl::StatusOr<std::shared_ptr<ModelVersion>> ModelStore::LoadVersion(
    SealedFile file, const Backend& backend, const FileSource& external_files) try {
  std::optional<Mapping> bytes;
  NNMUX_ASSIGN_OR_RETURN(bytes, file.Map());
  std::string digest = Extend("", backend.name(), bytes->bytes());
  ModelFiles files{std::move(file)};
  std::optional<Claim> claim(std::in_place, *this, digest);
  if (auto shared = claim->Find()) return shared;

  // Importing and compiling leave much free memory on the heap, whether or not they succeed.
  const absl::Cleanup trim = [this] { keeper_->reaper().TrimSoon(); };
  std::map<std::string, Mapping> weights;
  const auto read_weights =
      [&](const std::string& location) -> absl::StatusOr<std::span<const std::byte>> {
    if (const auto found = weights.find(location); found != weights.end()) {
      return found->second.bytes();
    }
    // The digest is not final after all, and nobody may be kept waiting on this client.
    claim.reset();
    NNMUX_ASSIGN_OR_RETURN(SealedFile part, external_files(location));
    NNMUX_ASSIGN_OR_RETURN(Mapping mapping, part.Map());
    digest = Extend(digest, location, mapping.bytes());
    files.weights.emplace(location, std::move(part));
    return weights.emplace(location, std::move(mapping)).first->second.bytes();
  };
  NNMUX_ASSIGN_OR_RETURN(Model model, ImportModel(bytes->bytes(), read_weights));
  bytes.reset();
  weights.clear();
  if (!claim) {
    claim.emplace(*this, digest);
    if (auto shared = claim->Find()) return shared;
  }

  NNMUX_ASSIGN_OR_RETURN(auto compiled, backend.Compile(std::move(model.graph)));
  ModelInterface interface {
    .digest = std::move(digest), .format = std::move(model.format),
    .device = std::string(backend.name()), .inputs = WithPrintableNames(std::move(model.inputs)),
    .outputs = WithPrintableNames(std::move(model.outputs)), .states = std::move(model.states),
    .metadata = std::move(model.metadata)
  };
  auto version = std::make_shared<ModelVersion>(std::move(interface), std::move(files), backend,
                                                std::move(compiled), *keeper_);
  claim->Publish(version);
  keeper_->Add(version);
  return version;
} catch (const std::bad_alloc&) {
  return OverLimit("out of memory");
}

std::shared_ptr<const CompiledModel> ModelStore::Serve(std::shared_ptr<ModelVersion> version,
                                                       std::shared_ptr<ModelHistory> history,
                                                       std::shared_ptr<TimeAccount> payer) {
  const std::shared_ptr<ModelVersion> served = std::move(version);
  auto proxy =
      std::make_shared<ModelProxy>(served, history, std::move(payer), *keeper_, side_threads_);
  return std::make_shared<CompiledModel>(served->interface(), std::move(proxy), std::move(history));
}

}  // namespace nnmux
