#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "daemon/core/arguments.h"
#include "daemon/core/gate.h"
#include "daemon/core/invocation.h"
#include "daemon/core/session.h"
#include "exec/inheriting_mutex.h"

namespace nnmux {

// A tensor's place in a buffer, as a client states it. Nothing in it has been checked.
struct RegionArgument {
  Argument tensor;
  Handle buffer = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
};

std::vector<Argument> TensorsOf(std::span<const RegionArgument> regions);

// A plan tied to a client's buffers: a request that is built once, and run for each ring entry.
// It keeps its target, its buffers and the ring alive, and itself while it runs. Thread-safe.
class Binding final : public Invocation,
                      private Gate::Owner,
                      public std::enable_shared_from_this<Binding> {
 public:
  static constexpr char kKind[] = "binding";

  // Takes as long as planning, and measuring for a periodic stream. The session must have a ring.
  static absl::StatusOr<std::unique_ptr<Binding>> Create(std::shared_ptr<Session> session,
                                                         Target target,
                                                         std::span<const RegionArgument> inputs,
                                                         std::span<const RegionArgument> outputs,
                                                         Core& core);

  // Starts a run, whose result goes to the submission's slot. Fails, having done nothing,
  // if one is in progress or the submission needs a gate that is not open. `core_may_be_free` says
  // that the client may spin unless others are running.
  absl::Status Run(const ring::Submission& submission, bool core_may_be_free);

  std::shared_ptr<const Buffer> BufferAt(const std::byte* address) const override;

  // Stops the run of that number, even if it has yet to be taken from the ring, and no other.
  void Cancel(uint32_t sequence);
  // Stops the current run, and any later one.
  void Close();

  // Returns the client's end of the socket that ring::kNotify signals. Only the event loop calls
  // it.
  absl::StatusOr<UniqueFd> OpenNotifier();
  // The same for the socket on which fences come.
  absl::StatusOr<UniqueFd> OpenGate(const TenantWaiters& waiters);

 private:
  Binding(Charge charge, std::shared_ptr<Session> session, Target target, Core& core);

  absl::Status Place(std::span<const RegionArgument> input_regions,
                     std::span<const RegionArgument> output_regions);
  absl::Status MakeGate(const TenantWaiters& waiters, std::vector<Gate::DmaBuf> dma_bufs);
  void InterruptGate();
  void Start() override;
  void OnExecuted(absl::Status status) override;
  void OnDropped() override { InterruptGate(); }
  std::shared_ptr<void> KeepAlive() override { return shared_from_this(); }
  bool IsUnwanted() const override { return cancelled; }
  void Proceed() override { Execute(); }
  void Finish(absl::Status status) override { Conclude(std::move(status)); }
  absl::Status Review(absl::Status status) override;
  void OnResult(absl::Status status, const RunRecord& run) override;
  // Names the first output whose shape needs more than its room, if one does.
  absl::Status CheckOutputRoom() const;

  Charge charge_;
  const std::shared_ptr<Session> session_;
  std::vector<std::shared_ptr<const HeldBuffer>> buffers_;
  std::vector<size_t> data_dependent_outputs_;
  UniqueFd notifier_;
  std::atomic<bool> has_notifier_ = false;
  // Only a binding that has dma-bufs, or whose client has asked, has a gate.
  std::unique_ptr<Gate> gate_;
  std::atomic<bool> has_gate_ = false;

  // Held to begin a run and to cancel one, so that a late cancellation cannot hit the next.
  InheritingMutex mutex_;
  bool closed_ = false;
  uint32_t sequence_ = 0;
  std::optional<uint32_t> cancelled_in_ring_;

  // Whoever sets `running_` owns the request and the fields after it.
  std::atomic<bool> running_ = false;
  std::shared_ptr<Binding> self_;
  ring::Submission submission_;
  bool is_gated_ = false;
  bool core_may_be_free_ = false;
};

}  // namespace nnmux
