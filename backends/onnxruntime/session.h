// A graph compiled by ONNX Runtime.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/onnxruntime/runtime.h"
#include "exec/inheriting_mutex.h"

namespace nnmux::onnxruntime {

// The runs in progress, so that cancelled ones can be stopped. Thread-safe.
class ActiveRuns {
 public:
  void Add(const Request& request, Ort::RunOptions& options);
  void Remove(const Request& request);
  void StopCancelled();

 private:
  InheritingMutex mutex_;
  std::map<const Request*, Ort::RunOptions*> runs_;
};

// `runtime` and `runs` must outlive the result.
absl::StatusOr<std::shared_ptr<const Executable>> Compile(const Graph& graph,
                                                          const Runtime& runtime, ActiveRuns& runs);

}  // namespace nnmux::onnxruntime
