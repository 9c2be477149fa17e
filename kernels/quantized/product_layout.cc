// Chooses the blocks of product.h.
#include <algorithm>

#include "base/checked.h"
#include "kernels/quantized/product.h"

namespace nnmux::quantized {
namespace {

// A block and its output, which is written a panel at a time, stay in the first-level cache.
constexpr int64_t kCachedBytes = 24 << 10;
// Each block streams all the weights, so deep rows are worth a larger one.
constexpr int64_t kFewestBlockRows = 9 * kTileRows;
// Bounds the rows of a block, in bytes as if each were stored apart. One panel times such a block
// takes at most 50 µs.
constexpr int64_t kMostBlockBytes = 256 << 10;
// A patch is used if this holds the windows of an output row.
constexpr int64_t kMostPatchBytes = 48 << 10;

// A thread with fewer rows than this would spend more on reading all the weights than on using
// them.
constexpr int64_t kFewestThreadRows = 12;
// With this many weights for each level of a pixel, in and out, moving the levels between cores
// adds 4% to the time at most.
constexpr int64_t kWeightsPerMovedLevel = 1000;

bool IsPointwise(const ConvGeometry& conv) {
  return conv.groups == 1 && std::ranges::all_of(conv.window, [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
         });
}

BlockLayout::Kind ChooseKind(const ConvGeometry& conv, const BlockLayout& layout,
                             int64_t level_bytes) {
  const auto& [batch, y, x, channels] = layout.image;
  if (IsPointwise(conv)) return BlockLayout::Kind::kPixels;
  if (conv.groups > 1 || x.dilation > 1 || x.stride > x.kernel || y.stride > y.span()) {
    return BlockLayout::Kind::kWindows;
  }
  const int64_t patch_pixels = SaturatingMultiply(Reach(x, x.output), y.span());
  const bool fits = patch_pixels <= kMostPatchBytes / (channels * level_bytes) &&
                    x.output * layout.runs * layout.run_levels * level_bytes <= kMostBlockBytes;
  return fits ? BlockLayout::Kind::kPatch : BlockLayout::Kind::kWindows;
}

}  // namespace

BlockLayout LayOutBlocks(const ConvGeometry& conv, LaneFormat format, int64_t tasks, int threads) {
  const Image image(conv);
  const auto& [batch, y, x, channels] = image;
  const int64_t level_bytes = sizeof(int32_t) / TermsOf(format.form);
  const int64_t group_channels = channels / conv.groups;
  BlockLayout layout{image, group_channels, y.kernel, x.kernel * group_channels};
  layout.kind = ChooseKind(conv, layout, level_bytes);
  const bool is_patch = layout.kind == BlockLayout::Kind::kPatch;
  const int64_t rows = batch * y.output * x.output;
  const int64_t depth = layout.runs * layout.run_levels;
  const int64_t columns = conv.output_channels / conv.groups;
  layout.segment_rows = is_patch ? y.output * x.output : rows;

  const int64_t row_levels = is_patch ? y.stride * x.stride * channels : depth;
  const int64_t most_rows =
      std::min(std::max(kCachedBytes / (row_levels * level_bytes + columns), kFewestBlockRows),
               kMostBlockBytes / (depth * level_bytes));
  const int64_t sharers = std::min<int64_t>(tasks, threads);
  // Whole tiles waste least, but a few rows more make one thread wait for another.
  const int64_t granule = is_patch ? x.output : sharers > 1 ? 2 : kTileRows;
  const int64_t granules = DivideRoundingUp(layout.segment_rows, granule);
  int64_t blocks = DivideRoundingUp(granules, std::max<int64_t>(most_rows / granule, 1));
  // Tasks that share out rows find their input in their own cache, but each reads all the weights.
  // Where those are far the larger, tasks share out panels instead.
  const int64_t segments = rows / layout.segment_rows;
  const int64_t panels = DivideRoundingUp(columns, format.panel_vectors * format.lanes);
  if (depth * columns <= rows * (depth + columns) || blocks * conv.groups * panels < tasks) {
    blocks = RoundUp(blocks, DivideRoundingUp(tasks, segments));
  } else if (rows >= sharers * kFewestThreadRows &&
             depth * columns < kWeightsPerMovedLevel * (group_channels + columns)) {
    blocks = RoundUp(blocks, DivideRoundingUp(sharers, segments));
  }
  layout.block_rows = DivideRoundingUp(granules, blocks) * granule;

  const int64_t patch_pitch = is_patch ? Reach(x, x.output) * channels : 0;
  layout.run_pitch = is_patch ? y.dilation * patch_pitch : layout.run_levels;
  layout.block_levels =
      is_patch ? Reach(y, layout.block_rows / x.output) * patch_pitch : layout.block_rows * depth;
  layout.row_offsets.resize(layout.block_rows + 1);
  for (int64_t row = 0; row < layout.block_rows; ++row) {
    layout.row_offsets[row] = static_cast<int32_t>(
        is_patch ? row / x.output * y.stride * patch_pitch + row % x.output * x.stride * channels
                 : row * depth);
  }
  return layout;
}

}  // namespace nnmux::quantized
