#include <algorithm>
#include <cstring>
#include <functional>

#include "base/status.h"
#include "graph/operator.h"
#include "tests/fuzz/models/formats.h"
#include "tests/fuzz/models/made_up.h"
#include "tests/fuzz/models/onnx_writer.h"

namespace nnmux::fuzz {
namespace {

constexpr int64_t kMostConstantBytes = 32 << 10;

// Joined to other models, and searched for the words that attributes take.
const std::vector<onnx::Graph>& SeedGraphs() {
  static const auto* const kGraphs = [] {
    auto* graphs = new std::vector<onnx::Graph>;
    for (const std::string& seed : OnnxSeeds()) {
      onnx::Model model;
      if (model.ParseFromString(seed)) graphs->push_back(model.graph());
    }
    return graphs;
  }();
  return *kGraphs;
}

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

onnx::Attribute& Set(const Attribute& attribute, onnx::Node& node) {
  auto& all = *node.mutable_attribute();
  const auto old = std::find_if(all.begin(), all.end(),
                                [&](const auto& other) { return other.name() == attribute.name; });
  onnx::Attribute& message = old != all.end() ? *old : *all.Add();
  message.Clear();
  Write(attribute, message);
  return message;
}

class Mutator {
 public:
  Mutator(onnx::Model& model, testing::Dice& dice) : model_(model), dice_(dice) {
    Collect(*model.mutable_graph());
    for (onnx::Function& function : *model.mutable_functions()) Collect(*function.mutable_node());
  }

  // At most once, as a change may remove what has been collected.
  void ChangeOneThing() {
    if (nodes_.empty()) return;
    const auto change = dice_.Pick(
        {&Mutator::Extent, &Mutator::Extent, &Mutator::Extent, &Mutator::Rank, &Mutator::Type,
         &Mutator::Number, &Mutator::Number, &Mutator::AttributeValue, &Mutator::AttributeValue,
         &Mutator::NewAttribute, &Mutator::NewAttribute, &Mutator::OperatorName, &Mutator::Wiring,
         &Mutator::Source, &Mutator::Join, &Mutator::Opset, &Mutator::Window});
    (this->*change)();
  }

 private:
  using Redeclare = std::function<void(ElementType&, Shape&)>;

  void Collect(onnx::Graph& graph) {
    for (onnx::ValueInfo& input : *graph.mutable_input()) {
      inputs_.push_back(&input);
      names_.push_back(input.name());
    }
    for (onnx::Tensor& constant : *graph.mutable_initializer()) {
      constants_.push_back(&constant);
      names_.push_back(constant.name());
    }
    Collect(*graph.mutable_node());
  }
  void Collect(google::protobuf::RepeatedPtrField<onnx::Node>& nodes) {
    for (onnx::Node& node : nodes) {
      nodes_.push_back(&node);
      names_.insert(names_.end(), node.output().begin(), node.output().end());
      for (onnx::Attribute& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) Collect(*attribute.mutable_g());
        if (attribute.has_t()) constants_.push_back(attribute.mutable_t());
      }
    }
  }

