#include "backends/cpu/arena_layout.h"

#include <gtest/gtest.h>

#include <random>

#include "base/aligned_bytes.h"

namespace nnmux {
namespace {

TEST(ArenaLayout, LiveBlocksNeverOverlapAndAllSpaceComesBack) {
  std::mt19937 random(1);
  ArenaLayout arena;
  std::vector<std::pair<size_t, size_t>> live;
  for (int round = 0; round < 5000; ++round) {
    if (live.size() < 20 && random() % 2 == 0) {
      const size_t bytes = 1 + random() % 3000;
      const size_t offset = arena.Allocate(bytes);
      ASSERT_EQ(offset % kAlignment, 0);
      ASSERT_LE(offset + bytes, arena.size());
      for (const auto& [other, size] : live)
        ASSERT_TRUE(offset + bytes <= other || other + size <= offset);
      live.emplace_back(offset, bytes);
    } else if (!live.empty()) {
      const auto block = live.begin() + static_cast<int>(random() % live.size());
      arena.Release(block->first, block->second);
      live.erase(block);
    }
  }
  for (const auto& [offset, bytes] : live) arena.Release(offset, bytes);
  const size_t size = arena.size();
  EXPECT_EQ(arena.Allocate(size), 0);
  EXPECT_EQ(arena.size(), size);
}

}  // namespace
}  // namespace nnmux
