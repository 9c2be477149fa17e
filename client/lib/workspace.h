#pragma once

#include <list>
#include <memory>
#include <vector>

#include "client/lib/binding.h"

namespace nnmux::client {

// What one call of nnmux_infer() needs: a buffer that grows to fit, and bindings over it for the
// input shapes seen lately. One thread uses it at a time.
class Workspace {
 public:
  // `stream` may be null.
  Workspace(std::shared_ptr<RemoteModel> model, std::shared_ptr<RemoteStream> stream)
      : model_(std::move(model)), stream_(std::move(stream)) {}

  absl::StatusOr<Answer> Infer(const Inputs& inputs, nnmux_priority priority, int64_t deadline_ns);

 private:
  // Where the tensors lie for one set of input shapes, in one class.
  struct Placement {
    std::vector<TensorSpec> inputs;
    nnmux_priority priority;
    std::vector<size_t> sizes;    // The inputs' and then the outputs'.
    std::vector<size_t> offsets;  // Likewise.
    std::unique_ptr<Binding> binding;
  };

  absl::StatusOr<Answer> Attempt(const Inputs& inputs, nnmux_priority priority,
                                 int64_t deadline_ns);
  absl::StatusOr<Placement*> FindOrPlan(const std::vector<TensorSpec>& inputs,
                                        nnmux_priority priority);
  absl::Status LayOut(Placement& placement);
  absl::Status Bind(Placement& placement);
  // After a run whose outputs did not fit. Returns whether that changed anything.
  static bool MakeRoom(Placement& placement);
  absl::StatusOr<std::vector<Output>> CopyOutputs(const Placement& placement) const;

  const std::shared_ptr<RemoteModel> model_;
  const std::shared_ptr<RemoteStream> stream_;
  std::shared_ptr<SharedBuffer> buffer_;
  std::list<Placement> placements_;  // The last used comes first.
};

}  // namespace nnmux::client
