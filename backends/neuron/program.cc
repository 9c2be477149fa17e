#include "backends/neuron/program.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/optimize.h"
#include "graph/ops/movement.h"

namespace nnmux::neuron {
namespace {

OperandCode TensorCode(ElementType type) {
  switch (type) {
    case ElementType::kUint8:
      return OperandCode::kTensorUint8;
    case ElementType::kInt8:
      return OperandCode::kTensorInt8;
    case ElementType::kInt32:
      return OperandCode::kTensorInt32;
    default:
      return OperandCode::kTensorFloat32;
  }
}

// The same transpose without the axes of extent 1.
void DropUnitAxes(Shape& shape, Ints& permutation) {
  std::erase_if(permutation, [&](int64_t axis) { return shape[axis] == 1; });
  for (int64_t& axis : permutation) axis -= std::count(shape.begin(), shape.begin() + axis, 1);
  std::erase(shape, 1);
}

}  // namespace

std::vector<size_t> Program::Prune() {
  std::vector<bool> needed(operands.size());
  for (const Id id : outputs) needed[id] = true;
  for (auto operation = operations.rbegin(); operation != operations.rend(); ++operation) {
    if (!needed[operation->output]) continue;
    for (const Id id : operation->inputs) needed[id] = true;
  }
  Program kept;
  std::vector<Id> new_ids(operands.size());
  for (Id id = 0; id < operands.size(); ++id) {
    new_ids[id] = kept.operands.size();
    if (needed[id]) kept.operands.push_back(std::move(operands[id]));
  }
  for (Operation& operation : operations) {
    if (!needed[operation.output]) continue;
    for (Id& id : operation.inputs) id = new_ids[id];
    operation.output = new_ids[operation.output];
    kept.operands[operation.output].producer = kept.operations.size();
    kept.operations.push_back(std::move(operation));
  }
  std::vector<size_t> places;
  for (size_t place = 0; place < inputs.size(); ++place) {
    if (!needed[inputs[place]]) continue;
    kept.inputs.push_back(new_ids[inputs[place]]);
    places.push_back(place);
  }
  for (const Id id : outputs) kept.outputs.push_back(new_ids[id]);
  *this = std::move(kept);
  return places;
}

bool Program::UsesFloats(const Operation& operation) const {
  const auto is_float = [&](Id id) { return operands[id].code == OperandCode::kTensorFloat32; };
  return is_float(operation.output) || std::ranges::any_of(operation.inputs, is_float);
}

size_t Program::constant_bytes() const {
  size_t bytes = 0;
  for (const Operand& operand : operands) bytes += operand.constant ? operand.byte_size() : 0;
  return bytes;
}

Id ProgramBuilder::Variable(Shape shape, Format format) {
  if (shape.empty()) shape = {1};
  // An extent of 0 would mean an unknown one.
  if (ElementCount(shape) == 0) Refuse(Unsupported("a tensor is empty: ", ToString(shape)));
  Narrow(static_cast<int64_t>(ByteSize(format.type, shape)));
  program.operands.push_back({TensorCode(format.type), std::move(shape), format});
  return program.operands.size() - 1;
}

Id ProgramBuilder::Constant(const Tensor& tensor, Format format) {
  const Id id = Variable(tensor.shape(), format);
  program.operands[id].constant = tensor;
  return id;
}

Id ProgramBuilder::Filled(const Shape& shape, double value, Format format) {
  // Far more than any real layer's bias, whereas a shape costs a model only a few bytes.
  constexpr int64_t kMostElements = 1 << 24;
  if (ElementCount(shape) > kMostElements) {
    Refuse(Unsupported("it needs a constant of shape ", ToString(shape), ", over the limit of ",
                       kMostElements, " elements"));
    return Variable(shape, format);
  }
  const Tensor element = Tensor::Scalar(format.type, value);
  std::vector<std::byte> bytes(ByteSize(format.type, shape));
  for (size_t at = 0; at < bytes.size(); at += element.byte_size()) {
    std::memcpy(&bytes[at], element.data(), element.byte_size());
  }
  return Constant(Tensor::Copy(format.type, shape, bytes.data()), format);
}

Id ProgramBuilder::Element(double value, Format format) {
  return Constant(Tensor::Scalar(format.type, value), format);
}

int32_t ProgramBuilder::Narrow(int64_t value) {
  if (!std::in_range<int32_t>(value)) {
    Refuse(Unsupported("a size or offset of ", value, " does not fit in Neuron's 32 bits"));
  }
  return static_cast<int32_t>(value);
}

Id ProgramBuilder::IntList(const Ints& values) {
  std::vector<int32_t> narrow;
  narrow.reserve(values.size());
  for (const int64_t value : values) narrow.push_back(Narrow(value));
  return Constant(Tensor::Vector(narrow), kIntegers);
}

Id ProgramBuilder::Scalar(OperandCode code, const Tensor& value) {
  program.operands.push_back({code, {}, {value.type(), 0, 0}, value});
  return program.operands.size() - 1;
}

Id ProgramBuilder::Int(int64_t value) {
  return Scalar(OperandCode::kInt32, Tensor::Scalar(Narrow(value)));
}

Id ProgramBuilder::Float(float value) {
  return Scalar(OperandCode::kFloat32, Tensor::Scalar(value));
}

Id ProgramBuilder::Bool(bool value) {
  return Scalar(OperandCode::kBool, Tensor::Scalar<uint8_t>(value ? 1 : 0));
}

Id ProgramBuilder::Op(OperationKind kind, std::vector<Id> inputs, Shape shape, Format format) {
  const Id output = Variable(std::move(shape), format);
  for (const Id id : {inputs[0], output}) {
    if (program.operands[id].shape.size() <= kMostAxes) continue;
    Refuse(Unsupported("a tensor has shape ", ToString(program.operands[id].shape),
                       ", expected at most ", kMostAxes, " axes"));
  }
  program.operands[output].producer = program.operations.size();
  program.operations.push_back({kind, std::move(inputs), output, node});
  return output;
}

Id ProgramBuilder::Op(OperationKind kind, std::vector<Id> inputs,
                      const std::optional<Shape>& shape) {
  const Id first = inputs[0];
  return Op(kind, std::move(inputs), shape.value_or(this->shape(first)), format(first));
}

const Operation* ProgramBuilder::ProducerIf(Id id, OperationKind kind) const {
  const std::optional<size_t> producer = program.operands[id].producer;
  if (!producer || program.operations[*producer].kind.code != kind.code) return nullptr;
  return &program.operations[*producer];
}

Id ProgramBuilder::Reshape(Id input, Shape shape) {
  if (shape.empty()) shape = {1};
  if (shape == this->shape(input)) return input;
  if (const std::optional<Tensor> constant = program.operands[input].constant) {
    return Constant(constant->Reshaped(std::move(shape)), format(input));
  }
  if (const Operation* earlier = ProducerIf(input, op::kReshape)) {
    return Reshape(earlier->inputs[0], std::move(shape));
  }
  return Op(op::kReshape, {input, IntList(shape)}, shape);
}

Id ProgramBuilder::TransposeConstant(Id input, const Shape& shape, const Ints& permutation) {
  Graph graph;
  Builder builder(graph, EvaluateOnCpu);
  const Value* result = builder.Transpose(
      builder.Constant(program.operands[input].constant->Reshaped(shape)), permutation);
  if (result->constant) return Constant(*result->constant, format(input));
  Refuse(OverLimit("there is no room to transpose weights of shape ", ToString(shape)));
  return Reshape(input, Permuted(shape, permutation));
}

Id ProgramBuilder::Transpose(Id input, const Shape& shape, const Ints& permutation) {
  Shape extents = shape;
  Ints order = permutation;
  DropUnitAxes(extents, order);
  if (std::is_sorted(order.begin(), order.end())) return input;
  if (program.operands[input].constant) return TransposeConstant(input, shape, permutation);
  if (shape.size() <= kMostAxes) {
    input = Reshape(input, shape);
    const Operation* earlier = ProducerIf(input, op::kTranspose);
    if (earlier != nullptr &&
        program.operands[earlier->inputs[1]].constant->ToInts() == Inverse(permutation)) {
      return earlier->inputs[0];
    }
    return Op(op::kTranspose, {input, IntList(permutation)}, Permuted(shape, permutation));
  }
  if (extents.size() <= kMostAxes) return Transpose(input, extents, order);
  // Each axis in turn moves forward to its place, past those that are yet to be placed.
  Ints axes = AllAxes(extents.size());
  for (auto place = axes.begin(); place != axes.end(); ++place) {
    const auto from = std::find(place, axes.end(), order[place - axes.begin()]);
    const auto count = [&](auto begin, auto end) {
      return ElementCount(Permuted(extents, Ints(begin, end)));
    };
    input = Transpose(input,
                      {count(axes.begin(), place), count(place, from), extents[*from],
                       count(from + 1, axes.end())},
                      {0, 2, 1, 3});
    std::rotate(place, from, from + 1);
  }
  return input;
}

// Every operation that changes the format keeps the real numbers. A convolution whose weight is the
// ratio of the scales, and whose bias that of the zero points, keeps the levels instead.
Id ProgramBuilder::Relabel(Id input, Format format) {
  const Format old = this->format(input);
  if (old == format) return input;
  if (const std::optional<Tensor> constant = program.operands[input].constant) {
    return Constant(*constant, format);
  }
  const Shape original = shape(input);
  Shape image = original;
  image.insert(image.begin(), kMostAxes - std::min(image.size(), kMostAxes), 1);
  const int64_t channels = image.back();
  const Format weight{format.type, format.scale / old.scale, 0};
  const Id ones = Filled({1, 1, 1, channels}, 1, weight);
  const Id bias = Filled({channels}, old.zero_point - format.zero_point,
                         {ElementType::kInt32, old.scale * weight.scale, 0});
  return Reshape(Op(op::kDepthwiseConv,
                    {Reshape(input, image), ones, bias, Int(0), Int(0), Int(0), Int(0), Int(1),
                     Int(1), Int(1), Int(kFuseNone)},
                    image, format),
                 original);
}

}  // namespace nnmux::neuron
