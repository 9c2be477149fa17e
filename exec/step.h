// The unit of CPU work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "base/status.h"

namespace nnmux {

// Receives the errors of running tasks, from any thread.
class FailureSink {
 public:
  virtual void Fail(absl::Status status) = 0;

 protected:
  ~FailureSink() = default;
};

// What a task is given. Tensors are aligned to their element size only, and nothing past their
// ends may be read or written.
struct Task {
  // Null for an optional input that is left out, or a packed one.
  template <typename T>
  const T* input(size_t position) const {
    return static_cast<const T*>(inputs[position]);
  }
  template <typename T>
  T* output(size_t position = 0) const {
    return static_cast<T*>(outputs[position]);
  }
  // Private memory, aligned to kAlignment, that the steps of one node share. It starts as garbage.
  template <typename T>
  T* scratch() const {
    return static_cast<T*>(node_memory);
  }
  // The same, but this task's alone and only while it runs.
  template <typename T>
  T* local() const {
    return static_cast<T*>(thread_memory);
  }
  // Fails the run, for bad data such as an index out of range. No later step starts.
  void Fail(absl::Status status) const { failures->Fail(std::move(status)); }

  int64_t index = 0;
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;
  void* node_memory = nullptr;
  void* thread_memory = nullptr;
  FailureSink* failures = nullptr;
};

// A range of independent tasks, each of at most about 100 µs, which run in any order on any
// threads. Each thread starts on its own contiguous part of the range, so a step whose tasks follow
// the tensor's order finds its input in that thread's cache. `run` is shared by concurrent
// requests: it keeps no state, allocates nothing and never blocks.
struct Step {
  int64_t tasks = 1;
  std::function<void(const Task&)> run;
};

}  // namespace nnmux
