// Plays the coming frames of periodic streams through a device that cannot be interrupted, to see
// what starting another job would do to them. Times are nanoseconds.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"

namespace nnmux {

// Bit N stands for core N.
using CoreSet = uint32_t;
inline constexpr int kMostDeviceCores = 32;
inline constexpr CoreSet kAnyCore = ~CoreSet{0};

constexpr CoreSet OnlyCore(int core) { return CoreSet{1} << core; }

class Forecast {
 public:
  // Stands for the length of a job that nothing is known about.
  static constexpr int64_t kEndless = int64_t{3600} * 1'000'000'000;

  struct Frames {
    int64_t arrival = 0;  // Of the first.
    int64_t period = 0;   // 0 for a single frame.
    int64_t duration = 0;
    int64_t allowed = 0;  // From a frame's arrival to when it must have ended.
    CoreSet cores = 0;
  };

  // An idle device.
  Forecast(int cores, int most_in_flight, int64_t now)
      : most_in_flight_(most_in_flight), now_(now), free_at_(cores, now) {}

  void Expect(const Frames& frames) { frames_.push_back(frames); }
  void Occupy(int core, int64_t duration) { free_at_[core] = now_ + duration; }

  // The cores on which a job could start at once; none if the cap on jobs in flight is reached.
  CoreSet FreeCores() const;
  // The core on which a frame that has arrived starts at once, in a forecast and on the device
  // alike. While it has time, it gives way to the coming frames of streams that have less.
  std::optional<int> CoreFor(const Frames& frame) const;
  // Whether every frame would end in time, even if none gave way to another.
  bool IsPunctual() const;
  // Whether a job that starts at once on the free `core` makes the frames no later than they are.
  bool Fits(int core, int64_t duration) const;
  // When a job first fits on one of `cores`, or kNever if it does not in the foreseeable future.
  int64_t EarliestStart(CoreSet cores, int64_t duration) const;
  // The longest job that has such a time, to within a part in some thousands; at most kEndless.
  int64_t LongestFit(CoreSet cores) const;

 private:
  int64_t LongestPeriod() const;
  // Starts the most urgent frame that can start, and returns its entry, which has moved on to the
  // next frame. Null if none can.
  Frames* StartFrame();
  // Moves to the next time at which a frame arrives or a core comes free, if there is one.
  bool Advance();
  // How much too late the frames that arrive before `horizon` end, in all.
  int64_t Lateness(int64_t horizon) const;

  int most_in_flight_;
  int64_t now_;
  int64_t lateness_ = 0;
  bool frames_give_way_ = true;
  absl::InlinedVector<int64_t, 8> free_at_;
  absl::InlinedVector<Frames, 8> frames_;  // An entry with no more frames arrives at kNever.
};

}  // namespace nnmux
