// All that the runtime says of a model.
#pragma once

#include "backends/rknn/context.h"
#include "graph/opaque.h"

namespace nnmux::rknn {

struct ModelFacts {
  static absl::StatusOr<ModelFacts> Query(Context& context, const OpaqueModel& model);

  // A dimension is dynamic where the layouts differ.
  OpaqueFacts ToPorts() const;
  // The error lists the shapes that the model takes.
  absl::StatusOr<const Layout*> Find(std::span<const Shape> input_shapes) const;

  Forms forms;
  std::vector<Layout> layouts;  // One for each entry in the file's list of shapes, or just one.
  size_t weight_bytes = 0;
  size_t internal_bytes = 0;  // Of each context.
  Properties properties;
};

}  // namespace nnmux::rknn
