// The gate against a mock of the kernel, for what no real driver can be made to do on cue. Eventfds
// stand in for dma-bufs and sync_files, and this program's ioctl() for theirs.
#include "daemon/core/gate.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/dma-buf.h>
#include <linux/sync_file.h>
#include <sys/eventfd.h>

#include <cstdarg>
#include <functional>
#include <mutex>

#include "daemon/core/loans.h"
#include "exec/spinner.h"
#include "shm/memfd.h"
#include "tests/daemon/process.h"

namespace {

std::function<int(int, unsigned long, void*)> mock_ioctl;  // NOLINT(google-runtime-int)

}  // namespace

extern "C" int ioctl(int fd, unsigned long request, ...) {  // NOLINT(google-runtime-int)
  va_list arguments;
  va_start(arguments, request);
  void* const argument = va_arg(arguments, void*);
  va_end(arguments);
  errno = ENOTTY;
  return mock_ioctl ? mock_ioctl(fd, request, argument) : -1;
}

namespace nnmux::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

UniqueFd Pollable(bool ready) { return UniqueFd(eventfd(ready ? 1 : 0, EFD_CLOEXEC)); }

// A run that needs no device, and a record of what befalls it.
class MockRun final : public Gate::Owner, public std::enable_shared_from_this<MockRun> {
 public:
  std::shared_ptr<void> KeepAlive() override { return shared_from_this(); }
  bool IsUnwanted() const override { return unwanted; }
  void Proceed() override {
    Note("run");
    gate->Leave(absl::OkStatus());
  }
  void Finish(absl::Status status) override {
    gate->Disarm();
    result_ = std::move(status);
    finished = true;
  }

  void Start(int64_t deadline = kNever) {
    gate->Arm({});
    gate->Enter(deadline);
  }
  absl::Status Result() {
    return Eventually([&] { return finished.load(); }) ? result_ : absl::UnknownError("no result");
  }
  void Note(std::string event) {
    const std::lock_guard lock(mutex_);
    events_.push_back(std::move(event));
  }
  std::vector<std::string> Events() {
    const std::lock_guard lock(mutex_);
    return events_;
  }

  std::optional<Gate> gate;
  std::atomic<bool> unwanted = false;
  std::atomic<bool> finished = false;

 private:
  absl::Status result_;
  std::mutex mutex_;
  std::vector<std::string> events_;
};

class GateTest : public ::testing::Test {
 protected:
  GateTest() {
    mock_ioctl = [this](int fd, auto request, void* argument) {
      if (request == DMA_BUF_IOCTL_SYNC)
        return Sync(fd, static_cast<dma_buf_sync*>(argument)->flags);
      if (!exported_fence_.valid()) return -1;  // As before Linux 6.0.
      if (request == DMA_BUF_IOCTL_EXPORT_SYNC_FILE) {
        static_cast<dma_buf_export_sync_file*>(argument)->fd = dup(exported_fence_.get());
      } else {
        static_cast<sync_file_info*>(argument)->status = -EIO;
      }
      return 0;
    };
    EXPECT_EQ(ftruncate(file_.get(), 4096), 0);
  }
  ~GateTest() override {
    waiter_->Stop();
    mock_ioctl = nullptr;
  }

  std::shared_ptr<MockRun> NewRun(const UniqueFd& input) {
    auto run = std::make_shared<MockRun>();
    run->gate.emplace(*run, chains_, waiter_,
                      std::vector<Gate::DmaBuf>{{output_.get(), CpuAccess::kReadWrite, &guard_},
                                                {input.get(), CpuAccess::kRead, &guard_}});
    return run;
  }

  int Sync(int fd, uint64_t flags) {
    const bool ends = (flags & DMA_BUF_SYNC_END) != 0;
    if (fd == input_.get() && !ends && has_late_fence_) {
      ++sleeps_;
      return pause();
    }
    run_->Note(Cat(ends ? "end" : "begin", (flags & DMA_BUF_SYNC_WRITE) != 0 ? " write" : " read"));
    return 0;
  }

