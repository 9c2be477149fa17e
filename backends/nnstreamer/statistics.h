#pragma once

#include <array>

#include "backends/backend.h"

namespace nnmux::nnstreamer {

// The calls to one model's sub-plugin. Latency and throughput are defined as in NNStreamer.
class Statistics {
 public:
  // `result` is the sub-plugin's.
  void Record(int result, int64_t nanoseconds);

  // The mean of the last ten calls.
  int latency_us() const;
  // Calls in each 1000 seconds spent inside them.
  int runs_per_1000_seconds() const;
  void Report(Properties& report) const;

 private:
  std::array<int64_t, 10> recent_ns_{};
  int64_t total_ns_ = 0;
  int64_t runs_ = 0;
  int64_t dropped_ = 0;
  int64_t failed_ = 0;
};

}  // namespace nnmux::nnstreamer
