#pragma once

#include <mutex>

#include "backends/worker/program/objects.h"
#include "backends/worker/protocol.h"
#include "shm/ring.h"

namespace nnmux::worker {

// The thread that takes one lane's runs from their ring, and the request that the module sees. It
// lasts as long as the process.
class Lane final : private Request {
 public:
  Lane(const LaneSpec& spec, Objects& objects, std::unique_ptr<ring::Consumer> ring,
       UniqueFd doorbell);

  // Returns the thread's id.
  pid_t StartThread(size_t index);
  // The run may be yet to begin, or over. From any thread.
  void Cancel(uint32_t run);

 private:
  [[noreturn]] void Serve();
  ring::Submission AwaitRun();
  void Begin(const ring::Submission& run);
  // The second call publishes the result.
  void Leave();
  std::byte* AddressOf(const Place& place);
  // Returns the daemon's answer, if it grants what is asked.
  std::optional<Place> Ask(const Question& question);

  bool Grow(size_t output, size_t bytes) override;
  absl::Status ReserveWorkingMemory(size_t bytes) override;
  std::shared_ptr<const Buffer> BufferAt(const std::byte* address) const override;
  void MakeWay() override;
  void Complete(absl::Status status) override;

  const LaneSpec spec_;
  Objects& objects_;
  const std::unique_ptr<ring::Consumer> ring_;
  const UniqueFd doorbell_;
  bool back_to_back_ = false;

  mutable InheritingMutex mutex_;
  uint32_t run_ = 0;
  uint32_t cancelled_run_ = 0;
  std::vector<std::shared_ptr<const Buffer>> buffers_;  // The run's.

  InheritingMutex asking_;
  RunBlock* block_ = nullptr;
  std::atomic<size_t> working_bytes_ = 0;
  std::vector<StepReport> steps_;
  absl::Status status_;
  // Start() returning and Complete() being called, in either order.
  std::atomic<int> awaited_ = 0;
};

}  // namespace nnmux::worker
