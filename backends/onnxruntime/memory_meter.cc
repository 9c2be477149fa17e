#include "backends/onnxruntime/memory_meter.h"

#include <onnxruntime_cxx_api.h>

#include <cstdlib>

#include "base/checked.h"

namespace nnmux::onnxruntime {
namespace {

// Each step costs a round trip to the daemon, which is little beside filling that much. The first
// is not charged, so most runs never ask: a worker has only one run of each class.
constexpr int64_t kStep = int64_t{16} << 20;
// More than any machine has, and far from overflowing a sum.
constexpr size_t kLargestBlock = size_t{1} << 40;
// The library wants this alignment, and some of its kernels read a little past a tensor's end.
constexpr int64_t kMargin = 64;
// The first version of OrtAllocator that has Reserve.
constexpr uint32_t kAllocatorVersion = 18;

// It lies just before the data.
struct Header {
  void* block;
  int64_t bytes;
};

thread_local MemoryMeter* current = nullptr;

}  // namespace

OrtAllocator* MemoryMeter::allocator() {
  static OrtAllocator allocator = {
      .version = kAllocatorVersion,
      .Alloc = Allocate,
      .Free = Free,
      .Info = [](const OrtAllocator*) -> const OrtMemoryInfo* {
        static const OrtMemoryInfo* const kInfo =
            Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault).release();
        return kInfo;
      },
      .Reserve = Allocate};
  return &allocator;
}

MemoryMeter::MemoryMeter(Request& request) : request_(request) { current = this; }

MemoryMeter::~MemoryMeter() { current = nullptr; }

bool MemoryMeter::Admit(int64_t bytes) {
  if (used_ + bytes > kStep) {
    const absl::Status status = request_.ReserveWorkingMemory(RoundUp(used_ + bytes, kStep));
    refusal_.Update(status);
    if (!status.ok()) return false;
  }
  used_ += bytes;
  return true;
}

void* MemoryMeter::Allocate(OrtAllocator* /*allocator*/, size_t bytes) {
  const auto size = static_cast<int64_t>(std::min(bytes, kLargestBlock));
  if ((current != nullptr && !current->Admit(size)) || bytes > kLargestBlock)
    throw std::bad_alloc();
  // Before version 2.38, glibc's aligned allocations leave holes that they cannot reuse.
  size_t room = bytes + 2 * kMargin;
  void* const block = std::malloc(sizeof(Header) + room);
  if (block == nullptr) throw std::bad_alloc();
  void* data = static_cast<Header*>(block) + 1;
  std::align(kMargin, bytes, data, room);
  static_cast<Header*>(data)[-1] = {block, size};
  return data;
}

void MemoryMeter::Free(OrtAllocator* /*allocator*/, void* data) {
  if (data == nullptr) return;
  const Header header = static_cast<Header*>(data)[-1];
  if (current != nullptr) current->used_ -= header.bytes;
  std::free(header.block);
}

}  // namespace nnmux::onnxruntime
