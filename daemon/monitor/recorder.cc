#include "daemon/monitor/recorder.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace nnmux {

bool Recorder::Start() {
  if (taken_) return false;
  // Constructing the events touches their pages, so that no pool thread has to.
  std::vector<TraceEvent> events(kCapacity);
  if (taken_.exchange(true)) return false;
  events_ = std::move(events);
  appended_ = 0;
  on_ = true;
  return true;
}

std::vector<TraceEvent> Recorder::Stop() {
  on_ = false;
  while (writers_ != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  std::vector<TraceEvent> events = std::exchange(events_, {});
  events.resize(std::min(appended_.load(), kCapacity));
  taken_ = false;
  return events;
}

void Recorder::Append(const TraceEvent& event) {
  if (!on()) return;
  ++writers_;
  if (on_) {
    if (const size_t index = appended_++; index < kCapacity) events_[index] = event;
  }
  --writers_;
}

}  // namespace nnmux
