#pragma once

#include <memory>
#include <vector>

#include "daemon/workers/remote_model.h"

namespace nnmux {

// The buffers that a worker keeps mapped for one execution's next runs, oldest first.
using Leases = std::vector<std::shared_ptr<const Lease>>;

// Where the tensors of one lane's run lie, as its worker sees them. Those in shareable buffers are
// used where they are; the others pass through a staging buffer, which also holds the RunBlock.
// For one thread.
class RunMemory {
 public:
  // Charges the request for its working memory, and fills the block.
  absl::Status Prepare(WorkerProcess& process, const RemotePlan& plan, Request& request,
                       Leases& leases);
  worker::RunBlock& block() const {
    return *reinterpret_cast<worker::RunBlock*>(staging_.buffer->bytes().data());
  }
  uint64_t block_number() const { return staging_.lease->number; }

  // Grants what the worker asks, or notes why not. Fails for a malformed question.
  absl::Status Answer(const worker::Question& question);
  // Takes the outputs, shapes and profile of a run that the worker says has ended with `status`,
  // which this may reword. Fails if they are malformed.
  absl::Status Collect(absl::Status& status);
  // After each run.
  void Clear();

  size_t staging_bytes() const { return staging_.buffer ? staging_.buffer->bytes().size() : 0; }
  void DropStaging() { staging_ = {}; }

 private:
  struct Shared {
    std::shared_ptr<const Buffer> buffer;
    std::shared_ptr<const Lease> lease;
  };
  // The daemon's own copy of a RunPort.
  struct Port {
    worker::Place place;
    const std::byte* staged = nullptr;
  };

  // With no buffer in it, if the bytes have to be staged.
  absl::StatusOr<worker::Place> Share(const std::byte* data, size_t bytes, bool writable);
  absl::Status PlacePorts();
  absl::Status Reserve(size_t in_worker, size_t staged);
  absl::StatusOr<Shared> NewShared(size_t bytes);
  // For an output that has grown, or the profile.
  absl::StatusOr<Port> StageLate(size_t bytes);
  absl::StatusOr<worker::Place> Grow(size_t output, size_t bytes);
  absl::Status TakeShape(size_t output);
  absl::Status TakeProfile();

  Shared staging_;
  std::vector<Shared> late_;
  std::vector<Port> ports_;
  Port profile_;

  WorkerProcess* process_ = nullptr;
  const RemotePlan* plan_ = nullptr;
  Request* request_ = nullptr;
  Leases* leases_ = nullptr;
  size_t bytes_in_worker_ = 0;
  size_t bytes_staged_ = 0;
  absl::Status refusal_;
};

}  // namespace nnmux
