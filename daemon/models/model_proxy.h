#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "daemon/core/side_threads.h"
#include "daemon/models/model_version.h"

namespace nnmux {

// The executable that one load of a model gets. Its plans and executions hold the backend's own
// only through seats, so that the model can be suspended, woken or swapped beneath them.
//
// Locks are taken in this order: the proxy's, a version's, a seat's.
class ModelProxy final : public Executable, public std::enable_shared_from_this<ModelProxy> {
 public:
  ModelProxy(std::shared_ptr<ModelVersion> version, std::shared_ptr<ModelHistory> history,
             std::shared_ptr<TimeAccount> payer, ModelKeeper& keeper, SideThreads& side_threads)
      : history_(std::move(history)),
        payer_(std::move(payer)),
        keeper_(keeper),
        side_threads_(side_threads),
        version_(std::move(version)) {}

  // New shapes are planned on a side thread, and wake the model.
  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> input_shapes) const override;
  size_t weight_bytes() const override { return version()->weight_bytes(); }

  std::shared_ptr<ModelVersion> version() const;

  // Moves every plan to `next`, which `awake` came from; runs in progress end on the old version.
  // Returns false, having changed nothing, if a port or a plan's output shapes would differ. Takes
  // as long as planning.
  bool MoveTo(const std::shared_ptr<ModelVersion>& next, const Executable& awake);

 private:
  class ProxyPlan;
  class ProxyExecution;

  absl::StatusOr<std::shared_ptr<const PlanOutline>> Outline(
      ModelVersion& version, const std::vector<Shape>& input_shapes) const;

  const std::shared_ptr<ModelHistory> history_;
  const std::shared_ptr<TimeAccount> payer_;
  ModelKeeper& keeper_;
  SideThreads& side_threads_;

  mutable std::mutex mutex_;  // Guards each plan's seats too.
  std::shared_ptr<ModelVersion> version_;
  mutable std::set<const ProxyPlan*> plans_;
};

}  // namespace nnmux