  const UniqueFd input_ = Pollable(false);
  const UniqueFd output_ = Pollable(true);
  UniqueFd exported_fence_;
  std::atomic<bool> has_late_fence_ = false;
  std::atomic<int> sleeps_ = 0;
  const UniqueFd file_ = CreateMemfd("pages").value();
  const Mapping mapping_ = Mapping::Create(file_.get(), 4096, Mapping::Access::kShare).value();
  const FaultGuard guard_{mapping_.bytes()};
  Chains chains_;
  const std::shared_ptr<Waiter> waiter_ = Waiter::Start(0).value();
  const std::shared_ptr<MockRun> run_ = NewRun(input_);
};

TEST_F(GateTest, BracketsTheRunOnceTheBuffersAreReady) {
  run_->Start();
  ASSERT_TRUE(Eventually([&] { return !run_->Events().empty(); }));
  EXPECT_THAT(run_->Events(), ElementsAre("begin write"));
  eventfd_write(input_.get(), 1);
  EXPECT_EQ(run_->Result(), absl::OkStatus());
  EXPECT_THAT(run_->Events(),
              ElementsAre("begin write", "begin read", "run", "end read", "end write"));
}

TEST_F(GateTest, AFenceThatSignalsWithAnErrorFailsTheRun) {
  exported_fence_ = Pollable(true);
  run_->Start();
  EXPECT_EQ(run_->Result(),
            absl::FailedPreconditionError("a fence signalled with an error: Input/output error"));
  EXPECT_THAT(run_->Events(), ElementsAre("begin write", "end write"));
}

TEST_F(GateTest, AFenceAttachedAfterTheLookHoldsUpNoOtherRun) {
  eventfd_write(input_.get(), 1);
  has_late_fence_ = true;
  run_->Start();
  ASSERT_TRUE(Eventually([&] { return sleeps_ > 0; }));
  const auto other = NewRun(output_);
  other->Start();
  EXPECT_EQ(other->Result(), absl::OkStatus());
  EXPECT_FALSE(run_->finished);
  has_late_fence_ = false;
  EXPECT_EQ(run_->Result(), absl::OkStatus());
}

TEST_F(GateTest, AnIoctlThatNeverReturnsFailsAtTheDeadline) {
  eventfd_write(input_.get(), 1);
  has_late_fence_ = true;
  run_->Start(SteadyNanoseconds() + 20'000'000);
  EXPECT_TRUE(absl::IsDeadlineExceeded(run_->Result()));
  EXPECT_THAT(run_->Events(), ElementsAre("begin write", "end write"));
}

TEST_F(GateTest, ACancelledRunIsLetGo) {
  run_->Start();
  run_->unwanted = true;
  run_->gate->Interrupt();
  EXPECT_TRUE(absl::IsCancelled(run_->Result()));
  EXPECT_TRUE(Eventually([&] { return run_.use_count() == 1; }));
}

TEST_F(GateTest, ARunOnAMappingThatHasFaultedFails) {
  ASSERT_EQ(ftruncate(file_.get(), 0), 0);
  reinterpret_cast<volatile char&>(mapping_.bytes()[0]) = 1;
  eventfd_write(input_.get(), 1);
  run_->Start();
  EXPECT_THAT(run_->Result().ToString(), HasSubstr("SIGBUS"));
}

TEST(Loans, CountAFileForAsLongAsAnyoneHoldsIt) {
  Loans loans;
  UniqueFd ours = Pollable(false);
  UniqueFd theirs(fcntl(ours.get(), F_DUPFD_CLOEXEC, 0));
  ASSERT_EQ(loans.Record("a", ours.get(), 60), absl::OkStatus());
  ours.Reset();
  EXPECT_EQ(loans.Reserve("a", 40, 100).status(), absl::OkStatus());
  EXPECT_TRUE(absl::IsResourceExhausted(loans.Reserve("a", 41, 100).status()));
  EXPECT_EQ(loans.Reserve("b", 100, 100).status(), absl::OkStatus());
  theirs.Reset();
  EXPECT_EQ(loans.Reserve("a", 100, 100).status(), absl::OkStatus());
}

TEST(Loans, CountBuffersThatAreStillBeingAllocated) {
  Loans loans;
  Loans::Reservation first = loans.Reserve("a", 60, 100).value();
  EXPECT_TRUE(absl::IsResourceExhausted(loans.Reserve("a", 41, 100).status()));
  EXPECT_EQ(loans.Reserve("b", 100, 100).status(), absl::OkStatus());
  first.reset();
  EXPECT_EQ(loans.Reserve("a", 100, 100).status(), absl::OkStatus());
}

}  // namespace
}  // namespace nnmux::testing
