#include "tests/opencl/opened.h"

#include <dlfcn.h>

#include <cstdlib>

#include "backends/opencl/opencl_backend.h"

namespace nnmux::testing {

Opened::Opened(SettingMap settings, bool allow_fp16, CompileCache* cache)
    : environment_{.settings = std::move(settings), .allow_fp16 = allow_fp16, .cache = cache} {
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", /*replace=*/0);  // As in a worker.
  environment_.settings.emplace("tune_ms", "0");
  module_ = opencl::OpenBackend(environment_).value();
}

RunOptions Opened::Options(std::vector<StepReport>* profile) const {
  return {.profile = profile, .compile = [this](Graph graph, const Backend& /*cpu*/) {
            return backend().Compile(std::move(graph));
          }};
}

::testing::AssertionResult Opened::Agrees(const NodeSpec& spec,
                                          const std::vector<std::optional<Tensor>>& inputs,
                                          InputSet constants, double tolerance,
                                          size_t output_count) const {
  const absl::StatusOr<Tensors> expected =
      RunNode(spec, inputs, output_count, constants, {.threads = 1});
  if (!expected.ok()) return ::testing::AssertionFailure() << "on the CPU: " << expected.status();
  std::vector<StepReport> profile;
  ::testing::AssertionResult result =
      Gives(RunNode(spec, inputs, output_count, constants, Options(&profile)), *expected, tolerance,
            tolerance);
  for (const StepReport& step : profile) steps_ += Cat(step.op, step.name, "\n");
  if (!result) {
    result << "\n" << spec.op;
    for (const auto& input : inputs) result << " " << (input ? ToString(input->shape()) : "-");
    for (const StepReport& step : profile) result << "\n" << step.op << step.name;
  }
  return result;
}

SimulatedDriver& FreshDriver() {
  void* library = dlopen(NNMUX_SIMULATED_OPENCL, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return *reinterpret_cast<SimulatedDriverFunction*>(
             dlsym(library, kSimulatedDriverFunction))() = {};
}

}  // namespace nnmux::testing
