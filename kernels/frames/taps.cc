#include "kernels/frames/taps.h"

#include <algorithm>

namespace nnmux::frames {
namespace {

constexpr uint32_t kZeroOddBytes = 0x80008000;

// Fails if the samples of some `share` pixels do not fit one window.
bool PlaceWindows(const std::vector<SampleLayout>& samples, int64_t row_bytes,
                  const std::vector<Taps>& columns, size_t share, std::vector<int32_t>& starts) {
  starts.clear();
  for (size_t pixel = 0; pixel < columns.size(); pixel += share) {
    int64_t start = std::max<int64_t>(row_bytes - kWindowBytes, 0);
    int64_t last = 0;
    for (const SampleLayout& sample : samples) {
      start = std::min(start, sample.ByteOf(columns[pixel].low));
      last = std::max(last, sample.ByteOf(columns[pixel + share - 1].high));
    }
    if (last - start >= kWindowBytes) return false;
    starts.push_back(static_cast<int32_t>(start));
  }
  return true;
}

}  // namespace

// The centre is (position + 1/2) * extent / resized - 1/2, here in exact fractions.
Taps::Taps(int64_t position, int64_t resized, int64_t first, int64_t extent) {
  const int64_t whole = 2 * resized;
  const int64_t centre =
      std::clamp<int64_t>((2 * position + 1) * extent - resized, 0, (extent - 1) * whole);
  low = first + centre / whole;
  high = low + (centre % whole != 0 ? 1 : 0);
  high_weight = static_cast<float>(centre % whole) / static_cast<float>(whole);
}

PlaneTaps::PlaneTaps(const std::vector<SampleLayout>& samples, int64_t row_bytes,
                     const std::vector<Taps>& columns)
    : first_component(samples.front().component),
      components(static_cast<int>(samples.size())),
      pixels(std::ssize(columns)) {
  // One pixel's taps span at most 8 bytes, so this ends at a window for each.
  while (!PlaceWindows(samples, row_bytes, columns, kGroupPixels / windows, starts)) windows *= 2;
  shuffles.reserve(samples.size() * columns.size());
  for (const SampleLayout& sample : samples) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const int64_t start = starts[pixel * windows / kGroupPixels];
      const auto low = static_cast<uint32_t>(sample.ByteOf(columns[pixel].low) - start);
      const auto high = static_cast<uint32_t>(sample.ByteOf(columns[pixel].high) - start);
      shuffles.push_back(kZeroOddBytes | low | high << 16);
    }
  }
}

}  // namespace nnmux::frames
