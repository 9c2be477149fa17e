// A CPU kernel's life: prepared once for a node (Creator::prepare, which packs weights), resized
// for each set of shapes (Kernel::Resize), computed for each run (Step::run), and released with
// its last plan.
#pragma once

#include <algorithm>
#include <vector>

#include "exec/step.h"
#include "graph/graph.h"
#include "graph/operator.h"

namespace nnmux {

// Cuts `units` equal pieces of work into tasks.
struct TaskSplit {
  int64_t begin(int64_t task) const {
    return task * (units / tasks) + std::min(task, units % tasks);
  }
  int64_t end(int64_t task) const { return begin(task + 1); }

  int64_t units = 0;
  int64_t tasks = 1;
};

// What a kernel may know about the machine that runs it.
struct Environment {
  // How many tasks work of `nanoseconds` should be: one if it is too small to repay sharing, else a
  // multiple of the threads, each short enough to preempt. Estimate for one 3 GHz core.
  int64_t TaskCount(double nanoseconds) const;
  TaskSplit Split(int64_t units, double nanoseconds_per_unit) const;

  // A step that calls body(task, begin, end) for ranges that cover [0, units).
  template <typename Body>
  Step ParallelFor(int64_t units, double nanoseconds_per_unit, Body body) const {
    const TaskSplit split = Split(units, nanoseconds_per_unit);
    return {split.tasks, [split, body = std::move(body)](const Task& task) {
              body(task, split.begin(task.index), split.end(task.index));
            }};
  }

  int threads = 1;
};

// How to compute one node for one set of shapes.
struct Work {
  // Work that only streams: see `plain_inputs` and `write_only_outputs`.
  static Work Streaming(Step step) {
    return {
        .steps = {std::move(step)}, .plain_inputs = InputSet::All(), .write_only_outputs = true};
  }

  // Each starts when the one before has ended. Between them they write every output element.
  std::vector<Step> steps;
  size_t scratch_bytes = 0;  // Task::scratch().
  size_t local_bytes = 0;    // Task::local().

  // A client can change its buffers at any moment, so by default a kernel gets private copies.
  // These inputs are read in place: no value of theirs becomes an unchecked index, a loop bound or
  // a sort key, so a change in mid-run can spoil only the numbers that come out.
  InputSet plain_inputs;
  // The outputs are written in place: the kernel never reads them back.
  bool write_only_outputs = false;
};

class Kernel : public NodeState {
 public:
  // `node` has passed its shape rule, has constant control inputs, and has at least one output
  // element; an input may still be empty. Steps may point into this kernel, which outlives them,
  // but not into `node`. May be called from several threads at once.
  virtual absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) const = 0;

  // Constant inputs that the kernel has its own copy of. The graph then drops their bytes: later
  // calls see them as Value::packed, with a type and shape only.
  virtual InputSet packed_inputs() const { return {}; }
  virtual size_t packed_bytes() const { return 0; }
};

}  // namespace nnmux
