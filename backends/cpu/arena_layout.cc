#include "backends/cpu/arena_layout.h"

#include "base/aligned_bytes.h"

namespace nnmux {
namespace {

size_t Padded(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

}  // namespace

size_t ArenaLayout::Allocate(size_t bytes) {
  bytes = Padded(bytes);
  if (bytes == 0) return 0;
  if (const auto fit = gaps_by_size_.lower_bound({bytes, 0}); fit != gaps_by_size_.end()) {
    const auto [gap_size, offset] = *fit;
    RemoveGap(offset, gap_size);
    if (gap_size > bytes) AddGap(offset + bytes, gap_size - bytes);
    return offset;
  }
  size_t offset = size_;
  if (!gap_size_by_offset_.empty()) {
    const auto [last_offset, last_size] = *gap_size_by_offset_.rbegin();
    if (last_offset + last_size == size_) {
      RemoveGap(last_offset, last_size);
      offset = last_offset;
    }
  }
  size_ = offset + bytes;
  return offset;
}

void ArenaLayout::Release(size_t offset, size_t bytes) {
  bytes = Padded(bytes);
  if (bytes == 0) return;
  if (const auto after = gap_size_by_offset_.find(offset + bytes);
      after != gap_size_by_offset_.end()) {
    bytes += after->second;
    RemoveGap(after->first, after->second);
  }
  if (const auto after = gap_size_by_offset_.lower_bound(offset);
      after != gap_size_by_offset_.begin()) {
    const auto [before_offset, before_size] = *std::prev(after);
    if (before_offset + before_size == offset) {
      RemoveGap(before_offset, before_size);
      offset = before_offset;
      bytes += before_size;
    }
  }
  AddGap(offset, bytes);
}

void ArenaLayout::AddGap(size_t offset, size_t bytes) {
  gap_size_by_offset_.emplace(offset, bytes);
  gaps_by_size_.emplace(bytes, offset);
}

void ArenaLayout::RemoveGap(size_t offset, size_t bytes) {
  gap_size_by_offset_.erase(offset);
  gaps_by_size_.erase({bytes, offset});
}

}  // namespace nnmux
