#pragma once

#include <span>

#include "backends/opencl/schedule.h"

namespace nnmux::opencl {

// A byte of device memory. A null buffer stands for the arena.
struct Location {
  cl_mem buffer = nullptr;
  cl_uint offset = 0;
};

// Where the schedule's ports are if none is imported.
std::vector<Location> PortsInArena(const Schedule& schedule);

// What one run has to itself: an arena, and kernel objects, whose arguments threads cannot share.
// It serves one model only, so nothing of another's is ever left in it.
class Workspace {
 public:
  explicit Workspace(const Device& device) : device_(device) {}

  absl::Status Reserve(size_t arena_bytes);
  cl_mem arena() const { return arena_.get(); }
  size_t arena_bytes() const { return arena_bytes_; }

  // Enqueues `groups` work-groups of `dispatch`, from `first_group` on. `ports` says where the
  // schedule's are. If `event` is not null, it receives the launch's.
  absl::Status Enqueue(cl_command_queue queue, const Schedule& schedule,
                       std::span<const Location> ports, const Dispatch& dispatch,
                       int64_t first_group, int64_t groups, Event* event);

 private:
  absl::StatusOr<cl_kernel> KernelOf(const Program& program);

  const Device& device_;
  Memory arena_;
  size_t arena_bytes_ = 0;
  std::vector<Owned<cl_kernel>> kernels_;  // By Program::number.
};

}  // namespace nnmux::opencl
