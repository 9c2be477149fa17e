#include "graph/growth.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "graph/growth_sponsor.h"

namespace nnmux {
namespace {

thread_local GrowthLimit* in_force = nullptr;
thread_local GrowthSponsor* sponsor = nullptr;

}  // namespace

GrowthSponsor::GrowthSponsor() : outer_(std::exchange(sponsor, this)) {}

GrowthSponsor::~GrowthSponsor() { sponsor = outer_; }

GrowthLimit::GrowthLimit(size_t allowance) : allowance_(static_cast<int64_t>(allowance)) {
  if (in_force == nullptr) in_force = this;
}

GrowthLimit::~GrowthLimit() {
  if (in_force == this) in_force = nullptr;
}

void GrowthLimit::AllowFor(size_t file_bytes) {
  if (in_force != nullptr)
    in_force->allowance_ += static_cast<int64_t>(kPerLoadedByte * file_bytes);
}

void GrowthLimit::Count(size_t bytes) {
  if (in_force != nullptr) in_force->grown_ += static_cast<int64_t>(bytes);
  Spend(bytes);
}

void GrowthLimit::Discount(size_t bytes) {
  if (in_force != nullptr) in_force->grown_ -= static_cast<int64_t>(bytes);
}

void GrowthLimit::Spend(size_t nanoseconds) {
  if (in_force != nullptr) in_force->spent_ += static_cast<int64_t>(nanoseconds);
}

int64_t GrowthLimit::grown() { return in_force != nullptr ? in_force->grown_ : 0; }

absl::Status GrowthLimit::Check(size_t more) {
  if (in_force == nullptr) return absl::OkStatus();
  if (std::cmp_greater(more, in_force->allowance_ - grown())) {
    return OverLimit("nodes, constants, packed weights and tables grow by more than ",
                     in_force->allowance_ >> 20, " MiB, the limit for a model of this size");
  }
  if (const int64_t allowed = kNanosecondsPerByte * in_force->allowance_;
      in_force->spent_ > allowed) {
    return OverLimit("expanding and rewriting the graph takes more than ", allowed / 1'000'000,
                     " ms of work, the limit for a model of this size");
  }
  if (sponsor == nullptr) return absl::OkStatus();
  return sponsor->Cover(std::max<int64_t>(grown(), 0) + more,
                        std::max<int64_t>(in_force->allowance_ - static_cast<int64_t>(kBase), 0));
}

bool GrowthLimit::HasSpare(size_t bytes) {
  return in_force == nullptr ||
         (std::cmp_less_equal(bytes, in_force->allowance_ / 2 - grown()) && HasSpareTime(bytes));
}

bool GrowthLimit::HasSpareTime(size_t nanoseconds) {
  return in_force == nullptr ||
         std::cmp_less_equal(nanoseconds,
                             kNanosecondsPerByte * in_force->allowance_ / 2 - in_force->spent_);
}

absl::Status CheckDecidingBytes(size_t bytes) {
  // Shapes, axes and conditions are a few numbers each.
  constexpr size_t kMost = size_t{1} << 20;
  if (bytes <= kMost) return absl::OkStatus();
  return OverLimit("it decides a shape and has ", bytes, " bytes, over the limit of ", kMost);
}

}  // namespace nnmux
