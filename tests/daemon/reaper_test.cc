#include "daemon/core/reaper.h"

#include <gtest/gtest.h>

namespace nnmux {
namespace {

struct Witness : std::enable_shared_from_this<Witness> {
  explicit Witness(std::thread::id& place) : destroyed_on(place) {}
  ~Witness() { destroyed_on = std::this_thread::get_id(); }

  std::thread::id& destroyed_on;
};

TEST(Reaper, DestroysWhatAnotherThreadLetsGoOfLast) {
  Reaper reaper;
  std::thread::id destroyed_on;
  auto last = reaper.Share(std::make_unique<Witness>(destroyed_on))->shared_from_this();
  reaper.Flush();
  EXPECT_EQ(destroyed_on, std::thread::id());
  last.reset();
  reaper.Flush();
  EXPECT_NE(destroyed_on, std::thread::id());
  EXPECT_NE(destroyed_on, std::this_thread::get_id());
}

}  // namespace
}  // namespace nnmux
