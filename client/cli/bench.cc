#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "client/cli/bind_inputs.h"
#include "client/cli/data/files.h"
#include "client/cli/print.h"
#include "client/cli/session.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Microseconds = std::chrono::duration<double, std::micro>;

// The times of calls. Past a few million it keeps an even sample, so that memory is bounded.
class Latencies {
 public:
  void Add(double microseconds) {
    constexpr size_t kMostKept = size_t{1} << 22;
    longest_ = std::max(longest_, microseconds);
    if (++count_ <= kMostKept) {
      kept_.push_back(microseconds);
    } else if (const uint64_t slot = random_() % count_; slot < kMostKept) {
      kept_[slot] = microseconds;
    }
  }

  // By nearest rank. Needs at least one time.
  double Percentile(double percent) {
    const auto rank = static_cast<ptrdiff_t>(std::ceil(percent / 100 * kept_.size()));
    std::nth_element(kept_.begin(), kept_.begin() + rank - 1, kept_.end());
    return kept_[rank - 1];
  }
  // In the order of the calls, until Percentile() is called.
  std::string Lines() const {
    std::string text;
    for (const double microseconds : kept_) absl::StrAppendFormat(&text, "%.3f\n", microseconds);
    return text;
  }
  double longest() const { return longest_; }
  uint64_t count() const { return count_; }

 private:
  std::vector<double> kept_;
  uint64_t count_ = 0;
  double longest_ = 0;
  std::mt19937_64 random_;
};

// Sums over the calls, as the daemon's replies tell them.
struct Totals {
  void Add(const nnmux_times& times) {
    misses += times.missed;
    queue_ns += times.queue_ns;
    compute_ns += times.compute_ns;
    overhead_ns += times.overhead_ns;
    device_ns += times.device_ns;
  }

  int64_t misses = 0;
  int64_t queue_ns = 0;
  int64_t compute_ns = 0;
  int64_t overhead_ns = 0;
  int64_t device_ns = 0;
};

// A missed deadline is a result, and shows in the binding's times.
void RunOnce(const Binding& binding) {
  const nnmux_code code = nnmux_run(binding.get());
  if (code != NNMUX_OK && code != NNMUX_DEADLINE_MISSED) throw Error(code, nnmux_last_error());
}

// Uses this much of the thread's own CPU time, however long the machine takes to give it.
void Work(double milliseconds) {
  const auto used = [] {
    timespec time = {};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
  };
  for (const double end = used() + milliseconds; used() < end;) {
  }
}

// Returns how many seconds it took.
double Measure(const Binding& binding, const BenchOptions& options, Latencies& latencies,
               Totals& totals) {
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return Seconds(Clock::now() - start).count(); };
  double due = 0;
  do {
    const Clock::time_point before = Clock::now();
    RunOnce(binding);
    latencies.Add(Microseconds(Clock::now() - before).count());
    totals.Add(binding.times());
    if (options.work_ms > 0) Work(options.work_ms);
    if (options.rate > 0) {
      // A late call is followed at once, but never by a burst that makes up for lost time.
      due = std::max(due + 1 / options.rate, elapsed());
      std::this_thread::sleep_until(start + Seconds(std::min(due, options.seconds)));
    }
  } while (elapsed() < options.seconds);
  return elapsed();
}

}  // namespace

absl::Status Bench(const ModelOptions& model, const BenchOptions& options, bool json) {
  NNMUX_ASSIGN_OR_RETURN(const Session session, Session::Open(model, MissingInputs::kMakeUp));
  CallOptions each_call = ToCallOptions(model);
  Stream stream;
  if (options.rate > 0) {
    // The daemon takes periods of up to an hour.
    const Seconds period(std::min(1 / options.rate, 3600.0));
    stream = session.model.OpenStream(
        {model.priority, std::chrono::ceil<std::chrono::nanoseconds>(period)});
    each_call.stream = &stream;
  }
  const Binding binding = BindInputs(session, each_call).binding;
  RunOnce(binding);  // The first run faults the buffers' pages in.

  Latencies latencies;
  Totals totals;
  const double seconds = Measure(binding, options, latencies, totals);
  if (!options.latencies_file.empty())
    NNMUX_RETURN_IF_ERROR(WriteFile(options.latencies_file, latencies.Lines()));
  const auto mean_us = [&](int64_t total_ns) {
    return static_cast<double>(total_ns) / 1e3 / latencies.count();
  };
  const double per_second = latencies.count() / seconds;
  const double p50 = latencies.Percentile(50);
  const double p99 = latencies.Percentile(99);

  if (json) {
    Json inputs = Json::object();
    for (size_t i = 0; i < session.inputs.size(); ++i) {
      inputs[session.input_ports[i].name] = session.inputs[i].shape;
    }
    PrintJson({{"model", model.model},
               {"device", session.model.info().device},
               {"inputs", inputs},
               {"runs", latencies.count()},
               {"seconds", seconds},
               {"per_second", per_second},
               {"p50_us", p50},
               {"p99_us", p99},
               {"p999_us", latencies.Percentile(99.9)},
               {"max_us", latencies.longest()},
               {"misses", totals.misses},
               {"queue_us", mean_us(totals.queue_ns)},
               {"compute_us", mean_us(totals.compute_ns)},
               {"overhead_us", mean_us(totals.overhead_ns)},
               {"device_us", mean_us(totals.device_ns)}});
    return absl::OkStatus();
  }
  for (size_t i = 0; i < session.inputs.size(); ++i) {
    PrintLine(Cat("input ", session.input_ports[i].name, " ", TypeAndShape(session.inputs[i])));
  }
  PrintLine(absl::StrFormat("%d runs on %s, %.1f a second: p50 %s, p99 %s, max %s",
                            latencies.count(), session.model.info().device, per_second,
                            Duration(p50), Duration(p99), Duration(latencies.longest())));
  PrintLine(absl::StrFormat(
      "mean queue %s, compute %s, overhead %s; %d missed", Duration(mean_us(totals.queue_ns)),
      Duration(mean_us(totals.compute_ns)), Duration(mean_us(totals.overhead_ns)), totals.misses));
  return absl::OkStatus();
}

}  // namespace nnmux::cli
