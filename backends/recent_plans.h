// What an executable needs to have a plan for each set of input shapes.
#pragma once

#include <list>
#include <mutex>

#include "backends/backend.h"

namespace nnmux {

// A copy of `graph` whose inputs have `shapes`. It refuses those that the graph fixes otherwise.
absl::StatusOr<Graph> WithInputShapes(const Graph& graph, std::span<const Shape> shapes);

// The shapes of the inputs, if all are known.
std::optional<std::vector<Shape>> FixedInputShapes(const Graph& graph);

// Keeps the plans that were used last, for shapes that nothing is bound to. Thread-safe.
class RecentPlans {
 public:
  explicit RecentPlans(size_t most_plans) : most_plans_(most_plans) {}

  // Null if there is none.
  std::shared_ptr<const Plan> Find(std::span<const Shape> shapes);
  // Drops the oldest until the rest have at most `most_bytes`. The latest always stays.
  void Keep(std::span<const Shape> shapes, std::shared_ptr<const Plan> plan, size_t bytes,
            size_t most_bytes);

 private:
  struct Entry {
    std::vector<Shape> shapes;
    std::shared_ptr<const Plan> plan;
    size_t bytes;
  };

  const size_t most_plans_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The latest used comes first.
};

}  // namespace nnmux
