#include "daemon/process.h"

#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "absl/synchronization/mutex.h"
#include "daemon/log.h"

namespace nnmux {
namespace {

// Returns the limit that now holds.
rlim_t RaiseToHardLimit(int resource) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(resource, &limit);
  return limit.rlim_max;
}

// CAP_IPC_LOCK lifts the limit, but not in every user namespace, so it is tried on empty addresses.
bool CanLockMoreThan(rlim_t limit) {
  if (limit == RLIM_INFINITY) return true;
  const size_t size = 2 * limit + (1 << 20);
  void* memory = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return false;
  const bool locked = mlock2(memory, size, MLOCK_ONFAULT) == 0;
  munmap(memory, size);
  return locked;
}

absl::Status LockMemory() {
  // The limit counts addresses, not pages. One client's huge empty buffer would use it up, and then
  // every other mapping would fail.
  if (!CanLockMoreThan(RaiseToHardLimit(RLIMIT_MEMLOCK))) {
    return absl::PermissionDeniedError("it needs CAP_IPC_LOCK or LimitMEMLOCK=infinity");
  }
  // The program is read in now. Of later mappings, only the pages that the daemon touches stay.
  if (mlockall(MCL_CURRENT) != 0 || mlockall(MCL_FUTURE | MCL_ONFAULT) != 0) {
    return ErrnoStatus("mlockall");
  }
  return absl::OkStatus();
}

// Every thread inherits the policy that the daemon was started with. Loading a model or parsing a
// message must not run ahead of realtime work.
void StayBelow(int realtime_priority) {
  sched_param parameters = {};
  sched_getparam(0, &parameters);
  if (realtime_priority == 0 || parameters.sched_priority < realtime_priority) return;
  Log(Severity::kWarning,
      Cat("started at real-time priority ", parameters.sched_priority,
          "; only realtime work will have one, cpu.realtime_priority = ", realtime_priority));
  parameters.sched_priority = 0;
  sched_setscheduler(0, SCHED_OTHER, &parameters);
}

// Threads get as much as `ulimit -s` says, but only 2 MiB if that is unlimited. Parsers recurse on
// clients' input: the metrics server takes over 2 MiB for a long Range header.
void GiveThreadsTheUsualStack() {
  constexpr size_t kUsualStack = size_t{8} << 20;
  pthread_attr_t attributes;
  if (pthread_getattr_default_np(&attributes) != 0) return;
  size_t size = 0;
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_setstacksize(&attributes, std::max(size, kUsualStack));
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// Each thread keeps freed blocks of up to 1 KiB to itself, where malloc_trim() cannot reach. They
// slowly add up to 235 KiB a thread, so the daemon would seem to leak; those of up to 256 bytes
// come to 15 KiB. glibc reads this setting only as a program starts, and removes it for one that
// has gained privileges. The daemon works without it, so a failure is ignored.
void RestartWithSmallThreadCaches(char** argv) {
  constexpr const char* kSettings = "GLIBC_TUNABLES";
  if (std::getenv(kSettings) != nullptr || getauxval(AT_SECURE) != 0) return;
  if (setenv(kSettings, "glibc.malloc.tcache_max=256", /*replace=*/1) != 0) return;
  // Not /proc/self/exe, which would rename the process to "exe".
  execv(reinterpret_cast<const char*>(getauxval(AT_EXECFN)),  // NOLINT(performance-no-int-to-ptr)
        argv);
}

}  // namespace

void SetUpProcess(const CpuConfig& config) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);  // Until there is something to reload.
  // Debian's Abseil keeps a graph of the order of all locks, which slows every gRPC call.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  RaiseToHardLimit(RLIMIT_NOFILE);  // Every buffer is an fd.
  RaiseToHardLimit(RLIMIT_RTPRIO);
  GiveThreadsTheUsualStack();
  StayBelow(config.realtime_priority);
  if (const absl::Status status = config.lock_memory ? LockMemory() : absl::OkStatus();
      !status.ok()) {
    Log(Severity::kWarning,
        Cat("cpu.lock_memory is set, but memory is not locked: ", status.message()));
  }
}

void SetUpHeap(char** argv) {
  RestartWithSmallThreadCaches(argv);
  // By default each of gRPC's threads gets a heap, whose top malloc_trim() cannot return and which
  // keeps up to 64 MiB once it has freed one large block.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
}

}  // namespace nnmux
