#pragma once

#include "backends/nnstreamer/filter.h"

namespace nnmux::nnstreamer {

absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(std::shared_ptr<Filter> filter,
                                                     std::span<const Shape> input_shapes);

}  // namespace nnmux::nnstreamer
