// Pools over windows and over whole images, and MaxUnpool.
#pragma once

#include <string_view>
#include <vector>

#include "graph/ops/window.h"

namespace nnmux {

// MaxPool (without indices) and AveragePool on [N, spatial..., C].
inline constexpr std::string_view kChannelsLastMaxPool = "nnmux::MaxPool";
inline constexpr std::string_view kChannelsLastAveragePool = "nnmux::AveragePool";

inline constexpr size_t kMostPoolAxes = 3;

// The window of a pool in either layout. Needs the input's shape.
absl::StatusOr<Window> PoolWindow(const Node& node);

void AddPoolingOperators(std::vector<Operator>& operators);

}  // namespace nnmux
