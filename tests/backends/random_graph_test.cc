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

// Of the largest value in an output, and absolute for outputs whose values cancel.
constexpr double kTolerance = 1e-4;

void CheckGraph(uint32_t seed) {
  const Recipe recipe = RandomGraph(seed);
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
          Gives(outputs, recipe.ExpectedOutputs(), kTolerance, kTolerance);
      failed = !result;
      EXPECT_TRUE(result) << "seed " << seed << ", " << threads << " threads, shapes "
                          << (with_shapes ? "known" : "unknown") << " when compiling\n"
                          << recipe.ToString();
    }
  });
}

TEST(RandomGraphTest, AgreesWithTheScalarReference) {
  uint32_t first = 1;
  uint32_t last = 600;
  if (const char* seeds = std::getenv("NNMUX_SEEDS")) {
    ASSERT_EQ(std::sscanf(seeds, "%u-%u", &first, &last), 2) << "NNMUX_SEEDS must be FIRST-LAST";
  }
  for (uint32_t seed = first; seed <= last; ++seed) CheckGraph(seed);
}

}  // namespace
}  // namespace nnmux::testing
