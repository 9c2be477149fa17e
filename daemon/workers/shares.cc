#include "daemon/workers/shares.h"

#include <algorithm>

namespace nnmux {
namespace {

// A GPU and an NPU, each with and without fp16.
constexpr int kLeastShare = 4;
// Enough for a model that is divided between a device and a plugin.
constexpr int kMostWithSpares = 2;

// Each set of plugins has a worker, so one tenant could otherwise have them all.
int ShareOfOne(const WorkersConfig& config) { return std::max(config.most / 2, kLeastShare); }

}  // namespace

Room RoomFor(const WorkersConfig& config, WorkerCounts counts) {
  if (counts.of_tenant >= ShareOfOne(config)) return Room::kHasItsShare;
  if (counts.of_all < config.most) return Room::kFree;
  return counts.of_tenant < kMostWithSpares && counts.of_all < config.most + config.spare
             ? Room::kSpare
             : Room::kAllTaken;
}

absl::Status LackOfRoom(const WorkersConfig& config, Room room) {
  if (room == Room::kHasItsShare) {
    return OverLimit("this tenant's models are in ", ShareOfOne(config),
                     " workers already, which is its share of workers.most");
  }
  return OverLimit("tenants' models are in ", config.most,
                   " workers already, which is the limit (workers.most), and this tenant can have "
                   "none of workers.spare");
}

}  // namespace nnmux