  // Tensors are numbered: the inputs, and then the constants.
  int64_t tensor_count() const { return std::ssize(inputs_) + std::ssize(constants_); }
  void Change(int64_t index, const Redeclare& change) {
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
  void ChangeOne(const Redeclare& change) {
    if (tensor_count() > 0) Change(dice_.Between(0, tensor_count() - 1), change);
  }
  // Changing all alike keeps the model valid more often.
  void MaybeChangeAll(const Redeclare& change) {
    if (dice_.OneIn(4)) return;
    for (int64_t index = 0; index < tensor_count(); ++index) Change(index, change);
  }

  template <typename List, typename Item>
  void Resize(List& list, const Item& item) {
    const auto place = list.begin() + dice_.Between(0, static_cast<int64_t>(list.size()));
    if (place != list.end() && dice_.OneIn(2)) {
      list.erase(place);
    } else {
      list.insert(place, item);
    }
  }

  void Extent() {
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
  void Rank() {
    ChangeOne([&](ElementType& /*type*/, Shape& shape) {
      Resize(shape, dice_.Between(0, 2));
      if (dice_.OneIn(4)) shape.resize(dice_.Pick({0, 0, 1, 15, 16}), 1);
    });
  }
  void Type() {
    const auto to = TypeOf(static_cast<int32_t>(dice_.Between(1, dice_.OneIn(4) ? 24 : 13)));
    ElementType from = to;
    ChangeOne([&](ElementType& type, Shape& /*shape*/) { from = std::exchange(type, to); });
    MaybeChangeAll([&](ElementType& type, Shape& /*shape*/) { type = type == from ? to : type; });
  }

  void Number() {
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

  // A value that a seed gives an attribute of this name.
  std::string Word(const std::string& name) {
    std::vector<std::string> words = {""};
    for (const onnx::Graph& graph : SeedGraphs()) {
      for (const onnx::Node& node : graph.node()) {
        for (const onnx::Attribute& attribute : node.attribute()) {
          if (attribute.name() == name) words.push_back(attribute.s());
        }
      }
    }
    return OneOf(words, dice_);
  }
  void ChangeValue(onnx::Attribute& attribute) {
    if (attribute.has_i()) attribute.set_i(OtherInteger(attribute.i(), dice_));
    if (attribute.has_f()) attribute.set_f(static_cast<float>(OtherNumber(attribute.f(), dice_)));
    if (attribute.has_s()) attribute.set_s(Word(attribute.name()));
    for (float& number : *attribute.mutable_floats()) {
      if (dice_.OneIn(2)) number = static_cast<float>(OtherNumber(number, dice_));
    }
    if (attribute.ints().empty()) return;
    Ints list(attribute.ints().begin(), attribute.ints().end());
    int64_t& number = OneOf(list, dice_);
    const int64_t other = number = OtherInteger(number, dice_);
    if (dice_.OneIn(3)) list.assign(list.size(), other);
    if (dice_.OneIn(8)) Resize(list, other);
    attribute.mutable_ints()->Assign(list.begin(), list.end());
  }
  void AttributeValue() {
    auto& attributes = *OneOf(nodes_, dice_)->mutable_attribute();
    if (attributes.empty()) return NewAttribute();
    if (dice_.OneIn(10)) return attributes.RemoveLast();
    ChangeValue(OneOf(attributes, dice_));
  }
  void NewAttribute() {
    onnx::Node& node = *OneOf(nodes_, dice_);
    const Operator* op =
        FindOperator(Cat(node.domain(), node.domain().empty() ? "" : "::", node.op_type()));
    if (op == nullptr || op->attributes.empty()) return Extent();
    const Operator::AttributeSpec& spec = OneOf(op->attributes, dice_);
    if (spec.kind == AttributeKind::kGraph) return;
    const size_t count = dice_.Pick({1, 2, 2, 2, 4});
    const Attribute::Data values[] = {
        int64_t{0},
        1.0F,
        "",
        Ints(count, 1),
        std::vector<float>(count, 1),
        std::vector<std::string>(count, dice_.Pick({"Elu", "Affine", "Softplus", "HardSigmoid"})),
        Tensor::Scalar(1.0F)};
    ChangeValue(Set({std::string(spec.name), values[static_cast<size_t>(spec.kind)]}, node));
  }

  // Odd windows are valid only where the padding, the stride and the image change together.
  void Window() {
    onnx::Node& node = *OneOf(nodes_, dice_);
    const bool slides =
        node.op_type().find("Conv") != std::string::npos || node.op_type().ends_with("Pool");
    if (!slides || inputs_.empty() || ShapeOf(*inputs_[0]).size() < 3) return Extent();
    Change(0, [&](ElementType& /*type*/, Shape& shape) {
      const int64_t far = dice_.Pick({2, 3, 9, 70, 1 << 16, 1 << 28, 1 << 29});
      const auto draw = [&](size_t count, int64_t least) {
        Ints list(count);
        for (int64_t& number : list) number = dice_.Pick<int64_t>({least, 1, 2, far, far});
        return list;
      };
      const size_t axes = shape.size() - 2;
      Set({"pads", draw(2 * axes, 0)}, node);
      if (!dice_.OneIn(3)) Set({"strides", draw(axes, 1)}, node);
      if (dice_.OneIn(3)) Set({"dilations", draw(axes, 1)}, node);
      for (int64_t& extent : std::span(shape).subspan(2))
        extent = dice_.Pick<int64_t>({0, 1, 2, 33, extent, extent});
    });
  }

  void OperatorName() {
    onnx::Node& node = *OneOf(nodes_, dice_);
    const Operator* op = nullptr;
    for (int tries = 0; tries < 20; ++tries) {
      op = &OneOf(AllOperators(), dice_);
      if (op->inputs.least <= node.input_size() && node.input_size() <= op->inputs.most) break;
    }
    SetOperator(op->name, node);
    const auto unknown = [&](const onnx::Attribute& attribute) {
      return std::none_of(op->attributes.begin(), op->attributes.end(),
                          [&](const auto& spec) { return spec.name == attribute.name(); });
    };
    auto& attributes = *node.mutable_attribute();
    attributes.erase(std::remove_if(attributes.begin(), attributes.end(), unknown),
                     attributes.end());
  }

  void Wiring() {
    onnx::Node& node = *OneOf(nodes_, dice_);
    const std::string name = names_.empty() || dice_.OneIn(5) ? "" : OneOf(names_, dice_);
    const bool outputs = dice_.OneIn(5);
    auto& edges = outputs ? *node.mutable_output() : *node.mutable_input();
    if (dice_.OneIn(6)) {
      model_.mutable_graph()->add_output()->set_name(name);
    } else if (edges.empty() || dice_.OneIn(4)) {
      *edges.Add() = outputs ? Cat("n", names_.size()) : name;
    } else if (dice_.OneIn(4)) {
      edges.RemoveLast();
    } else {
      OneOf(edges, dice_) = outputs ? "" : name;
    }
  }

  // Moves what is known of a tensor between the load, the plan and the run.
  void Source() {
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

  // Has the last output feed a seed.
  void Join() {
    constexpr size_t kMostNodes = 12;
    onnx::Graph& graph = *model_.mutable_graph();
    onnx::Graph next = OneOf(SeedGraphs(), dice_);
    if (graph.output().empty() || next.input().empty() || nodes_.size() > kMostNodes) return;
    const std::string fed = next.input(0).name();
    const std::string feed = graph.output().rbegin()->name();
    const auto rename = [&](std::string& name) {
      if (!name.empty()) name = name == fed ? feed : Cat(name, "_", names_.size());
    };
    graph.mutable_output()->RemoveLast();
    next.mutable_input()->DeleteSubrange(0, 1);
    for (onnx::ValueInfo& input : *next.mutable_input()) rename(*input.mutable_name());
    for (onnx::ValueInfo& output : *next.mutable_output()) rename(*output.mutable_name());
    for (onnx::Tensor& constant : *next.mutable_initializer()) rename(*constant.mutable_name());
    for (onnx::Node& node : *next.mutable_node()) {
      std::for_each(node.mutable_input()->begin(), node.mutable_input()->end(), rename);
      std::for_each(node.mutable_output()->begin(), node.mutable_output()->end(), rename);
    }
    graph.MergeFrom(next);
  }

  void Opset() {
    if (model_.opset_import().empty() || dice_.OneIn(2)) return Join();
    model_.mutable_opset_import(0)->set_version(dice_.Between(1, kNewestOpset));
  }

  onnx::Model& model_;
  testing::Dice& dice_;
  std::vector<onnx::ValueInfo*> inputs_;
  std::vector<onnx::Tensor*> constants_;
  std::vector<onnx::Node*> nodes_;
  std::vector<std::string> names_;
};

}  // namespace

std::string MutateOnnx(std::string_view bytes, testing::Dice& dice) {
  onnx::Model model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return "";
  do {
    Mutator(model, dice).ChangeOneThing();
  } while (dice.OneIn(4));
  return model.SerializeAsString();
}

}  // namespace nnmux::fuzz
