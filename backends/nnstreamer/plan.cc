#include "backends/nnstreamer/plan.h"

#include <algorithm>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "backends/nnstreamer/headers.h"
#include "base/checked.h"
#include "exec/spinner.h"

namespace nnmux::nnstreamer {
namespace {

// The shape that clients see for an output, which has as many outer extents of 1 as its port.
absl::Status ToPortShape(const TensorSpec& output, const Port& port, Shape& shape) {
  shape.assign(output.shape.begin(), output.shape.end());
  bool fits = output.type == port.type;
  if (port.dimensions) {
    const std::vector<Dimension>& wanted = *port.dimensions;
    SetRank(shape, wanted.size());
    fits &= std::ranges::equal(shape, wanted, [](int64_t extent, const Dimension& dimension) {
      return dimension.extent == Dimension::kDynamic || dimension.extent == extent;
    });
  }
  if (fits) return absl::OkStatus();
  return Invalid("the sub-plugin makes ", Quoted(port.name), " ", ToString(TensorSpecs{output}),
                 ", which is not what the model declares");
}

absl::Status CheckCount(const TensorSpecs& outputs, const Filter& filter) {
  if (outputs.size() == filter.ports().outputs.size()) return absl::OkStatus();
  return Invalid("the sub-plugin gives ", outputs.size(), " outputs, but the model declares ",
                 filter.ports().outputs.size());
}

size_t RoomFor(const TensorSpec& tensor) { return RoundUp(tensor.bytes(), kAlignment); }

struct FilterPlan final : Plan, std::enable_shared_from_this<FilterPlan> {
  const std::vector<std::optional<Shape>>& output_shapes() const override { return shapes; }
  size_t arena_bytes() const override { return 0; }
  size_t kept_bytes() const override { return copy_bytes; }
  std::unique_ptr<Execution> NewExecution() const override;

  std::shared_ptr<Filter> filter;
  TensorSpecs inputs;  // As clients give them.
  std::vector<std::optional<Shape>> shapes;
  size_t copy_bytes = 0;  // For private copies of static inputs, if the filter gets those.
};

// Static tensors can stay where the client put them. The rest pass through private memory.
class FilterExecution final : public Execution {
 public:
  explicit FilterExecution(std::shared_ptr<const FilterPlan> plan)
      : plan_(std::move(plan)), filter_(*plan_->filter) {}

  void Start(Request& request) override {
    absl::Status status = Run(request);
    memory_.clear();
    memory_bytes_ = 0;
    request.Complete(std::move(status));
  }

 private:
  absl::Status Run(Request& request);
  absl::Status PlaceInputs(const Request& request);
  absl::StatusOr<TensorSpecs> Unpack(Request& request);
  absl::Status Invoke(Request& request, Filter::Awake awake);
  absl::Status PlaceOutputs(Request& request, const TensorSpecs& outputs);
  absl::Status Deliver(Request& request, const TensorSpecs& outputs);
  absl::StatusOr<std::byte*> Allocate(Request& request, size_t bytes);

