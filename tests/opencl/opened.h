// The OpenCL backend in this process, and its comparison with the CPU backend.
#pragma once

#include "backends/module.h"
#include "tests/opencl/simulated_driver.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {

using SettingMap = std::map<std::string, std::string>;

// Throws if there is no device: `./run test` installs PoCL.
class Opened {
 public:
  // It tunes only if `settings` say so.
  explicit Opened(SettingMap settings = {}, bool allow_fp16 = false, CompileCache* cache = nullptr);

  const Backend& backend() const { return *module_.backend; }
  const DeviceInfo& device() const { return module_.device; }
  // For running on it alone.
  RunOptions Options(std::vector<StepReport>* profile = nullptr) const;

  // Runs one node here and on the CPU, with the inputs at `constants` constant. `tolerance` is of
  // the largest value, and also absolute.
  ::testing::AssertionResult Agrees(const NodeSpec& spec,
                                    const std::vector<std::optional<Tensor>>& inputs,
                                    InputSet constants = {}, double tolerance = 1e-5,
                                    size_t output_count = 1) const;
  // The names and operators of the steps that Agrees() has run, one to a line.
  const std::string& steps() const { return steps_; }

 private:
  ModuleEnvironment environment_;
  OpenedModule module_;
  mutable std::string steps_;
};

// Resets the simulated driver. The backend uses it if its setting "library" is
// NNMUX_SIMULATED_OPENCL.
SimulatedDriver& FreshDriver();

}  // namespace nnmux::testing
