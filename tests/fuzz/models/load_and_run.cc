#include "tests/fuzz/models/load_and_run.h"

#include <cstring>
#include <ctime>
#include <future>

#include "absl/strings/numbers.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/optimize.h"
#include "backends/placement.h"
#include "graph/growth.h"
#include "graph/import/import.h"
#include "graph/operator.h"
#include "hwy/highway.h"
#include "tests/fuzz/models/made_up.h"
#include "tests/fuzz/promises.h"
#include "tests/support/arrival_order_policy.h"

namespace nnmux::fuzz {
namespace {

constexpr size_t kMostRunBytes = size_t{8} << 20;
// Of processor time, so that a busy machine does not cut runs short.
constexpr std::clock_t kLongestRun = CLOCKS_PER_SEC / 10;

absl::Status Checked(absl::Status status) {
  Require(status.ok() || absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
              absl::IsResourceExhausted(status) || absl::IsCancelled(status),
          Cat("a model causes no such error as ", status.ToString()));
  RequireClear(status);
  return status;
}

// Stops a cancelled request between two tasks, as the scheduler does.
class CancellingPolicy final : public testing::ArrivalOrderPolicy {
 public:
  void Add(Job& job, int64_t now) override { ArrivalOrderPolicy::Add(*(job_ = &job), now); }
  void Remove(Job& job) override {
    job_ = nullptr;
    ArrivalOrderPolicy::Remove(job);
  }
  Overdue TakeOverdue(int64_t /*now*/) override {
    if (job_ == nullptr || !static_cast<const Request*>(job_->owner)->IsCancelled()) return {};
    return {std::exchange(job_, nullptr), absl::CancelledError("the run takes too long")};
  }

 private:
  Job* job_ = nullptr;
};

const Backend& Cpu() {
  static const Backend* const kCpu =
      MakeCpuBackend(*Pool::Create({2}, std::make_unique<CancellingPolicy>()).value().release())
          .release();
  return *kCpu;
}

class BoundedRequest final : public Request {
 public:
  explicit BoundedRequest(int filler) : filler_(filler) {}

  absl::Status Run(Execution& execution) {
    owner = static_cast<Request*>(this);
    std::future<absl::Status> result = done_.get_future();
    const std::clock_t start = std::clock();
    execution.Start(*this);
    while (result.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      if (std::clock() - start < kLongestRun) continue;
      cancelled = true;
      Cpu().Review();
    }
    const absl::Status status = result.get();
    return absl::IsOutOfRange(status) ? OverLimit(status.message()) : Checked(status);
  }

  bool Grow(size_t output, size_t bytes) override {
    if (bytes > kMostRunBytes) return false;
    outputs[output].data = memory_.emplace_back(AlignedBytes::Allocate(bytes).value()).data();
    outputs[output].capacity = bytes;
    std::memset(outputs[output].data, filler_, bytes);
    return true;
  }
  absl::Status ReserveWorkingMemory(size_t bytes) override {
    return bytes <= kMostRunBytes ? absl::OkStatus() : OverLimit("the run needs too much memory");
  }
  void Complete(absl::Status status) override {
    std::promise<absl::Status> done = std::move(done_);
    done.set_value(std::move(status));
  }

