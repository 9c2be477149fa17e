#include "tests/fuzz/models/onnx_mutator.h"

#include <algorithm>

#include "base/status.h"
#include "graph/operator.h"
#include "tests/fuzz/models/formats.h"
#include "tests/fuzz/models/made_up.h"
#include "tests/fuzz/models/onnx_writer.h"

namespace nnmux::fuzz {

const std::vector<onnx::Graph>& OnnxMutator::SeedGraphs() {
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

OnnxMutator::OnnxMutator(onnx::Model& model, testing::Dice& dice) : model_(model), dice_(dice) {
  Collect(*model.mutable_graph());
  for (onnx::Function& function : *model.mutable_functions()) Collect(*function.mutable_node());
}

void OnnxMutator::ChangeOneThing() {
  if (nodes_.empty()) return;
  const auto change = dice_.Pick(
      {&OnnxMutator::Extent, &OnnxMutator::Extent, &OnnxMutator::Extent, &OnnxMutator::Rank,
       &OnnxMutator::Type, &OnnxMutator::Number, &OnnxMutator::Number, &OnnxMutator::AttributeValue,
       &OnnxMutator::AttributeValue, &OnnxMutator::NewAttribute, &OnnxMutator::NewAttribute,
       &OnnxMutator::OperatorName, &OnnxMutator::Wiring, &OnnxMutator::Source, &OnnxMutator::Join,
       &OnnxMutator::Opset, &OnnxMutator::Nest, &OnnxMutator::Window});
  (this->*change)();
}

void OnnxMutator::Collect(onnx::Graph& graph) {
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
void OnnxMutator::Collect(google::protobuf::RepeatedPtrField<onnx::Node>& nodes) {
  for (onnx::Node& node : nodes) {
    nodes_.push_back(&node);
    names_.insert(names_.end(), node.output().begin(), node.output().end());
    for (onnx::Attribute& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) Collect(*attribute.mutable_g());
      if (attribute.has_t()) constants_.push_back(attribute.mutable_t());
    }
  }
}

void OnnxMutator::Resize(Ints& list, int64_t item) {
  const auto place = list.begin() + dice_.Between(0, std::ssize(list));
  if (place != list.end() && dice_.OneIn(2)) {
    list.erase(place);
  } else {
    list.insert(place, item);
  }
}

void OnnxMutator::OperatorName() {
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
  attributes.erase(std::remove_if(attributes.begin(), attributes.end(), unknown), attributes.end());
}

void OnnxMutator::Wiring() {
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

// Has the last output feed a seed.
void OnnxMutator::Join() {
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

// Makes the nodes the body of a Loop, or both branches of an If, where shapes come late.
void OnnxMutator::Nest() {
  onnx::Graph& graph = *model_.mutable_graph();
  if (graph.output().empty() || dice_.OneIn(2)) return Join();
  const bool loops = dice_.OneIn(2);
  const std::string control = Cat("control", names_.size());
  onnx::Graph body;
  body.mutable_node()->Swap(graph.mutable_node());
  if (loops) {
    body.add_input()->set_name(control + "i");
    body.add_input()->set_name(control + "c");
    body.add_output()->set_name(control + "c");
  }
  body.mutable_output()->MergeFrom(graph.output());
  Declare(control, loops ? ElementType::kInt64 : ElementType::kBool, {}, *graph.add_input());
  onnx::Node& node = *graph.add_node();
  node.set_op_type(loops ? "Loop" : "If");
  node.add_input(control);
  for (onnx::ValueInfo& output : *graph.mutable_output())
    node.add_output(output.mutable_name()->append("'"));
  for (const char* name : loops ? std::vector{"body"} : std::vector{"then_branch", "else_branch"}) {
    onnx::Attribute& attribute = *node.add_attribute();
    attribute.set_name(name);
    *attribute.mutable_g() = body;
  }
}

void OnnxMutator::Opset() {
  if (model_.opset_import().empty() || dice_.OneIn(2)) return Join();
  model_.mutable_opset_import(0)->set_version(dice_.Between(1, kNewestOpset));
}

std::string MutateOnnx(std::string_view bytes, testing::Dice& dice) {
  onnx::Model model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return "";
  do {
    OnnxMutator(model, dice).ChangeOneThing();
  } while (dice.OneIn(4));
  return model.SerializeAsString();
}

}  // namespace nnmux::fuzz
