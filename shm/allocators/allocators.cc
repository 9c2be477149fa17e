#include "shm/allocators/allocators.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "shm/allocators/exporters.h"
#include "shm/dma_buf.h"

namespace nnmux {
namespace {

struct Source {
  std::string_view name;
  absl::StatusOr<UniqueFd> (*exporter)(int, size_t);
  int open_mode;
  const char* if_missing;
};

// In the order of Allocators::Kind. Heaps and udmabuf give cached memory. Many DRM drivers map dumb
// buffers write-combined, which a CPU reads many times more slowly, so they come last.
constexpr Source kSources[] = {
    {"dma-heap", ExportFromHeap, O_RDONLY,
     "use a kernel with CONFIG_DMABUF_HEAPS_SYSTEM, or name another heap in buffers.dma_heap"},
    {"udmabuf", ExportFromUdmabuf, O_RDWR, "use a kernel with CONFIG_UDMABUF"},
    {"drm", ExportFromDrm, O_RDWR, "load a DRM driver, such as with `modprobe vgem`"},
};
constexpr size_t kHeap = 0;
constexpr size_t kDrm = 2;

size_t PageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

absl::StatusOr<std::unique_ptr<Buffer>> AllocateFrom(const Source& source, int device,
                                                     size_t size) {
  const size_t page = PageSize();
  if (size > SIZE_MAX - page) return OverLimit("no buffer can be so large");
  NNMUX_ASSIGN_OR_RETURN(
      UniqueFd fd, source.exporter(device, (std::max<size_t>(size, 1) + page - 1) / page * page));
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, ImportBuffer(std::move(fd)));
  if (!buffer->writable() || buffer->bytes().size() < size) {
    return Unsupported("the driver gave a buffer that is read-only or too small");
  }
  // Video memory and vendors' heaps can come with what their last user left.
  NNMUX_RETURN_IF_ERROR(BeginCpuAccess(buffer->fd(), CpuAccess::kWrite));
  std::memset(buffer->bytes().data(), 0, buffer->bytes().size());
  NNMUX_RETURN_IF_ERROR(EndCpuAccess(buffer->fd(), CpuAccess::kWrite));
  return buffer;
}

}  // namespace

Allocators::Allocators(std::string dev_folder) : dev_folder_(std::move(dev_folder)) {}

void Allocators::UseHeap(const std::string& name) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(heap_, name) != name) devices_[kHeap] = {};
  }
  Survey();
}

std::vector<std::string> Allocators::PathsOf(size_t index) const {
  if (index == kHeap) return {Cat(dev_folder_, "/dma_heap/", heap_)};
  if (index != kDrm) return {Cat(dev_folder_, "/udmabuf")};
  std::vector<std::string> cards;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(dev_folder_ + "/dri", error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with("card")) cards.push_back(entry->path());
  }
  std::sort(cards.begin(), cards.end());
  if (cards.empty()) cards.push_back(dev_folder_ + "/dri/card0");
  return cards;
}

Allocators::Device Allocators::Open(size_t index) const {
  const std::lock_guard lock(mutex_);
  Device& device = devices_[index];
  if (device.was_opened) return device;
  const Source& source = kSources[index];
  device = {};
  for (const std::string& path : PathsOf(index)) {
    UniqueFd fd(open(path.c_str(), source.open_mode | O_CLOEXEC));
    absl::Status status = fd.valid() ? absl::OkStatus() : ErrnoStatus(Printable(path));
    if (fd.valid()) {
      device.was_opened = true;
      if (index == kDrm) DropDrmMaster(fd.get());
      status = WithContext(AllocateFrom(source, fd.get(), 1).status(), Printable(path));
    }
    if (status.ok()) return device = {path, std::make_shared<UniqueFd>(std::move(fd)), true};
    if (device.path.empty()) device.path = path;
    device.fault += Cat(device.fault.empty() ? "" : "; ", status.message());
    if (fd.valid()) continue;
    if (absl::IsNotFound(status)) device.fix = source.if_missing;
    if (absl::IsPermissionDenied(status)) {
      device.fix = Cat("let the daemon's user (uid ", geteuid(), ") open ", Printable(path),
                       ": add it to the device's group, or give the device one with a udev rule");
    }
  }
  return device;
}

std::vector<AllocatorReport> Allocators::Survey() const {
  std::vector<AllocatorReport> reports;
  std::string_view used;
  const auto add_working = [&](std::string_view name, const std::string& path) {
    reports.push_back({name, used.empty() ? "used" : "available", path,
                       used.empty() ? "" : Cat(used, " is preferred")});
    if (used.empty()) used = name;
  };
  for (size_t index = 0; index < kDevices; ++index) {
    const std::string_view name = kSources[index].name;
    if (index == kDrm && !used.empty()) {
      // Opening a card wakes it, and for a moment may keep a display server from it.
      const std::lock_guard lock(mutex_);
      const std::vector<std::string> cards = PathsOf(kDrm);
      const auto card = std::find_if(cards.begin(), cards.end(), [](const std::string& path) {
        return access(path.c_str(), R_OK | W_OK) == 0;
      });
      if (!devices_[kDrm].was_opened && card != cards.end()) {
        reports.push_back({name, "untried", *card, Cat(used, " is preferred")});
        continue;
      }
    }
    const Device device = Open(index);
    if (device.fd) {
      add_working(name, device.path);
    } else {
      reports.push_back({name, "unavailable", device.path, device.fault, device.fix});
    }
  }
  add_working("memfd", "");
  return reports;
}

absl::StatusOr<std::unique_ptr<Buffer>> Allocators::Allocate(size_t size, Kind kind) const {
  if (kind > Kind::kMemfd) {
    return Invalid("the allocator is ", static_cast<uint32_t>(kind), "; expected 0 to ",
                   static_cast<uint32_t>(Kind::kMemfd));
  }
  absl::Status first_failure;
  for (size_t index = 0; index < kDevices; ++index) {
    if (kind != Kind::kBest && kind != static_cast<Kind>(index + 1)) continue;
    const Source& source = kSources[index];
    const Device device = Open(index);
    if (!device.fd) {
      if (kind == Kind::kBest) continue;
      return Unsupported("the ", source.name, " allocator is unavailable: ", device.fault);
    }
    absl::StatusOr<std::unique_ptr<Buffer>> buffer = AllocateFrom(source, device.fd->get(), size);
    if (buffer.ok()) return buffer;
    // Whatever the errno, the device has worked for a small buffer.
    first_failure.Update(
        OverLimit(source.name, " cannot give ", size, " bytes: ", buffer.status().message()));
  }
  if (!first_failure.ok()) return first_failure;
  return CreateBuffer(size);
}

}  // namespace nnmux
