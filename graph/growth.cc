#include "graph/growth.h"

#include "base/status.h"

namespace nnmux {
namespace {

thread_local GrowthLimit* in_force = nullptr;

}  // namespace

GrowthLimit::GrowthLimit(size_t allowance) : allowance_(static_cast<int64_t>(allowance)) {
  if (in_force == nullptr) in_force = this;
}

GrowthLimit::~GrowthLimit() {
  if (in_force == this) in_force = nullptr;
}

void GrowthLimit::Count(size_t bytes) {
  if (in_force != nullptr) in_force->grown_ += static_cast<int64_t>(bytes);
}

void GrowthLimit::Discount(size_t bytes) {
  if (in_force != nullptr) in_force->grown_ -= static_cast<int64_t>(bytes);
}

int64_t GrowthLimit::grown() { return in_force != nullptr ? in_force->grown_ : 0; }

absl::Status GrowthLimit::Check() {
  if (in_force == nullptr || grown() <= in_force->allowance_) return absl::OkStatus();
  return OverLimit("constants, packed weights and tables grow by more than ",
                   in_force->allowance_ >> 20, " MiB, the limit for a model of this size");
}

bool GrowthLimit::HasSpare(size_t bytes) {
  return in_force == nullptr || grown() + static_cast<int64_t>(bytes) <= in_force->allowance_ / 2;
}

}  // namespace nnmux
