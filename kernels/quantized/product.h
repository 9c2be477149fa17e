// Quantised convolutions and matrix products, as one matrix product whose rows are the levels under
// each output pixel's window. A task gathers a block of rows into its own memory, in the form that
// the dot product takes, and then multiplies it by panels of packed weights.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/quantized/weights.h"

namespace nnmux::quantized {

// The type of a block's levels.
template <LaneForm kForm>
using LevelOf = std::conditional_t<kForm == LaneForm::kQuads, uint8_t, int16_t>;

// The rows of most tiles. A tile may read, and ignore, one row past a block's.
inline constexpr int64_t kTileRows = 6;
// Gathering may write this far past a block's last level, and tiles may read as far.
inline constexpr int64_t kBlockSlackBytes = 64;

// How the rows of the product are cut into blocks, and how those lie in a task's memory.
struct BlockLayout {
  enum class Kind {
    kPixels,   // The rows are consecutive pixels of the input.
    kPatch,    // Whole rows of one image, with their padding. Windows overlap there.
    kWindows,  // A copy of each window.
  };

  Image image;
  int64_t group_channels;
  // A row is a run of levels for each row of the window.
  int64_t runs;
  int64_t run_levels;

  Kind kind = Kind::kWindows;
  // No block has rows from two segments.
  int64_t segment_rows = 0;
  int64_t block_rows = 0;
  // These count levels.
  int64_t block_levels = 0;
  int64_t run_pitch = 0;
  std::vector<int32_t> row_offsets;
};

// For a convolution whose work is to be cut into `tasks`.
BlockLayout LayOutBlocks(const ConvGeometry& conv, LaneFormat format, int64_t tasks, int threads);

// Rows of one group of channels.
struct Block {
  int64_t first_row;
  int64_t rows;
  int64_t group;
  InputLevels input;
  void* levels;
  // What packing subtracted from every weight, and each row's sum times that, unless it is 0.
  int32_t weight_shift;
  int32_t* row_terms;
};

struct WeightPanel {
  // Each ChannelTerm and then each step along each run, as whole vectors.
  const int32_t* packed;
  int64_t columns;
};

// Where the first row of a block goes.
struct BlockOutput {
  void* first;
  int64_t stride;  // In elements.
  ElementType type;
  OutputLevels levels;
  // For float32: the panel's multipliers and offsets, placed like its ChannelTerms.
  const int32_t* terms = nullptr;
};

using GatherRoutine = void (*)(const BlockLayout& layout, const uint8_t* input, const Block& block);
using MultiplyRoutine = void (*)(const BlockLayout& layout, const Block& block,
                                 const WeightPanel& panel, const BlockOutput& output);

GatherRoutine FindGatherRoutine(LaneForm form);
MultiplyRoutine FindMultiplyRoutine(LaneForm form);

}  // namespace nnmux::quantized
