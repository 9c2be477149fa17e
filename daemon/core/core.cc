#include "daemon/core/core.h"

#include <sched.h>

#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "daemon/config/machine.h"
#include "daemon/devices/stopwatch.h"
#include "daemon/models/growth_charge.h"
#include "daemon/scheduler/cpu_policy.h"
#include "exec/spinner.h"

namespace nnmux {

int AvailableCores() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
  return std::max<int>(std::thread::hardware_concurrency(), 1);
}

absl::StatusOr<std::unique_ptr<Core>> Core::Create(const CpuConfig& config) {
  const int threads = std::min(Machine::Inspect().Threads(config), Pool::kMaxThreads);
  auto monitor = std::make_unique<Monitor>();
  auto inbox = std::make_unique<RingInbox>(AvailableCores() - threads);
  NNMUX_ASSIGN_OR_RETURN(
      std::unique_ptr<Pool> pool,
      Pool::Create({threads, config.cores, config.realtime_priority},
                   std::make_unique<CpuPolicy>(threads, monitor.get()), inbox.get()));
  std::unique_ptr<Core> core(
      new Core(std::move(monitor), std::move(inbox), std::move(pool), config.realtime_priority));
  core->waiters.set_fifo_priority(config.realtime_priority);
  return core;
}

Core::Core(std::unique_ptr<Monitor> observer, std::unique_ptr<RingInbox> rings,
           std::unique_ptr<Pool> threads, int fifo_priority)
    : started_ns(SteadyNanoseconds()),
      monitor(std::move(observer)),
      inbox(std::move(rings)),
      pool(std::move(threads)),
      offload([this](Request& request, std::function<void()> plan) {
        if (PlanOnTimingThread(request, plan)) return;
        auto payer = static_cast<Ticket*>(request.owner)->client->shared_from_this();
        side_threads.Post(payer, [payer, plan = std::move(plan)] {
          const GrowthCharge charge(GrowthCharge::kPlan, payer.get());
          plan();
        });
      }),
      cpu(MakeCpuBackend(*pool, offload)),
      workers(pool->threads(), pool->has_fifo() ? fifo_priority : 0),
      cpu_admission(pool->threads()) {}

Core::~Core() { monitor->Stop(); }

void Core::ReviewRequests() {
  cpu->Review();
  workers.Review();
}

}  // namespace nnmux
