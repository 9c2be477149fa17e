// A Neuron model as plain data, and the steps that build one.
#pragma once

#include <optional>
#include <vector>

#include "backends/neuron/codes.h"
#include "graph/ops/quantized_folded.h"

namespace nnmux::neuron {

// An operand's index.
using Id = uint32_t;

// What a tensor's elements are. The scale is 0 unless they stand for real numbers.
using Format = Quantization;
inline constexpr Format kFloats{ElementType::kFloat32, 0, 0};
inline constexpr Format kIntegers{ElementType::kInt32, 0, 0};

inline constexpr size_t kMostAxes = 4;

struct Operand {
  size_t byte_size() const { return ByteSize(format.type, shape); }

  OperandCode code;
  Shape shape;  // Empty only for a scalar, which is no tensor.
  Format format;
  std::optional<Tensor> constant;
  // For kTensorPerChannel.
  std::vector<float> channel_scales;
  uint32_t channel_axis = 0;
  std::optional<size_t> producer;
};

struct Operation {
  OperationKind kind;
  std::vector<Id> inputs;
  Id output;
  size_t node;  // The position of the graph's node that it was made for.
};

struct Program {
  // Drops what no output needs, unread inputs too. Returns the former places of the inputs.
  std::vector<size_t> Prune();
  bool UsesFloats(const Operation& operation) const;
  size_t constant_bytes() const;

  std::vector<Operand> operands;
  std::vector<Operation> operations;
  std::vector<Id> inputs;
  std::vector<Id> outputs;  // Distinct, and each made by an operation.
};

// The first refusal sticks until it is taken, and later calls go on as if there had been none.
class ProgramBuilder {
 public:
  // A tensor with no source yet. Neuron has none of rank 0, so that becomes [1].
  Id Variable(Shape shape, Format format);
  Id Constant(const Tensor& tensor, Format format);
  // Constants whose stored elements are all `value`. The second has one.
  Id Filled(const Shape& shape, double value, Format format);
  Id Element(double value, Format format = kFloats);
  Id IntList(const Ints& values);
  // Scalars.
  Id Int(int64_t value);
  Id Float(float value);
  Id Bool(bool value);

  Id Op(OperationKind kind, std::vector<Id> inputs, Shape shape, Format format);
  // With the format of input 0, and its shape too unless one is given.
  Id Op(OperationKind kind, std::vector<Id> inputs,
        const std::optional<Shape>& shape = std::nullopt);

  // These three add no operation for a constant, or where nothing would change.
  Id Reshape(Id input, Shape shape);
  // `input` has the elements of `shape`, of any rank. So has the result those of its transpose.
  Id Transpose(Id input, const Shape& shape, const Ints& permutation);
  // The same levels under another scale and zero point.
  Id Relabel(Id input, Format format);

  void Refuse(const absl::Status& reason) { refusal_.Update(reason); }
  absl::Status TakeRefusal() { return std::exchange(refusal_, absl::OkStatus()); }

  // References last only until the next operand is added.
  Operand& operator[](Id id) { return program.operands[id]; }
  Shape shape(Id id) const { return program.operands[id].shape; }
  Format format(Id id) const { return program.operands[id].format; }

  Program program;
  size_t node = 0;  // For the operations that follow.

 private:
  Id Scalar(OperandCode code, const Tensor& value);
  int32_t Narrow(int64_t value);
  // The operation that made `id`, if it is of that kind.
  const Operation* ProducerIf(Id id, OperationKind kind) const;
  Id TransposeConstant(Id input, const Shape& shape, const Ints& permutation);

  absl::Status refusal_;
};

}  // namespace nnmux::neuron
