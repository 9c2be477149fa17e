#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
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
  double longest() const { return longest_; }
  uint64_t count() const { return count_; }

 private:
  std::vector<double> kept_;
  uint64_t count_ = 0;
  double longest_ = 0;
  std::mt19937_64 random_;
};

// Puts the inputs in shared memory. A first inference tells how much room the outputs need, also
// those whose size depends on the data.
Binding BindInputs(const Session& session) {
  const Result result = session.Infer();
  std::vector<Buffer> buffers;
  const auto allocate = [&](size_t size) -> const Buffer& {
    return buffers.emplace_back(session.client.CreateBuffer(std::max<size_t>(size, 1)));
  };
  std::vector<Region> inputs;
  for (const Array& input : session.inputs) {
    const Buffer& buffer = allocate(input.bytes.size());
    std::memcpy(buffer.data(), input.bytes.data(), input.bytes.size());
    inputs.emplace_back(buffer, input.shape);
  }
  std::vector<Region> outputs;
  for (size_t i = 0; i < result.size(); ++i) outputs.emplace_back(allocate(result[i].size));
  return session.model.Bind(inputs, outputs);
}

// Returns how many seconds it took.
double Measure(const Binding& binding, const BenchOptions& options, Latencies& latencies) {
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return Seconds(Clock::now() - start).count(); };
  double due = 0;
  do {
    const Clock::time_point before = Clock::now();
    binding.Run();
    latencies.Add(Microseconds(Clock::now() - before).count());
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
  const Binding binding = BindInputs(session);
  binding.Run();  // The first run faults the buffers' pages in.

  Latencies latencies;
  const double seconds = Measure(binding, options, latencies);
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
               {"max_us", latencies.longest()}});
    return absl::OkStatus();
  }
  for (size_t i = 0; i < session.inputs.size(); ++i) {
    PrintLine(Cat("input ", session.input_ports[i].name, " ", TypeAndShape(session.inputs[i])));
  }
  PrintLine(absl::StrFormat("%d runs on %s, %.1f a second: p50 %s, p99 %s, max %s",
                            latencies.count(), session.model.info().device, per_second,
                            Duration(p50), Duration(p99), Duration(latencies.longest())));
  return absl::OkStatus();
}

}  // namespace nnmux::cli
