#pragma once

#include <array>

#include "graph/ops/frame.h"

namespace nnmux::frames {

// How one channel of the output follows from a frame's components:
//   clamp(constant + sum(weights[i] * component[i]), 0, 255) * gain + bias
// Alpha depends on no other component, and no other channel on alpha.
struct ChannelMix {
  std::array<float, kMostComponents> weights = {};
  float constant = 0;
  float gain = 1;
  float bias = 0;
};

// In the output's order. Those past its last channel have no weights.
using ColorMix = std::array<ChannelMix, kMostComponents>;

ColorMix MixOf(const FrameConversion& conversion);

}  // namespace nnmux::frames
