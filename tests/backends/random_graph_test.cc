// Whatever the CPU backend fuses, lays out or shares, it must agree with a node-by-node reference.
//
// NNMUX_SEEDS=FIRST-LAST runs other graphs than the usual ones.
#include "tests/support/random_graph.h"

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

// `tolerance` is of the largest value in an output, and also absolute, for values that cancel.
void CheckGraph(const Recipe& recipe, uint32_t seed, double tolerance) {
  uint32_t turn = seed;
  bool failed = false;
  ForEachSimdTarget([&] {
    const auto threads = static_cast<int>(turn++ % 3 + 1);
    for (const bool with_shapes : {true, false}) {
      if (failed) return;
      absl::StatusOr<Graph> graph = recipe.Build(with_shapes);
      // The second run shows what the first left behind in its memory.
      const absl::StatusOr<Tensors> outputs =
          graph.ok() ? RunGraph(*std::move(graph), recipe.Inputs(),
                                {.threads = threads, .repeats = with_shapes ? 2 : 1})
                     : graph.status();
      const ::testing::AssertionResult result =
          Gives(outputs, recipe.ExpectedOutputs(), tolerance, tolerance);
      failed = !result;
      EXPECT_TRUE(result) << "seed " << seed << ", " << threads << " threads, shapes "
                          << (with_shapes ? "known" : "unknown") << " when compiling\n"
                          << recipe.ToString();
    }
  });
}

void CheckGraphs(Recipe (*generate)(uint32_t), uint32_t last, double tolerance) {
  uint32_t first = 1;
  if (const char* seeds = std::getenv("NNMUX_SEEDS")) {
    ASSERT_EQ(std::sscanf(seeds, "%u-%u", &first, &last), 2) << "NNMUX_SEEDS must be FIRST-LAST";
  }
  for (uint32_t seed = first; seed <= last; ++seed) CheckGraph(generate(seed), seed, tolerance);
}

TEST(RandomGraphTest, FloatGraphsAgreeWithTheReference) { CheckGraphs(RandomGraph, 1000, 1e-4); }

TEST(RandomGraphTest, QuantizedGraphsEqualTheReference) {
  CheckGraphs(RandomQuantizedGraph, 400, 0);
}

}  // namespace
}  // namespace nnmux::testing
