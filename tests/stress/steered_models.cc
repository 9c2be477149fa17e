#include "tests/stress/steered_models.h"

#include "absl/strings/str_join.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using Input = SteeredModel::Input;

constexpr ElementType kFloat = ElementType::kFloat32;
constexpr ElementType kInt64 = ElementType::kInt64;
constexpr ElementType kBool = ElementType::kBool;

constexpr int64_t kTableValue = 7;
constexpr int64_t kLong = 16'384;

Input Table(const Shape& shape, const char* name = "table") {
  return {name, kFloat, shape, kTableValue, kTableValue};
}

std::string Ints(const char* name, const std::vector<int64_t>& values) {
  return OnnxInitializer(name, Tensor::Vector<int64_t>(values));
}

// One node of all the inputs, whose results are taken from tables, or blended from them.
SteeredModel Reading(const char* op, std::vector<Input> inputs, std::string_view more = "") {
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const Input& input : inputs) names.push_back(input.name);
  return {op, std::move(inputs), OnnxNode(op, names, {"y"}, more), kFloat, kTableValue + 0.01};
}

// Its results are places in one input, which is `kLong` long.
SteeredModel Finding(const char* name, ElementType type, int64_t high, std::string nodes) {
  return {name, {{"x", type, {kLong}, 0, high}}, std::move(nodes), kInt64, kLong - 1};
}

std::string TopK(int64_t count) {
  return Ints("k", {count}) + OnnxNode("TopK", {"x", "k"}, {"values", "y"});
}

std::vector<SteeredModel> MakeAll() {
  const Input rows = {"at", kInt64, {256}, -64, 63};
  const Input elements = {"at", kInt64, {64, 16}, -64, 63};
  const Input tuples = {"at", kInt64, {256, 2}, 0, 15};
  const Input pair = {"pair", kInt64, {2}, 1, 4};
  return {
      Reading("Gather", {Table({64, 16}), rows}),
      {"token ids",
       {{"ids", kInt64, {1, 128}, 0, 63}},
       OnnxInitializer("table", Tensor::Of<float>({64, 8}, std::vector<float>(512, kTableValue))) +
           OnnxNode("Gather", {"table", "ids"}, {"rows"}) + OnnxNode("Relu", {"rows"}, {"y"}),
       kFloat,
       kTableValue},
      Reading("GatherElements", {Table({64, 16}), elements}),
      Reading("GatherND", {Table({16, 16}), tuples}),
      Reading("ScatterElements", {Table({64, 16}), elements, Table({64, 16}, "updates")}),
      Reading("ScatterND", {Table({16, 16}), tuples, Table({256}, "updates")}),
      Reading("ReverseSequence", {Table({16, 64}), {"lengths", kInt64, {64}, 1, 16}}),
      Reading("MaxUnpool", {Table({1, 1, 256}), {"at", kInt64, {1, 1, 256}, 0, 511}},
              "attribute { name: 'kernel_shape' ints: 2 } attribute { name: 'strides' ints: 2 }"),
      Reading("Compress", {Table({kLong}), {"keep", kBool, {kLong}, 0, 1}}),
      Reading("Expand", {Table({1, 1}), pair}),
      Reading("Tile", {Table({4, 4}), pair}),
      Reading("Reshape", {Table({16}), {"shape", kInt64, {1}, -1, 0}}),
      Reading("Slice", {Table({8, 8}), {"from", kInt64, {2}, 0, 3}, {"to", kInt64, {2}, 4, 8}}),
      Reading("Pad", {Table({8}), pair}),
      Reading("Trilu", {Table({16, 16}), {"k", kInt64, {}, -16, 16}}),
      Reading("GridSample", {Table({1, 2, 8, 8}), {"grid", kFloat, {1, 32, 32, 2}, -1, 1}}),
      Reading("RoiAlign",
              {Table({2, 2, 8, 8}), {"boxes", kFloat, {64, 4}, 0, 7}, {"of", kInt64, {64}, 0, 1}},
              "attribute { name: 'sampling_ratio' i: 2 }"),
      {"Resize",
       {Table({4, 4}), {"scales", kFloat, {2}, 1, 4}},
       OnnxNode("Resize", {"table", "", "scales"}, {"y"}),
       kFloat,
       kTableValue},
      {"OneHot",
       {rows},
       Ints("depth", {64}) + OnnxInitializer("values", Tensor::Vector<float>({0, 1})) +
           OnnxNode("OneHot", {"at", "depth", "values"}, {"y"}),
       kFloat,
       1},
      {"Mod",
       {{"x", kInt64, {2048}, 1, 9}},
       Ints("number", {100}) +
           OnnxNode("Mod", {"number", "x"}, {"y"}, "attribute { name: 'fmod' i: 1 }"),
       kInt64,
       100},
      Finding("TopK of a few", kInt64, 1000, TopK(4)),
      Finding("TopK of floats", kFloat, 1000, TopK(1024)),
      Finding("TopK of integers", kInt64, 1000, TopK(1024)),
      Finding("ArgMax", kFloat, 1000, OnnxNode("ArgMax", {"x"}, {"y"})),
      Finding("NonZero", kFloat, 1, OnnxNode("NonZero", {"x"}, {"y"})),
      Finding("Unique", kFloat, 1000, OnnxNode("Unique", {"x"}, {"values", "firsts", "y"})),
      {"NonMaxSuppression",
       {{"boxes", kFloat, {1, 256, 4}, 0, 50}, {"scores", kFloat, {1, 1, 256}, 0, 1000}},
       Ints("most", {64}) + OnnxNode("NonMaxSuppression", {"boxes", "scores", "most"}, {"y"}),
       kInt64,
       255}};
}

}  // namespace

std::string SteeredModel::Bytes() const {
  std::string graph = nodes + OnnxOutput("y", output_type);
  for (const Input& input : inputs) {
    graph += OnnxInput(input.name, input.type, absl::StrJoin(input.shape, ","));
  }
  return OnnxModel(graph);
}

const std::vector<SteeredModel>& SteeredModels() {
  static const std::vector<SteeredModel> models = MakeAll();
  return models;
}

}  // namespace nnmux::testing
