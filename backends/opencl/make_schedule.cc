#include "backends/opencl/make_schedule.h"

#include <algorithm>

#include "backends/cpu/arena_layout.h"
#include "backends/cpu/optimize.h"
#include "graph/growth.h"
#include "kernels/opencl/nodes.h"
#include "kernels/registry.h"

namespace nnmux::opencl {
namespace {

// A question holds dozens of methods, and no budget reaches further than this.
constexpr size_t kMostQuestions = 1024;
// Roughly a dispatch with its arguments and places.
constexpr size_t kBytesPerDispatch = 512;

class ScheduleMaker {
 public:
  ScheduleMaker(const Graph& graph, const Device& device, Tuner& tuner, bool tunes)
      : graph_(graph),
        tuner_(tuner),
        tunes_(tunes),
        planner_(device.traits, graph),
        tensors_(graph.value_count()) {}

  absl::Status AddAll() {
    CountReads();
    schedule_.input_count = graph_.inputs().size();
    schedule_.ports.resize(schedule_.input_count + graph_.outputs().size());
    NNMUX_RETURN_IF_ERROR(AddInputs());
    for (const Node* node : graph_.Nodes()) {
      NNMUX_RETURN_IF_ERROR(WithContext(AddNode(*node), node->Label()));
    }
    NNMUX_RETURN_IF_ERROR(AddOutputs());
    schedule_.tensor_bytes = layout_.size();
    return absl::OkStatus();
  }

  Schedule& schedule() { return schedule_; }
  const Planner& planner() const { return planner_; }
  std::vector<Tuner::Question>& questions() { return questions_; }

 private:
  // What is known of a value that is no view of another.
  struct Stored {
    int reads_left = 0;
    // The first output that it is. It then stays to the end.
    std::optional<size_t> port;
    bool is_in_port = false;
    size_t offset = 0;
    size_t bytes = 0;
  };

  Stored& StoredOf(const Value* value) { return tensors_[roots_[value->id]]; }

  void CountReads() {
    roots_.resize(graph_.value_count());
    for (size_t id = 0; id < roots_.size(); ++id) roots_[id] = id;
    for (const Node* node : graph_.Nodes()) {
      if (IsView(*node)) {
        roots_[node->output()->id] = roots_[node->inputs[0]->id];
        continue;
      }
      for (const Value* input : node->inputs) {
        if (input != nullptr) ++StoredOf(input).reads_left;
      }
    }
    for (size_t index = graph_.outputs().size(); index-- > 0;) {
      Stored& stored = StoredOf(graph_.outputs()[index]);
      // Nothing is read back from an output, which may be the client's memory.
      if (stored.port) ++stored.reads_left;
      stored.port = graph_.inputs().size() + index;
    }
  }

  Place AddPort(size_t port, const Value& value) {
    schedule_.ports[port] = {layout_.Allocate(value.byte_size()), value.byte_size()};
    return {Place::Kind::kPort, port};
  }

  void Allocate(const Value& value) {
    Stored& stored = StoredOf(&value);
    stored.bytes = value.count() * planner_.traits.element_bytes();
    stored.offset = layout_.Allocate(stored.bytes);
    planner_.places[value.id] = {.offset = stored.offset};
  }

  void ReleaseIfDone(const Value& value) {
    Stored& stored = StoredOf(&value);
    if (stored.reads_left > 0 || stored.port || stored.bytes == 0) return;
    layout_.Release(stored.offset, std::exchange(stored.bytes, 0));
  }

