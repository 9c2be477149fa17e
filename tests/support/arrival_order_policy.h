#pragma once

#include <algorithm>
#include <vector>

#include "exec/pool.h"

namespace nnmux::testing {

// The simplest policy, for tests of the layers below the scheduler.
class ArrivalOrderPolicy : public Policy {
 public:
  void Add(Job& job, int64_t /*now*/) override { jobs_.push_back(&job); }
  void Remove(Job& job) override { std::erase(jobs_, &job); }
  Answer Pick(const Question& question) override {
    const auto found = std::find_if(jobs_.begin(), jobs_.end(), [&](const Job* job) {
      return job->priority == question.priority &&
             (job->started() ? job->HasUnclaimedTasks() : question.may_start);
    });
    return {found != jobs_.end() ? *found : nullptr};
  }

 private:
  std::vector<Job*> jobs_;
};

inline std::unique_ptr<Pool> MakePool(int threads, Inbox* inbox = nullptr) {
  return Pool::Create({threads}, std::make_unique<ArrivalOrderPolicy>(), inbox).value();
}

}  // namespace nnmux::testing
