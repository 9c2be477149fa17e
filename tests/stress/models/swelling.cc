#include "tests/stress/models/swelling.h"

#include "tests/import/onnx_models.h"
#include "tests/stress/models/tflite_writer.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
using Names = std::vector<std::string>;

constexpr int64_t kMebi = 1 << 20;

std::string List(std::string_view name, const Ints& values) {
  return OnnxInitializer(name, Tensor::Vector(values));
}

std::string Number(std::string_view name, ElementType type, double value) {
  return OnnxInitializer(name, Tensor::Scalar(type, value));
}

std::string Filled(const std::string& name, const Shape& shape) {
  return List(name + " shape", shape) + OnnxNode("ConstantOfShape", {name + " shape"}, {name});
}

// Zeros that cost the file nothing.
std::string Sparse(std::string_view name, const Shape& shape, ElementType type = kFloat32) {
  return Cat("sparse_initializer { dims: ", ToString(shape), " values { name: '", name,
             "' dims: 0 data_type: ", static_cast<int>(type), " } }");
}

std::string Repeated(int count, const std::function<std::string(int)>& part) {
  std::string text;
  for (int index = 0; index < count; ++index) text += part(index);
  return text;
}

// From "v0" to "y". An empty operand is the value before.
std::string Chain(int count, std::string_view op, const Names& operands,
                  std::string_view more = "") {
  return Repeated(count, [&](int index) {
    Names inputs = operands;
    std::ranges::replace(inputs, "", Cat("v", index));
    return OnnxNode(op, inputs, {index + 1 < count ? Cat("v", index + 1) : "y"}, more);
  });
}

// The model gives only the largest element of "y", so no limit on outputs applies.
std::string Summarised(const std::string& graph, std::string_view more = "") {
  return OnnxModel(graph + OnnxNode("ReduceMax", {"y"}, {"most"}) + OnnxOutput("most"), 21, more);
}

std::string Input(std::string_view name, std::string_view dimensions) {
  return OnnxInput(name, kFloat32, dimensions);
}

// Nodes that make "y", of `side` squared floats, from small constants.
std::vector<std::pair<std::string, std::string>> Generators(int64_t side) {
  const std::string seed = OnnxInitializer("seed", Tensor::Of({1, 1}, std::vector<float>{1})) +
                           List("square", {side, side}) + Number("0", kFloat32, 0) +
                           Number("1", kFloat32, 1);
  const std::string lines = Filled("column", {side, 1}) + Filled("row", {1, side});
  const auto area = static_cast<double>(side * side);
  return {
      {"ConstantOfShape", Filled("y", {side, side})},
      {"Expand", seed + OnnxNode("Expand", {"seed", "square"}, {"y"})},
      {"Tile", seed + OnnxNode("Tile", {"seed", "square"}, {"y"})},
      {"Range", seed + Number("end", kFloat32, area) + OnnxNode("Range", {"0", "end", "1"}, {"y"})},
      {"Pad", seed + List("pads", {0, 0, side, side}) + OnnxNode("Pad", {"seed", "pads"}, {"y"})},
      {"Resize", seed + OnnxNode("Resize", {"seed", "", "", "square"}, {"y"})},
      {"OneHot", seed + Number("depth", kInt64, area) + OnnxInitializer("both", FloatList({0, 1})) +
                     OnnxNode("OneHot", {"0", "depth", "both"}, {"y"})},
      {"OuterProduct", lines + OnnxNode("MatMul", {"column", "row"}, {"y"})},
      {"Broadcast", lines + OnnxNode("Add", {"column", "row"}, {"y"})}};
}

// F0 is `body`, and each function after it calls the one before twice.
std::string Doubling(int levels, const std::string& body) {
  const std::string functions = Repeated(levels, [](int level) {
    const std::string inner = Cat("F", level);
    return LocalFunction(Cat("F", level + 1),
                         CallOf(inner, {"a", "b"}, "m") + CallOf(inner, {"m", "b"}, "r"));
  });
  return Summarised(Input("x", "1") + CallOf(Cat("F", levels), {"x", "x"}, "y"),
                    LocalFunction("F0", body) + functions);
}

