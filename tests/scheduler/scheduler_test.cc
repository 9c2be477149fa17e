// The policy alone, on a simulated preemptible core with a simulated clock.
#include "daemon/scheduler/scheduler.h"

#include <gtest/gtest.h>

#include <deque>

#include "daemon/scheduler/admission.h"

namespace nnmux {
namespace {

using enum Priority;

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kSecond = 1000 * kMs;
constexpr int64_t kTick = kMs / 10;

// Keeps `depth` requests of `cost` in flight, each sent `pause` after an answer.
struct Client {
  struct Call {
    Ticket ticket;
    int64_t send_at = 0;
    bool sent = false;
  };

  double Share(int64_t elapsed) const {
    return static_cast<double>(account->busy(priority)) / static_cast<double>(elapsed);
  }

  std::shared_ptr<TimeAccount> account;
  Priority priority = kNormal;
  int64_t cost = kMs;
  int depth = 1;
  int64_t pause = 0;
  Reservation* stream = nullptr;  // If set, it sends once a period.
  std::deque<Call> calls;
  int64_t worst_latency = 0;
};

class SchedulerTest : public ::testing::Test {
 protected:
  Client& Add(Client client, const std::shared_ptr<TimeAccount>& tenant = nullptr) {
    client.account = std::make_shared<TimeAccount>(tenant != nullptr ? tenant : tenant_);
    client.calls.resize(client.depth, {.send_at = now_});
    return clients_.emplace_back(std::move(client));
  }

  void RunFor(int64_t duration) {
    for (const int64_t end = now_ + duration; now_ < end;) {
      for (Client& client : clients_) Send(client);
      Ticket* ticket = nullptr;
      for (const Priority priority : kPriorities) {
        if (ticket == nullptr) ticket = Pick(priority);
      }
      now_ += kTick;
      if (ticket != nullptr) Work(*ticket);
    }
  }

  Ticket* Pick(Priority priority) {
    return scheduler_.Pick(priority, now_, [](const Ticket&) { return std::optional<int64_t>(0); })
        .ticket;
  }

  std::shared_ptr<TimeAccount> tenant_ = std::make_shared<TimeAccount>();
  Scheduler scheduler_{1};
  int64_t now_ = 1000 * kSecond;

 private:
  void Send(Client& client) {
    for (Client::Call& call : client.calls) {
      if (call.sent || now_ < call.send_at) continue;
      call.sent = true;
      call.ticket = {.client = client.account.get(),
                     .priority = client.priority,
                     .reservation = client.stream,
                     .work = &client};
      scheduler_.Add(call.ticket, now_);
    }
  }

  void Work(Ticket& ticket) {
    scheduler_.Charge(ticket, kTick, now_);
    Client& client = *static_cast<Client*>(ticket.work);
    if (ticket.busy < client.cost) return;
    scheduler_.Remove(ticket);
    for (Client::Call& call : client.calls) {
      if (&call.ticket != &ticket) continue;
      client.worst_latency = std::max(client.worst_latency, now_ - call.send_at);
      call.sent = false;
      call.send_at =
          client.stream != nullptr ? call.send_at + client.stream->period : now_ + client.pause;
    }
  }

