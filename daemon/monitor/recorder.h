// Collects what a timeline is made from.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "daemon/monitor/counts.h"
#include "daemon/monitor/source.h"

namespace nnmux {

// A stretch of one core's time, or a request from its submission to its end.
struct TraceEvent {
  enum class Kind : uint8_t { kSlice, kEnded, kUnfinished };

  uint64_t request = 0;
  int64_t begin = 0;
  int64_t end = 0;
  Priority priority = Priority::kNormal;
  Kind kind = Kind::kSlice;
  Outcome outcome = Outcome::kOk;  // With kEnded.
  bool missed = false;             // With kEnded.
  int core = 0;                    // With kSlice.
  std::shared_ptr<const Source> source;
};

// Holds one recording at a time, and no memory between them. Thread-safe.
class Recorder {
 public:
  // 7 MiB, which is 16 s of eight busy cores or 65,000 short requests, and up to 50 MB as JSON.
  static constexpr size_t kCapacity = 1 << 17;

  // False if a recording is in progress. Otherwise Stop() must follow.
  bool Start();
  bool full() const { return appended_ >= kCapacity; }
  // The first kCapacity events, in the order that they came.
  std::vector<TraceEvent> Stop();

  bool on() const { return on_.load(std::memory_order_relaxed); }
  // Never blocks or allocates.
  void Append(const TraceEvent& event);

 private:
  std::atomic<bool> on_ = false;
  std::atomic<bool> taken_ = false;
  std::atomic<int> writers_ = 0;
  std::atomic<size_t> appended_ = 0;
  std::vector<TraceEvent> events_;
};

// Administrators have a recorder of their own, so that no tenant can keep them from tracing.
struct Recorders {
  bool on() const { return for_administrators.on() || for_tenants.on(); }
  void Append(const TraceEvent& event) {
    for_administrators.Append(event);
    for_tenants.Append(event);
  }

  Recorder for_administrators;
  Recorder for_tenants;
};

}  // namespace nnmux
