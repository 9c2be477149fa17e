#pragma once

#include <optional>

#include "daemon/core/quota.h"
#include "daemon/scheduler/scheduler.h"
#include "graph/growth_sponsor.h"

namespace nnmux {

// Charges a tenant, while it lives, for what this thread's load or plan makes beyond what is usual
// for the model's size. A tenant can have many at work, each within the limit for one.
class GrowthCharge final : public GrowthSponsor {
 public:
  enum Work { kLoad, kPlan };

  // `payer` is a client's account, or null for the daemon's own work.
  GrowthCharge(Work work, const TimeAccount* payer);

  absl::Status Cover(size_t bytes, size_t earned) override;

 private:
  const Work work_;
  std::optional<Charge> charge_;
  size_t covered_ = 0;
};

}  // namespace nnmux
