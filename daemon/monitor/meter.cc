#include "daemon/monitor/meter.h"

namespace nnmux {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

}  // namespace

void Meter::OnSubmitted(uint64_t request, Priority priority, int64_t now) {
  tally_->request.store(request, kRelaxed);
  tally_->priority.store(priority, kRelaxed);
  tally_->started.store(false, kRelaxed);
  tally_->submitted_ns.store(now, std::memory_order_release);
}

void Meter::OnSlice(int core, int64_t begin, int64_t end) {
  const Priority priority = tally_->priority.load(kRelaxed);
  tally_->counts[priority].device_ns.Add(end - begin);
  tally_->started.store(true, kRelaxed);
  if (!recorders_.on()) return;
  recorders_.Append({.request = tally_->request,
                     .begin = begin,
                     .end = end,
                     .priority = priority,
                     .core = core,
                     .source = tally_->source});
}

void Meter::OnFinished(const RunRecord& record) {
  tally_->counts[record.priority].Add(record);
  tally_->submitted_ns.store(0, kRelaxed);
  if (!recorders_.on()) return;
  recorders_.Append({.request = tally_->request,
                     .begin = record.submitted_ns,
                     .end = record.finished_ns,
                     .priority = record.priority,
                     .kind = TraceEvent::Kind::kEnded,
                     .outcome = OutcomeOf(record),
                     .missed = record.missed,
                     .source = tally_->source});
}

}  // namespace nnmux
