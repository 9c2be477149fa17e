// A device that cannot be interrupted, its clients and its clock, all simulated.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <list>

#include "daemon/scheduler/device_queue.h"
#include "tests/support/dice.h"

namespace nnmux::testing {

inline constexpr int64_t kMs = 1'000'000;
inline constexpr int64_t kSecond = 1000 * kMs;

// Sends once a `period` if it has one, and otherwise keeps `depth` jobs in flight.
struct FakeClient {
  Priority priority = Priority::kNormal;
  int64_t cost = kMs;  // Each run takes within 3% of it.
  int depth = 1;
  int64_t period = 0;  // Each frame comes within 2% of a period of its time.
  CoreSet cores = kAnyCore;
  int64_t deadline = kNever;  // From a job's arrival.
  bool timed = true;          // Whether its model has run before.

  std::shared_ptr<TimeAccount> account;
  MeasuredTime time;
  DeviceStream stream;
  bool streaming = false;
  int64_t next_tick = 0;
  int64_t send_at = kNever;
  int in_flight = 0;
  int finished = 0;
  int late = 0;  // Frames that took longer than a period.
  int64_t worst_latency = 0;
  CoreSet cores_used = 0;
  absl::Status refusal;  // After one, a client without a period sends no more.
};

class FakeDevice {
 public:
  explicit FakeDevice(const DeviceLimits& limits, uint32_t seed = 1)
      : limits_(limits), queue_(limits), dice_(seed), busy_(limits.cores) {
    EXPECT_EQ(limits.Check(), absl::OkStatus());
  }

  FakeClient& Add(FakeClient client, const std::shared_ptr<TimeAccount>& tenant = nullptr) {
    client.account = std::make_shared<TimeAccount>(tenant != nullptr ? tenant : tenant_);
    if (client.timed) client.time.Record(client.cost);
    if (client.period > 0) client.send_at = client.next_tick = now_;
    return clients_.emplace_back(std::move(client));
  }

  // Tells the queue of the client's period.
  absl::Status Open(FakeClient& client, int64_t deadline = kNever) {
    client.stream = {&client.time, client.period, deadline, client.cores};
    const absl::Status status = queue_.Open(client.stream, now_);
    client.streaming = status.ok();
    return status;
  }

  FakeClient& AddStream(int64_t cost, int64_t period, CoreSet cores = kAnyCore) {
    FakeClient& client = Add({Priority::kRealtime, cost, 0, period, cores});
    EXPECT_EQ(Open(client), absl::OkStatus());
    return client;
  }

  void RunFor(int64_t duration) {
    for (const int64_t end = now_ + duration; now_ < end;) {
      FinishJobs();
      for (FakeClient& client : clients_) Send(client);
      int64_t next = std::min(end, StartJobs());
      for (const Job& job : jobs_) next = std::min(next, job.ends);
      for (const FakeClient& client : clients_) next = std::min(next, client.send_at);
      ASSERT_GT(next, now_);
      now_ = next;
    }
  }

  void Rest(CoreSet cores) { queue_.Rest(cores); }

  // The next job that starts never ends.
  void HangOnce() { hang_ = true; }

  // Shares of the time since the start: of one core, of all, and of all that a client has had.
  double Busy(int core) const { return OfElapsed(busy_[core]); }
  double Busy() const {
    double sum = 0;
    for (int core = 0; core < limits_.cores; ++core) sum += Busy(core);
    return sum / limits_.cores;
  }
  double Share(const FakeClient& client) const {
    return OfElapsed(client.account->busy(client.priority)) / limits_.cores;
  }
  int most_in_flight() const { return most_in_flight_; }

 private:
  static constexpr int64_t kStart = 1000 * kSecond;

  struct Job : DeviceJob {
    FakeClient* client = nullptr;
    int64_t ends = kNever;
  };

  double OfElapsed(int64_t time) const {
    return static_cast<double>(time) / static_cast<double>(now_ - kStart);
  }

  void Send(FakeClient& client) {
    if (client.send_at <= now_) {
      client.next_tick += client.period;
      client.send_at = client.next_tick + dice_.Between(-client.period / 50, client.period / 50);
      Submit(client);
    }
    while (client.in_flight < client.depth && client.refusal.ok()) Submit(client);
  }

  void Submit(FakeClient& client) {
    Job& job = jobs_.emplace_back();
    job.client = &client;
    job.ticket = {client.account.get(), client.priority,
                  client.deadline == kNever ? kNever : now_ + client.deadline};
    job.time = &client.time;
    job.cores = client.cores;
    job.stream = client.streaming ? &client.stream : nullptr;
    ++client.in_flight;
    const absl::Status status = queue_.Add(job, now_);
    if (!status.ok()) Refuse(job, status);
  }

  void Refuse(Job& job, const absl::Status& reason) {
    job.client->refusal = reason;
    --job.client->in_flight;
    jobs_.remove_if([&](const Job& other) { return &other == &job; });
  }

  // Returns when the queue wants to be asked again.
  int64_t StartJobs() {
    while (true) {
      const DeviceQueue::Decision decision = queue_.Next(now_);
      if (decision.job == nullptr) return decision.wake_at;
      Job& job = static_cast<Job&>(*decision.job);
      if (!decision.refusal.ok()) {
        Refuse(job, decision.refusal);
        continue;
      }
      EXPECT_EQ(running_ & OnlyCore(job.core), 0) << "two jobs on core " << job.core;
      running_ |= OnlyCore(job.core);
      most_in_flight_ = std::max(most_in_flight_, std::popcount(running_));
      job.client->cores_used |= OnlyCore(job.core);
      const int64_t cost = job.client->cost;
      if (!std::exchange(hang_, false))
        job.ends = now_ + dice_.Between(cost * 97, cost * 103) / 100;
    }
  }

  void FinishJobs() {
    jobs_.remove_if([&](Job& job) {
      if (job.ends > now_) return false;
      FakeClient& client = *job.client;
      running_ &= ~OnlyCore(job.core);
      busy_[job.core] += now_ - job.began;
      queue_.Finish(job, true, now_);
      --client.in_flight;
      ++client.finished;
      client.late += client.period > 0 && now_ - job.arrived > client.period ? 1 : 0;
      client.worst_latency = std::max(client.worst_latency, now_ - job.arrived);
      return true;
    });
  }

  const DeviceLimits limits_;
  DeviceQueue queue_;
  Dice dice_;
  std::shared_ptr<TimeAccount> tenant_ = std::make_shared<TimeAccount>();
  std::deque<FakeClient> clients_;
  std::list<Job> jobs_;
  int64_t now_ = kStart;
  bool hang_ = false;
  CoreSet running_ = 0;
  int most_in_flight_ = 0;
  std::vector<int64_t> busy_;
};

}  // namespace nnmux::testing
