// Chains of copies give the same bytes once fused, and the common ones become one copy.
#include <numeric>

#include "backends/cpu/rules/rules.h"
#include "graph/ops/movement.h"
#include "tests/reference/movement.h"
#include "tests/support/movement_cases.h"

namespace nnmux::testing {
namespace {

// A value, and what it must hold.
struct Known {
  const Shape& shape() const { return tensor.shape(); }

  Value* value;
  Tensor tensor;
};

// Grows a graph of random copies, each of a recent value.
class ChainMaker {
 public:
  ChainMaker(TensorDice& dice, Builder& builder, Known input)
      : dice_(dice), builder_(builder), known_{std::move(input)} {}

  void Grow() {
    const Known x =
        known_[known_.size() - std::min<size_t>(known_.size(), dice_.Pick({1, 1, 1, 2}))];
    const int axis = dice_.Between(0, std::ssize(x.shape()) - 1);
    using M = ChainMaker;
    const auto shrink = dice_.Pick(
        {&M::Transpose, &M::Transpose, &M::Reshape, &M::Reshape, &M::Slice, &M::Split, &M::Gather});
    const auto enlarge = dice_.Pick({&M::Concat, &M::Concat, &M::Pad, &M::Tile});
    (this->*(x.tensor.count() < 4000 && dice_.Between(0, 3) == 0 ? enlarge : shrink))(x, axis);
  }

  const std::vector<Known>& known() const { return known_; }

 private:
  void Transpose(const Known& x, int /*axis*/) {
    Ints order = AllAxes(x.shape().size());
    std::shuffle(order.begin(), order.end(), dice_.engine);
    known_.push_back({builder_.Op("Transpose", {x.value}, {{"perm", order}}),
                      reference::Transpose(x.tensor, order)});
  }

  void Reshape(const Known& x, int axis) {
    Shape shape = x.shape();
    if (axis > 0) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis--);
    }
    if (shape.size() < 5) {
      const int64_t factor = std::gcd(shape[axis], dice_.Between(2, 12));
      shape[axis] /= factor;
      shape.insert(shape.begin() + axis + dice_.Between(0, 1), factor);
    }
    known_.push_back({builder_.Reshape(x.value, shape), x.tensor.Reshaped(shape)});
  }

  static Tensor Part(const Known& x, int axis, int64_t first, int64_t step, int64_t count) {
    Shape shape = x.shape();
    Ints firsts(shape.size(), 0);
    Ints steps(shape.size(), 1);
    shape[axis] = count;
    firsts[axis] = first;
    steps[axis] = step;
    return reference::Slice(x.tensor, firsts, steps, shape);
  }

  void Slice(const Known& x, int axis) {
    const int64_t extent = x.shape()[axis];
    const int64_t step = dice_.Pick({1, 1, 2, 3, -1, -2});
    const int64_t skipped = dice_.Between(0, (extent - 1) / 2);
    const int64_t most = (extent - 1 - skipped) / std::abs(step) + 1;
    const int64_t count = dice_.Between((most + 1) / 2, most);
    const int64_t first = step > 0 ? skipped : extent - 1 - skipped;
    const int64_t end = first + count * step - (step > 0 ? 0 : extent);
    Values inputs = {x.value};
    for (const int64_t bound : {first, end, int64_t{axis}, step})
      inputs.push_back(builder_.Int64s({bound}));
    known_.push_back({builder_.Op("Slice", inputs), Part(x, axis, first, step, count)});
  }

  void Split(const Known& x, int axis) {
    const int64_t extent = x.shape()[axis];
    const int64_t cut = dice_.Between(0, extent - 1);
    const Values parts = builder_.Add({"Split", {{"axis", axis}}},
                                      {x.value, builder_.Int64s({cut, extent - cut})}, 2);
    if (cut > 0) known_.push_back({parts[0], Part(x, axis, 0, 1, cut)});
    known_.push_back({parts[1], Part(x, axis, cut, 1, extent - cut)});
  }

  void Gather(const Known& x, int axis) {
    const Shape shape = x.shape().size() > 2 ? Shape{} : Shape{2};
    const Tensor indices = dice_.Indices(shape, x.shape()[axis]);
    known_.push_back(
        {builder_.Op("Gather", {x.value, builder_.Constant(indices)}, {{"axis", axis}}),
         reference::Gather(x.tensor, indices, axis)});
  }

  void Concat(const Known& x, int axis) {
    dice_.Between(0, 1) == 0 ? Slice(x, axis) : Split(x, axis);
    const Known y = known_.back();
    known_.push_back({builder_.Op("Concat", {y.value, x.value}, {{"axis", axis}}),
                      reference::Concat({y.tensor, x.tensor}, axis)});
  }

