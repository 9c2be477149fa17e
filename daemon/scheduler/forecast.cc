#include "daemon/scheduler/forecast.h"

#include <algorithm>
#include <bit>

#include "exec/job.h"

namespace nnmux {
namespace {

// These bound the cost of a decision. A job that is in a stream's way shows within a few frames,
// and the pattern of gaps between a few streams repeats well within this many events.
constexpr int64_t kMostPeriods = 8;
constexpr int64_t kMostFramesOfAStream = 128;
constexpr int kMostEvents = 128;
constexpr int kBisections = 12;

int64_t Due(const Forecast::Frames& frames) { return frames.arrival + frames.allowed; }

}  // namespace

CoreSet Forecast::FreeCores() const {
  CoreSet free = 0;
  for (int core = 0; core < std::ssize(free_at_); ++core) {
    if (free_at_[core] <= now_) free |= OnlyCore(core);
  }
  return std::ssize(free_at_) - std::popcount(free) < most_in_flight_ ? free : 0;
}

std::optional<int> Forecast::CoreFor(const Frames& frame) const {
  const CoreSet free = FreeCores() & frame.cores;
  if (free == 0) return std::nullopt;
  // The highest cores are those that can be reserved.
  const int highest = static_cast<int>(std::bit_width(free)) - 1;
  if (!frames_give_way_ || now_ + frame.duration >= Due(frame)) return highest;
  Forecast hurried = *this;
  hurried.frames_give_way_ = false;  // Which bounds the recursion.
  hurried.frames_.clear();
  for (const Frames& other : frames_) {
    if (other.allowed < frame.allowed && other.arrival != kNever) hurried.Expect(other);
  }
  for (int core = highest; core >= 0; --core) {
    if ((free & OnlyCore(core)) != 0 && hurried.Fits(core, frame.duration)) return core;
  }
  return std::nullopt;
}

bool Forecast::IsPunctual() const {
  Forecast eager = *this;
  eager.frames_give_way_ = false;
  return eager.Lateness(now_ + kMostPeriods * LongestPeriod()) == 0;
}

bool Forecast::Fits(int core, int64_t duration) const {
  // A frame that the job delays can delay the one after it.
  const int64_t horizon =
      now_ + std::min(duration + LongestPeriod(), kMostPeriods * LongestPeriod());
  Forecast with_job = *this;
  with_job.Occupy(core, duration);
  const int64_t lateness = with_job.Lateness(horizon);
  return lateness == 0 || lateness <= Lateness(horizon);
}

int64_t Forecast::EarliestStart(CoreSet cores, int64_t duration) const {
  Forecast future = *this;
  for (int event = 0; event < kMostEvents; ++event) {
    while (future.StartFrame() != nullptr) {
    }
    for (CoreSet free = future.FreeCores() & cores; free != 0; free &= free - 1) {
      if (future.Fits(std::countr_zero(free), duration)) return future.now_;
    }
    if (!future.Advance()) break;
  }
  return kNever;
}

int64_t Forecast::LongestFit(CoreSet cores) const {
  if (EarliestStart(cores, kEndless) != kNever) return kEndless;
  // A job of two periods covers a frame's whole life, so it is as bad as an endless one.
  int64_t fits = 0;
  int64_t too_long = 2 * LongestPeriod();
  for (int step = 0; step < kBisections; ++step) {
    const int64_t middle = (fits + too_long) / 2;
    (EarliestStart(cores, middle) != kNever ? fits : too_long) = middle;
  }
  return fits;
}

int64_t Forecast::LongestPeriod() const {
  int64_t longest = 0;
  for (const Frames& frames : frames_) longest = std::max(longest, frames.period);
  return longest;
}

Forecast::Frames* Forecast::StartFrame() {
  Frames* urgent = nullptr;
  int its_core = 0;
  for (Frames& frames : frames_) {
    if (frames.arrival > now_ || (urgent != nullptr && Due(*urgent) <= Due(frames))) continue;
    if (const std::optional<int> core = CoreFor(frames)) {
      urgent = &frames;
      its_core = *core;
    }
  }
  if (urgent == nullptr) return nullptr;
  Occupy(its_core, urgent->duration);
  lateness_ += std::max<int64_t>(now_ + urgent->duration - Due(*urgent), 0);
  urgent->arrival = urgent->period > 0 ? urgent->arrival + urgent->period : kNever;
  return urgent;
}

bool Forecast::Advance() {
  int64_t next = kNever;
  for (const int64_t time : free_at_) {
    if (time > now_) next = std::min(next, time);
  }
  for (const Frames& frames : frames_) {
    if (frames.arrival > now_) next = std::min(next, frames.arrival);
  }
  if (next == kNever) return false;
  now_ = next;
  return true;
}

int64_t Forecast::Lateness(int64_t horizon) const {
  Forecast future = *this;
  future.lateness_ = 0;
  do {
    while (Frames* frames = future.StartFrame()) {
      const Frames& first = frames_[frames - future.frames_.data()];
      const int64_t end = std::min(horizon, first.arrival + kMostFramesOfAStream * first.period);
      if (frames->arrival >= end) frames->arrival = kNever;
    }
  } while (future.Advance());
  return future.lateness_;
}

}  // namespace nnmux
