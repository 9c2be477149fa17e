#pragma once

#include "tests/daemon/fixture.h"

namespace nnmux::testing {

// With a second client, which disconnects before the daemon's fds are counted. It is for realtime
// work, as a session keeps its realtime doorbell for as long as it lasts.
class VisitedDaemonTest : public DaemonTest {
 protected:
  void TearDown() override {
    { const Client leaving = std::move(visitor_); }
    DaemonTest::TearDown();
  }

  Client visitor_{daemon_.socket()};
};

}  // namespace nnmux::testing
