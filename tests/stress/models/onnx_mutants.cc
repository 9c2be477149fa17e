#include <functional>

#include "tests/stress/models/mutants.h"
#include "tests/stress/models/onnx_sample.h"

namespace nnmux::testing {
namespace {

using enum absl::StatusCode;

class Mutator {
 public:
  std::vector<Mutant> All() && {
    const onnx::Graph& graph = sound_.graph();
    for (int node = 0; node < graph.node_size(); ++node) {
      BreakNode(node);
      for (int at = 0; at < graph.node(node).input_size(); ++at) BreakEdge(node, at);
      for (int at = 0; at < graph.node(node).attribute_size(); ++at) BreakAttribute(node, at);
    }
    for (int at = 0; at < graph.initializer_size(); ++at) BreakWeights(at);
    for (int at = 0; at < graph.input_size(); ++at) BreakInput(at);
    for (int at = 0; at < graph.output_size(); ++at) BreakOutput(at);
    for (const int64_t version : {int64_t{0}, int64_t{-1}, int64_t{99}, INT64_MAX}) {
      onnx::Model model = sound_;
      model.mutable_opset_import(0)->set_version(version);
      Add({"an unknown opset", kUnimplemented}, Cat("opset ", version), model);
    }
    return std::move(mutants_);
  }

 private:
  template <typename Message>
  using Change = std::function<void(Message&)>;

  void Add(const Family& family, const std::string& mention, const onnx::Model& model) {
    mutants_.push_back({family, mention, model.SerializeAsString()});
  }

  void InGraph(const Family& family, const std::string& name, const Change<onnx::Graph>& change) {
    onnx::Model model = sound_;
    change(*model.mutable_graph());
    Add(family, Quoted(name), model);
  }

  void InNode(const Family& family, int index, const Change<onnx::Node>& change,
              const std::string& mention = "") {
    onnx::Model model = sound_;
    change(*model.mutable_graph()->mutable_node(index));
    const std::string& name = mention.empty() ? sound_.graph().node(index).name() : mention;
    Add(family, name, model);
    Add(family, name, MovedIntoBranch(model));
    Add(family, name, MovedIntoFunction(model));
  }

  void BreakNode(int index) {
    const auto add = [&](const Family& family, const Change<onnx::Node>& change) {
      InNode(family, index, change);
    };
    add({"no inputs"}, [](onnx::Node& node) { node.clear_input(); });
    add({"a needed input left out"}, [](onnx::Node& node) { node.set_input(0, ""); });
    add({"too many outputs"}, [](onnx::Node& node) {
      for (int extra = 0; extra < 8; ++extra) node.add_output(Cat("extra", extra));
    });
    add({"an output made twice"}, [](onnx::Node& node) { node.add_output(node.output(0)); });
    add({"no operator"}, [](onnx::Node& node) { node.clear_op_type(); });
    add({"an unknown operator", kUnimplemented}, [](onnx::Node& node) { node.set_op_type("Odd"); });
    add({"an unknown domain", kUnimplemented}, [](onnx::Node& node) { node.set_domain("odd"); });
    add({"the reserved domain"}, [](onnx::Node& node) { node.set_domain("nnmux"); });
    add({"an unknown attribute", kUnimplemented}, [](onnx::Node& node) {
      onnx::Attribute& attribute = *node.add_attribute();
      attribute.set_name("odd");
      attribute.set_i(1);
    });
    if (const std::string& op = sound_.graph().node(index).op_type();
        op == "Concat" || op == "Einsum") {
      return;
    }
    add({"too many inputs"}, [](onnx::Node& node) {
      for (int extra = 0; extra < 8; ++extra) node.add_input("rows");
    });
  }

  void BreakEdge(int index, int at) {
    InNode(
        {"an undefined input"}, index, [&](onnx::Node& node) { node.set_input(at, "absent"); },
        "'absent' is not defined");
    InNode({"a cycle", kInvalidArgument, true}, index,
           [&](onnx::Node& node) { node.set_input(at, node.output(0)); });
    if (at == 0 || sound_.graph().node(index).input(at).empty()) return;
    // ONNX keeps adding to the types that can be quantised, so nnmux calls none of them invalid.
    const std::string& op = sound_.graph().node(index).op_type();
    const bool quantises = op == (at == 1 ? "DequantizeLinear" : "QuantizeLinear");
    InNode({"an input of another type", quantises ? kUnimplemented : kInvalidArgument}, index,
           [&](onnx::Node& node) { node.set_input(at, "spare"); });
  }