 private:
  const int filler_;
  std::vector<AlignedBytes> memory_;
  std::promise<absl::Status> done_;
};

// A dynamic dimension whose name is a number gets that extent.
Shape ShapeFor(const Port& port) {
  if (!port.dimensions) return {2, 3};
  Shape shape;
  for (const Dimension& dimension : *port.dimensions) {
    int64_t& extent = shape.emplace_back(dimension.extent);
    if (extent == Dimension::kDynamic && !absl::SimpleAtoi(dimension.name, &extent)) extent = 2;
  }
  return shape;
}

// The bytes of each output, in memory that starts full of `filler`.
absl::StatusOr<std::vector<std::string>> Run(const Model& model, const Plan& plan,
                                             Execution& execution, bool on_edges, int filler) {
  std::vector<Tensor> inputs;
  for (const Port& port : model.inputs) {
    inputs.push_back(
        Filled(port.type, ShapeFor(port), on_edges ? EdgeNumbers() : TameNumbers(port.type)));
  }
  for (const ModelState& state : model.states) inputs.push_back(state.initial);
  BoundedRequest request(filler);
  for (const Tensor& input : inputs) request.inputs.push_back(input.data());
  request.outputs.resize(model.outputs.size() + model.states.size());
  NNMUX_RETURN_IF_ERROR(request.Run(execution));
  std::vector<std::string> results;
  for (size_t index = 0; index < request.outputs.size(); ++index) {
    const auto& [data, capacity, shape] = request.outputs[index];
    results.emplace_back(reinterpret_cast<const char*>(data), capacity);
    Require(plan.output_shapes().at(index).value_or(shape) == shape,
            "an output has the plan's shape");
  }
  return results;
}

// What the shape rules say of the graph as it was imported must still hold after all rewrites.
void RequireSameShapes(Graph imported, const std::vector<Shape>& inputs, const Plan& plan) {
  for (size_t index = 0; index < inputs.size(); ++index)
    imported.inputs()[index]->shape = inputs[index];
  for (Node* node : imported.Nodes()) {
    if (!InferShapes(*node).ok()) return;
  }
  for (size_t index = 0; index < imported.outputs().size(); ++index) {
    const std::optional<Shape>& shape = imported.outputs()[index]->shape;
    const std::optional<Shape>& planned = plan.output_shapes()[index];
    Require(!shape || !planned || shape == planned, "rewrites keep the shapes of outputs");
  }
}

absl::Status PlanAndRun(const Model& model, const Executable& executable, bool is_random) {
  std::vector<Shape> shapes;
  size_t input_bytes = 0;
  for (const Port& port : model.inputs) {
    NNMUX_RETURN_IF_ERROR(CheckShape(port.type, shapes.emplace_back(ShapeFor(port))));
    input_bytes += ByteSize(port.type, shapes.back());
  }
  for (const ModelState& state : model.states) shapes.push_back(state.initial.shape());
  NNMUX_ASSIGN_OR_RETURN(const auto plan, executable.Specialize(shapes));
  RequireSameShapes(model.graph.Clone(), shapes, *plan);
  if (input_bytes > kMostRunBytes) return OverLimit("the inputs need too much memory");
  const std::unique_ptr<Execution> execution = plan->NewExecution();
  const auto first = Run(model, *plan, *execution, /*on_edges=*/false, 0x55);
  if (absl::IsCancelled(first.status())) return first.status();
  Run(model, *plan, *execution, /*on_edges=*/true, 0).IgnoreError();
  if (!first.ok() || is_random) return first.status();
  const auto again = Run(model, *plan, *execution, /*on_edges=*/false, 0xaa);
  Require(absl::IsCancelled(again.status()) || again == first,
          "a run writes every output, and nothing of the run before shows in them");
  return absl::OkStatus();
}

absl::StatusOr<Model> Import(std::string_view bytes, ImportMode mode) {
  const auto any_file = [](const std::string& /*location*/) {
    return std::as_bytes(EdgeNumbers());
  };
  return ImportModel(std::as_bytes(std::span(bytes)), any_file, mode);
}

bool IsRandom(std::string_view bytes) { return bytes.find("Random") != std::string_view::npos; }

// Holds the kernels to one of this machine's instruction sets.
void ChooseSimdTarget(size_t number) {
  static const std::vector<int64_t> kTargets = hwy::SupportedAndGeneratedTargets();
  const size_t index = number % kTargets.size();
  hwy::SetSupportedTargetsForTest(index == 0 ? /*the best*/ 0 : kTargets[index]);
}

absl::Status RunOnCpu(std::string_view bytes) {
  std::optional<GrowthLimit> whole_load(GrowthLimit::kBase);
  NNMUX_ASSIGN_OR_RETURN(Model model, Import(bytes, ImportMode::kNodes));
  NNMUX_ASSIGN_OR_RETURN(const auto executable, Cpu().Compile(model.graph.Clone()));
  whole_load.reset();
  return PlanAndRun(model, *executable, IsRandom(bytes));
}

// The way of a model that is offered to several backends.
absl::Status RunInParts(std::string_view bytes) {
  const absl::Status whole = Import(bytes, ImportMode::kWhole).status();
  if (!absl::IsNotFound(whole)) Checked(whole).IgnoreError();
  std::optional<GrowthLimit> whole_load(GrowthLimit::kBase);
  NNMUX_ASSIGN_OR_RETURN(Model model, Import(bytes, ImportMode::kNodesGuessingTypes));
  NNMUX_RETURN_IF_ERROR(RewriteForAnyBackend(model.graph));
  const std::vector<const Backend*> backends = {&Cpu()};
  NNMUX_ASSIGN_OR_RETURN(const PlacedExecutable placed, Place(model.graph, backends, nullptr));
  whole_load.reset();
  return PlanAndRun(model, *placed.executable, IsRandom(bytes));
}

}  // namespace

absl::Status LoadAndRun(std::string_view bytes) {
  ChooseSimdTarget(bytes.size() / 8);
  absl::Status status = Checked(RunOnCpu(bytes));
  // Few models that the CPU takes go the second way too, as it more than doubles the time.
  if (absl::IsUnimplemented(status) || (status.ok() && bytes.size() % 8 == 0)) {
    Checked(RunInParts(bytes)).IgnoreError();
  }
  return status;
}

}  // namespace nnmux::fuzz
