// Quantised convolutions and matrix products, as one matrix product. A task gathers a block of
// rows, each the levels under one output pixel's window, into its own memory in the form that the
// dot product takes. It then multiplies the block by panels of packed weights.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/quantized/weights.h"

namespace nnmux::quantized {

// The type of a block's levels.
template <LaneForm kForm>
using LevelOf = std::conditional_t<kForm == LaneForm::kQuads, uint8_t, int16_t>;

// Tiles have up to this many rows. They may read, and ignore, rows up to the next multiple.
inline constexpr int64_t kTileRows = 6;
// Gathering may write this far past a block's last row, and tiles may read as far.
inline constexpr int64_t kBlockSlackBytes = 64;

struct GatherPlan {
  Image image;
  int64_t group_channels;
  // Levels in a row: by tap and then by channel.
  int64_t depth;
  uint8_t flip;
  // Whether the rows of a block are consecutive pixels of the input.
  bool pointwise;
  // What packing subtracted from every weight.
  int32_t weight_shift;
};

// Rows of one group of channels.
struct Block {
  int64_t first_row;
  int64_t rows;
  int64_t group;
  uint8_t zero;  // The input's zero level.
  void* levels;
  // Each row's sum times the weight shift. Null if that is 0.
  int32_t* row_terms;
};

// Up to `ProductRoutines::panel_vectors` vectors of output channels.
struct WeightPanel {
  // Each ChannelTerm and then each step through the depth, as whole vectors.
  const int32_t* packed;
  int64_t columns;
};

// Where the first row of a block goes.
struct BlockOutput {
  void* first;
  int64_t stride;  // In elements.
  bool raw_sums;   // int32 in place of levels.
  OutputLevels levels;
};

// For one SIMD target and lane form.
struct ProductRoutines {
  LaneForm form;
  int64_t lanes;
  int64_t panel_vectors;

  void (*multiply)(const Block& block, int64_t depth, const WeightPanel& panel,
                   const BlockOutput& output);
};

ProductRoutines FindProductRoutines(bool weights_fit_bytes);

using GatherRoutine = void (*)(const GatherPlan& plan, const uint8_t* input, const Block& block);

GatherRoutine FindGatherRoutine(const GatherPlan& plan, LaneForm form);

}  // namespace nnmux::quantized