  const std::shared_ptr<const FilterPlan> plan_;
  Filter& filter_;
  // Whole arrays, as in NNStreamer: a dynamic run may fill more entries than it was expected to.
  std::array<nns_memory, NNS_MAX_TENSORS> inputs_{};
  std::array<nns_memory, NNS_MAX_TENSORS> outputs_{};
  AlignedBytes copies_;
  std::vector<AlignedBytes> memory_;  // For one run.
  size_t memory_bytes_ = 0;
};

std::unique_ptr<Execution> FilterPlan::NewExecution() const {
  return std::make_unique<FilterExecution>(shared_from_this());
}

absl::Status FilterExecution::Run(Request& request) {
  request.MakeWay();
  request.started_ns = SteadyNanoseconds();
  TensorSpecs unpacked;
  if (filter_.input_format() != NNS_STATIC) {
    NNMUX_ASSIGN_OR_RETURN(unpacked, Unpack(request));
  } else {
    NNMUX_RETURN_IF_ERROR(PlaceInputs(request));
  }
  const auto invoke = [&] {
    return filter_.Use(unpacked.empty() ? plan_->inputs : unpacked,
                       [&](Filter::Awake awake) { return Invoke(request, awake); });
  };
  NNMUX_RETURN_IF_ERROR(request.priority == Priority::kBackground
                            ? filter_.runtime().ordinary_thread().Run(invoke)
                            : invoke());
  if (request.profile != nullptr) {
    StepReport& report = request.profile->emplace_back(
        StepReport{.name = "the whole model",
                   .op = filter_.framework_name(),
                   .tasks = 1,
                   .calls = 1,
                   .nanoseconds = SteadyNanoseconds() - request.started_ns});
    for (const TensorSpec& input : plan_->inputs) report.input_shapes.push_back(input.shape);
    for (const Request::Output& output : request.outputs)
      report.output_shapes.push_back(output.shape);
  }
  return absl::OkStatus();
}

absl::Status FilterExecution::PlaceInputs(const Request& request) {
  if (copies_.size() < plan_->copy_bytes) {
    NNMUX_ASSIGN_OR_RETURN(copies_, AlignedBytes::Allocate(plan_->copy_bytes));
  }
  std::byte* copy = copies_.data();
  for (size_t index = 0; index < request.inputs.size(); ++index) {
    nns_memory& input = inputs_[index];
    input = {const_cast<std::byte*>(request.inputs[index]), plan_->inputs[index].bytes()};
    if (plan_->copy_bytes == 0) continue;
    input.data = std::memcpy(copy, input.data, input.size);
    copy += RoomFor(plan_->inputs[index]);
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorSpecs> FilterExecution::Unpack(Request& request) {
  TensorSpecs tensors;
  const auto unpack = [&](size_t index) -> absl::Status {
    NNMUX_ASSIGN_OR_RETURN(
        HeadedTensor tensor,
        HeadedTensor::Parse({request.inputs[index], plan_->inputs[index].bytes()}));
    if (!filter_.declared_inputs().Allows(index, tensor.spec)) {
      return Invalid("its header says ", ToString(TensorSpecs{tensor.spec}),
                     ", which the model's 'input' and 'inputtype' do not allow");
    }
    NNMUX_ASSIGN_OR_RETURN(std::byte* const dense, Allocate(request, tensor.spec.bytes()));
    NNMUX_RETURN_IF_ERROR(tensor.Unpack(dense));
    inputs_[index] = {dense, tensor.spec.bytes()};
    tensor.spec.name = plan_->inputs[index].name;
    tensors.push_back(std::move(tensor.spec));
    return absl::OkStatus();
  };
  for (size_t index = 0; index < request.inputs.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(WithContext(unpack(index), Quoted(plan_->inputs[index].name)));
  }
  return tensors;
}

absl::Status FilterExecution::Invoke(Request& request, Filter::Awake awake) {
  if (request.IsCancelled()) return absl::CancelledError("the request was cancelled");
  SubPlugin& plugin = awake.plugin;
  const TensorSpecs& expected = awake.agreement.outputs;
  const bool allocates = plugin.AllocatesOutputs();
  const bool is_direct = !allocates && filter_.output_format() == NNS_STATIC;
  if (!filter_.is_dynamic()) NNMUX_RETURN_IF_ERROR(CheckCount(expected, filter_));
  if (is_direct) NNMUX_RETURN_IF_ERROR(PlaceOutputs(request, expected));
  if (allocates) outputs_.fill({});
  for (size_t index = 0; index < expected.size(); ++index) {
    nns_memory& output = outputs_[index];
    output.size = expected[index].shape.empty() ? 0 : expected[index].bytes();
    if (is_direct) {
      output.data = request.outputs[index].data;
    } else if (!allocates) {
      NNMUX_ASSIGN_OR_RETURN(output.data, Allocate(request, output.size));
    }
  }

  const int64_t start = SteadyNanoseconds();
  const int result = plugin.Invoke(inputs_.data(), outputs_.data());
  awake.statistics.Record(result, SteadyNanoseconds() - start);
  plugin.properties().latency_us = awake.statistics.latency_us();
  plugin.properties().runs_per_1000_seconds = awake.statistics.runs_per_1000_seconds();
  if (result > 0) return absl::AbortedError("the filter dropped this frame");
  if (result < 0) return FailureOf(Cat("running ", Quoted(filter_.framework_name())), result);
  if (is_direct) return absl::OkStatus();

  const absl::Cleanup destroy = [&] {
    for (const nns_memory& output : outputs_) {
      if (allocates && output.data != nullptr) plugin.Destroy(output.data);
    }
  };
  if (!filter_.is_dynamic()) return Deliver(request, expected);
  const absl::StatusOr<TensorSpecs> made = ToSpecs(plugin.properties().outputs.info);
  NNMUX_RETURN_IF_ERROR(WithContext(made.status(), "the sub-plugin's outputs"));
  NNMUX_RETURN_IF_ERROR(CheckCount(*made, filter_));
  return Deliver(request, *made);
}

absl::Status FilterExecution::PlaceOutputs(Request& request, const TensorSpecs& outputs) {
  const std::vector<Port>& ports = filter_.ports().outputs;
  const uint32_t format = filter_.output_format();
  for (size_t index = 0; index < outputs.size(); ++index) {
    Shape& shape = request.outputs[index].shape;
    if (format != NNS_STATIC) {
      const auto* const dense = static_cast<const std::byte*>(outputs_[index].data);
      shape.assign(1, static_cast<int64_t>(PackedSize(outputs[index], dense, format)));
      NNMUX_RETURN_IF_ERROR(CheckShape(ElementType::kUint8, shape));
    } else {
      NNMUX_RETURN_IF_ERROR(ToPortShape(outputs[index], ports[index], shape));
    }
    if (const std::optional<Shape>& planned = plan_->shapes[index]; planned && shape != *planned) {
      return Invalid("the sub-plugin now gives ", Quoted(ports[index].name), " the shape ",
                     nnmux::ToString(shape), ", but had said ", nnmux::ToString(*planned));
    }
  }
  return FitOutputs(request, [&](size_t index) { return ports[index].type; });
}

absl::Status FilterExecution::Deliver(Request& request, const TensorSpecs& outputs) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const size_t given = outputs_[index].data != nullptr ? outputs_[index].size : 0;
    if (given < outputs[index].bytes()) {
      return Invalid("the sub-plugin gave ", given, " bytes for output ", index, ", which is ",
                     ToString(TensorSpecs{outputs[index]}));
    }
  }
  NNMUX_RETURN_IF_ERROR(PlaceOutputs(request, outputs));
  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto* const dense = static_cast<const std::byte*>(outputs_[index].data);
    const Request::Output& to = request.outputs[index];
    if (filter_.output_format() == NNS_STATIC) {
      std::memcpy(to.data, dense, outputs[index].bytes());
    } else {
      Pack(outputs[index], dense, filter_.output_format(), to.data, to.shape[0]);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> FilterExecution::Allocate(Request& request, size_t bytes) {
  NNMUX_RETURN_IF_ERROR(request.ReserveWorkingMemory(copies_.size() + (memory_bytes_ += bytes)));
  NNMUX_ASSIGN_OR_RETURN(AlignedBytes memory, AlignedBytes::Allocate(bytes));
  return memory_.emplace_back(std::move(memory)).data();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(std::shared_ptr<Filter> filter,
                                                     std::span<const Shape> input_shapes) {
  const OpaqueFacts& ports = filter->ports();
  auto plan = std::make_shared<FilterPlan>();
  plan->shapes.resize(ports.outputs.size());
  for (size_t index = 0; index < input_shapes.size(); ++index) {
    const Port& port = ports.inputs[index];
    plan->inputs.push_back({port.name, port.type, input_shapes[index]});
    if (filter->copies_inputs() && filter->input_format() == NNS_STATIC) {
      plan->copy_bytes += RoomFor(plan->inputs.back());
    }
  }
  const auto ask_for_shapes = [&](Filter::Awake awake) -> absl::Status {
    if (filter->is_dynamic() || filter->output_format() == NNS_SPARSE) return absl::OkStatus();
    const TensorSpecs& outputs = awake.agreement.outputs;
    NNMUX_RETURN_IF_ERROR(CheckCount(outputs, *filter));
    for (size_t index = 0; index < outputs.size(); ++index) {
      Shape& shape = plan->shapes[index].emplace();
      if (filter->output_format() == NNS_FLEXIBLE) {
        shape = {static_cast<int64_t>(PackedSize(outputs[index], nullptr, NNS_FLEXIBLE))};
      } else {
        NNMUX_RETURN_IF_ERROR(ToPortShape(outputs[index], ports.outputs[index], shape));
      }
    }
    return absl::OkStatus();
  };
  if (filter->input_format() == NNS_STATIC) {
    NNMUX_RETURN_IF_ERROR(filter->Use(plan->inputs, ask_for_shapes));
  }
  plan->filter = std::move(filter);
  return plan;
}

}  // namespace nnmux::nnstreamer
