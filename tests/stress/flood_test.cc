// One client keeps deep queues on two devices, and another sends each a frame now and then.
//
// How long a frame waits depends on what else the machine does, so what is checked is how many of
// the flood's runs begin meanwhile. On a worker, that count too depends on the machine until the
// daemon takes the frame from its ring: the worker goes on while the daemon's thread waits for a
// core.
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
  std::vector<int64_t> sent_ns = {};
  // For each frame, the flood's runs that began before it, since it was sent and since it was
  // taken.
  std::vector<int64_t> overtakers = {};
  std::vector<int64_t> overtakers_in_queue = {};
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
      victim.sent_ns.push_back(Clock::now().time_since_epoch() / 1ns);
      victim.counter.binding.Run();
      EXPECT_EQ(victim.counter.total(), trips);
      victim.frames.push_back(victim.counter.binding.times());
    }
  }
  std::move(end_floods).Invoke();

  for (auto& [device, flood] : floods) {
    const std::vector<int64_t> starts = flood.get();
    for (Victim& victim : victims) {
      if (victim.device != device) continue;
      for (size_t index = 0; index < victim.frames.size(); ++index) {
        const nnmux_times& frame = victim.frames[index];
        const auto start = std::ranges::lower_bound(starts, frame.started_ns);
        victim.overtakers.push_back(start -
                                    std::ranges::lower_bound(starts, victim.sent_ns[index]));
        victim.overtakers_in_queue.push_back(start -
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
    for (size_t index = 0; index < victim.frames.size(); ++index)
      waits.push_back((victim.frames[index].started_ns - victim.sent_ns[index]) / 1000);
    std::printf(
        "%s: %zu frames; wait p50 %ld us, p99 %ld us, most %ld us; the flood's runs begun "
        "meanwhile p50 %ld, p99 %ld, most %ld; once it was taken, most %ld\n",
        name.c_str(), waits.size(), Percentile(waits, 50), Percentile(waits, 99),
        Percentile(waits, 100), Percentile(victim.overtakers, 50),
        Percentile(victim.overtakers, 99), Percentile(victim.overtakers, 100),
        Percentile(victim.overtakers_in_queue, 100));
    EXPECT_LE(Percentile(victim.overtakers_in_queue, 99), 1) << name;
    if (IsLongRun() || is_realtime || victim.device == "cpu") {
      EXPECT_LE(Percentile(victim.overtakers, 95), 1) << name;
    }
  }
}

}  // namespace
}  // namespace nnmux::testing
