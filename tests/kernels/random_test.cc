#include "graph/ops/random.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/cpu/optimize.h"
#include "tests/support/run_graph.h"

namespace nnmux::testing {
namespace {

using enum ElementType;

// Odd, and enough for many tasks.
constexpr int64_t kCount = 100'001;

Tensor Draw(std::string_view op, Attributes attributes, int threads = 2) {
  attributes.Set("shape", Ints{kCount});
  const auto build = [&](Builder& builder, const Values&) {
    return Values{builder.Op(op, {}, attributes)};
  };
  return RunBuilt(build, {}, {.threads = threads}).value()[0];
}

// The Kolmogorov-Smirnov statistic, which a true sample takes past 2 once in 1,500 times.
double DistanceFrom(const std::function<double(double)>& cumulative, const Tensor& sample) {
  std::vector<double> sorted(kCount);
  for (int64_t i = 0; i < kCount; ++i) sorted[i] = cumulative(sample.DoubleAt(i));
  std::sort(sorted.begin(), sorted.end());
  double distance = 0;
  for (int64_t i = 0; i < kCount; ++i) {
    distance = std::max(distance, std::abs(sorted[i] - static_cast<double>(i) / kCount));
  }
  return distance * std::sqrt(kCount);
}

// Of two standard normal samples, in standard errors.
double Correlation(const Tensor& a, const Tensor& b, int64_t lag) {
  double sum = 0;
  for (int64_t i = lag; i < kCount; ++i) sum += a.DoubleAt(i) * b.DoubleAt(i - lag);
  return std::abs(sum) / std::sqrt(kCount);
}

TEST(Random, FollowsItsDistribution) {
  for (const ElementType type : {kFloat32, kFloat64, kFloat16}) {
    const auto dtype = static_cast<int64_t>(type);
    const Tensor normal =
        Draw("RandomNormal", {{"dtype", dtype}, {"seed", 1.0F}, {"mean", 3.0F}, {"scale", 2.0F}});
    const Tensor uniform =
        Draw("RandomUniform", {{"dtype", dtype}, {"seed", 2.0F}, {"low", -1.0F}, {"high", 3.0F}});
    EXPECT_EQ(normal.type(), type);
    const auto gauss = [](double x) { return std::erfc((3 - x) / 2 / std::numbers::sqrt2) / 2; };
    EXPECT_LT(DistanceFrom(gauss, normal), 2);
    EXPECT_LT(DistanceFrom([](double x) { return (x + 1) / 4; }, uniform), 2);
  }
}

TEST(Random, UniformNumbersStayBelowTheUpperBound) {
  const Tensor sample = Draw("RandomUniform", {{"low", 1e6F}, {"high", 1e6F + 1}});
  const auto [low, high] = std::minmax_element(sample.data<float>(), sample.data<float>() + kCount);
  EXPECT_GE(*low, 1e6F);
  EXPECT_LT(*high, 1e6F + 1);
}

TEST(Random, NeighboursAndSeedsAreUncorrelated) {
  const Tensor a = Draw("RandomNormal", {{"seed", 1.0F}});
  const Tensor b = Draw("RandomNormal", {{"seed", 2.0F}});
  for (const int64_t lag : {1, 2, 3, 64}) {
    EXPECT_LT(Correlation(a, a, lag), 4);
    EXPECT_LT(Correlation(a, b, lag - 1), 4);
  }
}

TEST(Random, ASeedGivesTheSameNumbersOnAnyThreads) {
  EXPECT_TRUE(Draw("RandomNormal", {{"seed", 5.0F}}, 1) ==
              Draw("RandomNormal", {{"seed", 5.0F}}, 3));
}

TEST(Random, WithoutASeedEachNodeAndEachRunHasItsOwnNumbers) {
  const auto build = [](Builder& builder, const Values& inputs) {
    return Values{builder.Op("RandomNormalLike", inputs, {{"dtype", 1}}),
                  builder.Op("RandomNormalLike", inputs, {{"dtype", 1}})};
  };
  const Tensors like = {Tensor::Vector(Ints(kCount))};
  const Tensors first = RunBuilt(build, like).value();
  const Tensors second = RunBuilt(build, like).value();
  EXPECT_LT(Correlation(first[0], first[1], 0), 7);
  EXPECT_LT(Correlation(first[0], second[0], 0), 7);
}

TEST(Random, IsNotFolded) {
  Graph graph;
  Builder builder(graph, EvaluateOnCpu);
  graph.AddOutput(builder.Op("RandomUniformLike", {builder.Scalar(kFloat32, 0)}));
  ASSERT_TRUE(OptimizeForCpu(graph).ok());
  EXPECT_NE(graph.outputs()[0]->ProducerIf(kRandom), nullptr);
}

TEST(Random, RefusesIntegersAndNegativeExtents) {
  for (const Attributes& attributes :
       {Attributes{{"shape", Ints{2}}, {"dtype", 7}}, Attributes{{"shape", Ints{-2}}}}) {
    Graph graph;
    Builder builder(graph);
    builder.Op("RandomNormal", {}, attributes);
    EXPECT_TRUE(absl::IsInvalidArgument(builder.status())) << builder.status();
  }
}

}  // namespace
}  // namespace nnmux::testing
