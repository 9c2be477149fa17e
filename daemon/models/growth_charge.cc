#include "daemon/models/growth_charge.h"

#include "graph/growth.h"

namespace nnmux {
namespace {

constexpr size_t kFreeBytes = size_t{32} << 20;
// A load holds the weights as imported and as folded, beside the packed ones that it will keep.
constexpr size_t kFreeCopiesOfFiles = 2;

}  // namespace

GrowthCharge::GrowthCharge(Work work, const TimeAccount* payer) : work_(work) {
  if (payer == nullptr || payer->tenant() == nullptr) return;
  if (const std::shared_ptr<Account>& limits = payer->tenant()->limits) charge_.emplace(limits);
}

absl::Status GrowthCharge::Cover(size_t bytes, size_t earned) {
  const bool is_load = work_ == kLoad;
  const size_t usual =
      kFreeBytes + (is_load ? earned / GrowthLimit::kPerLoadedByte * kFreeCopiesOfFiles : earned);
  if (!charge_ || bytes <= usual + covered_) return absl::OkStatus();
  const size_t more = bytes - usual - covered_;
  NNMUX_RETURN_IF_ERROR(
      WithContext(charge_->Add(is_load ? Resource::kModelBytes : Resource::kWorkingBytes, more),
                  "the constants, packed weights and tables that it makes"));
  covered_ += more;
  return absl::OkStatus();
}

}  // namespace nnmux
