#pragma once

#include <memory>

#include "backends/backend.h"
#include "daemon/core/session.h"
#include "daemon/core/tenant.h"
#include "daemon/monitor/run_stats.h"
#include "daemon/scheduler/scheduler.h"

namespace nnmux {

class Core;

// On whose behalf work is done.
struct Requester {
  Charge NewCharge() const { return session ? session->NewCharge() : Charge(peer.tenant->limits); }
  const std::shared_ptr<TimeAccount>& cpu_time() const {
    return session ? session->cpu_time() : peer.tenant->sessionless_cpu_time;
  }

  Peer peer;
  std::shared_ptr<Session> session;  // Null for a call that has none.
};

// A request as the daemon runs it, whichever front door it came through: admitted, scheduled,
// charged for and counted. It can be launched again once its result has been given.
class Invocation : public Request {
 public:
  // Every request that a backend of the daemon is given is one.
  static Invocation& Of(Request& request) { return static_cast<Invocation&>(request); }

  // Ends the run early, and any later one. From any thread.
  void Cancel();

  const Requester& requester() const { return requester_; }

 protected:
  Invocation(Core& core, Requester requester, std::shared_ptr<const CompiledModel> model);
  ~Invocation() = default;

  // Never blocks. OnResult() follows, perhaps at once.
  void Launch(Execution& execution);
  // As Request::Complete(). It may destroy this.
  virtual void OnResult(absl::Status status, const RunRecord& record) = 0;

  Core& core() const { return core_; }
  const CompiledModel& model() const { return *model_; }
  // How much other work the daemon had at the launch.
  int others_at_launch() const { return others_at_launch_; }

 private:
  absl::Status ReserveWorkingMemory(size_t bytes) final;
  void Complete(absl::Status status) final;

  Core& core_;
  const Requester requester_;
  const std::shared_ptr<const CompiledModel> model_;
  Ticket ticket_;
  int64_t submitted_ns_ = 0;
  int others_at_launch_ = 0;
  Charge run_charge_;
  size_t working_bytes_ = 0;
};

}  // namespace nnmux
