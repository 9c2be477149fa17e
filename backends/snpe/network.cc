#include "backends/snpe/network.h"

#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "base/files.h"

namespace nnmux::snpe {
namespace {

namespace fs = std::filesystem;

// What the daemon's cache takes, less room for the key.
constexpr size_t kLargestCachedFile = size_t{255} << 20;

// The worker adds the runtime's version, the backend's settings and the packages.
std::string CacheKey(const Source& source, std::span<const TensorFacts> resized) {
  std::string key = Cat(source.digest, "\n", Names(source.settings.runtimes), "\n",
                        absl::StrJoin(source.settings.outputs, "\n"), "\n");
  for (const TensorFacts& input : resized) key += ToString(input.shape);
  return key;
}

// A build adds its caches to the container, or replaces stale ones, and only a file can receive
// that. SNPE writes none if nothing has changed. A failure costs only the time of the next build.
void SaveToCache(const Runtime& runtime, void* container, const std::string& key) {
  std::error_code error;
  const fs::path path = fs::temp_directory_path(error) / Cat("init-cache-", gettid(), ".dlc");
  if (NNMUX_SNPE_CALL(runtime.api, DlContainer_Save, container, path.c_str()).ok()) {
    const std::string saved = ReadFile(path, kLargestCachedFile).value_or("");
    if (!saved.empty()) runtime.cache->Put(key, saved);
  }
  fs::remove(path, error);
}

absl::StatusOr<std::vector<std::string>> ReadNames(const Api& api, absl::StatusOr<Handle> list) {
  NNMUX_RETURN_IF_ERROR(list.status());
  std::vector<std::string> names;
  for (size_t index = 0; index < api.StringList_Size(list->get()); ++index) {
    const char* const name = api.StringList_At(list->get(), index);
    if (name == nullptr) return api.LastError("Snpe_StringList_At");
    names.emplace_back(name);
  }
  return names;
}

// Every tensor needs a buffer, but those that `setting` lists come first, and in its order.
absl::Status PutFirst(std::span<const std::string> listed, std::string_view setting,
                      std::vector<std::string>& names) {
  auto next = names.begin();
  for (const std::string& name : listed) {
    const auto found = std::find(next, names.end(), name);
    if (found == names.end()) {
      return Invalid("setting ", setting, " has ", Quoted(name), ", expected each at most once of ",
                     Printable(absl::StrJoin(names, ", ")));
    }
    std::rotate(next++, found, found + 1);
  }
  return absl::OkStatus();
}

// Holds what it gives to SNPE's builder for as long as that exists.
class Builder {
 public:
  explicit Builder(const Source& source) : source_(source), api_(source.runtime.api) {}

  absl::StatusOr<Handle> Build(void* container, std::span<const TensorFacts> resized) {
    const ModelSettings& settings = source_.settings;
    NNMUX_ASSIGN_OR_RETURN(builder_,
                           NNMUX_SNPE_MAKE(api_, SNPEBuilder, SNPEBuilder_Create, container));
    void* const builder = builder_.get();
    NNMUX_RETURN_IF_ERROR(SetPlatform());
    NNMUX_RETURN_IF_ERROR(SetOutputs());
    if (!resized.empty()) NNMUX_RETURN_IF_ERROR(SetShapes(resized));
    NNMUX_RETURN_IF_ERROR(NNMUX_SNPE_CALL(api_, SNPEBuilder_SetUseUserSuppliedBuffers, builder, 1));
    NNMUX_RETURN_IF_ERROR(
        NNMUX_SNPE_CALL(api_, SNPEBuilder_SetPerformanceProfile, builder, settings.profile));
    NNMUX_RETURN_IF_ERROR(
        NNMUX_SNPE_CALL(api_, SNPEBuilder_SetInitCacheMode, builder, !source_.digest.empty()));
    if (settings.timeout_ms > 0) {
      NNMUX_RETURN_IF_ERROR(NNMUX_SNPE_CALL(api_, SNPEBuilder_SetTimeOut, builder,
                                            uint64_t{settings.timeout_ms} * 1000));
    }
    return NNMUX_SNPE_MAKE(api_, SNPE, SNPEBuilder_Build, builder);
  }

 private:
  absl::StatusOr<void*> Hold(absl::StatusOr<Handle> made) {
    NNMUX_RETURN_IF_ERROR(made.status());
    return held_.emplace_back(*std::move(made)).get();
  }

  absl::Status SetPlatform() {
    NNMUX_ASSIGN_OR_RETURN(void* const order,
                           Hold(NNMUX_SNPE_MAKE(api_, RuntimeList, RuntimeList_Create)));
    for (const Processor processor : source_.settings.runtimes) {
      NNMUX_RETURN_IF_ERROR(NNMUX_SNPE_CALL(api_, RuntimeList_Add, order, processor));
    }
    NNMUX_RETURN_IF_ERROR(
        NNMUX_SNPE_CALL(api_, SNPEBuilder_SetRuntimeProcessorOrder, builder_.get(), order));
    NNMUX_ASSIGN_OR_RETURN(void* const config,
                           Hold(NNMUX_SNPE_MAKE(api_, PlatformConfig, PlatformConfig_Create)));
    const std::string& options = source_.runtime.platform_options;
    if (api_.PlatformConfig_SetPlatformOptions(config, options.c_str()) == 0) {
      return Invalid("SNPE refuses the platform options ", Quoted(options));
    }
    return NNMUX_SNPE_CALL(api_, SNPEBuilder_SetPlatformConfig, builder_.get(), config);
  }

