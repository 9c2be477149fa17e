// Runs a fuzz target as a plain test: on its seeds, and on seeded damage to them.
#include <gtest/gtest.h>

#include "tests/fuzz/target.h"
#include "tests/support/dice.h"

namespace nnmux::fuzz {
namespace {

TEST(Seeds, AreAccepted) {
  const std::vector<std::string> seeds = Seeds();
  ASSERT_FALSE(seeds.empty());
  for (size_t i = 0; i < seeds.size(); ++i) EXPECT_TRUE(Try(seeds[i])) << "seed " << i;
}

TEST(Seeds, AreRefusedOrHarmlessWhenDamaged) {
  const std::vector<std::string> seeds = Seeds();
  testing::Dice dice(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string input = seeds[round % seeds.size()];
    for (int64_t changes = dice.Between(1, 3); changes > 0 && !input.empty(); --changes) {
      input[dice.Between(0, std::ssize(input) - 1)] = static_cast<char>(dice.Between(0, 255));
    }
    refused += Try(input) ? 0 : 1;
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace nnmux::fuzz
