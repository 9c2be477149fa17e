// The ONNX Runtime library, opened at run time, and the execution providers configured for it.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/module.h"
#include "backends/onnxruntime/export.h"

namespace nnmux::onnxruntime {

absl::Status ToStatus(const Ort::Exception& error);

// Thread-safe. A process has at most one.
class Runtime {
 public:
  static absl::StatusOr<std::unique_ptr<Runtime>> Open(const ModuleEnvironment& environment);

  const DeviceInfo& device() const { return device_; }
  int newest_opset() const { return newest_opset_; }

  // It starts no thread. A normal session's runs are helped by threads that all sessions share, and
  // that never spin. The others' use only the thread that starts them, which has their class.
  absl::StatusOr<Ort::Session> NewSession(const OnnxFile& file, Priority priority) const;
  // Whether the library has kernels for the file. Quicker than a session with the providers.
  absl::Status Check(const OnnxFile& file) const;

 private:
  struct Provider {
    std::string name;
    std::unordered_map<std::string, std::string> options;
  };

  explicit Runtime(int threads);
  absl::Status ReadProviders(const std::map<std::string, std::string>& settings);
  void AddProviders(Ort::SessionOptions& options) const;

  Ort::Env environment_;
  std::vector<Provider> providers_;
  DeviceInfo device_;
  int newest_opset_ = kNewestOpset;
};

}  // namespace nnmux::onnxruntime
