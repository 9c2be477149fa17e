// The file that a test shares with the library that it preloads into a daemon or a worker.
#pragma once

#include <atomic>
#include <bitset>
#include <climits>
#include <cstdint>

namespace nnmux::testing::inject {

inline constexpr char kControlVariable[] = "NNMUX_INJECT_CONTROL";

enum Call : uint32_t {
  kMmap = 1 << 0,
  kMemfd = 1 << 1,
  kRecvmsg = 1 << 2,
  kSpawn = 1 << 3,   // posix_spawn().
  kThread = 1 << 4,  // Of std::thread, so not gRPC's.
  // These count only for files below Control::folder.
  kOpen = 1 << 5,  // mkostemp() too.
  kRead = 1 << 6,
  kWrite = 1 << 7,
  kFsync = 1 << 8,
  kRename = 1 << 9,
};

enum class Effect {
  kFail,
  kShortWrite,  // Half is written. Other calls fail.
  kKill,        // SIGKILL, in place of the call.
};

struct Fault {
  uint32_t calls = 0;  // Those that are counted.
  int64_t nth = 1;     // The one of them that is struck.
  int error = 0;
  Effect effect = Effect::kFail;
  bool lasts = false;  // All after it are struck too, as on a full disk.
};

struct Control {
  std::atomic<bool> armed = false;  // The rest is set only while this is not.
  Fault fault;
  std::atomic<int64_t> count = 0;
  std::bitset<4096> spared_fds;
  char folder[PATH_MAX] = {};
};

}  // namespace nnmux::testing::inject
