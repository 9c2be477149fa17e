// The changes to inputs and constants.
#include <algorithm>

#include "base/status.h"
#include "tests/fuzz/models/made_up.h"
#include "tests/fuzz/models/onnx_mutator.h"
#include "tests/fuzz/models/onnx_writer.h"

namespace nnmux::fuzz {
namespace {

constexpr int64_t kMostConstantBytes = 32 << 10;

ElementType TypeOf(int32_t number) {
  return ElementTypeFromNumber(number).value_or(ElementType::kUndefined);
}

bool CanBeConstant(ElementType type, const Shape& shape) {
  return SizeOf(type) > 0 && CheckShape(type, shape).ok() &&
         ByteSize(type, shape) <= kMostConstantBytes;
}

Shape ShapeOf(const onnx::Tensor& tensor) { return {tensor.dims().begin(), tensor.dims().end()}; }

Shape ShapeOf(const onnx::ValueInfo& input) {
  Shape shape;
  for (const auto& dimension : input.type().tensor_type().shape().dim()) {
    shape.push_back(dimension.has_dim_value() ? dimension.dim_value()
                                              : std::atoll(dimension.dim_param().c_str()));
  }
  return shape;
}

// The first few of a constant's numbers.
std::vector<double> NumbersOf(const onnx::Tensor& message) {
  const ElementType type = TypeOf(message.data_type());
  if (SizeOf(type) == 0 || message.raw_data().size() < SizeOf(type)) return {1};
  const auto count = std::min<int64_t>(message.raw_data().size() / SizeOf(type), 32);
  const Tensor tensor = Tensor::Copy(type, {count}, message.raw_data().data());
  std::vector<double> numbers(count);
  for (int64_t index = 0; index < count; ++index) numbers[index] = tensor.DoubleAt(index);
  return numbers;
}

}  // namespace

void OnnxMutator::Change(int64_t index, const Redeclare& change) {
  const bool is_input = index < std::ssize(inputs_);
  onnx::ValueInfo* input = is_input ? inputs_[index] : nullptr;
  onnx::Tensor* constant = is_input ? nullptr : constants_[index - inputs_.size()];
  const ElementType old_type =
      TypeOf(is_input ? input->type().tensor_type().elem_type() : constant->data_type());
  const Shape old_shape = is_input ? ShapeOf(*input) : ShapeOf(*constant);
  ElementType type = old_type;
  Shape shape = old_shape;
  change(type, shape);
  if (type == old_type && shape == old_shape) return;
  if (is_input) {
    Declare(input->name(), type, shape, *input);
  } else if (CanBeConstant(type, shape)) {
    Write(Filled(type, shape, NumbersOf(*constant)), *constant);
  }
}
void OnnxMutator::ChangeOne(const Redeclare& change) {
  if (tensor_count() > 0) Change(dice_.Between(0, tensor_count() - 1), change);
}
// Changing all alike keeps the model valid more often.
void OnnxMutator::MaybeChangeAll(const Redeclare& change) {
  if (dice_.OneIn(4)) return;
  for (int64_t index = 0; index < tensor_count(); ++index) Change(index, change);
}

void OnnxMutator::Extent() {
  int64_t from = 0;
  int64_t to = 0;
  ChangeOne([&](ElementType& /*type*/, Shape& shape) {
    if (shape.empty()) return;
    int64_t& extent = OneOf(shape, dice_);
    from = extent;
    extent = to = dice_.OneIn(4) ? dice_.Between(0, 1) : OtherInteger(extent, dice_);
  });
  MaybeChangeAll([&](ElementType& /*type*/, Shape& shape) {
    std::replace(shape.begin(), shape.end(), from, to);
  });
}
void OnnxMutator::Rank() {
  ChangeOne([&](ElementType& /*type*/, Shape& shape) {
    Resize(shape, dice_.Between(0, 2));
    if (dice_.OneIn(4)) shape.resize(dice_.Pick({0, 0, 1, 15, 16}), 1);
  });
}
void OnnxMutator::Type() {
  const auto to = TypeOf(static_cast<int32_t>(dice_.Between(1, dice_.OneIn(4) ? 24 : 13)));
  ElementType from = to;
  ChangeOne([&](ElementType& type, Shape& /*shape*/) { from = std::exchange(type, to); });
  MaybeChangeAll([&](ElementType& type, Shape& /*shape*/) { type = type == from ? to : type; });
}

void OnnxMutator::Number() {
  if (constants_.empty()) return Extent();
  onnx::Tensor& constant = *OneOf(constants_, dice_);
  const ElementType type = TypeOf(constant.data_type());
  if (!CanBeConstant(type, ShapeOf(constant))) return;
  std::vector<double> numbers = NumbersOf(constant);
  double& number = OneOf(numbers, dice_);
  number = OtherNumber(number, dice_);
  if (dice_.OneIn(3)) numbers = std::vector{number};
  Write(Filled(type, ShapeOf(constant), numbers), constant);
}

// Moves what is known of a tensor between the load, the plan and the run.
void OnnxMutator::Source() {
  onnx::Graph& graph = *model_.mutable_graph();
  if (!graph.initializer().empty() && dice_.OneIn(3)) {
    auto& constants = *graph.mutable_initializer();
    const auto constant = constants.begin() + dice_.Between(0, constants.size() - 1);
    Declare(constant->name(), TypeOf(constant->data_type()), ShapeOf(*constant),
            *graph.add_input());
    constants.erase(constant);
    return;
  }
  if (graph.input().empty()) return;
  onnx::ValueInfo& input = OneOf(*graph.mutable_input(), dice_);
  onnx::Type::Tensor& declared = *input.mutable_type()->mutable_tensor_type();
  const ElementType type = TypeOf(declared.elem_type());
  if (dice_.OneIn(2) && CanBeConstant(type, ShapeOf(input))) {
    onnx::Tensor& constant = *graph.add_initializer();
    constant.set_name(input.name());
    Write(Filled(type, ShapeOf(input), dice_.OneIn(3) ? EdgeNumbers() : TameNumbers(type)),
          constant);
  } else if (declared.shape().dim().empty() || dice_.OneIn(6)) {
    declared.clear_shape();
  } else {
    onnx::Type::Dimension& dimension = OneOf(*declared.mutable_shape()->mutable_dim(), dice_);
    dimension.set_dim_param(Cat(dimension.dim_value()));
    dimension.clear_dim_value();
  }
}

}  // namespace nnmux::fuzz
