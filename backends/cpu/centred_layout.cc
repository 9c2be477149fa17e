#include "backends/cpu/centred_layout.h"

#include <algorithm>
#include <numeric>

#include "base/aligned_bytes.h"

namespace nnmux {

namespace {

// A small block that lives long must not keep a large slot from the blocks that need it.
constexpr size_t kMostSlack = 4;

}  // namespace

// Takes the smallest free slot that is large enough, or else enlarges the next smaller one.
size_t CentredLayout::Allocate(size_t bytes) {
  const size_t lines = (bytes + kAlignment - 1) / kAlignment;
  auto fit = free_slots_.lower_bound({lines, 0});
  if (fit == free_slots_.end() || fit->first > kMostSlack * lines) {
    fit = fit == free_slots_.begin() ? free_slots_.end() : std::prev(fit);
  }
  size_t slot = slot_lines_.size();
  if (fit == free_slots_.end()) {
    slot_lines_.push_back(lines);
  } else {
    slot = fit->second;
    free_slots_.erase(fit);
    slot_lines_[slot] = std::max(slot_lines_[slot], lines);
  }
  blocks_.push_back({slot, lines});
  return blocks_.size() - 1;
}

void CentredLayout::Release(size_t block) {
  const size_t slot = blocks_[block].slot;
  free_slots_.emplace(slot_lines_[slot], slot);
}

size_t CentredLayout::size() const {
  return std::accumulate(slot_lines_.begin(), slot_lines_.end(), size_t{0}) * kAlignment;
}

std::vector<size_t> CentredLayout::Offsets() const {
  std::vector<size_t> starts(slot_lines_.size());
  std::exclusive_scan(slot_lines_.begin(), slot_lines_.end(), starts.begin(), size_t{0});
  std::vector<size_t> offsets;
  offsets.reserve(blocks_.size());
  for (const auto& [slot, lines] : blocks_) {
    offsets.push_back((starts[slot] + slot_lines_[slot] / 2 - lines / 2) * kAlignment);
  }
  return offsets;
}

}  // namespace nnmux
