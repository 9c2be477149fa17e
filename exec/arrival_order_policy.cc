#include <algorithm>
#include <vector>

#include "exec/pool.h"

namespace nnmux {
namespace {

class ArrivalOrderPolicy final : public Policy {
 public:
  void Add(Job& job) override { jobs_.push_back(&job); }
  void Remove(Job& job) override { jobs_.erase(std::find(jobs_.begin(), jobs_.end(), &job)); }

  // Sharing a job costs synchronisation and cache misses, so a thread helps only when it cannot
  // have a job to itself.
  Job* Pick(bool may_start) override {
    Job* to_help = nullptr;
    for (Job* job : jobs_) {
      // Jobs start in order, so none after this one has.
      if (!job->started()) return may_start ? job : to_help;
      if (!job->HasUnclaimedTasks()) continue;
      if (job->thread_count() == 0) return job;
      if (to_help == nullptr) to_help = job;
    }
    return to_help;
  }

 private:
  std::vector<Job*> jobs_;
};

}  // namespace

std::unique_ptr<Policy> MakeArrivalOrderPolicy() { return std::make_unique<ArrivalOrderPolicy>(); }

}  // namespace nnmux
