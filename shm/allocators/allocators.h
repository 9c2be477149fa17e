#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "shm/buffer.h"
#include "shm/channel.h"

namespace nnmux {

struct AllocatorReport {
  std::string_view name;
  // "used", "available", "unavailable", or "untried" for a DRM device that nothing has needed.
  std::string_view state;
  std::string device;
  std::string reason;  // Why it is not the one used.
  std::string fix;     // What would make it available.
};

// The machine's sources of dma-bufs, and memfds for where it has none. A device that cannot be
// opened is tried again at each use, so one may appear later. Thread-safe.
class Allocators {
 public:
  using Kind = channel::Allocator;

  explicit Allocators(std::string dev_folder = "/dev");

  // Chooses the heap, by its name in /dev/dma_heap, and opens the devices.
  void UseHeap(const std::string& name);

  // In order of preference.
  std::vector<AllocatorReport> Survey() const;

  // Zero-filled, and at least `size` bytes. Kind::kBest tries each source of dma-bufs in turn, and
  // gives a memfd only if there is none. Takes as long as writing the memory does.
  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(size_t size, Kind kind) const;

 private:
  struct Device {
    std::string path;
    std::shared_ptr<const UniqueFd> fd;  // Null unless it has given a buffer.
    bool was_opened = false;
    std::string fault;
    std::string fix;
  };

  // The first three kinds.
  static constexpr size_t kDevices = 3;

  // Tries to open it, unless that has been done.
  Device Open(size_t index) const;
  std::vector<std::string> PathsOf(size_t index) const;

  const std::string dev_folder_;
  mutable std::mutex mutex_;
  std::string heap_ = "system";
  mutable std::array<Device, kDevices> devices_;
};

}  // namespace nnmux
