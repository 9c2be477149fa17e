#include "daemon/core/conversions.h"

#include <algorithm>
#include <numeric>

#include "backends/pipeline.h"
#include "daemon/core/core.h"
#include "graph/ops/strided_port.h"

namespace nnmux {
namespace {

// Above what a frame's plan keeps, in its graph and in its kernel's tables.
constexpr uint64_t kPlanBytesPerFrame = 32 << 10;
constexpr uint64_t kPlanBytesPerColumn = 40;

bool IsConverted(const LaidOutArgument& argument) {
  return argument.frame || !argument.strides.empty();
}

std::vector<Argument> StatedTensors(std::span<const LaidOutArgument> arguments) {
  std::vector<Argument> tensors;
  tensors.reserve(arguments.size());
  for (const LaidOutArgument& argument : arguments) {
    Argument& tensor = tensors.emplace_back(argument.region.tensor);
    // A frame may state the type of its own bytes.
    if (argument.frame && tensor.type == static_cast<int32_t>(ElementType::kUint8)) tensor.type = 0;
  }
  return tensors;
}

// Gives them in elements, or none if the tensor is dense after all.
absl::StatusOr<Ints> CheckStrides(ElementType type, const Shape& shape,
                                  std::span<const int64_t> bytes) {
  if (bytes.size() != shape.size()) {
    return Invalid("there are ", bytes.size(), " strides, expected one for each axis of ",
                   ToString(shape));
  }
  const auto size = static_cast<int64_t>(std::max<size_t>(SizeOf(type), 1));
  const Ints dense = RowMajorStrides(shape);
  Ints strides = dense;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1) continue;  // Its stride is never used.
    if (bytes[axis] < 0 || bytes[axis] % size != 0) {
      return Invalid("the stride of axis ", axis, " is ", bytes[axis],
                     " bytes, expected a multiple of ", size, " that is not negative");
    }
    strides[axis] = bytes[axis] / size;
  }
  if (strides == dense || ElementCount(shape) == 0) return Ints{};
  if (StridedLength(shape, strides) > kMaxTensorBytes / size) {
    return OverLimit("the strides ", ToString(bytes), " reach past ", kMaxTensorBytes, " bytes");
  }
  return strides;
}

// Rewrites a request port by port, and builds the graphs that go before and after the model.
class Rewriter {
 public:
  Rewriter(DenseRequest& request, Conversions& conversions)
      : request_(request), conversions_(conversions) {
    const CompiledModel& model = *request.target.model;
    for (const Port& port : model.inputs) pipeline_.types.push_back(port.type);
    for (const ModelState& state : model.states) pipeline_.types.push_back(state.initial.type());
    conversions.model_inputs = pipeline_.types.size();
    conversions.inputs.assign(target().inputs().begin(), target().inputs().end());
  }

  absl::Status RewriteInputs(std::span<const LaidOutArgument> given) {
    const std::span<const Port> ports = target().inputs();
    NNMUX_ASSIGN_OR_RETURN(const auto positions, MatchPorts(ports, StatedTensors(given), "input"));
    for (size_t index = 0; index < ports.size(); ++index) {
      const LaidOutArgument& argument = given[positions[index]];
      const absl::Status status = argument.frame
                                      ? AddFrameInput(index, positions[index], argument)
                                      : AddTensorInput(index, positions[index], argument);
      if (!status.ok()) return WithContext(status, PortLabel("input", ports[index]));
    }
    pipeline_.input_count = pipeline_.types.size();
    return absl::OkStatus();
  }

