// The interface between the daemon and whatever computes.
//
//   Backend --Compile--> Executable --Specialize--> Plan --NewExecution--> Execution --Start-->
//   one per device       one per model              one per input shapes   one per request in
//   flight
//
// Each object keeps alive what it was made from, but for the backend, which outlives them all.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/priority.h"
#include "base/shape.h"
#include "graph/graph.h"

namespace nnmux {

class Buffer;
struct OpaqueFacts;

// Keys and their values, in order.
using Properties = std::vector<std::pair<std::string, std::string>>;

// One executed node of a plan, which may stand for several of the model's.
struct StepReport {
  std::string name;
  std::string op;
  std::vector<Shape> input_shapes;  // Of the inputs that are not constants.
  std::vector<Shape> output_shapes;
  int64_t tasks = 0;
  int64_t calls = 0;  // More than one inside a Loop.
  int64_t nanoseconds = 0;
  std::string device;  // Empty for the one that the whole model is on.
};

// One run, from any front door. Its memory may be a client's, which can change at any moment.
// Everything here stays valid, and is the backend's alone, from Start() to Complete().
class Request {
 public:
  struct Output {
    // Aligned to the element size, and overlapping no input or other output.
    std::byte* data = nullptr;
    size_t capacity = 0;
    // Set by the run. Reserve kMaxRank, and setting it never allocates.
    Shape shape;
  };

  // Called, on a pool thread, for an output that needs more than its capacity. May point `data` at
  // more memory and return true. If not, the run fails with OUT_OF_RANGE, and every output's
  // `shape` is set, so that the caller can make room and run again.
  virtual bool Grow(size_t /*output*/, size_t /*bytes*/) { return false; }

  // Called before the run's working memory grows to `bytes` in all. An error fails the run.
  virtual absl::Status ReserveWorkingMemory(size_t /*bytes*/) { return absl::OkStatus(); }

  // The shareable buffer in which an input or output lies, so that a device or a worker can use it
  // with no copy. Null for private memory. Any thread may ask.
  virtual std::shared_ptr<const Buffer> BufferAt(const std::byte* /*address*/) const {
    return nullptr;
  }

  // A module calls this between the slices of a run. It returns once no more urgent request is
  // waiting for the device.
  virtual void MakeWay() {}

  // Called once, on any thread. The execution is idle by then: this may start it again or destroy
  // it. It must not block.
  virtual void Complete(absl::Status status) = 0;

  // In the graph's order, aligned to the element size, of the plan's shapes.
  std::vector<const std::byte*> inputs;
  std::vector<Output> outputs;

  // The request as its client made it: another one, where this runs a part of a pipeline.
  Request* origin = this;
  // The origin's is set from any thread, and followed by Backend::Review(), to end the run with
  // CANCELLED.
  std::atomic<bool> cancelled = false;
  bool IsCancelled() const { return origin->cancelled; }
  // If set, receives what ran, in order, with times.
  std::vector<StepReport>* profile = nullptr;
  // For the device's scheduler, to which `owner` is the request's ticket.
  Priority priority = Priority::kNormal;
  void* owner = nullptr;
  // In a module whose device takes whole runs: the core that this run has to itself.
  int core = 0;

  // Set by the run, on the steady clock: when its first step began.
  int64_t started_ns = 0;

 protected:
  ~Request() = default;
};

// Once a run has set every output's shape: grows those that need it, or fails as Grow() describes.
absl::Status FitOutputs(Request& request, absl::FunctionRef<ElementType(size_t)> type_of);
absl::Status OutputDoesNotFit(size_t index, ElementType type, const Request::Output& output);

// Runs one request at a time. A steady run allocates nothing. It holds working memory only while a
// request is running, except that it keeps that of a realtime request for the next.
class Execution {
 public:
  virtual ~Execution() = default;
  // Never blocks, except in a module (module.h). Any thread may call it.
  virtual void Start(Request& request) = 0;
  // For Request::Complete() to call first. It tells an execution that stands in for another, and so
  // does not see the run's end, that it is idle.
  virtual void End() {}
};

// An executable for one set of input shapes. Thread-safe.
class Plan {
 public:
  virtual ~Plan() = default;

  // An output's shape, or nothing if it depends on the data.
  virtual const std::vector<std::optional<Shape>>& output_shapes() const = 0;
  // The working memory of one running request, as far as it is known before the data is.
  virtual size_t arena_bytes() const = 0;
  // What each execution holds, besides, for as long as it exists.
  virtual size_t kept_bytes() const { return 0; }
  virtual std::unique_ptr<Execution> NewExecution() const = 0;
};

// A compiled model. Thread-safe.
class Executable {
 public:
  virtual ~Executable() = default;

  // `input_shapes` have passed CheckShape() and agree with the shapes that the graph fixes. Plans
  // are cached, but a new one can take long: do not call it on an event loop or a pool thread.
  virtual absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> input_shapes) const = 0;
  virtual size_t weight_bytes() const = 0;
  // Applies an administrator's `changes`, if any, and returns what `nnmux model show` says of the
  // model now. Runs may be in progress. Can take long.
  virtual absl::StatusOr<Properties> Manage(const Properties& changes) const;
};

// Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  // For each of the graph's nodes, in order: OK, or why it cannot run here. Shapes may be unknown.
  // An error declines the whole graph. Can take long.
  virtual absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const {
    return std::vector<absl::Status>(graph.Nodes().size());
  }
  // Takes a graph as imported, or a part of one after the neutral rewrites. If a node cannot run
  // here, the error names it and says why. Can take long.
  virtual absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const = 0;
  // Opens a vendor's model (graph/opaque.h), which has no ports yet, to find them. Can take long.
  virtual absl::StatusOr<OpaqueFacts> Describe(const Graph& opaque) const;
  // Has the device look, soon, for requests that have been cancelled. Never blocks.
  virtual void Review() const = 0;
};

}  // namespace nnmux
