#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/core/chains.h"
#include "daemon/core/waiter.h"
#include "shm/dma_buf.h"
#include "shm/fault_guard.h"

namespace nnmux {

// What stands between one binding's runs and the device. A run waits here, with no thread or device
// of its own, for the run that it follows, for its sync_file, and for its dma-bufs' implicit
// fences, in that order. Its access to those dma-bufs begins and ends here, on the waiter's thread.
//
//   Arm -> Enter -> Owner::Proceed -> Leave -> Owner::Finish -> Disarm
//
// A run that fails at the gate goes from Enter() to Finish(), and one that never gets so far from
// Arm() to Disarm(). None of the calls blocks.
class Gate final : public Waitable, private Chains::Follower {
 public:
  // For a run that has no deadline. Far longer than any device takes over a frame.
  static constexpr int64_t kLongestWait = 5'000'000'000;

  class Owner {
   public:
    virtual std::shared_ptr<void> KeepAlive() = 0;
    virtual bool IsUnwanted() const = 0;
    // Hands the run to the device.
    virtual void Proceed() = 0;
    virtual void Finish(absl::Status status) = 0;

   protected:
    ~Owner() = default;
  };

  struct DmaBuf {
    int fd;
    CpuAccess access;
    const FaultGuard* guard;
  };

  // Each dma-buf appears once.
  Gate(Owner& owner, Chains& chains, std::shared_ptr<Waiter> waiter, std::vector<DmaBuf> dma_bufs)
      : owner_(owner),
        chains_(chains),
        waiter_(std::move(waiter)),
        dma_bufs_(std::move(dma_bufs)) {}

  // Allows ring::kFenced and ring::kChained, and returns the client's end of the socket for fences.
  // Only the event loop calls it.
  absl::StatusOr<UniqueFd> Open();
  bool is_open() const { return is_open_; }
  bool has_dma_bufs() const { return !dma_bufs_.empty(); }

  // When the entry is taken, before Chains::Begin() for it.
  void Arm(const ring::Submission& submission);
  // When it is the run's turn. `deadline` is on the steady clock, or kNever.
  void Enter(int64_t deadline);
  void Leave(absl::Status status);
  void Disarm();
  // Follows a change in Owner::IsUnwanted(). From any thread.
  void Interrupt() { waiter_->Wake(*this); }

 private:
  // In the last two, the run belongs to the waiter's thread.
  enum class Stage { kElsewhere, kFollowing, kAcquiring, kReleasing };

  Wait Step() override;
  std::shared_ptr<Waitable> Hold() override { return {owner_.KeepAlive(), this}; }
  bool OnLeaderEnded(absl::StatusCode code) override;
  void Proceed() override { owner_.Proceed(); }

  // With the lock held, once the leader has ended. Returns whether the run may proceed at once.
  bool PassOrWake();
  void SetStage(Stage stage);
  void ReceiveFences();
  absl::Status BeginAcquiring();
  // Nothing once the CPU has access to every buffer.
  absl::StatusOr<std::optional<Wait>> Acquire();
  absl::StatusOr<std::optional<Wait>> WaitFor(int fd, int16_t events);
  Wait Release();
  // Calls TryBeginCpuAccess() or TryEndCpuAccess(), but not for long.
  absl::StatusOr<bool> Sync(decltype(TryBeginCpuAccess)& call, const DmaBuf& buffer);

  Owner& owner_;
  Chains& chains_;
  const std::shared_ptr<Waiter> waiter_;
  const std::vector<DmaBuf> dma_bufs_;
  UniqueFd socket_;
  std::atomic<bool> is_open_ = false;
  std::atomic<bool> socket_has_news_ = false;

  InheritingMutex mutex_;
  Stage stage_ = Stage::kElsewhere;
  uint16_t flags_ = 0;
  uint32_t sequence_ = 0;
  int64_t deadline_ = kNever;
  bool leader_is_unknown_ = false;
  std::optional<absl::StatusCode> leader_code_;  // Nothing while it runs; OK if there is none.
  absl::Status status_;

  // The waiter's own.
  uint32_t received_sequence_ = 0;
  absl::StatusOr<UniqueFd> received_fence_ = UniqueFd();
  UniqueFd awaited_fence_;
  bool is_implicit_ = false;
  size_t accessed_ = 0;      // How many of the dma-bufs.
  int64_t gives_up_at_ = 0;  // 0 at the start of a stage.
  int64_t patience_ = 0;
};

}  // namespace nnmux
