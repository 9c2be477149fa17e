#include "shm/fault_guard.h"

#include <gtest/gtest.h>

#include "shm/memfd.h"

namespace nnmux {
namespace {

// Like a dma-buf whose device has gone, a file that has shrunk raises SIGBUS.
struct Revocable {
  static constexpr size_t kSize = 1 << 17;

  static UniqueFd NewFile() {
    UniqueFd fd = CreateMemfd("revocable").value();
    EXPECT_EQ(ftruncate(fd.get(), kSize), 0);
    return fd;
  }
  void Revoke() const { EXPECT_EQ(ftruncate(fd.get(), 0), 0); }
  volatile char& last() const { return reinterpret_cast<volatile char&>(mapping.bytes().back()); }

  UniqueFd fd = NewFile();
  Mapping mapping = Mapping::Create(fd.get(), kSize, Mapping::Access::kShare).value();
};

TEST(FaultGuard, SurvivesAFaultAndTouchesNoOtherMapping) {
  for (int round = 0; round < 2; ++round) {
    const Revocable lost;
    const Revocable kept;
    const FaultGuard lost_guard(lost.mapping.bytes());
    const FaultGuard kept_guard(kept.mapping.bytes());
    lost.last() = 7;
    kept.last() = 7;
    EXPECT_FALSE(lost_guard.has_faulted());
    lost.Revoke();
    EXPECT_EQ(char{lost.last()}, 0);
    lost.last() = 1;
    EXPECT_TRUE(lost_guard.has_faulted());
    EXPECT_FALSE(kept_guard.has_faulted());
    EXPECT_EQ(char{kept.last()}, 7);
  }
}

TEST(FaultGuard, AFaultElsewhereStillEndsTheProcess) {
  const Revocable memory;
  { const FaultGuard gone(memory.mapping.bytes()); }
  memory.Revoke();
  EXPECT_DEATH(memory.last() = 1, "");
}

}  // namespace
}  // namespace nnmux