// Each function's loop calls the next function.
std::string NestedLoops(int depth) {
  const std::string functions = Repeated(depth, [](int level) {
    const std::string body = OnnxInput("i", kInt64) + OnnxInput("c", kBool) + Input("v", "*") +
                             CallOf(Cat("F", level + 1), {"v", "v"}, "w") + OnnxOutput("c") +
                             OnnxOutput("w");
    return LocalFunction(Cat("F", level),
                         OnnxNode("Loop", {"", "", "a"}, {"r"}, GraphAttribute("body", body)));
  });
  return Summarised(Input("x", "1") + CallOf("F0", {"x", "x"}, "y"),
                    functions + LocalFunction(Cat("F", depth), OnnxNode("Neg", {"a"}, {"r"})));
}

std::string NestedBranches(int depth) {
  std::string graph = OnnxNode("Neg", {"x"}, {"y"});
  for (int level = 0; level < depth; ++level) {
    graph = OnnxNode("If", {"c"}, {"y"},
                     Cat(GraphAttribute("then_branch", Cat(graph, OnnxOutput("y"))),
                         GraphAttribute("else_branch", OnnxOutput("x"))));
  }
  return Summarised(Input("x", "1") + OnnxInput("c", kBool, "") + graph);
}

// Each operator lists one tensor, with a long name and many scales, a thousand times.
std::string TfliteAliases() {
  TfliteDraft draft;
  const std::vector<float> scales(10'000, 1);
  const int32_t input =
      draft.Add({std::string(100'000, 'n'), {10'000}, tflite::Type::INT8, 0, scales});
  draft.inputs = {input};
  for (int count = 0; count < 10; ++count) {
    draft.outputs = {draft.Add({"", {}, tflite::Type::INT8, 0, {1}})};
    draft.Add(tflite::Builtin::CONCATENATION, std::vector(1000, input), draft.outputs[0]);
  }
  return draft.Bytes();
}

// The weights of every layer are one buffer.
std::string TfliteSharedWeights() {
  TfliteDraft draft;
  int32_t last = draft.Add({"x", {1, 512}});
  draft.inputs = {last};
  draft.buffers.emplace_back(512 * 512 * sizeof(float), '\0');
  for (int count = 0; count < 2000; ++count) {
    const int32_t weights = draft.Add({"", {512, 512}, tflite::Type::FLOAT32, 1});
    const int32_t input = std::exchange(last, draft.Add({"", {1, 512}}));
    draft.Add(tflite::Builtin::FULLY_CONNECTED, {input, weights}, last);
  }
  draft.outputs = {last};
  return draft.Bytes();
}

}  // namespace

