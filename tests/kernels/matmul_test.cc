#include <gtest/gtest.h>

#include <cmath>

#include "absl/strings/str_join.h"
#include "tests/reference/dense.h"
#include "tests/support/dice.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

Tensor Zeros(Shape shape) { return *Tensor::Allocate(kFloat32, std::move(shape)); }

// Runs on every target, with the later inputs as constants and as inputs.
void Check(const NodeSpec& spec, const std::vector<std::optional<Tensor>>& inputs,
           const Tensor& expected) {
  ForEachSimdTarget([&] {
    for (const InputSet constants : {InputSet{1, 2}, InputSet{}}) {
      EXPECT_TRUE(Gives(RunNode(spec, inputs, 1, constants), {expected}, 1e-5, 1e-6));
    }
  });
}

void CheckMatMul(Dice& dice, const Shape& left_shape, const Shape& right_shape) {
  SCOPED_TRACE(Cat(ToString(left_shape), " by ", ToString(right_shape)));
  const Tensor left = RandomTensor(dice.engine, kFloat32, left_shape);
  const Tensor right = RandomTensor(dice.engine, kFloat32, right_shape);
  Check({"MatMul"}, {left, right}, reference::MatMul(left, right));
}

TEST(MatMulTest, EveryTileMatchesReference) {
  Dice dice(1);
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 25}) {
    for (const int64_t columns : {1, 4, 7, 8, 11, 16, 17, 24, 32, 33, 48, 63, 64, 65, 150}) {
      const int64_t depth = dice.Pick({1, 2, 3, 16, 35});
      CheckMatMul(dice, {rows, depth}, {depth, columns});
    }
  }
}

TEST(MatMulTest, LargeProductsMatchReference) {
  Dice dice(2);
  CheckMatMul(dice, {1, 700}, {700, 300});
  CheckMatMul(dice, {70, 2500}, {2500, 130});
  CheckMatMul(dice, {1500, 40}, {40, 50});
  CheckMatMul(dice, {300, 2, 3}, {300, 3, 2});
}

TEST(MatMulTest, BroadcastsAndTakesVectors) {
  Dice dice(3);
  const std::vector<Shape> lefts = {{5}, {4, 5}, {3, 4, 5}, {2, 1, 4, 5}, {1, 1, 1, 5}};
  const std::vector<Shape> rights = {{5}, {5, 6}, {3, 5, 6}, {1, 5, 1}, {2, 3, 5, 6}};
  for (const Shape& left : lefts) {
    for (const Shape& right : rights) CheckMatMul(dice, left, right);
  }
}

TEST(MatMulTest, EmptyTensorsWork) {
  Dice dice(4);
  CheckMatMul(dice, {3, 0}, {0, 20});
  CheckMatMul(dice, {0, 3}, {3, 20});
  CheckMatMul(dice, {2, 3}, {3, 0});
  CheckMatMul(dice, {2, 3}, {0, 3, 4});
}

template <typename T>
void CheckPlainType() {
  EXPECT_TRUE(Gives(RunNode({"MatMul"}, {Tensor::Of<T>({2, 1, 2}, {1, 2, 3, 4}),
                                         Tensor::Of<T>({2, 3}, {1, 2, 3, 4, 5, 6})}),
                    {Tensor::Of<T>({2, 1, 3}, {9, 12, 15, 19, 26, 33})}, 0));
}

// The product of a row that another node makes, which is where zeros are looked for.
Value* InnerProduct(Builder& builder, Value* row, const Tensor& weights) {
  Value* same = builder.Op("Max", {row, builder.Scalar(kFloat32, -9)});
  return builder.Op("MatMul", {same, builder.Constant(weights)});
}

TEST(MatMulTest, RowsWithZerosMatchReference) {
  Dice dice(20);
  for (int round = 0; round < 24; ++round) {
    const int64_t depth = dice.Pick({32, 33, 127, 640});
    const int64_t columns = dice.Pick({64, 65, 96, 111, 130, 300});
    const Shape batch = round % 4 == 0 ? Shape{2} : Shape{};
    const auto shaped = [&](int64_t height, int64_t width) {
      Shape shape = batch;
      shape.insert(shape.end(), {height, width});
      return RandomTensor(dice.engine, kFloat32, shape);
    };
    Tensor row = shaped(1, depth);
    const int64_t zeros_in_four = dice.Between(0, 4);
    for (int64_t at = 0; at < row.count(); ++at) {
      if (dice.Between(1, 4) <= zeros_in_four) row.mutable_data<float>()[at] *= 0;
    }
    const Tensor weights = shaped(depth, columns);
    const Tensor bias = RandomTensor(dice.engine, kFloat32, {columns});
    const Tensor residual = shaped(1, columns);
    Tensor expected = reference::MatMul(row, weights);
    for (int64_t at = 0; at < expected.count(); ++at) {
      float& sum = expected.mutable_data<float>()[at];
      sum = std::max(sum + bias.data<float>()[at % columns] + residual.data<float>()[at], 0.0f);
    }
    const auto layer = [&](Builder& builder, const Values& x) {
      Value* sum = InnerProduct(builder, x[0], weights);
      sum = builder.Op("Add", {builder.Op("Add", {sum, builder.Constant(bias)}), x[1]});
      return Values{builder.Op("Relu", {sum})};
    };
    ForEachSimdTarget([&] { EXPECT_TRUE(Gives(RunBuilt(layer, {row, residual}), {expected})); });
  }
}