  absl::Status RewriteOutputs(std::span<const LaidOutArgument> given) {
    if (std::none_of(given.begin(), given.end(), IsConverted)) return absl::OkStatus();
    const std::span<const Port> ports = target().outputs();
    NNMUX_ASSIGN_OR_RETURN(const auto positions, MatchPorts(ports, StatedTensors(given), "output"));
    NNMUX_ASSIGN_OR_RETURN(const auto plan, target().PlanFor(shapes_));
    for (size_t index = 0; index < ports.size(); ++index) {
      const LaidOutArgument& argument = given[positions[index]];
      if (!IsConverted(argument)) continue;
      const absl::Status status =
          AddOutput(index, argument, plan->output_shapes()[target().OutputPlace(index)]);
      if (!status.ok()) return WithContext(status, PortLabel("output", ports[index]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Join(Core& core) {
    const CompiledModel& model = *target().model;
    Pipeline::Part middle = {model.executable, std::vector<size_t>(conversions_.model_inputs)};
    std::iota(middle.inputs.begin(), middle.inputs.end(), 0);
    for (const PortConversion& converted : conversions_.converted_inputs) {
      const size_t place = target().InputPlace(converted.index);
      middle.inputs[place] = before_.part.outputs.emplace_back(AddTensor(pipeline_.types[place]));
      if (converted.frame) pipeline_.types[place] = ElementType::kUint8;
    }
    for (const Port& port : model.outputs) middle.outputs.push_back(AddTensor(port.type));
    for (const ModelState& state : model.states) {
      middle.outputs.push_back(AddTensor(state.initial.type()));
    }
    pipeline_.outputs = middle.outputs;
    for (const PortConversion& converted : conversions_.converted_outputs) {
      size_t& result = pipeline_.outputs[target().OutputPlace(converted.index)];
      after_.part.inputs.push_back(result);
      result = after_.part.outputs.emplace_back(AddTensor(pipeline_.types[result]));
    }
    NNMUX_RETURN_IF_ERROR(Append(*core.cpu, before_));
    pipeline_.parts.push_back(std::move(middle));
    NNMUX_RETURN_IF_ERROR(Append(*core.cpu, after_));
    return MakePipeline(std::move(pipeline_), core.offload);
  }

 private:
  struct Side {
    Graph graph;
    Builder builder{graph};
    Pipeline::Part part;
  };

  const Target& target() const { return request_.target; }

  size_t AddTensor(ElementType type) {
    pipeline_.types.push_back(type);
    return pipeline_.types.size() - 1;
  }

  // Makes an input, its argument and tensor number `place` a vector, and gives that to the graph.
  Value* Flatten(Port& port, RegionArgument& region, size_t place, ElementType type,
                 int64_t length) {
    port = {.name = port.name, .type = type};
    region.tensor.type = 0;
    region.tensor.shape = {request_.lengths.emplace_back(std::make_unique<int64_t>(length)).get(),
                           1};
    region.size = ByteSize(type, region.tensor.shape);
    before_.part.inputs.push_back(place);
    before_.builder.set_name(port.name);
    return before_.graph.AddInput(port.name, type, Shape{length});
  }

  absl::Status AddFrameInput(size_t index, size_t position, const LaidOutArgument& argument) {
    if (!argument.strides.empty()) {
      return Invalid("it has both a frame and strides; a frame's strides are in its planes");
    }
    const Port& port = target().inputs()[index];
    NNMUX_ASSIGN_OR_RETURN(const CheckedFrame checked,
                           CheckedFrame::Of(*argument.frame, port, argument.region.tensor.shape));
    const FrameConversion& frame = checked.conversion;
    if (argument.region.size < static_cast<uint64_t>(frame.InputBytes(0))) {
      return Invalid("a ", frame.width, "x", frame.height, " ", frame.layout().name,
                     " frame with these planes needs ", frame.InputBytes(0), " bytes, but it has ",
                     argument.region.size);
    }
    if (!checked.other_buffers.empty() && argument.region.buffer == 0) {
      return Invalid("a plane names a buffer, which it can do only in a binding");
    }
    NNMUX_RETURN_IF_ERROR(conversions_.charge.Add(
        Resource::kWorkingBytes, kPlanBytesPerFrame + kPlanBytesPerColumn * frame.target.width));

    constexpr ElementType kBytes = ElementType::kUint8;
    Values planes = {Flatten(conversions_.inputs[index], request_.inputs[position],
                             target().InputPlace(index), kBytes, frame.InputBytes(0))};
    for (const FrameArgument::Plane& plane : checked.other_buffers) {
      request_.inputs.push_back({.buffer = plane.buffer, .offset = plane.offset});
      ++conversions_.plane_inputs;
      planes.push_back(Flatten(conversions_.inputs.emplace_back(port), request_.inputs.back(),
                               AddTensor(kBytes), kBytes, frame.InputBytes(std::ssize(planes))));
    }
    before_.graph.AddOutput(AddFrame(before_.builder, planes, frame));
    conversions_.converted_inputs.push_back({index, frame.picture.shape, frame});
    request_.frames.emplace_back(position, frame);
    shapes_.push_back(frame.picture.shape);
    return absl::OkStatus();
  }

  absl::Status AddTensorInput(size_t index, size_t position, const LaidOutArgument& argument) {
    const Port& port = target().inputs()[index];
    const std::span<const int64_t> stated = argument.region.tensor.shape;
    NNMUX_RETURN_IF_ERROR(CheckInputShape(port, stated));
    const Shape& shape = shapes_.emplace_back(stated.begin(), stated.end());
    if (argument.strides.empty()) return absl::OkStatus();
    NNMUX_ASSIGN_OR_RETURN(const Ints strides, CheckStrides(port.type, shape, argument.strides));
    RegionArgument& region = request_.inputs[position];
    if (strides.empty()) {
      region.size = std::min<uint64_t>(region.size, ByteSize(port.type, shape));
      return absl::OkStatus();
    }
    NNMUX_RETURN_IF_ERROR(CheckRoom(port.type, shape, strides, argument));
    Value* strided = Flatten(conversions_.inputs[index], region, target().InputPlace(index),
                             port.type, StridedLength(shape, strides));
    before_.graph.AddOutput(AddStridedInput(before_.builder, strided, shape, strides));
    conversions_.converted_inputs.push_back({index, shape, std::nullopt, strides});
    return absl::OkStatus();
  }

  absl::Status AddOutput(size_t index, const LaidOutArgument& argument,
                         const std::optional<Shape>& shape) {
    if (argument.frame) return Invalid("it has a frame, which only an input can have");
    if (!shape) return Invalid("it has strides, but its shape depends on the data");
    const Port& port = target().outputs()[index];
    NNMUX_ASSIGN_OR_RETURN(const Ints strides, CheckStrides(port.type, *shape, argument.strides));
    if (strides.empty()) return absl::OkStatus();
    if (!KeepsElementsApart(*shape, strides)) {
      return Invalid("the strides ", ToString(argument.strides), " make the axes of ",
                     ToString(*shape), " overlap");
    }
    NNMUX_RETURN_IF_ERROR(CheckRoom(port.type, *shape, strides, argument));
    after_.builder.set_name(port.name);
    Value* dense = after_.graph.AddInput(port.name, port.type, shape);
    after_.graph.AddOutput(AddStridedOutput(after_.builder, dense, strides));
    conversions_.converted_outputs.push_back({index, *shape, std::nullopt, strides});
    return absl::OkStatus();
  }

  static absl::Status CheckRoom(ElementType type, const Shape& shape, const Ints& strides,
                                const LaidOutArgument& argument) {
    const size_t bytes = StridedLength(shape, strides) * SizeOf(type);
    if (bytes <= argument.region.size) return absl::OkStatus();
    return Invalid(Name(type), ToString(shape), " with the strides ", ToString(argument.strides),
                   " needs ", bytes, " bytes, but it has ", argument.region.size);
  }

  absl::Status Append(const Backend& cpu, Side& side) {
    if (side.part.outputs.empty()) return absl::OkStatus();
    NNMUX_RETURN_IF_ERROR(side.builder.status());
    NNMUX_ASSIGN_OR_RETURN(side.part.executable, cpu.Compile(std::move(side.graph)));
    side.part.device = cpu.name();
    pipeline_.parts.push_back(std::move(side.part));
    return absl::OkStatus();
  }

  DenseRequest& request_;
  Conversions& conversions_;
  std::vector<Shape> shapes_;  // The model's, for the client's inputs.
  Pipeline pipeline_;
  Side before_;
  Side after_;
};

}  // namespace

bool Conversions::Alike(const Conversions* a, const Conversions* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->converted_inputs == b->converted_inputs && a->converted_outputs == b->converted_outputs;
}

absl::StatusOr<DenseRequest> DenseRequest::Of(Core& core, const Requester& requester, Target target,
                                              std::span<const LaidOutArgument> inputs,
                                              std::span<const LaidOutArgument> outputs) {
  DenseRequest request = {std::move(target)};
  for (const LaidOutArgument& input : inputs) request.inputs.push_back(input.region);
  for (const LaidOutArgument& output : outputs) request.outputs.push_back(output.region);
  if (std::none_of(inputs.begin(), inputs.end(), IsConverted) &&
      std::none_of(outputs.begin(), outputs.end(), IsConverted)) {
    return request;
  }

  auto conversions = std::make_shared<Conversions>(Conversions{requester.NewCharge()});
  Rewriter rewriter(request, *conversions);
  NNMUX_RETURN_IF_ERROR(rewriter.RewriteInputs(inputs));
  NNMUX_RETURN_IF_ERROR(rewriter.RewriteOutputs(outputs));
  if (conversions->converted_inputs.empty() && conversions->converted_outputs.empty()) {
    return request;
  }
  absl::StatusOr<std::shared_ptr<const Executable>> joined;
  SideThreads::RunHere(requester.cpu_time().get(), [&] { joined = rewriter.Join(core); });
  NNMUX_ASSIGN_OR_RETURN(conversions->executable, std::move(joined));
  request.target.conversions = std::move(conversions);
  return request;
}

}  // namespace nnmux