  void Pad(const Known& x, int /*axis*/) {
    Ints pads(2 * x.shape().size());
    for (int64_t& pad : pads) pad = dice_.Pick({0, 0, 0, 1, 2});
    const std::string mode = dice_.Pick({"constant", "edge", "reflect", "wrap"});
    const Tensor value = dice_.Bytes(x.tensor.type(), {});
    known_.push_back({builder_.Op("Pad", {x.value, builder_.Int64s(pads), builder_.Constant(value)},
                                  {{"mode", mode}}),
                      reference::Pad(x.tensor, pads, mode, value)});
  }

  void Tile(const Known& x, int axis) {
    Shape shape = x.shape();
    Ints repeats(shape.size(), 1);
    shape[axis] *= repeats[axis] = dice_.Between(2, 3);
    known_.push_back({builder_.Op("Tile", {x.value, builder_.Int64s(repeats)}),
                      reference::Repeat(x.tensor, shape)});
  }

  TensorDice& dice_;
  Builder& builder_;
  std::vector<Known> known_;
};

void Fuse(Graph& graph) {
  Rules rules;
  AddMovementFusionRules(rules);
  ASSERT_TRUE(ApplyRules(graph, rules, nullptr).ok());
}

int64_t CountCopies(const Graph& graph) {
  const std::vector<Node*> nodes = graph.Nodes();
  return std::count_if(nodes.begin(), nodes.end(),
                       [](const Node* node) { return !node->definition->reshapes; });
}

TEST(CopyFusion, RandomChainsKeepTheirBytes) {
  TensorDice dice(1);
  int64_t saved = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Tensor input = dice.Bytes(dice.Type(), dice.ShapeOfRank(dice.Between(1, 4), 1500));
    Graph graph;
    Builder builder(graph);
    ChainMaker maker(dice, builder, {graph.AddInput("x", input.type(), input.shape()), input});
    for (int64_t length = dice.Between(2, 7); length > 0; --length) maker.Grow();
    ASSERT_TRUE(builder.ok()) << builder.status();
    Tensors expected;
    for (const Known& known : maker.known()) {
      if (!known.value->IsUnused() && dice.Between(0, 9) != 0) continue;
      graph.AddOutput(known.value);
      expected.push_back(known.tensor);
    }
    const std::string before = graph.ToString();
    saved += CountCopies(graph);
    // Half the graphs meet the fusion first, and half after the backend's other rules.
    if (trial % 2 == 0) Fuse(graph);
    saved -= CountCopies(graph);
    ASSERT_TRUE(GivesBits(RunGraph(std::move(graph), {input}), expected)) << trial << "\n"
                                                                          << before;
  }
  EXPECT_GT(saved, 1000);
}

struct CopyFusionOf : ::testing::Test {
  Value* Input(const Shape& shape) { return graph.AddInput("", ElementType::kFloat32, shape); }
  int64_t CopiesFor(const Values& outputs) {
    for (Value* output : outputs) graph.AddOutput(output);
    EXPECT_TRUE(builder.ok()) << builder.status();
    Fuse(graph);
    return CountCopies(graph);
  }

  Graph graph;
  Builder builder{graph};
};

TEST_F(CopyFusionOf, ChannelShuffle) {
  Value* x = builder.Transpose(Input({1, 5, 7, 48}), {0, 3, 1, 2});
  x = builder.Transpose(builder.Reshape(x, {24, 2, 35}), {1, 0, 2});
  x = builder.Reshape(x, {2, 1, 24, 5, 7});
  Values halves;
  for (const int half : {0, 1}) {
    Value* picked = builder.Op("Gather", {x, builder.Scalar(ElementType::kInt64, half)});
    halves.push_back(builder.Transpose(picked, {0, 2, 3, 1}));
  }
  Value* joined = builder.Op("Concat", {halves[0], Input({1, 5, 7, 24})}, {{"axis", 3}});
  EXPECT_EQ(CopiesFor({joined, halves[1]}), 2);
}

TEST_F(CopyFusionOf, AttentionHeads) {
  Values heads = builder.Add({"Split", {{"axis", 2}}}, {Input({2, 9, 96})}, 3);
  for (Value*& part : heads)
    part = builder.Transpose(builder.Reshape(part, {2, 9, 4, 8}), {0, 2, 1, 3});
  EXPECT_EQ(CopiesFor(heads), 3);
}

TEST_F(CopyFusionOf, CopiesThatMoveNothing) {
  const Values parts = builder.Add({"Split", {{"axis", 1}}}, {Input({3, 4, 1})}, 2);
  Value* whole = builder.Op("Concat", parts, {{"axis", 1}});
  EXPECT_EQ(CopiesFor({builder.Transpose(whole, {2, 0, 1})}), 0);
}

TEST_F(CopyFusionOf, AxesThatDoNotFactorStayApart) {
  Value* x = builder.Reshape(builder.Transpose(Input({2, 3}), {1, 0}), {2, 3});
  EXPECT_EQ(CopiesFor({builder.Transpose(x, {1, 0})}), 2);
}

}  // namespace
}  // namespace nnmux::testing
