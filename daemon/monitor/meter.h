#pragma once

#include <atomic>
#include <memory>

#include "daemon/monitor/counts.h"
#include "daemon/monitor/recorder.h"
#include "daemon/monitor/source.h"

namespace nnmux {

// What a Meter has counted. It outlives the meter until the ledger has added it to its books.
struct Tally {
  explicit Tally(Source of) : source(std::make_shared<const Source>(std::move(of))) {}

  const std::shared_ptr<const Source> source;
  std::atomic<bool> closed = false;
  // Of the latest request. The time is 0 once that has ended.
  std::atomic<int64_t> submitted_ns = 0;
  std::atomic<uint64_t> request = 0;
  std::atomic<Priority> priority = Priority::kNormal;
  std::atomic<bool> started = false;
  PerPriority<Counts> counts;
};

// Counts the requests of one Invocation. They come one at a time, so it shares no cache line with
// other clients' runs. Nothing here blocks or allocates, and calls must not overlap.
class Meter {
 public:
  Meter(std::shared_ptr<Tally> tally, Recorders& recorders)
      : tally_(std::move(tally)), recorders_(recorders) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() { tally_->closed = true; }

  const Source& source() const { return *tally_->source; }

  void OnSubmitted(uint64_t request, Priority priority, int64_t now);
  void OnSlice(int core, int64_t begin, int64_t end);
  void OnFinished(const RunRecord& record);
  // In place of that for a run that the client did not ask for. Its device time stays counted.
  void OnTrialFinished() { tally_->submitted_ns = 0; }

 private:
  const std::shared_ptr<Tally> tally_;
  Recorders& recorders_;
};

}  // namespace nnmux