  void BreakAttribute(int index, int at) {
    using onnx::Attribute;
    const Attribute& sound = sound_.graph().node(index).attribute(at);
    const std::string& name = sound.name();
    const auto add = [&](const Family& family, const Change<Attribute>& change) {
      InNode(family, index, [&](onnx::Node& node) { change(*node.mutable_attribute(at)); });
    };
    InNode({"an attribute twice"}, index, [&](onnx::Node& node) { *node.add_attribute() = sound; });
    for (const Attribute::Kind kind : {Attribute::FLOATS, Attribute::STRINGS, Attribute::TENSOR}) {
      add({"an attribute of another kind"}, [&](Attribute& it) { it.set_type(kind); });
    }
    if (sound.has_s()) add({"an unknown word"}, [](Attribute& it) { it.set_s("odd"); });
    if (sound.has_i() && name != "keepdims") {
      for (const int64_t value : {int64_t{-99}, int64_t{99}, INT64_MIN, INT64_MAX}) {
        add({"a number out of range"}, [&](Attribute& it) { it.set_i(value); });
      }
    }
    if (sound.ints().empty()) return;
    add({"a list too long"}, [](Attribute& it) { it.add_ints(1); });
    add({"a list too short"}, [](Attribute& it) { it.mutable_ints()->RemoveLast(); });
    for (int place = 0; place < sound.ints_size(); ++place) {
      const auto set = [&](const Family& family, int64_t value) {
        add(family, [&](Attribute& it) { it.set_ints(place, value); });
      };
      set({"a negative entry"}, -7);
      set({"an entry that overflows", kInvalidArgument, true}, INT64_MAX);
      if (name != "pads" && name != "perm") set({"a zero stride", kInvalidArgument, true}, 0);
    }
  }

  void BreakWeights(int at) {
    const onnx::Tensor& sound = sound_.graph().initializer(at);
    const auto add = [&](const Family& family, const Change<onnx::Tensor>& change) {
      InGraph(family, sound.name(), [&](onnx::Graph& it) { change(*it.mutable_initializer(at)); });
    };
    InGraph({"weights twice"}, sound.name(),
            [&](onnx::Graph& it) { *it.add_initializer() = sound; });
    add({"weights under another name"}, [](onnx::Tensor& it) { it.set_name("odd"); });
    add({"weights of no type"}, [](onnx::Tensor& it) { it.set_data_type(-1); });
    add({"weights of an unknown type", kUnimplemented},
        [](onnx::Tensor& it) { it.set_data_type(999); });
    add({"too little data"}, [](onnx::Tensor& it) { it.mutable_raw_data()->pop_back(); });
    add({"too much data"}, [](onnx::Tensor& it) { it.mutable_raw_data()->push_back(0); });
    add({"external data nowhere"}, [](onnx::Tensor& it) { it.set_data_location(1); });
    add({"a size that wraps to the right one", kResourceExhausted, true}, [](onnx::Tensor& it) {
      for (int twice = 0; twice < 2; ++twice) it.add_dims(INT64_MAX);
    });
    for (int axis = 0; axis < sound.dims_size(); ++axis) {
      const auto set = [&](const Family& family, int64_t extent) {
        add(family, [&](onnx::Tensor& it) { it.set_dims(axis, extent); });
      };
      set({"a negative extent"}, -1);
      set({"a large extent without its data", kInvalidArgument, true}, 1 << 24);
      set({"a huge extent", kResourceExhausted, true}, int64_t{1} << 40);
    }
  }

  void BreakInput(int at) {
    const onnx::ValueInfo& sound = sound_.graph().input(at);
    const auto add = [&](const Family& family, const Change<onnx::Type::Tensor>& change) {
      InGraph(family, sound.name(), [&](onnx::Graph& it) {
        change(*it.mutable_input(at)->mutable_type()->mutable_tensor_type());
      });
    };
    InGraph({"an input twice"}, sound.name(), [&](onnx::Graph& it) { *it.add_input() = sound; });
    add({"an input of no type"}, [](onnx::Type::Tensor& it) { it.clear_elem_type(); });
    for (int axis = 0; axis < sound.type().tensor_type().shape().dim_size(); ++axis) {
      add({"a huge input", kResourceExhausted, true}, [&](onnx::Type::Tensor& it) {
        it.mutable_shape()->mutable_dim(axis)->set_dim_value(int64_t{1} << 62);
      });
    }
  }

  void BreakOutput(int at) {
    InGraph({"an undefined output"}, "odd",
            [&](onnx::Graph& it) { it.mutable_output(at)->set_name("odd"); });
    InGraph({"an output of another type"}, sound_.graph().output(at).name(), [&](onnx::Graph& it) {
      it.mutable_output(at)->mutable_type()->mutable_tensor_type()->set_elem_type(9);
    });
  }

  const onnx::Model sound_ = OnnxSample();
  std::vector<Mutant> mutants_;
};

}  // namespace

std::vector<std::string> SoundOnnxModels() {
  const onnx::Model model = OnnxSample();
  return {model.SerializeAsString(), MovedIntoBranch(model).SerializeAsString(),
          MovedIntoFunction(model).SerializeAsString()};
}

std::vector<Mutant> OnnxMutants() { return Mutator().All(); }

}  // namespace nnmux::testing
