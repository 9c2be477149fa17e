#include "backends/onnxruntime/runtime.h"

#include <dlfcn.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "backends/onnxruntime/memory_meter.h"

namespace nnmux::onnxruntime {
namespace {

constexpr char kLibrary[] = "libonnxruntime.so.1";
// The first with external weights in memory.
constexpr uint32_t kApiVersion = 18;
// The one that version supports.
constexpr int kLeastNewestOpset = 21;

constexpr std::pair<std::string_view, DeviceKind> kAccelerators[] = {
    {"CUDA", DeviceKind::kGpu}, {"TensorRT", DeviceKind::kGpu}, {"QNN", DeviceKind::kNpu}};

absl::StatusOr<std::string> LoadLibrary(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the error for each thread.
    return absl::UnavailableError(Cat(dlerror(), "; install ONNX Runtime 1.", kApiVersion,
                                      " or later, and set library_path in [backends.onnxruntime]"));
  }
  const OrtApiBase& base = *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  const OrtApi* api = base.GetApi(kApiVersion);
  if (api == nullptr) {
    return absl::UnavailableError(Cat("ONNX Runtime ", base.GetVersionString(),
                                      " is too old; install 1.", kApiVersion, " or later"));
  }
  Ort::InitApi(api);
  return base.GetVersionString();
}

Ort::ThreadingOptions SharedThreads(int threads) {
  Ort::ThreadingOptions options;
  options.SetGlobalIntraOpNumThreads(threads).SetGlobalInterOpNumThreads(1).SetGlobalSpinControl(0);
  return options;
}

Ort::SessionOptions OptionsFor(const OnnxFile& file) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  options.AddConfigEntry("session.use_env_allocators", "1");
  options.AddConfigEntry("session.load_model_format", "ONNX");
  // Without it, int8 products saturate on processors that lack VNNI.
  options.AddConfigEntry("session.x64quantprecision", "1");
  std::vector<std::string> names;
  std::vector<char*> contents;
  std::vector<size_t> sizes;
  for (const auto& [name, content] : file.external_files) {
    names.push_back(name);
    contents.push_back(const_cast<char*>(content.data<char>()));  // It only copies from them.
    sizes.push_back(content.byte_size());
  }
  if (!names.empty()) options.AddExternalInitializersFromFilesInMemory(names, contents, sizes);
  return options;
}

OnnxFile EmptyModel(int opset) {
  Graph graph;
  graph.AddOutput(graph.AddInput("", ElementType::kFloat32));
  return ToOnnx(graph, opset).value();
}

}  // namespace

absl::Status ToStatus(const Ort::Exception& error) {
  const std::string_view message = error.what();
  return absl::InvalidArgumentError(absl::StripAsciiWhitespace(ForAbseil(message)));
}

Runtime::Runtime(int threads)
    : environment_(SharedThreads(threads), ORT_LOGGING_LEVEL_FATAL, "nnmux") {
  environment_.DisableTelemetryEvents();
  environment_.RegisterAllocator(MemoryMeter::allocator());
}

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Open(const ModuleEnvironment& environment) try {
  const auto library = environment.settings.find("library");
  NNMUX_ASSIGN_OR_RETURN(
      std::string version,
      LoadLibrary(library != environment.settings.end() ? library->second : kLibrary));
  std::unique_ptr<Runtime> runtime(new Runtime(environment.threads));
  runtime->device_ = {DeviceKind::kCpu, "CPU", std::move(version)};
  NNMUX_RETURN_IF_ERROR(runtime->ReadProviders(environment.settings));
  int& opset = runtime->newest_opset_;
  while (opset > kLeastNewestOpset && !runtime->Check(EmptyModel(opset)).ok()) --opset;
  const absl::Status works = runtime->NewSession(EmptyModel(opset), Priority::kNormal).status();
  if (works.ok()) return runtime;
  return absl::UnavailableError(Cat("its providers do not start: ", works.message()));
} catch (const Ort::Exception& error) {
  return absl::UnavailableError(error.what());
}

absl::Status Runtime::ReadProviders(const std::map<std::string, std::string>& settings) {
  if (const auto list = settings.find("providers"); list != settings.end()) {
    for (const absl::string_view name :
         absl::StrSplit(list->second, absl::ByAnyChar(", "), absl::SkipEmpty())) {
      providers_.push_back({std::string(name)});
    }
  }
  for (const auto& [key, value] : settings) {
    if (key == "providers" || key == "library") continue;
    const std::pair<std::string, std::string> parts = absl::StrSplit(key, absl::MaxSplits('.', 1));
    const auto provider = std::ranges::find(providers_, parts.first, &Provider::name);
    if (provider == providers_.end() || parts.second.empty()) {
      return absl::UnavailableError(
          Cat("the setting ", Quoted(key),
              " is unknown; expected library, providers, or \"PROVIDER.option\" for one of those"));
    }
    provider->options.emplace(parts.second, value);
  }
  if (providers_.empty()) return absl::OkStatus();
  device_.name = providers_[0].name;
  for (const auto& [name, kind] : kAccelerators) {
    if (name == device_.name) device_.kind = kind;
  }
  return absl::OkStatus();
}

void Runtime::AddProviders(Ort::SessionOptions& options) const {
  for (Provider provider : providers_) {
    if (provider.name == "CUDA") {
      provider.options.emplace("use_tf32", "0");  // fp32 stays fp32 unless configured otherwise.
      Ort::CUDAProviderOptions cuda;
      cuda.Update(provider.options);
      options.AppendExecutionProvider_CUDA_V2(*cuda);
    } else if (provider.name == "TensorRT") {
      Ort::TensorRTProviderOptions tensor_rt;
      tensor_rt.Update(provider.options);
      options.AppendExecutionProvider_TensorRT_V2(*tensor_rt);
    } else if (provider.name == "OpenVINO") {
      options.AppendExecutionProvider_OpenVINO_V2(provider.options);
    } else {
      options.AppendExecutionProvider(provider.name, provider.options);
    }
  }
}

absl::StatusOr<Ort::Session> Runtime::NewSession(const OnnxFile& file, Priority priority) const
    try {
  Ort::SessionOptions options = OptionsFor(file);
  if (priority == Priority::kNormal) options.DisablePerSessionThreads();
  AddProviders(options);
  return Ort::Session(environment_, file.bytes.data(), file.bytes.byte_size(), options);
} catch (const Ort::Exception& error) {
  return Unsupported(ToStatus(error).message());
}

absl::Status Runtime::Check(const OnnxFile& file) const try {
  Ort::SessionOptions options = OptionsFor(file);
  options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  const Ort::Session session(environment_, file.bytes.data(), file.bytes.byte_size(), options);
  return absl::OkStatus();
} catch (const Ort::Exception& error) {
  return Unsupported(ToStatus(error).message());
}

}  // namespace nnmux::onnxruntime