TEST(MatMulTest, ZerosHideNoNan) {
  const auto product = [](float element, float weight) {
    Tensor row = *Tensor::Allocate(kFloat32, {1, 40});
    Tensor weights = *Tensor::Allocate(kFloat32, {40, 70});
    row.mutable_data<float>()[39] = element;
    weights.mutable_data<float>()[40 * 70 - 1] = weight;
    const auto layer = [&](Builder& builder, const Values& x) {
      return Values{InnerProduct(builder, x[0], weights)};
    };
    return RunBuilt(layer, {row}).value()[0].DoubleAt(69);
  };
  ForEachSimdTarget([&] {
    EXPECT_EQ(product(2, 3), 6);
    EXPECT_TRUE(std::isnan(product(NAN, 3)));
    EXPECT_TRUE(std::isnan(product(0, NAN)));
    EXPECT_TRUE(std::isnan(product(0, -INFINITY)));
  });
}

TEST(MatMulTest, OtherTypesWork) {
  CheckPlainType<double>();
  CheckPlainType<int32_t>();
  CheckPlainType<int64_t>();
  CheckPlainType<uint32_t>();
  CheckPlainType<uint64_t>();
}

TEST(GemmTest, RandomFormsMatchReference) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const int64_t m = dice.Between(1, 9);
    const int64_t k = dice.Between(1, 21);
    const int64_t n = dice.Between(1, 40);
    const Attributes attributes{{"transA", dice.Between(0, 1)},
                                {"transB", dice.Between(0, 1)},
                                {"alpha", dice.Pick({1.0f, -0.5f})},
                                {"beta", dice.Pick({1.0f, 1.0f, 0.0f, 2.0f})}};
    const auto random = [&](Shape shape) {
      return RandomTensor(dice.engine, kFloat32, std::move(shape));
    };
    const Tensor a = random(attributes.Int("transA") != 0 ? Shape{k, m} : Shape{m, k});
    const Tensor b = random(attributes.Int("transB") != 0 ? Shape{n, k} : Shape{k, n});
    std::optional<Tensor> c;
    if (!dice.OneIn(5)) c = random(dice.Pick<Shape>({{}, {1}, {n}, {1, n}, {m, 1}, {m, n}}));
    Check({"Gemm", attributes}, {a, b, c}, reference::Gemm(a, b, c, attributes));
  }
}

TEST(EinsumTest, RandomEquationsMatchReference) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const Ints extents = {2, 3, 4, dice.Pick({1, 5, 5, 0}), 2};
    std::vector<std::string> terms(dice.Between(1, 3));
    Tensors inputs;
    std::string output;
    for (std::string& term : terms) {
      const int64_t broadcast = dice.Between(0, 9);
      Shape shape(dice.Between(0, 4));
      for (int64_t& extent : shape) {
        const int64_t label = dice.Between(0, 4);
        extent = label == broadcast ? 1 : extents[label];
        term += static_cast<char>('a' + label);
        if (output.find(term.back()) == std::string::npos && dice.OneIn(2)) output += term.back();
      }
      inputs.push_back(RandomTensor(dice.engine, kFloat32, shape));
    }
    std::shuffle(output.begin(), output.end(), dice.engine);
    const std::string equation = Cat(absl::StrJoin(terms, ","), "->", output);
    EXPECT_TRUE(Gives(RunNode({"Einsum", {{"equation", equation}}}, {inputs.begin(), inputs.end()}),
                      {reference::Einsum(terms, output, inputs)}, 1e-5, 1e-5))
        << equation;
  }
}

TEST(EinsumTest, ReadsEllipsesAndImplicitOutputs) {
  Dice dice(1);
  const Tensor x = RandomTensor(dice.engine, kFloat32, {2, 3, 4, 5});
  const Tensor y = RandomTensor(dice.engine, kFloat32, {3, 5, 6});
  const auto run = [&](const char* equation) {
    return RunNode({"Einsum", {{"equation", equation}}}, {x, y});
  };
  EXPECT_TRUE(
      Gives(run("...ij, ...jk -> k...i"), {reference::Einsum({"abij", "bjk"}, "kabi", {x, y})}));
  EXPECT_TRUE(Gives(run("...zj,...jK"), {reference::Einsum({"abij", "bjk"}, "abki", {x, y})}));
}

TEST(MatMulTest, RefusesWhatDoesNotFit) {
  const Tensor matrix = Zeros({2, 3});
  for (const InputSet constants : {InputSet{1, 2}, InputSet{}}) {
    EXPECT_TRUE(
        IsRefused(RunNode({"MatMul"}, {matrix, matrix}, 1, constants), "cannot be multiplied"));
    EXPECT_FALSE(RunNode({"MatMul"}, {matrix, Zeros({})}, 1, constants).ok());
    EXPECT_TRUE(IsRefused(RunNode({"Gemm"}, {Zeros({1, 2, 2}), matrix}, 1, constants), "rank 2"));
    EXPECT_TRUE(IsRefused(RunNode({"Gemm"}, {Zeros({1, 2}), matrix, matrix}, 1, constants),
                          "broadcasts to [1,3]"));
  }
  for (const char* equation :
       {"ij,jk", "i", "ijk", "ii", "ij->k", "ij->ii", "i.j", "......", "i1"}) {
    EXPECT_TRUE(
        absl::IsInvalidArgument(RunNode({"Einsum", {{"equation", equation}}}, {matrix}).status()))
        << equation;
  }
}

}  // namespace
}  // namespace nnmux::testing
