#include "daemon/monitor/ledger.h"

#include <gmock/gmock.h>

#include <thread>

namespace nnmux {
namespace {

constexpr int64_t kMicrosecond = 1000;

RunRecord Record(int64_t wait_ns, int64_t compute_ns) {
  RunRecord record;
  record.submitted_ns = 1;
  record.finished_ns = 1 + wait_ns + compute_ns;
  record.compute_ns = compute_ns;
  return record;
}

class LedgerTest : public ::testing::Test {
 protected:
  Meter Open(const std::string& tenant, const std::string& model, bool named = false) {
    const Source source = {.tenant = tenant,
                           .client = 1,
                           .model_id = model,
                           .model = model,
                           .model_is_named = named,
                           .device = "cpu"};
    return {ledger_.Open(source, life_, life_), recorders_};
  }

  void RunOn(Meter& meter, const RunRecord& record = Record(1, 1)) {
    meter.OnSubmitted(++requests_, record.priority, record.submitted_ns);
    meter.OnFinished(record);
  }

  void RunOnce(const std::string& tenant, const std::string& model, bool named = false) {
    Meter meter = Open(tenant, model, named);
    RunOn(meter);
  }

  // By the labels of the tenant and the model.
  std::map<std::pair<std::string, std::string>, int64_t> Runs() {
    std::map<std::pair<std::string, std::string>, int64_t> runs;
    for (const auto& [tenant, book] : ledger_.Read(std::nullopt)) {
      for (const auto& [series, usage] : book.series) {
        runs[{book.label, series.model}] += usage.counts.runs();
      }
    }
    return runs;
  }

  std::shared_ptr<int> life_ = std::make_shared<int>();
  Recorders recorders_;
  Ledger ledger_;
  std::atomic<uint64_t> requests_ = 0;
};

TEST_F(LedgerTest, KeepsWaitingApartFromRunningAndDropsOutOfBoth) {
  Meter meter = Open("a", "m");
  RunOn(meter, Record(10 * kMicrosecond, 30 * kMicrosecond));
  RunRecord dropped = Record(500 * kMicrosecond, 0);
  dropped.code = absl::StatusCode::kAborted;
  dropped.dropped = true;
  RunOn(meter, dropped);

  const Counts counts = ledger_.Read("a").at("a").clients.at(1).usage.counts;
  EXPECT_EQ(counts.runs(), 1);
  EXPECT_EQ(counts.ended(Outcome::kDropped), 1);
  EXPECT_EQ(counts.errors(), 0);
  EXPECT_EQ(counts.wait.sum_ns.get(), 10 * kMicrosecond);
  EXPECT_EQ(counts.compute.sum_ns.get(), 30 * kMicrosecond);
  EXPECT_EQ(counts.wait.buckets[0].get(), 1);  // A bound belongs to its own bucket.
  EXPECT_EQ(counts.compute.buckets[2].get(), 1);
}

TEST_F(LedgerTest, ARequestIsQueuedUntilItHasDeviceTime) {
  Meter meter = Open("a", "m");
  const auto usage = [&] { return ledger_.Read("a").at("a").models.at("m").usage; };
  meter.OnSubmitted(1, Priority::kBackground, 7);
  EXPECT_EQ(usage().queued, 1);
  EXPECT_EQ(usage().oldest_submitted_ns, 7);
  meter.OnSlice(0, 10, 25);
  EXPECT_EQ(usage().queued, 0);
  EXPECT_EQ(usage().running, 1);
  EXPECT_EQ(usage().counts.device_ns.get(), 15);
  EXPECT_EQ(ledger_.Unfinished().size(), 1);
}

TEST_F(LedgerTest, TenantsPastTheCapShareALabelAndLeaveTheirCountsBehind) {
  for (size_t tenant = 0; tenant < Ledger::kMostTenantLabels + 100; ++tenant) {
    RunOnce(Cat("uid:", tenant), "m");
  }
  const auto while_connected = Runs();
  EXPECT_EQ(while_connected.size(), Ledger::kMostTenantLabels + 1);
  EXPECT_EQ(while_connected.at({"(other)", "(uploaded)"}), 100);
  life_.reset();
  EXPECT_EQ(Runs(), while_connected);
  const auto books = ledger_.Read(std::nullopt);
  EXPECT_EQ(books.size(), Ledger::kMostTenantLabels + 1);
  EXPECT_TRUE(books.at("uid:0").clients.empty());
}

TEST_F(LedgerTest, ModelsTakeBoundedRoom) {
  for (int model = 0; model < 1000; ++model) {
    RunOnce("a", Cat("upload", model));
    RunOnce("a", Cat("name", model), /*named=*/true);
  }
  const auto runs = Runs();
  EXPECT_EQ(runs.size(), Ledger::kMostModelLabels + 2);
  EXPECT_EQ(runs.at({"a", "(uploaded)"}), 1000);
  EXPECT_EQ(runs.at({"a", "(other)"}), 1000 - Ledger::kMostModelLabels);
  const TenantBook book = ledger_.Read("a").at("a");
  EXPECT_EQ(book.models.size(), 256);
  EXPECT_TRUE(book.models.contains("upload999"));
}

TEST_F(LedgerTest, TotalsNeverFallWhileMetersComeAndGo) {
  constexpr int kMeters = 2000;
  std::atomic<int> writers = 2;
  const auto write = [&] {
    for (int meter = 0; meter < kMeters; ++meter) RunOnce("a", "m");
    --writers;
  };
  const std::jthread first(write);
  const std::jthread second(write);
  int64_t before = 0;
  for (bool last = false; !last;) {
    last = writers == 0;
    const int64_t now = Runs()[{"a", "(uploaded)"}];
    ASSERT_GE(now, before);
    before = now;
  }
  EXPECT_EQ(before, 2 * kMeters);
}

TEST_F(LedgerTest, RecordsOnlyWhileOnAndUpToItsCapacity) {
  Recorder& recorder = recorders_.for_tenants;
  Meter meter = Open("a", "m");
  RunOn(meter);
  ASSERT_TRUE(recorder.Start());
  EXPECT_FALSE(recorder.Start());
  RunOn(meter);
  EXPECT_FALSE(recorder.full());
  EXPECT_EQ(recorder.Stop().size(), 1);

  ASSERT_TRUE(recorder.Start());
  for (size_t run = 0; run < Recorder::kCapacity + 10; ++run) RunOn(meter);
  EXPECT_TRUE(recorder.full());
  EXPECT_EQ(recorder.Stop().size(), Recorder::kCapacity);
}

}  // namespace
}  // namespace nnmux
