#include "backends/nnstreamer/statistics.h"

#include <algorithm>
#include <climits>
#include <numeric>

namespace nnmux::nnstreamer {
namespace {

double Ratio(double a, int64_t b) { return b > 0 ? a / static_cast<double>(b) : 0; }

// NNStreamer's properties hold -1 for what does not fit.
int ToProperty(double value) { return value <= INT_MAX ? static_cast<int>(value) : -1; }

}  // namespace

void Statistics::Record(int result, int64_t nanoseconds) {
  recent_ns_[runs_++ % recent_ns_.size()] = nanoseconds;
  total_ns_ += nanoseconds;
  dropped_ += result > 0;
  failed_ += result < 0;
}

int Statistics::latency_us() const {
  return ToProperty(Ratio(std::accumulate(recent_ns_.begin(), recent_ns_.end(), 0.0) / 1e3,
                          std::min(runs_, std::ssize(recent_ns_))));
}

int Statistics::runs_per_1000_seconds() const { return ToProperty(Ratio(runs_ * 1e12, total_ns_)); }

void Statistics::Report(Properties& report) const {
  report.insert(report.end(), {{"runs", Cat(runs_)},
                               {"dropped", Cat(dropped_)},
                               {"failed", Cat(failed_)},
                               {"latency_us", Cat(latency_us())},
                               {"throughput_per_s", Cat(Ratio(runs_ * 1e9, total_ns_))}});
}

}  // namespace nnmux::nnstreamer