std::vector<SwellingModel> PlainlyHugeModels() {
  std::vector<SwellingModel> models;
  const auto add = [&](const std::string& name, const std::string& graph, const char* refusal) {
    models.push_back({name, [graph] { return Summarised(graph); }, refusal});
  };
  for (const auto& [name, graph] : Generators(1 << 18)) add(name + "Of256GiB", graph, "4 GiB");
  for (const auto& [name, graph] : Generators(1 << 14))
    add(name + "Of1GiB", graph, "working_memory");
  add("Input", Input("y", "1048576,1048576"), "4 GiB");
  add("SparseWeights", Sparse("y", {256 * kMebi}), "expands to more than");
  add("PaddedMatrix",
      Sparse("w", {60 * kMebi, 1}) + Input("x", "n,k") + OnnxNode("MatMul", {"x", "w"}, {"y"}),
      "grow by more than");
  add("PaddedRecurrence",
      Sparse("w", {1, 1, 60 * kMebi}) + Sparse("r", {1, 1, 1}) + Input("x", "t,n,k") +
          OnnxNode("RNN", {"x", "w", "r"}, {"y"}),
      "grow by more than");
  add("ListOfAxes",
      Sparse("axes", {30 * kMebi}, kInt64) + Input("x", "1") +
          OnnxNode("ReduceSum", {"x", "axes"}, {"y"}),
      "decides a shape");
  add("Attributes",
      Input("x", "1") + OnnxNode("Neg", {"x"}, {"y"},
                                 Repeated(10'000,
                                          [](int index) {
                                            return Cat("attribute { name: 'a", index, "' i: 1 }");
                                          })),
      "attributes, more than");
  add("Inputs", Input("x", "1") + OnnxNode("Sum", Names(20'000, "x"), {"y"}), "inputs, over the");
  models.push_back({"NestedLoops", [] { return NestedLoops(1000); }, "nest more than"});
  return models;
}

std::vector<SwellingModel> CreepingModels() {
  const char* const axis = "attribute { name: 'axis' i: 0 }";
  return {
      {"DoublingConstants",
       [=] {
         return Summarised(Filled("v0", {1}) + Chain(29, "Concat", {"", ""}, axis));
       },
       "working_memory"},
      {"ManyConstants",
       [] {
         return Summarised(Input("v0", "1") + Filled("c", {15 * kMebi}) +
                           Repeated(100,
                                    [](int at) {
                                      return OnnxNode("Neg", {"c"}, {Cat("c", at)}) +
                                             OnnxNode("Add", {Cat("v", at), Cat("c", at)},
                                                      {Cat("v", at + 1)});
                                    }) +
                           OnnxNode("Neg", {"v100"}, {"y"}));
       },
       ""},
      {"SparseWeightsPackedOften",
       [] {
         return Summarised(Sparse("w", {4096, 4096}) + Input("v0", "1,4096") +
                           Chain(100, "MatMul", {"", "w"}));
       },
       "grow by more than"},
      {"QuantizedChannels",
       [] {
         return Summarised(Sparse("w", {1, 100 * kMebi}, kInt8) + OnnxInput("x", kInt8, "1,1") +
                           OnnxNode("MatMulInteger", {"x", "w"}, {"y"}));
       },
       ""},
      {"ManyQuickFolds",
       [] { return Summarised(Filled("v0", {kMebi}) + Chain(20'000, "Sin", {""})); }, ""},
      {"ManySlowFolds",
       [] {
         return Summarised(Filled("v0", {1024, 1024}) + Chain(5000, "MatMul", {"", ""}));
       },
       ""},
      {"WeightsScaledOften",
       [] {
         return Summarised(Sparse("w", {2048, 2048}) + Input("x", "1,2048") +
                           Number("2", kFloat32, 2) + OnnxNode("MatMul", {"x", "w"}, {"v0"}) +
                           Chain(10'000, "Mul", {"", "2"}));
       },
       ""},
      {"DoublingFunctions", [] { return Doubling(40, OnnxNode("Neg", {"a"}, {"r"})); },
       "expands to more than"},
      {"NodesThatBecomeThousands",
       [] { return Doubling(8, OnnxNode("Sum", Names(16'000, "a"), {"r"})); }, "grow by more than"},
      {"LongNameOnThousandsOfNodes",
       [] {
         return Summarised(Input("x", "1") +
                           OnnxNode("Sum", Names(16'000, "x"), {"y"},
                                    Cat("name: '", std::string(500'000, 'n'), "'")));
       },
       "grow by more than"},
      {"LongChain", [] { return Summarised(Input("v0", "1") + Chain(80'000, "Sin", {""})); }, ""},
      {"DeepestLoops", [] { return NestedLoops(23); }, ""},
      {"DeepestBranches", [] { return NestedBranches(30); }, ""},
      {"TfliteAliases", TfliteAliases, "expands to more than"},
      {"TfliteSharedWeights", TfliteSharedWeights, "grow by more than"}};
}

}  // namespace nnmux::testing
