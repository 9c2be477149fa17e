// How plans prepare for several threads.
#include <gtest/gtest.h>

#include <random>

#include "backends/cpu/centred_layout.h"
#include "base/aligned_bytes.h"
#include "exec/slot.h"
#include "tests/support/run_graph.h"

namespace nnmux::testing {
namespace {

TEST(CentredLayout, LiveBlocksNeverOverlapAndOthersShareTheirMiddle) {
  struct Block {
    size_t bytes;
    int first;
    int last = INT32_MAX;
  };
  std::mt19937 random(1);
  CentredLayout layout;
  std::vector<Block> blocks;
  std::vector<size_t> live;
  for (int round = 0; round < 1000; ++round) {
    if (live.size() < 20 && random() % 2 == 0) {
      blocks.push_back({1 + random() % (size_t{16} << random() % 12), round});
      live.push_back(layout.Allocate(blocks.back().bytes));
    } else if (!live.empty()) {
      const auto block = live.begin() + static_cast<int>(random() % live.size());
      layout.Release(*block);
      blocks[*block].last = round;
      live.erase(block);
    }
  }
  const std::vector<size_t> offsets = layout.Offsets();
  const auto middle = [&](size_t i) { return offsets[i] + blocks[i].bytes / 2; };
  int reuses = 0;
  for (size_t a = 0; a < blocks.size(); ++a) {
    ASSERT_EQ(offsets[a] % kAlignment, 0);
    ASSERT_LE(offsets[a] + blocks[a].bytes, layout.size());
    for (size_t b = a + 1; b < blocks.size(); ++b) {
      if (offsets[a] + blocks[a].bytes <= offsets[b] || offsets[b] + blocks[b].bytes <= offsets[a])
        continue;
      ++reuses;
      ASSERT_LT(blocks[a].last, blocks[b].first);
      ASSERT_LE(std::max(middle(a), middle(b)) - std::min(middle(a), middle(b)), kAlignment);
    }
  }
  EXPECT_GT(reuses, 100);
}

// The tasks of the last step of a model that has a Softmax for each of `rows`, on two threads.
int64_t TasksOfLastStep(const std::vector<int64_t>& rows) {
  std::mt19937 random(1);
  Tensors inputs;
  inputs.reserve(rows.size());
  for (const int64_t count : rows) {
    inputs.push_back(RandomTensor(random, ElementType::kFloat32, {count, 256}));
  }
  std::vector<StepReport> profile;
  const auto build = [](Builder& builder, Values values) {
    for (Value*& value : values) value = builder.Op("Softmax", {value});
    return values;
  };
  EXPECT_TRUE(RunBuilt(build, inputs, {.threads = 2, .profile = &profile}).ok());
  std::erase_if(profile, [](const StepReport& step) { return step.op != "Softmax"; });
  return profile.at(rows.size() - 1).tasks;
}

TEST(Sharing, AShortStepIsSharedOnlyAmongLongOnes) {
  constexpr int64_t kShort = 12;
  EXPECT_EQ(TasksOfLastStep({kShort, kShort, kShort}), 1);
  EXPECT_EQ(TasksOfLastStep({100 * kShort, kShort}), 2);
}

TEST(Slot, DealsEveryTaskOnceAndAThiefTakesItsOwnFirst) {
  constexpr int kThreads = 3;
  for (const int64_t tasks : {1, 2, 3, 7}) {
    for (int publisher = 0; publisher < kThreads; ++publisher) {
      Slot slot(kThreads, 0);
      const Step step{tasks};
      slot.Publish({&step}, publisher);
      std::vector<int> claims(tasks);
      if (tasks == kThreads) {
        EXPECT_EQ(slot.Steal(1), 1);
        ++claims[1];
      }
      for (int thread = 0; thread < kThreads; ++thread) {
        while (const std::optional<int64_t> task = slot.ClaimOwn(thread)) ++claims.at(*task);
      }
      EXPECT_EQ(claims, std::vector<int>(tasks, 1));
    }
  }
}

}  // namespace
}  // namespace nnmux::testing