  // Left to itself, SNPE gives only the outputs of the last layer.
  absl::Status SetOutputs() {
    if (source_.settings.outputs.empty()) {
      return NNMUX_SNPE_CALL(api_, SNPEBuilder_SetUnconsumedTensorsAsOutputs, builder_.get(), 1);
    }
    NNMUX_ASSIGN_OR_RETURN(void* const names, Hold(api_.MakeNames(source_.settings.outputs)));
    return NNMUX_SNPE_CALL(api_, SNPEBuilder_SetOutputTensors, builder_.get(), names);
  }

  absl::Status SetShapes(std::span<const TensorFacts> inputs) {
    NNMUX_ASSIGN_OR_RETURN(void* const shapes,
                           Hold(NNMUX_SNPE_MAKE(api_, TensorShapeMap, TensorShapeMap_Create)));
    for (const TensorFacts& input : inputs) {
      NNMUX_ASSIGN_OR_RETURN(void* const shape, Hold(api_.MakeShape(input.shape)));
      NNMUX_RETURN_IF_ERROR(
          NNMUX_SNPE_CALL(api_, TensorShapeMap_Add, shapes, input.name.c_str(), shape));
    }
    return NNMUX_SNPE_CALL(api_, SNPEBuilder_SetInputDimensions, builder_.get(), shapes);
  }

  const Source& source_;
  const Api& api_;
  std::vector<Handle> held_;
  Handle builder_;
};

}  // namespace

absl::StatusOr<Source> Source::Of(const Runtime& runtime, const Graph& opaque) {
  NNMUX_ASSIGN_OR_RETURN(const OpaqueModel model, OpaqueModel::Of(opaque, "dlc"));
  if (model.files.size() != 1) return Invalid("it has ", model.files.size(), " files, expected 1");
  NNMUX_ASSIGN_OR_RETURN(ModelSettings settings, runtime.settings.models.With(model.settings));
  NNMUX_ASSIGN_OR_RETURN(settings.runtimes, runtime.Choose(settings.runtimes));
  Source source{runtime, model.files[0].bytes, std::move(settings)};
  // Only the DSP's preparation is slow enough to be worth a copy of the file.
  if (source.settings.init_cache && runtime.cache != nullptr && source.UsesDsp()) {
    source.digest.resize(SHA256_DIGEST_LENGTH);
    SHA256(source.file.data<uint8_t>(), source.file.byte_size(),
           reinterpret_cast<uint8_t*>(source.digest.data()));
  }
  return source;
}

bool Source::UsesDsp() const {
  return std::any_of(settings.runtimes.begin(), settings.runtimes.end(),
                     [](Processor it) { return it == Processor::kDsp || it == Processor::kAip; });
}

absl::StatusOr<std::unique_ptr<Network>> Network::Build(const Source& source,
                                                        std::span<const TensorFacts> resized) {
  const Runtime& runtime = source.runtime;
  const std::string key = source.digest.empty() ? "" : CacheKey(source, resized);
  auto network = std::make_unique<Network>();
  if (std::optional<std::string> cached = key.empty() ? std::nullopt : runtime.cache->Get(key)) {
    network->cached_file_ = *std::move(cached);
    network->came_from_cache = true;
    if (network->Open(source, std::as_bytes(std::span(network->cached_file_)), resized).ok()) {
      SaveToCache(runtime, network->container_.get(), key);
      return network;
    }
    network = std::make_unique<Network>();
  }
  const absl::Status built =
      network->Open(source, {source.file.data(), source.file.byte_size()}, resized);
  if (!built.ok()) {
    std::string message(built.message());
    for (const std::string& error : runtime.package_errors) message += Cat("; ", error);
    return absl::Status(built.code(), message);
  }
  if (!key.empty()) SaveToCache(runtime, network->container_.get(), key);
  return network;
}

absl::Status Network::Open(const Source& source, std::span<const std::byte> file,
                           std::span<const TensorFacts> resized) {
  NNMUX_ASSIGN_OR_RETURN(
      container_, NNMUX_SNPE_MAKE(source.runtime.api, DlContainer, DlContainer_OpenBuffer,
                                  reinterpret_cast<const uint8_t*>(file.data()), file.size()));
  NNMUX_ASSIGN_OR_RETURN(snpe_, Builder(source).Build(container_.get(), resized));
  return ReadFacts(source);
}

absl::Status Network::ReadFacts(const Source& source) {
  const Api& api = source.runtime.api;
  const ModelSettings& settings = source.settings;
  NNMUX_ASSIGN_OR_RETURN(
      std::vector<std::string> input_names,
      ReadNames(api, NNMUX_SNPE_MAKE(api, StringList, SNPE_GetInputTensorNames, handle())));
  NNMUX_ASSIGN_OR_RETURN(
      std::vector<std::string> output_names,
      ReadNames(api, NNMUX_SNPE_MAKE(api, StringList, SNPE_GetOutputTensorNames, handle())));
  NNMUX_RETURN_IF_ERROR(PutFirst(settings.inputs, "inputs", input_names));
  NNMUX_RETURN_IF_ERROR(PutFirst(settings.outputs, "outputs", output_names));
  const auto query = [&](std::span<const std::string> names, bool native,
                         std::vector<TensorFacts>& tensors) {
    for (const std::string& name : names) {
      absl::StatusOr<TensorFacts> facts = TensorFacts::Query(api, handle(), name, native);
      if (!facts.ok()) return WithContext(facts.status(), Cat("tensor ", Quoted(name)));
      tensors.push_back(*std::move(facts));
    }
    return absl::OkStatus();
  };
  NNMUX_RETURN_IF_ERROR(query(input_names, settings.native_inputs, inputs));
  NNMUX_RETURN_IF_ERROR(query(output_names, settings.native_outputs, outputs));
  if (const char* const version = api.SNPE_GetModelVersion(handle())) model_version = version;
  return absl::OkStatus();
}

}  // namespace nnmux::snpe
