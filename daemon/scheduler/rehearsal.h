#pragma once

#include <functional>
#include <map>
#include <memory>

#include "daemon/scheduler/scheduler.h"

namespace nnmux {

// What the trial runs of a periodic stream did on devices that admit streams themselves. Only the
// run in progress touches it.
class Rehearsal {
 public:
  // Keeps time free for the stream's frames for as long as the result is held, or says why not.
  using Reserve = std::function<absl::StatusOr<std::shared_ptr<void>>(const Reservation& stream)>;

  // `part` tells the parts of a frame apart.
  void Note(const void* part, int64_t device_ns, Reserve reserve) {
    parts_[part] = std::move(reserve);
    device_ns_ += device_ns;
  }

  // Since the last call.
  int64_t TakeDeviceTime() { return std::exchange(device_ns_, 0); }

  absl::Status ReserveAll(Reservation& stream) const {
    for (const auto& [part, reserve] : parts_) {
      NNMUX_ASSIGN_OR_RETURN(stream.elsewhere.emplace_back(), reserve(stream));
    }
    return absl::OkStatus();
  }

 private:
  std::map<const void*, Reserve> parts_;
  int64_t device_ns_ = 0;
};

}  // namespace nnmux