  absl::Status AddInputs() {
    const Values& inputs = graph_.inputs();
    // All are written before the first kernel runs, so no two may share memory.
    for (size_t port = 0; port < inputs.size(); ++port) {
      if (!inputs[port]->IsUnused())
        planner_.places[inputs[port]->id] = AddPort(port, *inputs[port]);
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Value& input = *inputs[index];
      const Schedule::Port& port = schedule_.ports[index];
      if (port.bytes == 0) continue;
      if (planner_.traits.half_storage) {
        Allocate(input);
        NNMUX_RETURN_IF_ERROR(AddConversion("nnmux::CopyInput", input, {Place::Kind::kPort, index},
                                            planner_.PlaceOf(&input), /*to_floats=*/false));
        layout_.Release(port.offset, port.bytes);
      } else {
        StoredOf(&input).offset = port.offset;
        StoredOf(&input).bytes = port.bytes;
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddNode(const Node& node) {
    if (!node.HasShapes()) return Unsupported("its shapes depend on the data");
    if (IsView(node)) {
      planner_.places[node.output()->id] = planner_.PlaceOf(node.inputs[0]);
      return absl::OkStatus();
    }
    StepReport report{.name = node.name, .op = node.op};
    for (const Value* output : node.outputs) {
      Stored& stored = StoredOf(output);
      stored.is_in_port = stored.port && stored.reads_left == 0 && !planner_.traits.half_storage;
      if (stored.is_in_port) {
        planner_.places[output->id] = AddPort(*stored.port, *output);
      } else {
        Allocate(*output);
      }
      report.output_shapes.push_back(*output->shape);
    }
    for (const Value* input : node.inputs) {
      if (input != nullptr && !input->constant) report.input_shapes.push_back(*input->shape);
    }
    if (!HasOnlyEmptyOutputs(node)) {
      NNMUX_ASSIGN_OR_RETURN(Methods methods, PlanNode(planner_, node));
      NNMUX_RETURN_IF_ERROR(AddOperation(std::move(report), std::move(methods)));
    }
    for (const Value* input : node.inputs) {
      if (input == nullptr) continue;
      --StoredOf(input).reads_left;
      ReleaseIfDone(*input);
    }
    for (const Value* output : node.outputs) ReleaseIfDone(*output);
    return absl::OkStatus();
  }

  absl::Status AddOutputs() {
    for (size_t index = 0; index < graph_.outputs().size(); ++index) {
      const Value& output = *graph_.outputs()[index];
      schedule_.output_shapes.push_back(output.shape);
      if (StoredOf(&output).is_in_port || output.count() == 0) continue;
      const Place port = AddPort(schedule_.input_count + index, output);
      NNMUX_RETURN_IF_ERROR(AddConversion("nnmux::CopyOutput", output, planner_.PlaceOf(&output),
                                          port, /*to_floats=*/true));
    }
    return absl::OkStatus();
  }

  absl::Status AddConversion(std::string op, const Value& value, Place from, Place to,
                             bool to_floats) {
    return AddOperation({value.name, std::move(op), {*value.shape}, {*value.shape}},
                        {PlanConversion(from, to, value.count(), to_floats)});
  }

  absl::Status AddOperation(StepReport report, Methods methods) {
    NNMUX_ASSIGN_OR_RETURN(Operation operation, tuner_.Choose(methods));
    GrowthLimit::Count(operation.dispatches.size() * kBytesPerDispatch);
    if (tunes_ && questions_.size() < kMostQuestions && tuner_.IsOpen(methods)) {
      questions_.push_back({schedule_.operations.size(), std::move(methods)});
    }
    schedule_.operations.push_back(std::move(operation));
    schedule_.reports.push_back(std::move(report));
    return GrowthLimit::Check();
  }

  const Graph& graph_;
  Tuner& tuner_;
  const bool tunes_;
  Planner planner_;
  std::vector<size_t> roots_;    // By Value::id: the id of the value that first held its bytes.
  std::vector<Stored> tensors_;  // By root.
  ArenaLayout layout_;
  Schedule schedule_;
  std::vector<Tuner::Question> questions_;
};

}  // namespace

absl::StatusOr<Schedule> MakeSchedule(const Graph& graph, const Device& device, WeightStore& store,
                                      Tuner& tuner, std::atomic<int64_t>& tuning_nanoseconds_left) {
  ScheduleMaker maker(graph, device, tuner, tuning_nanoseconds_left > 0);
  NNMUX_RETURN_IF_ERROR(maker.AddAll());
  Schedule& schedule = maker.schedule();
  const Planner& planner = maker.planner();
  for (const Weights& weights : planner.weights) {
    NNMUX_ASSIGN_OR_RETURN(schedule.weights.emplace_back(), store.Get(weights));
  }
  NNMUX_ASSIGN_OR_RETURN(schedule.tables,
                         device.Allocate(planner.tables.size(), planner.tables.data()));

  tuner.Tune(std::move(maker.questions()), schedule, tuning_nanoseconds_left);
  for (size_t index = 0; index < schedule.operations.size(); ++index) {
    const Operation& operation = schedule.operations[index];
    schedule.scratch_bytes = std::max(schedule.scratch_bytes, operation.scratch_bytes);
    if (!operation.method.empty()) schedule.reports[index].name += Cat(" [", operation.method, "]");
  }
  if (schedule.arena_bytes() > device.largest_buffer) {
    return OverLimit("its tensors need ", schedule.arena_bytes(),
                     " bytes at once, over the OpenCL device's limit of ", device.largest_buffer);
  }
  return std::move(schedule);
}

}  // namespace nnmux::opencl