  std::deque<Client> clients_;
};

TEST_F(SchedulerTest, SharesEquallyWhateverTheModelSizeOrQueueDepth) {
  const Client& small = Add({.cost = kMs, .pause = kTick});
  const Client& large = Add({.cost = 100 * kMs});
  const Client& deep = Add({.cost = 5 * kMs, .depth = 50});
  RunFor(10 * kSecond);
  for (const Client* client : {&small, &large, &deep})
    EXPECT_NEAR(client->Share(10 * kSecond), 1.0 / 3, 0.01);
}

TEST_F(SchedulerTest, SharesByTenantBeforeClient) {
  const Client& alone = Add({}, std::make_shared<TimeAccount>());
  const Client& one_of_ten = Add({});
  for (int others = 0; others < 9; ++others) Add({});
  RunFor(10 * kSecond);
  EXPECT_NEAR(alone.Share(10 * kSecond), 0.5, 0.01);
  EXPECT_NEAR(one_of_ten.Share(10 * kSecond), 0.05, 0.005);
}

TEST_F(SchedulerTest, ALateComerSavesUpOnlyALittle) {
  const Client& early = Add({});
  RunFor(5 * kSecond);
  const Client& late = Add({});
  RunFor(kSecond);
  EXPECT_NEAR(late.Share(kSecond), 0.5, 0.03);
  EXPECT_LE(early.worst_latency, 45 * kMs);
}

TEST_F(SchedulerTest, ALightClientDoesNotQueueBehindAFlood) {
  Add({.cost = 100 * kMs, .depth = 10});
  RunFor(kSecond);
  const Client& light = Add({.cost = 2 * kMs, .pause = 30 * kMs});
  RunFor(kSecond);
  EXPECT_EQ(light.worst_latency, 2 * kMs);
}

TEST_F(SchedulerTest, CompilingIsPaidForInDeviceTime) {
  const Client& loader = Add({});
  const Client& other = Add({});
  loader.account->AddDebt(kSecond);
  RunFor(5 * kSecond);
  EXPECT_NEAR(other.account->busy(kNormal) - loader.account->busy(kNormal), kSecond, 10 * kMs);
}

TEST_F(SchedulerTest, BackgroundKeepsFivePercentUnderAFlood) {
  Add({.depth = 4});
  const Client& background = Add({.priority = kBackground, .cost = 50 * kMs});
  RunFor(10 * kSecond);
  EXPECT_NEAR(background.Share(10 * kSecond), 0.05, 0.005);
}

TEST_F(SchedulerTest, BackgroundTakesWhatIsLeftAndThenDelaysNobody) {
  const Client& normal = Add({.cost = 3 * kMs, .pause = 7 * kMs});
  const Client& background = Add({.priority = kBackground, .cost = 50 * kMs});
  RunFor(10 * kSecond);
  EXPECT_NEAR(background.Share(10 * kSecond), 0.7, 0.01);
  EXPECT_EQ(normal.worst_latency, 3 * kMs);
}

TEST_F(SchedulerTest, RealtimeIsCappedAndNobodyStarves) {
  const Client& realtime = Add({.priority = kRealtime, .depth = 2});
  const Client& normal = Add({});
  const Client& background = Add({.priority = kBackground});
  RunFor(20 * kSecond);
  EXPECT_NEAR(realtime.Share(20 * kSecond), 0.9, 0.005);
  EXPECT_NEAR(normal.Share(20 * kSecond), 0.095, 0.005);
  EXPECT_GT(background.Share(20 * kSecond), 0.003);
}

TEST_F(SchedulerTest, AnAdmittedStreamNeverWaitsEvenBesideARealtimeFlood) {
  Admission admission(1);
  const auto stream = admission.Admit(30 * kMs, 10 * kMs, 10 * kMs).value();
  const Client& camera = Add({.priority = kRealtime, .cost = 10 * kMs, .stream = stream.get()});
  Add({.priority = kRealtime, .cost = 20 * kMs});
  Add({.cost = 100 * kMs});
  Add({.priority = kBackground, .cost = 100 * kMs});
  RunFor(10 * kSecond);
  EXPECT_EQ(camera.worst_latency, 10 * kMs);
}

TEST_F(SchedulerTest, RealtimeGoesByEarliestDeadline) {
  TimeAccount first(tenant_);
  TimeAccount second(std::make_shared<TimeAccount>());
  Ticket late{&first, kRealtime, now_ + 30 * kMs};
  Ticket soon{&first, kRealtime, now_ + 10 * kMs};
  Ticket middle{&second, kRealtime, now_ + 20 * kMs};
  for (Ticket* ticket : {&late, &soon, &middle}) scheduler_.Add(*ticket, now_);
  for (Ticket* expected : {&soon, &middle, &late}) {
    EXPECT_EQ(Pick(kRealtime), expected);
    scheduler_.Remove(*expected);
  }
}

TEST_F(SchedulerTest, GivesUpEachOverdueTicketOnceAndNeverStartsOne) {
  TimeAccount client(tenant_);
  std::atomic<bool> cancelled = false;
  Ticket running{&client, kNormal, now_ + 5 * kMs};
  Ticket queued{&client, kBackground, now_ + 9 * kMs};
  Ticket unwanted{&client, kBackground, kNever, &cancelled};
  for (Ticket* ticket : {&running, &queued, &unwanted}) scheduler_.Add(*ticket, now_);
  ASSERT_EQ(Pick(kNormal), &running);
  EXPECT_EQ(scheduler_.TakeOverdue(now_).ticket, nullptr);
  EXPECT_EQ(scheduler_.NextDeadline(), running.deadline);

  cancelled = true;
  EXPECT_TRUE(absl::IsCancelled(scheduler_.TakeOverdue(now_).reason));
  EXPECT_EQ(scheduler_.TakeOverdue(running.deadline).reason,
            absl::DeadlineExceededError("the deadline passed while the request was running"));
  now_ = queued.deadline;
  EXPECT_EQ(Pick(kBackground), nullptr);
  EXPECT_EQ(scheduler_.TakeOverdue(now_).reason,
            absl::DeadlineExceededError("the deadline passed while the request was queued"));
  EXPECT_EQ(scheduler_.TakeOverdue(now_).ticket, nullptr);
  EXPECT_EQ(scheduler_.NextDeadline(), kNever);
}

TEST(Admission, RefusesAStreamThatCannotFitUntilAnotherEnds) {
  Admission admission(2);
  EXPECT_EQ(admission.Admit(10 * kMs, 12 * kMs, 11 * kMs).status().message(),
            "the stream does not fit: a frame takes 11 ms, and its period is 10 ms");
  auto first = admission.Admit(10 * kMs, 12 * kMs, 6 * kMs).value();
  EXPECT_EQ(admission.Admit(10 * kMs, 8 * kMs, 4 * kMs).status().message(),
            "the stream does not fit: it needs 40% of the device, other streams have 60%, and "
            "realtime work may take 90%");
  first.reset();
  EXPECT_TRUE(admission.Admit(10 * kMs, 8 * kMs, 4 * kMs).ok());
}

}  // namespace
}  // namespace nnmux
