#include "daemon/workers/quarantine.h"

#include <algorithm>
#include <mutex>
#include <set>

namespace nnmux {
namespace {

bool Covers(const Suspect& suspect, std::string_view model, std::string_view tenant) {
  return suspect.model == model && (suspect.tenant.empty() || suspect.tenant == tenant);
}

}  // namespace

void Quarantine::Blame(std::span<const Suspect> suspects, int64_t now) {
  std::set<Suspect> distinct(suspects.begin(), suspects.end());
  distinct.erase(Suspect{});
  const std::lock_guard lock(mutex_);
  Forget(now);
  for (const Suspect& suspect : distinct) {
    auto record = std::find_if(records_.begin(), records_.end(),
                               [&](const Record& each) { return each.suspect == suspect; });
    if (record == records_.end()) record = records_.insert(record, {suspect});
    if (distinct.size() == 1 || record->probation_runs > 0) ++record->strikes;
    if (distinct.size() > 1) record->probation_runs = kProbationRuns;
    record->last_fault = now;
  }
  is_empty_ = records_.empty();
}

absl::Status Quarantine::Check(std::string_view model, std::string_view tenant, int64_t now) const {
  if (is_empty_) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  for (const Record& record : records_) {
    if (Covers(record.suspect, model, tenant) && record.strikes >= kStrikes &&
        now - record.last_fault < kMemory) {
      return absl::FailedPreconditionError(
          Cat("the model is quarantined, as it has ended the worker ", kStrikes,
              " times; that lasts for an hour, or until the daemon's configuration is reloaded"));
    }
  }
  return absl::OkStatus();
}

bool Quarantine::IsOnProbation(std::string_view model, std::string_view tenant) const {
  if (is_empty_) return false;
  const std::lock_guard lock(mutex_);
  return std::any_of(records_.begin(), records_.end(), [&](const Record& record) {
    return record.probation_runs > 0 && Covers(record.suspect, model, tenant);
  });
}

void Quarantine::CountGoodRun(std::string_view model, std::string_view tenant) {
  if (is_empty_) return;
  const std::lock_guard lock(mutex_);
  for (Record& record : records_) {
    if (record.probation_runs > 0 && Covers(record.suspect, model, tenant)) --record.probation_runs;
  }
}

bool Quarantine::HasRecords(int64_t now) {
  const std::lock_guard lock(mutex_);
  Forget(now);
  return !is_empty_;
}

void Quarantine::Forgive() {
  const std::lock_guard lock(mutex_);
  records_.clear();
  is_empty_ = true;
}

void Quarantine::Forget(int64_t now) {
  std::erase_if(records_, [&](const Record& record) { return now - record.last_fault >= kMemory; });
  is_empty_ = records_.empty();
}

}  // namespace nnmux
