// One client keeps deep queues on two devices, and another sends each a frame now and then.
//
// How long a frame waits depends on what else the machine does. How many of the flood's runs begin
// during that wait does not, so that is what is checked, from just before the client submits the
// frame to the daemon's stamp of its start.
#include <algorithm>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "tests/stress/soak.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr const char* kDevices[] = {"cpu", "cpu-worker"};
constexpr int kQueueDepth = 64;
constexpr int64_t kFloodTrips = 5000;
constexpr auto kPeriod = 5ms;

// Returns when each run began, in order.
std::vector<int64_t> Flood(const std::vector<Counter>& queue, const std::stop_token& stop) {
  std::vector<int64_t> starts;
  for (const Counter& run : queue) run.binding.Submit();
  for (bool is_last = false; !is_last;) {
    is_last = stop.stop_requested();
    for (const Counter& run : queue) {
      run.binding.Wait();
      EXPECT_EQ(run.total(), kFloodTrips);
      starts.push_back(run.binding.times().started_ns);
      if (!is_last) run.binding.Submit();
    }
  }
  std::ranges::sort(starts);
  return starts;
}

struct Victim {
  std::string device;
  nnmux_priority priority;
  Counter counter;
  std::vector<nnmux_times> frames = {};
  // For each frame, the flood's runs that began as it waited.
  std::vector<int64_t> overtakers = {};
};

std::vector<Victim> SendFramesDuringAFlood(Site& site, std::chrono::milliseconds length) {
  const Client flooder(site.socket(), {.never_reconnect = true});
  const Client periodic(site.socket(), {.never_reconnect = true});
  std::vector<Victim> victims;
  std::map<std::string, std::vector<Counter>> queues;
  for (const char* device : kDevices) {
    for (const nnmux_priority priority : {NNMUX_REALTIME, NNMUX_NORMAL}) {
      victims.push_back({device, priority, Counter(periodic, 0, {priority}, device)});
      victims.back().counter.binding.Run();
    }
    for (int count = 0; count < kQueueDepth; ++count) {
      queues[device].emplace_back(flooder, kFloodTrips, CallOptions(), device);
    }
  }

  std::map<std::string, std::future<std::vector<int64_t>>> floods;
  std::stop_source stop;
  absl::Cleanup end_floods = [&] { stop.request_stop(); };
  for (const auto& [device, queue] : queues) {
    floods[device] = std::async(std::launch::async, Flood, std::cref(queue), stop.get_token());
  }
  for (const Clock::time_point end = Clock::now() + length; Clock::now() < end;) {
    for (Victim& victim : victims) {
      std::this_thread::sleep_for(kPeriod);
      const int64_t trips = std::ssize(victim.frames) % 32;
      *victim.counter.input.data<int64_t>() = trips;
      const int64_t sent_ns = Clock::now().time_since_epoch() / 1ns;
      victim.counter.binding.Run();
      EXPECT_EQ(victim.counter.total(), trips);
      victim.frames.push_back(victim.counter.binding.times());
      victim.frames.back().submitted_ns = sent_ns;
    }
  }
  std::move(end_floods).Invoke();

  for (auto& [device, flood] : floods) {
    const std::vector<int64_t> starts = flood.get();
    for (Victim& victim : victims) {
      if (victim.device != device) continue;
      for (const nnmux_times& frame : victim.frames) {
        victim.overtakers.push_back(std::ranges::lower_bound(starts, frame.started_ns) -
                                    std::ranges::lower_bound(starts, frame.submitted_ns));
      }
    }
  }
  return victims;
}

int64_t Percentile(std::vector<int64_t> values, size_t percent) {
  std::ranges::sort(values);
  return values.at((values.size() - 1) * percent / 100);
}

const SoakFault kFlood("flood", [](Site& site, Dice&) { SendFramesDuringAFlood(site, 100ms); });

TEST(Flood, APeriodicClientWaitsForAtMostOneRunningTask) {
  Site site({.config = "workers.idle_timeout = '20ms'", .flags = {"--threads", "1"}});
  SendFramesDuringAFlood(site, 1ms);
  site.AwaitNoWorkers();
  site.TakeBaseline();
  for (const Victim& victim : SendFramesDuringAFlood(site, Count(10, 600) * 1s)) {
    const bool is_realtime = victim.priority == NNMUX_REALTIME;
    const std::string name = Cat(is_realtime ? "realtime" : "normal", " on ", victim.device);
    std::vector<int64_t> waits;
    for (const nnmux_times& frame : victim.frames)
      waits.push_back((frame.started_ns - frame.submitted_ns) / 1000);
    std::printf(
        "%s: %zu frames; wait p50 %ld us, p99 %ld us, most %ld us; the flood's runs begun "
        "meanwhile p50 %ld, p99 %ld, most %ld\n",
        name.c_str(), waits.size(), Percentile(waits, 50), Percentile(waits, 99),
        Percentile(waits, 100), Percentile(victim.overtakers, 50),
        Percentile(victim.overtakers, 99), Percentile(victim.overtakers, 100));
    EXPECT_LE(Percentile(victim.overtakers, 95), 1) << name;
  }
}

}  // namespace
}  // namespace nnmux::testing
