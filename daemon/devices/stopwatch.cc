#include "daemon/devices/stopwatch.h"

#include <algorithm>

#include "exec/semaphore.h"
#include "exec/spinner.h"
#include "shm/buffer.h"

namespace nnmux {
namespace {

constexpr int64_t kMillisecond = 1'000'000;
// The first run faults memory in and may tune a device, so at least one more follows.
constexpr int kFewestRuns = 2;
constexpr int kMostRuns = 6;
constexpr int64_t kEnough = 200 * kMillisecond;
constexpr int64_t kLongestRun = 3000 * kMillisecond;
// Nobody's quota pays for this memory.
constexpr size_t kMostBytes = size_t{512} << 20;

absl::StatusOr<Shape> TypicalShape(const Port& port) {
  if (!port.dimensions) return Unsupported("input ", Quoted(port.name), " has no fixed rank");
  Shape shape;
  for (const Dimension& dimension : *port.dimensions) {
    const bool is_dynamic = dimension.extent == Dimension::kDynamic;
    if (is_dynamic && !shape.empty()) {
      return Unsupported("input ", Quoted(port.name), " has no fixed size");
    }
    shape.push_back(is_dynamic ? 1 : dimension.extent);
  }
  NNMUX_RETURN_IF_ERROR(CheckShape(port.type, shape));
  return shape;
}

// Its tensors lie in shared buffers, as a binding's do.
class Stopwatch final : public Request {
 public:
  explicit Stopwatch(TimeAccount& payer) : payer_(payer) { owner = &ticket_; }

  absl::Status Prepare(const Executable& executable, const Model& model) {
    std::vector<Shape> shapes;
    const auto add_input = [&](ElementType type, const Shape& shape) -> absl::Status {
      shapes.push_back(shape);
      NNMUX_ASSIGN_OR_RETURN(inputs.emplace_back(), Allocate(ByteSize(type, shape)));
      return absl::OkStatus();
    };
    for (const Port& port : model.inputs) {
      NNMUX_ASSIGN_OR_RETURN(const Shape shape, TypicalShape(port));
      NNMUX_RETURN_IF_ERROR(add_input(port.type, shape));
    }
    for (const ModelState& state : model.states) {
      NNMUX_RETURN_IF_ERROR(add_input(state.initial.type(), state.initial.shape()));
    }
    NNMUX_ASSIGN_OR_RETURN(const auto plan, executable.Specialize(shapes));
    bytes_ += plan->kept_bytes();
    NNMUX_RETURN_IF_ERROR(ReserveWorkingMemory(plan->arena_bytes()));
    outputs.resize(plan->output_shapes().size());
    execution_ = plan->NewExecution();
    return absl::OkStatus();
  }

  absl::StatusOr<Timing> Run() {
    const int64_t start = SteadyNanoseconds();
    ticket_ = {.client = &payer_, .deadline = start + kLongestRun, .cancelled = &cancelled};
    execution_->Start(*this);
    for (news_.Wait(); planning_ != nullptr; news_.Wait()) std::exchange(planning_, nullptr)();
    if (!absl::IsDeadlineExceeded(result_)) NNMUX_RETURN_IF_ERROR(result_);
    return Timing{result_.ok(), SteadyNanoseconds() - start, ticket_.occupied};
  }

  void PlanOnItsThread(std::function<void()> plan) {
    planning_ = std::move(plan);
    news_.Post();
  }

 private:
  absl::StatusOr<std::byte*> Allocate(size_t bytes) {
    NNMUX_RETURN_IF_ERROR(ReserveWorkingMemory(bytes));
    bytes_ += bytes;
    NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Buffer> buffer, CreateBuffer(bytes));
    return buffers_.emplace_back(std::move(buffer))->bytes().data();
  }

  bool Grow(size_t index, size_t bytes) override {
    const absl::StatusOr<std::byte*> data = Allocate(bytes);
    if (!data.ok()) return false;
    outputs[index].data = *data;
    outputs[index].capacity = bytes;
    return true;
  }

  absl::Status ReserveWorkingMemory(size_t bytes) override {
    if (bytes_ <= kMostBytes && bytes <= kMostBytes - bytes_) return absl::OkStatus();
    return OverLimit("a run needs more than ", kMostBytes >> 20, " MiB");
  }

  std::shared_ptr<const Buffer> BufferAt(const std::byte* address) const override {
    const auto found = std::ranges::find_if(
        buffers_, [&](const auto& buffer) { return buffer->bytes().data() == address; });
    return found == buffers_.end() ? nullptr : *found;
  }

  void Complete(absl::Status status) override {
    execution_->End();
    result_ = std::move(status);
    news_.Post();
  }

  TimeAccount& payer_;
  Ticket ticket_;
  std::vector<std::shared_ptr<const Buffer>> buffers_;
  size_t bytes_ = 0;
  std::unique_ptr<Execution> execution_;
  Semaphore news_;  // Of planning to do, or else of the run's end.
  std::function<void()> planning_;
  absl::Status result_;
};

}  // namespace

absl::StatusOr<Timing> TimeModel(const Executable& executable, const Model& model,
                                 TimeAccount& payer) {
  // Each has a buffer, and so an fd, of its own.
  constexpr size_t kMostPorts = 256;
  if (model.inputs.size() + model.outputs.size() + 2 * model.states.size() > kMostPorts) {
    return OverLimit("it has more than ", kMostPorts, " inputs and outputs");
  }
  Stopwatch stopwatch(payer);
  NNMUX_RETURN_IF_ERROR(stopwatch.Prepare(executable, model));
  const int64_t start = SteadyNanoseconds();
  Timing best{false, kNever, kNever};
  for (int run = 0; run < kMostRuns && (run < kFewestRuns || SteadyNanoseconds() - start < kEnough);
       ++run) {
    NNMUX_ASSIGN_OR_RETURN(const Timing timing, stopwatch.Run());
    if (best.finished && !timing.finished) continue;
    if (timing.finished && !best.finished) best = timing;
    best.elapsed_ns = std::min(best.elapsed_ns, timing.elapsed_ns);
    best.working_ns = std::min(best.working_ns, timing.working_ns);
  }
  return best;
}

bool PlanOnTimingThread(Request& request, std::function<void()>& plan) {
  auto* const stopwatch = dynamic_cast<Stopwatch*>(request.origin);
  if (stopwatch != nullptr) stopwatch->PlanOnItsThread(std::move(plan));
  return stopwatch != nullptr;
}

}  // namespace nnmux
