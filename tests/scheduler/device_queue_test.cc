#include "daemon/scheduler/device_queue.h"

#include <gtest/gtest.h>

#include "daemon/scheduler/core_health.h"
#include "tests/scheduler/fake_device.h"

namespace nnmux::testing {
namespace {

using enum Priority;

constexpr int64_t kFrame = kSecond / 30;

bool Says(const absl::Status& status, absl::StatusCode code, std::string_view words) {
  return status.code() == code && std::string(status.message()).find(words) != std::string::npos;
}

TEST(MeasuredTime, IsHighButIgnoresOneStall) {
  MeasuredTime time;
  EXPECT_EQ(time.estimate(), std::nullopt);
  time.Record(100 * kMs);
  EXPECT_GE(time.estimate(), 100 * kMs);
  for (const int64_t run : {10, 12, 9, 10}) time.Record(run * kMs);
  EXPECT_GE(time.estimate(), 12 * kMs);
  EXPECT_LE(time.estimate(), 13 * kMs);
  for (int run = 0; run < 40; ++run) time.Record(5 * kMs);
  EXPECT_LE(time.estimate(), 6 * kMs);
  for (int run = 0; run < 2; ++run) time.Record(20 * kMs);
  EXPECT_GE(time.estimate(), 20 * kMs);
}

TEST(DeviceLimits, MustLeaveSomethingToRunOn) {
  EXPECT_TRUE((DeviceLimits{32, 2, 1}).Check().ok());
  for (const DeviceLimits& limits :
       {DeviceLimits{0}, {33}, {3, 0}, {3, 3, 3}, {3, 1, 1}, {3, 3, -1}}) {
    EXPECT_TRUE(absl::IsInvalidArgument(limits.Check()));
  }
}

// By the number of cores.
class CameraBesideBatch : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Cores, CameraBesideBatch, ::testing::Values(1, 2, 3));

TEST_P(CameraBesideBatch, MissesNoFrameAndKeepsTheCoresBusy) {
  for (uint32_t seed = 1; seed <= 5; ++seed) {
    FakeDevice device({.cores = GetParam()}, seed);
    const FakeClient& camera = device.AddStream(15 * kMs, kFrame);
    for (int client = 0; client < 3; ++client) device.Add({kBackground, 25 * kMs, 2});
    device.RunFor(30 * kSecond);
    EXPECT_GE(camera.finished, 899);
    EXPECT_EQ(camera.late, 0);
    EXPECT_GT(device.Busy(), 0.8);
  }
}

// Several cores come free in turn, so it takes longer jobs to be in a frame's way there.
TEST_P(CameraBesideBatch, MissesFramesOnlyIfTheQueueDoesNotKnowThePeriod) {
  for (const bool known : {false, true}) {
    FakeDevice device({.cores = GetParam()});
    FakeClient& camera = device.Add({kRealtime, 15 * kMs, 0, kFrame});
    ASSERT_TRUE(!known || device.Open(camera).ok());
    for (int client = 0; client < 3; ++client) device.Add({kBackground, GetParam() * 25 * kMs, 2});
    device.RunFor(30 * kSecond);
    EXPECT_TRUE(known ? camera.late == 0 : camera.late > 50) << camera.late;
    EXPECT_GT(device.Busy(), 0.7);
  }
}

TEST_P(CameraBesideBatch, KeepsADeadlineShorterThanThePeriod) {
  FakeDevice device({.cores = GetParam()});
  FakeClient& camera = device.Add({kRealtime, 5 * kMs, 0, kFrame});
  ASSERT_TRUE(device.Open(camera, 12 * kMs).ok());
  device.Add({kNormal, 25 * kMs, 4});
  device.RunFor(10 * kSecond);
  EXPECT_LE(camera.worst_latency, 12 * kMs);
  EXPECT_GT(device.Busy(), 0.8);
}

TEST(DeviceQueue, CountsTheCapOnJobsInFlightAgainstFrames) {
  FakeDevice device({.cores = 3, .most_in_flight = 2});
  const FakeClient& camera = device.AddStream(15 * kMs, kFrame);
  const FakeClient& batch = device.Add({kNormal, 200 * kMs, 4});
  device.RunFor(10 * kSecond);
  EXPECT_EQ(device.most_in_flight(), 2);
  EXPECT_EQ(camera.late, 0);
  EXPECT_GE(batch.finished, 45);
}

TEST(DeviceQueue, SpreadsThirtyModelsEvenlyWithinTheCap) {
  FakeDevice device({.cores = 3, .most_in_flight = 2});
  for (int model = 1; model <= 30; ++model) device.Add({.cost = model * kMs, .timed = false});
  device.RunFor(20 * kSecond);
  EXPECT_EQ(device.most_in_flight(), 2);
  for (int core = 0; core < 3; ++core) EXPECT_NEAR(device.Busy(core), 2.0 / 3, 0.02);
}

TEST(DeviceQueue, RunsJobsOnlyOnTheirCores) {
  FakeDevice device({.cores = 3});
  const FakeClient& camera = device.AddStream(15 * kMs, kFrame, OnlyCore(0));
  const FakeClient& tied = device.Add({.cost = 20 * kMs, .depth = 4, .cores = 0b011});
  const FakeClient& slow = device.Add({.cost = 90 * kMs, .depth = 4});
  const FakeClient& nowhere = device.Add({.cores = OnlyCore(3)});
  device.RunFor(20 * kSecond);
  EXPECT_EQ(camera.cores_used, 0b001);
  EXPECT_EQ(tied.cores_used, 0b011);
  EXPECT_EQ(slow.cores_used, 0b110);
  EXPECT_EQ(camera.late, 0);
  EXPECT_GT(device.Busy(), 0.85);
  EXPECT_TRUE(Says(nowhere.refusal, absl::StatusCode::kInvalidArgument, "none of the 3 cores"));
}

TEST(DeviceQueue, KeepsReservedCoresForRealtimeWork) {
  for (const int cap : {2, 3}) {
    FakeDevice device({.cores = 3, .most_in_flight = cap, .reserved_cores = 1});
    const FakeClient& unannounced = device.Add({kRealtime, 15 * kMs, 0, kFrame});
    const FakeClient& batch = device.Add({kNormal, 100 * kMs, 4});
    device.RunFor(5 * kSecond);
    EXPECT_EQ(unannounced.cores_used, 0b100);
    EXPECT_LE(unannounced.worst_latency, 16 * kMs);
    EXPECT_EQ(batch.cores_used, 0b011);
  }
}

TEST(DeviceQueue, RefusesAJobThatNoGapCanHold) {
  for (const Priority priority : kPriorities) {
    FakeDevice device({.cores = 1});
    const FakeClient& camera = device.AddStream(15 * kMs, kFrame);
    const FakeClient& slow = device.Add({priority, 50 * kMs});
    device.RunFor(kSecond);
    EXPECT_TRUE(Says(slow.refusal, absl::StatusCode::kResourceExhausted, "leave gaps of 3"))
        << slow.refusal;
    EXPECT_EQ(slow.finished, 0);
    EXPECT_EQ(camera.late, 0);
  }
}

TEST(DeviceQueue, GivesAFirstRunTheLongestGap) {
  FakeDevice device({.cores = 1});
  const FakeClient& camera = device.AddStream(15 * kMs, kFrame);
  device.Add({kNormal, 4 * kMs});
  for (int model = 0; model < 10; ++model) {
    device.RunFor(107 * kMs);
    FakeClient& fresh = device.Add({.cost = 28 * kMs, .timed = false});
    device.RunFor(kMs);
    fresh.depth = 0;
    device.RunFor(200 * kMs);
    EXPECT_EQ(fresh.finished, 1);
  }
  EXPECT_EQ(camera.late, 0);

  const FakeClient& slow = device.Add({.cost = 45 * kMs, .timed = false});
  device.RunFor(kSecond);
  EXPECT_EQ(slow.finished, 1);
  EXPECT_TRUE(absl::IsResourceExhausted(slow.refusal));
  EXPECT_EQ(camera.late, 1);
}

TEST(DeviceQueue, LeavesFramesACoreDuringFirstRuns) {
  FakeDevice device({.cores = 3});
  const FakeClient& camera = device.AddStream(15 * kMs, kFrame);
  std::vector<const FakeClient*> fresh;
  fresh.reserve(5);
  for (int model = 0; model < 5; ++model)
    fresh.push_back(&device.Add({.cost = kSecond, .timed = false}));
  device.RunFor(5 * kSecond);
  EXPECT_EQ(camera.late, 0);
  for (const FakeClient* client : fresh) EXPECT_GE(client->finished, 1);
}

TEST(DeviceQueue, PlansAroundACoreThatHangs) {
  FakeDevice device({.cores = 3});
  device.HangOnce();
  const FakeClient& batch = device.Add({kBackground, 25 * kMs, 5});
  device.RunFor(kMs);
  const FakeClient& camera = device.AddStream(15 * kMs, kFrame);
  device.RunFor(10 * kSecond);
  EXPECT_LE(camera.late, 1);  // The first came while all cores were taken.
  EXPECT_GE(camera.finished, 299);
  EXPECT_GT(device.Share(batch), 0.4);
}

TEST(DeviceQueue, StopsWaitingForAStreamThatHasPaused) {
  FakeDevice device({.cores = 1});
  FakeClient& camera = device.AddStream(15 * kMs, kFrame);
  device.RunFor(kSecond + 25 * kMs);
  camera.send_at = kNever;
  const FakeClient& batch = device.Add({kNormal, 25 * kMs});
  device.RunFor(kSecond);
  EXPECT_GE(batch.finished, 34);
}

TEST(DeviceQueue, DoesNotLetAStreamThatFloodsStarveOthers) {
  FakeDevice device({.cores = 1});
  FakeClient& liar = device.AddStream(12 * kMs, kFrame);
  liar.send_at = kNever;
  liar.depth = 2;
  const FakeClient& batch = device.Add({kNormal, 10 * kMs});
  device.RunFor(20 * kSecond);
  EXPECT_GT(device.Share(batch), 0.08);
}

TEST(DeviceQueue, RefusesStreamsThatCannotAllBePunctual) {
  FakeDevice device({.cores = 1});
  device.AddStream(15 * kMs, kFrame);
  const auto open = [&](FakeClient client, int64_t deadline = kNever) {
    return device.Open(device.Add(std::move(client)), deadline);
  };
  constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;
  EXPECT_TRUE(Says(open({kRealtime, 15 * kMs, 0, kFrame}), kExhausted, "may take 90%"));
  EXPECT_TRUE(Says(open({kRealtime, 30 * kMs, 0, kSecond}), kExhausted, "cannot interrupt"));
  EXPECT_TRUE(Says(open({kRealtime, 5 * kMs, 0, kSecond}, kMs), kExhausted, "its deadline"));
  EXPECT_TRUE(absl::IsFailedPrecondition(open({.period = kSecond, .timed = false})));
  EXPECT_TRUE(absl::IsInvalidArgument(open({.period = kSecond, .cores = OnlyCore(1)})));
  EXPECT_TRUE(open({kRealtime, 10 * kMs, 0, kFrame}).ok());  // The refused ones hold nothing.
}

TEST(DeviceQueue, KeepsASlowStreamsFrameOutOfAFastStreamsWay) {
  FakeDevice device({.cores = 2});
  const FakeClient& fast = device.AddStream(5 * kMs, kFrame / 2);
  const FakeClient& slow = device.AddStream(32 * kMs, 3 * kFrame);
  for (const int64_t cost : {7, 19, 45}) device.Add({kNormal, cost * kMs, 2});
  device.RunFor(60 * kSecond);
  EXPECT_EQ(fast.late + slow.late, 0);
  EXPECT_GT(device.Busy(), 0.8);
}

TEST(DeviceQueue, DropsOverdueJobsUnlessTheyRun) {
  FakeDevice device({.cores = 1});
  FakeClient& running = device.Add({.cost = 100 * kMs, .deadline = 10 * kMs});
  device.RunFor(kMs);
  running.depth = 0;
  const FakeClient& queued = device.Add({.deadline = 10 * kMs});
  device.RunFor(11 * kMs);
  EXPECT_TRUE(absl::IsDeadlineExceeded(queued.refusal));
  device.RunFor(kSecond);
  EXPECT_EQ(queued.finished, 0);
  EXPECT_EQ(running.finished, 1);
  EXPECT_TRUE(running.refusal.ok());
}

TEST(DeviceQueue, DropsAJobThatIsOverdueWhileItWaitsForAGap) {
  FakeDevice device({.cores = 1});
  device.AddStream(15 * kMs, kFrame);
  device.RunFor(30 * kMs);
  const FakeClient& hurried = device.Add({.cost = 25 * kMs, .deadline = 5 * kMs});
  device.RunFor(6 * kMs);
  EXPECT_TRUE(Says(hurried.refusal, absl::StatusCode::kDeadlineExceeded, "waited for a gap"));
}

TEST(DeviceQueue, DropsACancelledJob) {
  DeviceQueue queue({.cores = 1});
  TimeAccount client(std::make_shared<TimeAccount>());
  MeasuredTime time;
  std::atomic<bool> cancelled = false;
  DeviceJob first{{.client = &client}, &time};
  DeviceJob second{{.client = &client, .cancelled = &cancelled}, &time};
  ASSERT_TRUE(queue.Add(first, kSecond).ok() && queue.Add(second, kSecond).ok());
  EXPECT_EQ(queue.Next(kSecond).job, &first);
  EXPECT_EQ(queue.Next(kSecond).job, nullptr);
  cancelled = true;
  const DeviceQueue::Decision decision = queue.Next(kSecond);
  EXPECT_EQ(decision.job, &second);
  EXPECT_TRUE(absl::IsCancelled(decision.refusal));
  queue.Finish(first, /*succeeded=*/false, 2 * kSecond);
  EXPECT_EQ(time.estimate(), std::nullopt);
  EXPECT_EQ(queue.Next(2 * kSecond).wake_at, kNever);
}

TEST(DeviceQueue, SharesTimeEquallyWhateverTheModelsSize) {
  for (const int cores : {1, 3}) {
    FakeDevice device({.cores = cores});
    const FakeClient& small = device.Add({kNormal, kMs, 4});
    const FakeClient& large = device.Add({kNormal, 100 * kMs, 16});
    device.RunFor(20 * kSecond);
    EXPECT_NEAR(device.Share(small), 0.5, 0.03);
    EXPECT_NEAR(device.Share(large), 0.5, 0.03);
  }
}

TEST(DeviceQueue, SharesTimeBetweenTenantsFirst) {
  FakeDevice device({.cores = 3});
  for (int client = 0; client < 5; ++client) device.Add({kNormal, 20 * kMs, 4});
  const FakeClient& lone = device.Add({kNormal, 5 * kMs, 4}, std::make_shared<TimeAccount>());
  device.RunFor(20 * kSecond);
  EXPECT_NEAR(device.Share(lone), 0.5, 0.03);
}

TEST(DeviceQueue, DoesNotLetShortJobsTakeEveryGapFromALongOne) {
  FakeDevice device({.cores = 1});
  const FakeClient& camera = device.AddStream(15 * kMs, kFrame);
  const FakeClient& small = device.Add({kNormal, 6 * kMs, 2});
  const FakeClient& large = device.Add({kNormal, 29 * kMs, 2});
  device.RunFor(20 * kSecond);
  EXPECT_EQ(camera.late, 0);
  EXPECT_NEAR(device.Share(large) / device.Share(small), 1, 0.1);
  EXPECT_GT(device.Busy(), 0.85);
}

TEST(DeviceQueue, GivesBackgroundItsShareAndNoMore) {
  for (const int cores : {1, 3}) {
    for (const bool with_camera : {false, true}) {
      FakeDevice device({.cores = cores});
      const FakeClient* camera = with_camera ? &device.AddStream(15 * kMs, kFrame) : nullptr;
      const FakeClient& normal = device.Add({kNormal, 6 * kMs, 4});
      const FakeClient& batch = device.Add({kBackground, 29 * kMs, 4});
      device.RunFor(60 * kSecond);
      EXPECT_NEAR(device.Share(batch) / (device.Share(batch) + device.Share(normal)), 0.05, 0.015)
          << cores << " cores, camera " << with_camera;
      EXPECT_EQ(camera != nullptr ? camera->late : 0, 0);
    }
  }
}

TEST(DeviceQueue, ARestingCoreStartsNothingAndTakesNoPlaceUnderTheCap) {
  FakeDevice device({.cores = 3, .most_in_flight = 2});
  device.Rest(OnlyCore(1));
  const FakeClient& camera = device.AddStream(15 * kMs, kFrame);
  const FakeClient& batch = device.Add({kBackground, 25 * kMs, 4});
  device.RunFor(10 * kSecond);
  EXPECT_EQ(camera.cores_used | batch.cores_used, OnlyCore(0) | OnlyCore(2));
  EXPECT_EQ(device.most_in_flight(), 2);
  EXPECT_EQ(camera.late, 0);
  EXPECT_EQ(batch.refusal, absl::OkStatus());
  device.Rest(0);
  device.RunFor(kSecond);
  EXPECT_GT(device.Busy(1), 0);
  EXPECT_EQ(device.most_in_flight(), 2);
}

TEST(DeviceQueue, AdmitsStreamsByTheCoresThatDoNotRest) {
  FakeDevice device({.cores = 2});
  device.Rest(OnlyCore(0));
  device.AddStream(20 * kMs, kFrame);
  FakeClient& second = device.Add({kRealtime, 20 * kMs, 0, kFrame});
  EXPECT_TRUE(absl::IsResourceExhausted(device.Open(second)));
  device.Rest(0);
  EXPECT_EQ(device.Open(second), absl::OkStatus());
}

TEST(DeviceQueue, AClientDoesNotPayForTheHangOfACoreThatIsRested) {
  for (const bool is_rested : {false, true}) {
    DeviceQueue queue({.cores = 2});
    TimeAccount client(std::make_shared<TimeAccount>());
    MeasuredTime time;
    time.Record(kMs);
    DeviceJob job{.ticket = {&client, kNormal}, .time = &time};
    ASSERT_EQ(queue.Add(job, kSecond), absl::OkStatus());
    ASSERT_EQ(queue.Next(kSecond).job, &job);
    if (is_rested) queue.Rest(OnlyCore(job.core));
    queue.Finish(job, /*succeeded=*/false, 11 * kSecond);
    EXPECT_EQ(client.busy(kNormal), is_rested ? time.estimate() : 10 * kSecond);
  }
}

constexpr int64_t kTenMinutes = 600 * kSecond;

TEST(CoreHealth, BlamesANewModelOnceAndThenDoublesTheRestUntilARunSucceeds) {
  CoreHealth health(3, 3);
  EXPECT_EQ(health.OnHang(1, {}, 0), 0);
  EXPECT_EQ(health.NextChange(0), kNever);
  EXPECT_EQ(health.OnHang(1, {}, 0), 2 * kTenMinutes);
  EXPECT_EQ(health.Resting(2 * kTenMinutes - 1), OnlyCore(1));
  EXPECT_EQ(health.NextChange(0), 2 * kTenMinutes);
  int64_t now = 2 * kTenMinutes;
  for (const int64_t times : {4, 8, 16, 32, 64, 64}) {
    EXPECT_EQ(health.Resting(now), 0);
    EXPECT_EQ(health.OnHang(1, {}, now), times * kTenMinutes);
    now += times * kTenMinutes;
  }
  health.OnSuccess(1);
  EXPECT_EQ(health.OnHang(1, {.has_run = true}, now), kTenMinutes);
}

TEST(CoreHealth, KeepsOneCoreForEveryClass) {
  CoreHealth health(3, /*shared=*/2);
  for (const int core : {0, 1, 2}) health.OnHang(core, {.has_run = true}, 0);
  EXPECT_EQ(health.Resting(0), OnlyCore(0) | OnlyCore(2));
}

TEST(CoreHealth, TenantsOwnModelsTakeOneCoreAtMostFromTheOthers) {
  CoreHealth health(4, 4);
  for (const int core : {0, 1, 1, 2})
    health.OnHang(core, {.has_run = true, .is_a_tenants = true}, 0);
  EXPECT_EQ(health.Resting(0), OnlyCore(0));
}

TEST(DeviceQueue, KeepsRandomStreamsPunctualAndAnswersEveryone) {
  for (uint32_t seed = 1; seed <= 200; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const int cores = static_cast<int>(dice.Between(1, 4));
    const int cap = static_cast<int>(dice.Between(1, 4));
    FakeDevice device({cores, cap}, seed);
    const auto some_cores = [&] {
      return dice.OneIn(3) ? OnlyCore(static_cast<int>(dice.Between(0, cores - 1))) : kAnyCore;
    };
    std::vector<FakeClient*> streams;
    for (int64_t count = dice.Between(1, 3); count > 0; --count) {
      const int64_t period = kSecond / dice.Pick({10, 25, 30, 60});
      FakeClient& client =
          device.Add({kRealtime, dice.Between(kMs, period / 3), 0, period, some_cores()});
      if (device.Open(client).ok()) streams.push_back(&client);
      if (!client.streaming) client.send_at = kNever;
      device.RunFor(dice.Between(1, period));
    }
    std::vector<FakeClient*> others;
    for (int64_t count = dice.Between(1, 5); count > 0; --count) {
      others.push_back(&device.Add(
          {dice.Pick({kNormal, kBackground}), dice.Between(kMs, 60 * kMs), 2, 0, some_cores()}));
    }
    device.RunFor(8 * kSecond);
    for (const FakeClient* stream : streams) EXPECT_EQ(stream->late, 0);
    EXPECT_LE(device.most_in_flight(), cap);
    for (FakeClient* client : others) client->depth = 0;
    device.RunFor(3 * kSecond);
    for (const FakeClient* client : others) EXPECT_EQ(client->in_flight, 0);
  }
}

}  // namespace
}  // namespace nnmux::testing
