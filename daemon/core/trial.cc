#include "daemon/core/trial.h"

#include <algorithm>

#include "daemon/core/core.h"
#include "daemon/core/stream.h"
#include "daemon/scheduler/rehearsal.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

constexpr int64_t kMillisecond = 1'000'000;
// The first run faults its memory in, and other processes can disturb any. The quickest counts.
constexpr int kMostRuns = 5;
constexpr int kFewestRuns = 2;
// Once it has made the fewest runs, it starts no other after this long.
constexpr int64_t kEnough = 250 * kMillisecond;
// The time for all runs: ten periods, but enough to get a turn on a busy device.
constexpr int kPeriodsAllowed = 10;
constexpr int64_t kLeastAllowed = 2000 * kMillisecond;
constexpr int64_t kMostAllowed = 10'000 * kMillisecond;
// Realtime work is ranked by deadline, and this is beyond the longest period.
constexpr int64_t kAfterAllOthers = 24 * 3'600'000 * kMillisecond;

}  // namespace

absl::StatusOr<std::shared_ptr<Reservation>> MeasureAndAdmit(Core& core, InlineRun& trial,
                                                             std::span<const Shape> shapes,
                                                             std::span<const std::string> inputs) {
  const int64_t period = trial.target().stream->period_ns();
  std::vector<Argument> arguments;
  for (const Shape& shape : shapes) arguments.push_back({.shape = shape});
  const std::vector<std::string_view> data(inputs.begin(), inputs.end());
  NNMUX_RETURN_IF_ERROR(trial.Prepare(arguments, data));

  const int64_t start = SteadyNanoseconds();
  const int64_t allowed = std::clamp(kPeriodsAllowed * period, kLeastAllowed, kMostAllowed);
  trial.set_deadline(start + kAfterAllOthers);
  Rehearsal rehearsal;
  trial.set_rehearsal(&rehearsal);
  const auto out_of_time = [&] { return SteadyNanoseconds() - start > allowed; };
  const auto abandoned = [&] { return out_of_time() || trial.requester().session->closed(); };
  int64_t cost = kNever;
  int64_t latency = kNever;
  for (int run = 0; run < kMostRuns && (run < kFewestRuns || SteadyNanoseconds() - start < kEnough);
       ++run) {
    const absl::Status status = trial.Run(abandoned);
    if (absl::IsCancelled(status) && out_of_time()) break;
    NNMUX_RETURN_IF_ERROR(
        WithContext(status, "measuring the stream on its inputs as they are now"));
    cost = std::min(cost, trial.record().device_ns - rehearsal.TakeDeviceTime());
    latency = std::min(latency, trial.record().compute_ns);
  }
  if (cost == kNever) {
    return OverLimit("the stream does not fit: a frame had not finished after ",
                     allowed / kMillisecond, " ms, and its period is ",
                     static_cast<double>(period) / kMillisecond, " ms");
  }
  NNMUX_ASSIGN_OR_RETURN(auto reservation, core.cpu_admission.Admit(period, cost, latency));
  NNMUX_RETURN_IF_ERROR(rehearsal.ReserveAll(*reservation));
  return reservation;
}

}  // namespace nnmux
