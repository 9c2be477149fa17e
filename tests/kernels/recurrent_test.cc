#include "tests/reference/recurrent.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

struct Sizes {
  int64_t time;
  int64_t batch;
  int64_t input;
  int64_t hidden;
};

struct Layer {
  absl::StatusOr<Tensors> Run(InputSet constants = {}, int threads = 2) const {
    auto given = inputs;
    if (op != "LSTM") given.resize(6);
    return RunNode({op, attributes}, given, op == "LSTM" ? 3 : 2, constants, {.threads = threads});
  }

  std::string op;
  Attributes attributes;
  std::vector<std::optional<Tensor>> inputs;
};

Layer RandomLayer(Dice& dice, const std::string& op, const Sizes& sizes) {
  const auto [time, batch, input, hidden] = sizes;
  const std::string direction = dice.Pick<const char*>({"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const int64_t columns = hidden * (op == "RNN" ? 1 : op == "GRU" ? 3 : 4);
  const int64_t layout = dice.Between(0, 1);
  Layer layer{op, {{"direction", direction}, {"layout", layout}, {"hidden_size", hidden}}};
  if (op == "GRU") layer.attributes.Set("linear_before_reset", dice.Between(0, 1));
  if (op == "LSTM") layer.attributes.Set("input_forget", dice.Between(0, 1));
  if (dice.OneIn(3)) layer.attributes.Set("clip", 0.5F);

  const auto values = [&](Shape shape, double bound = 1) {
    return RandomTensor(dice.engine, kFloat32, std::move(shape), -bound, bound);
  };
  // Small recurrent weights keep rounding errors from growing over time.
  const double small = 1 / std::sqrt(static_cast<double>(hidden + 1));
  const Shape state =
      layout == 1 ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  layer.inputs = {values(layout == 1 ? Shape{batch, time, input} : Shape{time, batch, input}),
                  values({directions, columns, input}, 0.5),
                  values({directions, columns, hidden}, small),
                  values({directions, 2 * columns}),
                  RandomTensor(dice.engine, kInt32, {batch}, 0, static_cast<double>(time)),
                  values(state),
                  values(state),
                  values({directions, 3 * hidden})};
  for (size_t index = 3; index < layer.inputs.size(); ++index) {
    if (dice.OneIn(3)) layer.inputs[index].reset();
  }
  return layer;
}

void ExpectMatchesReference(Dice& dice, const Layer& layer) {
  const Tensors expected = reference::Recurrent(layer.op, layer.inputs, layer.attributes);
  const auto constants = dice.Pick<InputSet>({{}, {1}, {2}, {1, 2, 3, 7}});
  const auto threads = static_cast<int>(dice.Between(1, 3));
  ForEachSimdTarget(
      [&] { EXPECT_TRUE(Gives(layer.Run(constants, threads), expected, 2e-5, 1e-6)); });
}

class RecurrentTest : public ::testing::TestWithParam<const char*> {};

TEST_P(RecurrentTest, SmallLayersMatchReference) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Sizes sizes{dice.Between(0, 6), dice.Pick({0, 1, 1, 2, 3, 9}), dice.Pick({0, 1, 5, 17}),
                      dice.Pick({0, 1, 3, 8, 16, 21, 35})};
    ExpectMatchesReference(dice, RandomLayer(dice, GetParam(), sizes));
  }
}

TEST_P(RecurrentTest, LayersSplitByTimeRowsOrColumnsMatchReference) {
  for (uint32_t seed = 0; seed < 6; ++seed) {
    for (const Sizes& sizes : {Sizes{700, 1, 3, 20}, Sizes{9, 45, 10, 24}, Sizes{3, 2, 70, 277}}) {
      SCOPED_TRACE(Cat("seed ", seed, ", time ", sizes.time));
      Dice dice(seed);
      ExpectMatchesReference(dice, RandomLayer(dice, GetParam(), sizes));
    }
  }
}

TEST_P(RecurrentTest, OtherActivationsMatchReference) {
  const std::string op = GetParam();
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Layer layer = RandomLayer(dice, op, {2, 2, 3, 5});
    std::vector<std::string> names(layer.inputs[1]->shape()[0] * (op == "RNN"   ? 1
                                                                  : op == "GRU" ? 2
                                                                                : 3));
    for (std::string& name : names) {
      name = dice.Pick<const char*>({"Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu",
                                     "ThresholdedRelu", "ScaledTanh", "HardSigmoid", "Elu",
                                     "Softsign", "Softplus"});
    }
    layer.attributes.Set("activations", names);
    layer.attributes.Set("activation_alpha", std::vector{0.1F, 0.2F, 0.3F, 0.4F, 0.6F, 0.7F});
    layer.attributes.Set("activation_beta", std::vector{0.7F, 0.6F, 0.5F, 0.4F, 0.3F, 0.2F});
    ExpectMatchesReference(dice, layer);
  }
}

TEST_P(RecurrentTest, RefusesBadInput) {
  Dice dice(1);
  const Layer good = RandomLayer(dice, GetParam(), {3, 2, 4, 5});
  const auto with_input = [&](size_t index, Tensor tensor) {
    Layer layer = good;
    layer.inputs[index] = std::move(tensor);
    return layer.Run({1, 2});
  };
  const auto with_attribute = [&](const char* name, Attribute::Data data) {
    Layer layer = good;
    layer.attributes.Set(name, std::move(data));
    return layer.Run();
  };
  EXPECT_TRUE(
      IsRefused(with_input(4, Tensor::Vector<int32_t>({1, 4})), "holds 4, expected 0 to 3"));
  EXPECT_TRUE(IsRefused(with_input(4, Tensor::Vector<int32_t>({-1, 1})), "holds -1"));
  EXPECT_TRUE(IsRefused(with_input(4, Tensor::Vector<int64_t>({1, 1})), "expected int32"));
  for (const size_t index : {0, 1, 2, 3, 5}) {
    for (const Shape& shape : {Shape{}, Shape{1, 7, 5}, Shape{0, 0, 0}, Shape{2, 12, 5}}) {
      EXPECT_TRUE(IsRefused(with_input(index, *Tensor::Allocate(kFloat32, shape)), "expected"));
    }
  }
  EXPECT_TRUE(IsRefused(with_attribute("hidden_size", 6), "'hidden_size' is 6"));
  EXPECT_TRUE(IsRefused(with_attribute("direction", "up"), "'direction' is 'up'"));
  EXPECT_TRUE(IsRefused(with_attribute("layout", 2), "'layout' is 2"));
  EXPECT_TRUE(IsRefused(with_attribute("clip", -1.0F), "'clip' is -1"));
  EXPECT_TRUE(
      IsRefused(with_attribute("activations", std::vector<std::string>(5, "Tanh")), "has 5 names"));
}

INSTANTIATE_TEST_SUITE_P(Cells, RecurrentTest, ::testing::Values("RNN", "GRU", "LSTM"));

}  // namespace
}  // namespace nnmux::testing
