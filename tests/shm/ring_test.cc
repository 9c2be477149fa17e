#include "shm/ring.h"

#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <thread>

// ThreadSanitizer knows memory by its address, and could not follow a hand-over from one mapping of
// a ring to another. So here both ends get the same mapping. There is one ring at a time.
namespace {
void* ring_memory = nullptr;
int ring_users = 0;
}  // namespace

extern "C" {
decltype(mmap) __real_mmap;
decltype(munmap) __real_munmap;

void* __wrap_mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) {
  if (ring_users++ == 0) ring_memory = __real_mmap(address, size, protection, flags, fd, offset);
  return ring_memory;
}

int __wrap_munmap(void* address, size_t size) {
  return --ring_users == 0 ? __real_munmap(address, size) : 0;
}
}

namespace nnmux::ring {
namespace {

using namespace std::chrono_literals;

class Ring : public ::testing::Test {
 protected:
  const std::unique_ptr<Consumer> daemon_ = Consumer::Create().value();
  const std::unique_ptr<Producer> client_ =
      Producer::Attach(UniqueFd(dup(daemon_->memory_fd())), UniqueFd(dup(daemon_->doorbell_fd())))
          .value();
  const std::unique_ptr<Buffer> memory_ = ImportBuffer(UniqueFd(dup(daemon_->memory_fd()))).value();
  Layout& layout_ = *reinterpret_cast<Layout*>(memory_->bytes().data());
};

TEST_F(Ring, KeepsOrderWhenFullAndAcrossLaps) {
  for (uint64_t lap = 0; lap < 3; ++lap) {
    EXPECT_TRUE(daemon_->IsEmpty());
    EXPECT_FALSE(daemon_->Pop().value());
    for (uint16_t slot = 0; slot < kSlots; ++slot) client_->Push({lap + 1, slot, kNotify});
    for (uint16_t slot = 0; slot < kSlots; ++slot) {
      ASSERT_FALSE(daemon_->IsEmpty());
      const Submission entry = daemon_->Pop().value().value();
      ASSERT_EQ(std::tuple(entry.binding, entry.slot, entry.flags),
                std::tuple(lap + 1, slot, kNotify));
    }
  }
}

TEST_F(Ring, RingsTheDoorbellOnlyIfNobodyPolls) {
  eventfd_t rings = 0;
  daemon_->SetPolling(true);
  EXPECT_TRUE(client_->Push({1, 0}));
  EXPECT_EQ(eventfd_read(daemon_->doorbell_fd(), &rings), -1);
  daemon_->SetPolling(false);
  EXPECT_FALSE(client_->Push({1, 1}));
  EXPECT_EQ(eventfd_read(daemon_->doorbell_fd(), &rings), 0);
}

TEST_F(Ring, CarriesErrorsAndShapes) {
  client_->Push({1, 5});
  EXPECT_FALSE(client_->Sleep(5, 1ms));
  Record& record = daemon_->BeginRecord(5, absl::OutOfRangeError("too small"));
  size_t at = 0;
  ASSERT_TRUE(record.PutShape(Shape{2, 3}, at));
  ASSERT_TRUE(record.PutShape(Shape{}, at));
  daemon_->Publish(5);

  ASSERT_TRUE(client_->IsDone(5));
  EXPECT_EQ(client_->record(5).ToStatus(), absl::OutOfRangeError("too small"));
  at = 0;
  EXPECT_EQ(ToString(client_->record(5).NextShape(at).value()), "[2,3]");
  EXPECT_EQ(ToString(client_->record(5).NextShape(at).value()), "[]");
  EXPECT_FALSE(client_->record(5).NextShape(at));
}

TEST_F(Ring, ShapesStayInsideTheirRecord) {
  Record& record = daemon_->BeginRecord(0, absl::OkStatus());
  size_t at = 0;
  while (record.PutShape(Shape(kMaxRank, -1), at)) {
  }
  EXPECT_LE(at, std::size(record.shapes));
  EXPECT_EQ(layout_.records[1].state, kDone);
}

TEST_F(Ring, RefusesDamagedEntries) {
  struct Case {
    uint32_t lap;
    uint16_t slot;
    uint16_t flags;
    bool valid;
  };
  const Case cases[] = {{1, 0, 0, true},           {1, kSlots - 1, kNotify, true},
                        {2, 0, 0, false},          {UINT32_MAX, 0, 0, false},
                        {1, kSlots, 0, false},     {1, kSlots + 1, 0, false},
                        {1, UINT16_MAX, 0, false}, {1, 0, 8, false},
                        {1, 0, UINT16_MAX, false}};
  Entry* entry = layout_.entries;
  for (const Case& given : cases) {
    entry->slot = given.slot;
    entry->flags = given.flags;
    entry++->lap = given.lap;
    EXPECT_EQ(daemon_->Pop().ok(), given.valid) << "case " << &given - cases;
  }
}

TEST_F(Ring, DeliversEachEntryOnceAmongManyThreads) {
  constexpr int kClients = 4;
  constexpr int kRuns = 2000;
  std::atomic<int> served = 0;
  std::vector<std::jthread> threads;
  for (uint16_t slot = 0; slot < kClients; ++slot) {
    threads.emplace_back([&, slot] {
      for (int run = 1; run <= kRuns; ++run) {
        client_->Push({static_cast<uint64_t>(run), slot});
        while (!client_->Sleep(slot, 1s)) {
        }
        EXPECT_EQ(client_->record(slot).finished_ns, run);
      }
    });
    threads.emplace_back([&] {
      while (served < kClients * kRuns) {
        const std::optional<Submission> entry = daemon_->Pop().value();
        if (!entry) {
          std::this_thread::sleep_for(10us);
          continue;
        }
        daemon_->BeginRecord(entry->slot, absl::OkStatus()).finished_ns = entry->binding;
        daemon_->Publish(entry->slot);
        ++served;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(served, kClients * kRuns);
  EXPECT_TRUE(daemon_->IsEmpty());
}

}  // namespace
}  // namespace nnmux::ring
