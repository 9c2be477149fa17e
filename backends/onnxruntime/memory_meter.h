// Charges a request for what ONNX Runtime allocates during its run.
#pragma once

#include <onnxruntime_c_api.h>

#include "backends/backend.h"

namespace nnmux::onnxruntime {

// While it exists, what its thread takes from allocator() is `request`'s working memory. The
// library allocates every node's results on the thread that calls it.
class MemoryMeter {
 public:
  // For the library's environment. It keeps nothing between runs, unlike the library's arenas.
  static OrtAllocator* allocator();

  explicit MemoryMeter(Request& request);
  MemoryMeter(const MemoryMeter&) = delete;
  MemoryMeter& operator=(const MemoryMeter&) = delete;
  ~MemoryMeter();

  // Why an allocation was refused, if one was.
  const absl::Status& refusal() const { return refusal_; }

 private:
  // Throws std::bad_alloc, as the library's own allocator does.
  static void* Allocate(OrtAllocator* allocator, size_t bytes);
  static void Free(OrtAllocator* allocator, void* data);
  bool Admit(int64_t bytes);

  Request& request_;
  int64_t used_ = 0;
  absl::Status refusal_;
};

}  // namespace nnmux::onnxruntime
