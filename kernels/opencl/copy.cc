// Every operator that graph/ops/strided_copy.h describes.
#include <algorithm>

#include "graph/ops/strided_copy.h"
#include "kernels/opencl/nodes.h"

namespace nnmux::opencl {
namespace {

// A work-item searches its launch's regions one by one.
constexpr size_t kMostRegions = 16;

// The regions of one launch.
class Batch {
 public:
  bool Takes(const CopyRegion& region) const {
    return regions_.empty() || (region.output == output_ && regions_.size() < kMostRegions &&
                                SourceOf(region) < kMostCopySources);
  }

  void Add(CopyRegion region) {
    output_ = region.output;
    const int source = SourceOf(region);
    if (source == std::ssize(inputs_)) inputs_.push_back(region.input);
    std::vector<CopyAxis>& axes = region.axes;
    const bool quads = !axes.empty() && axes.back().from == 1 && axes.back().to == 1 &&
                       axes.back().extent % 4 == 0;
    if (quads) axes.back() = {axes.back().extent / 4, 4, 4};
    items_ += region.count();
    regions_.push_back({.end_item = static_cast<int>(items_),
                        .source = source,
                        .from = static_cast<int>(region.from),
                        .to = static_cast<int>(region.to),
                        .moves_quads = quads,
                        .first_loop = static_cast<int>(loops_.size()),
                        .loops = static_cast<int>(axes.size())});
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      loops_.push_back(
          {DivisorOf(axis->extent), static_cast<int>(axis->from), static_cast<int>(axis->to)});
    }
  }

  Launch ToLaunch(Planner& planner, const Node& node) const {
    std::vector<Place> places = {planner.Table(regions_), planner.Table(loops_),
                                 planner.PlaceOf(node.outputs[output_])};
    for (size_t source = 0; source < kMostCopySources; ++source) {
      places.push_back(
          planner.PlaceOf(source < inputs_.size() ? node.inputs[inputs_[source]] : nullptr));
    }
    return {.kernel = "copy",
            .arguments = BytesOf(static_cast<int>(regions_.size())),
            .places = std::move(places),
            .items = items_,
            .cost = 64};
  }

 private:
  int SourceOf(const CopyRegion& region) const {
    return static_cast<int>(std::find(inputs_.begin(), inputs_.end(), region.input) -
                            inputs_.begin());
  }

  int64_t output_ = 0;
  Ints inputs_;
  std::vector<Region> regions_;
  std::vector<Loop> loops_;
  int64_t items_ = 0;
};

}  // namespace

absl::StatusOr<Methods> PlanCopy(Planner& planner, const Node& node) {
  const CopyRegions regions = RegionsOf(node).value();
  Method method;
  Batch batch;
  for (const CopyRegion& region : regions) {
    if (!batch.Takes(region)) {
      method.launches.push_back(std::exchange(batch, {}).ToLaunch(planner, node));
    }
    batch.Add(region);
  }
  method.launches.push_back(batch.ToLaunch(planner, node));
  return WithGroupSizes(method);
}

}  // namespace nnmux::opencl
