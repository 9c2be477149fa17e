#include "shm/fault_guard.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <functional>
#include <mutex>
#include <utility>

namespace nnmux {

// The handler walks these with no lock, so they are used again but never freed.
struct FaultGuard::Range {
  std::atomic<uint64_t> version = 0;  // Odd while it is in use. The bounds change only while not.
  std::atomic<std::byte*> begin = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> faulted = false;
  Range* next = nullptr;
  Range* next_unused = nullptr;
};

namespace {

using Range = FaultGuard::Range;

std::atomic<Range*> all_ranges = nullptr;
std::mutex ranges_mutex;
Range* unused_ranges = nullptr;
struct sigaction earlier_action = {};

bool Replace(const std::byte* address) {
  for (Range* range = all_ranges; range != nullptr; range = range->next) {
    const uint64_t version = range->version;
    std::byte* const begin = range->begin;
    const size_t size = range->size;
    if (version % 2 == 0 || version != range->version) continue;
    if (std::less()(address, begin) || !std::less()(address, begin + size)) continue;
    range->faulted = true;
    return mmap(begin, size, PROT_READ | PROT_WRITE,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
  }
  return false;
}

void OnBusError(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const int callers_errno = errno;
  const bool is_fault = info->si_code > 0;
  if (!is_fault || !Replace(static_cast<const std::byte*>(info->si_addr))) {
    sigaction(SIGBUS, &earlier_action, nullptr);
    if (!is_fault) raise(SIGBUS);  // A fault comes again by itself.
  }
  errno = callers_errno;
}

Range& TakeRange() {
  const std::lock_guard lock(ranges_mutex);
  if (unused_ranges != nullptr) return *std::exchange(unused_ranges, unused_ranges->next_unused);
  if (all_ranges == nullptr) {
    struct sigaction action = {};
    action.sa_sigaction = OnBusError;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlier_action);
  }
  all_ranges = new Range{.next = all_ranges};
  return *all_ranges;
}

}  // namespace

FaultGuard::FaultGuard(std::span<std::byte> mapping) : range_(TakeRange()) {
  range_.faulted = false;
  range_.begin = mapping.data();
  range_.size = mapping.size();
  ++range_.version;
}

FaultGuard::~FaultGuard() {
  ++range_.version;
  const std::lock_guard lock(ranges_mutex);
  range_.next_unused = std::exchange(unused_ranges, &range_);
}

bool FaultGuard::has_faulted() const { return range_.faulted; }

}  // namespace nnmux
