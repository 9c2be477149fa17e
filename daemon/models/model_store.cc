#include "daemon/models/model_store.h"

#include <openssl/sha.h>

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graph/import/import.h"

namespace nnmux {
namespace {

constexpr absl::string_view kDevices[] = {"auto",        "cpu",  "gpu",  "npu",    "opencl",
                                          "onnxruntime", "rknn", "snpe", "neuron", "nnstreamer"};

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

size_t CompiledModel::FileBytes() const {
  size_t bytes = 0;
  for (const SealedFile& file : files) bytes += file.size();
  return bytes;
}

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

  std::shared_ptr<const CompiledModel> Find() const {
    const std::lock_guard lock(store_.mutex_);
    const auto found = store_.models_.find(digest_);
    return found == store_.models_.end() ? nullptr : found->second.lock();
  }

  void Publish(const std::shared_ptr<const CompiledModel>& model) {
    const std::lock_guard lock(store_.mutex_);
    std::erase_if(store_.models_, [](const auto& entry) { return entry.second.expired(); });
    store_.models_[digest_] = model;
  }

 private:
  ModelStore& store_;
  const std::string digest_;
};

absl::StatusOr<const Backend*> ModelStore::ChooseBackend(std::string_view devices) const {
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
  if (allows_cpu) return &cpu_;
  return Unsupported("device ", Quoted(devices), " is not available; this daemon has only 'cpu'");
}

absl::StatusOr<std::shared_ptr<const CompiledModel>> ModelStore::Load(
    SealedFile file, const Backend& backend, const FileSource& external_files) {
  auto compiled = std::make_shared<CompiledModel>();
  std::optional<Mapping> bytes;
  NNMUX_ASSIGN_OR_RETURN(bytes, file.Map());
  compiled->digest = Extend("", backend.name(), bytes->bytes());
  compiled->files.push_back(std::move(file));
  std::optional<Claim> claim(std::in_place, *this, compiled->digest);
  if (auto shared = claim->Find()) return shared;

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
    compiled->digest = Extend(compiled->digest, location, mapping.bytes());
    compiled->files.push_back(std::move(part));
    return weights.emplace(location, std::move(mapping)).first->second.bytes();
  };
  NNMUX_ASSIGN_OR_RETURN(Model model, ImportModel(bytes->bytes(), read_weights));
  bytes.reset();
  weights.clear();
  if (!claim) {
    claim.emplace(*this, compiled->digest);
    if (auto shared = claim->Find()) return shared;
  }

  NNMUX_ASSIGN_OR_RETURN(compiled->executable, backend.Compile(std::move(model.graph)));
  compiled->format = std::move(model.format);
  compiled->device = backend.name();
  compiled->inputs = WithPrintableNames(std::move(model.inputs));
  compiled->outputs = WithPrintableNames(std::move(model.outputs));
  compiled->metadata = std::move(model.metadata);
  claim->Publish(compiled);
  return compiled;
}

}  // namespace nnmux
