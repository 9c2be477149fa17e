#include "backends/recent_plans.h"

#include <algorithm>

#include "backends/cpu/optimize.h"

namespace nnmux {

absl::StatusOr<Graph> WithInputShapes(const Graph& graph, std::span<const Shape> shapes) {
  if (shapes.size() != graph.inputs().size()) {
    return Invalid("there are ", shapes.size(), " inputs, expected ", graph.inputs().size());
  }
  Graph copy = graph.Clone();
  for (size_t index = 0; index < shapes.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(SetInputShape(*copy.inputs()[index], shapes[index]));
  }
  return copy;
}

std::optional<std::vector<Shape>> FixedInputShapes(const Graph& graph) {
  std::vector<Shape> shapes;
  for (const Value* input : graph.inputs()) {
    if (!input->shape) return std::nullopt;
    shapes.push_back(*input->shape);
  }
  return shapes;
}

std::shared_ptr<const Plan> RecentPlans::Find(std::span<const Shape> shapes) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return std::equal(shapes.begin(), shapes.end(), entry.shapes.begin(), entry.shapes.end());
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->plan;
}

void RecentPlans::Keep(std::span<const Shape> shapes, std::shared_ptr<const Plan> plan,
                       size_t bytes, size_t most_bytes) {
  const std::lock_guard lock(mutex_);
  entries_.push_front({{shapes.begin(), shapes.end()}, std::move(plan), bytes});
  size_t total = 0;
  for (const Entry& entry : entries_) total += entry.bytes;
  while (entries_.size() > 1 && (entries_.size() > most_plans_ || total > most_bytes)) {
    total -= entries_.back().bytes;
    entries_.pop_back();
  }
}

}  // namespace nnmux
