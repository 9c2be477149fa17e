#include "daemon/core/core.h"

#include <sched.h>

#include "backends/cpu/cpu_backend.h"
#include "exec/spinner.h"

namespace nnmux {

int AvailableCores() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
  return std::max<int>(std::thread::hardware_concurrency(), 1);
}

absl::StatusOr<std::unique_ptr<Core>> Core::Create(int threads) {
  auto inbox = std::make_unique<RingInbox>(AvailableCores() - threads);
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Pool> pool,
                         Pool::Create(threads, MakeArrivalOrderPolicy(), inbox.get()));
  return std::unique_ptr<Core>(new Core(std::move(inbox), std::move(pool)));
}

Core::Core(std::unique_ptr<RingInbox> rings, std::unique_ptr<Pool> threads)
    : started_ns(SteadyNanoseconds()),
      inbox(std::move(rings)),
      pool(std::move(threads)),
      cpu(MakeCpuBackend(*pool)) {}

}  // namespace nnmux
