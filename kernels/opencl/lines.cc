// Reductions, softmax and normalisation: see Lines in arguments.h.
#include <algorithm>
#include <bit>

#include "base/checked.h"
#include "graph/ops/math.h"
#include "graph/ops/movement.h"
#include "kernels/opencl/nodes.h"

namespace nnmux::opencl {
namespace {

// Longer lines are reduced in several passes, so that they fill the device and can be sliced.
constexpr int64_t kLongestChunk = 2048;
// Each member reads all the others' values, so teams stay small and members take a few elements.
constexpr int64_t kLeastShare = 4;
constexpr int64_t kLargestRowTeam = 64;
// Across the innermost axis, this leaves 8 neighbouring elements to a group of 64.
constexpr int64_t kLargestColumnTeam = 8;

Lines LinesOf(const AroundAxis& view, int64_t longest_chunk, bool in_teams) {
  const int64_t chunks = std::max<int64_t>(DivideRoundingUp(view.extent, longest_chunk), 1);
  const int64_t chunk_length = DivideRoundingUp(view.extent, chunks);
  const int64_t largest = view.inner == 1 ? kLargestRowTeam : kLargestColumnTeam;
  const int64_t team = in_teams ? std::clamp<int64_t>(chunk_length / kLeastShare, 1, largest) : 1;
  return {.length = static_cast<int>(view.extent),
          .inner = DivisorOf(view.inner),
          .chunks = DivisorOf(chunks),
          .chunk_length = static_cast<int>(chunk_length),
          .count = static_cast<int>(view.outer * chunks * view.inner),
          .team_shift = static_cast<int>(std::bit_width(static_cast<uint64_t>(team))) - 1};
}

template <typename Arguments>
Launch TeamLaunch(std::string_view kernel, const Arguments& p, const std::vector<Place>& places) {
  return {.kernel = kernel,
          .arguments = BytesOf(p),
          .places = places,
          .items = int64_t{p.lines.count} << p.lines.team_shift,
          .cost = 32.0 * ((p.lines.chunk_length >> p.lines.team_shift) + kLeastShare),
          .least_group = 1 << p.lines.team_shift};
}

// `make` takes whether work-items form teams.
template <typename Make>
Methods WithAndWithoutTeams(Make make) {
  Methods methods;
  for (const bool in_teams : {true, false}) {
    Method method = make(in_teams);
    method.name = in_teams ? "teams" : "alone";
    for (Method& sized : WithGroupSizes(method)) methods.push_back(std::move(sized));
  }
  return methods;
}

// One pass for each run of reduced axes, innermost first, and more for a long run. Never none.
std::vector<AroundAxis> ReductionPasses(Shape shape, const std::vector<bool>& reduced) {
  std::vector<AroundAxis> passes;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (!reduced[axis]) continue;
    for (; axis > 0 && (reduced[axis - 1] || shape[axis - 1] == 1); --axis) {
      shape[axis - 1] *= std::exchange(shape[axis], 1);
    }
    while (shape[axis] != 1) {
      passes.emplace_back(shape, axis);
      shape[axis] = std::max<int64_t>(DivideRoundingUp(shape[axis], kLongestChunk), 1);
    }
  }
  if (passes.empty()) passes.emplace_back(Shape{ElementCount(shape), 1}, 1);
  return passes;
}

}  // namespace

std::optional<Fold> FoldOf(std::string_view op) {
  if (op == "ReduceSum" || op == "ReduceMean") return kFoldSum;
  if (op == "ReduceSumSquare") return kFoldSquares;
  if (op == "ReduceProd") return kFoldProduct;
  if (op == "ReduceMax") return kFoldMax;
  if (op == "ReduceMin") return kFoldMin;
  return std::nullopt;
}

absl::StatusOr<Methods> PlanReduction(Planner& planner, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const std::vector<bool> reduced, ReducedAxes(node));
  std::vector<AroundAxis> passes = ReductionPasses(node.input_shape(0), reduced);
  const int64_t joined = node.inputs[0]->count() / node.output()->count();
  if (joined == 0) passes = {AroundAxis(Shape{node.output()->count(), 0}, 1)};
  const Fold fold = *FoldOf(node.op);
  const Place input = planner.PlaceOf(node.inputs[0]);
  return WithAndWithoutTeams([&](bool in_teams) {
    Method method;
    Place from = input;
    for (const AroundAxis& pass : passes) {
      const bool first = &pass == &passes.front();
      const bool last = &pass == &passes.back();
      const ReduceArguments p{
          .lines = LinesOf(pass, kLongestChunk, in_teams),
          .fold = fold == kFoldSquares && !first ? kFoldSum : fold,
          .divisor = last && node.op == "ReduceMean" ? static_cast<float>(joined) : 1,
          .reads_floats = !first,
          .writes_floats = !last};
      const Place to =
          last ? planner.PlaceOf(node.output()) : AddScratch(method, p.lines.count * sizeof(float));
      method.launches.push_back(TeamLaunch("reduce", p, {from, to}));
      from = to;
    }
    return method;
  });
}

// Rewrites have taken apart the nodes of the next two whose lines are very long.

absl::StatusOr<Methods> PlanSoftmax(Planner& planner, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node, -1));
  const std::vector<Place> places = {planner.PlaceOf(node.inputs[0]),
                                     planner.PlaceOf(node.output())};
  return WithAndWithoutTeams([&](bool in_teams) {
    const SoftmaxArguments p{
        LinesOf(AroundAxis(node.input_shape(0), axis), kMostElements, in_teams),
        node.op == "LogSoftmax"};
    return Method{.launches = {TeamLaunch("softmax", p, places)}};
  });
}

absl::StatusOr<Methods> PlanNormalization(Planner& planner, const Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const int axis, AxisOf(node, -1));
  const int64_t length = ElementCount(std::span(node.input_shape(0)).subspan(axis));
  const AroundAxis view(Shape{node.output()->count() / length, length}, 1);
  const Value* bias = node.input(2);
  for (const Value* row : {static_cast<const Value*>(node.inputs[1]), bias}) {
    if (row != nullptr && row->count() != 1 && row->count() != length) {
      return Unsupported("its scale or bias is neither one element nor one row");
    }
  }
  const std::vector<Place> places = {planner.PlaceOf(node.inputs[0]),
                                     planner.PlaceOf(node.inputs[1]), planner.PlaceOf(bias),
                                     planner.PlaceOf(node.output())};
  return WithAndWithoutTeams([&](bool in_teams) {
    const NormalizeArguments p{.lines = LinesOf(view, kMostElements, in_teams),
                               .centers = node.op == "LayerNormalization",
                               .epsilon = node.attributes.Float("epsilon", kDefaultEpsilon),
                               .has_bias = bias != nullptr,
                               .scale_stride = node.inputs[1]->count() > 1,
                               .bias_stride = bias != nullptr && bias->count() > 1};
    return Method{.launches = {TeamLaunch("normalize_rows", p, places)}};
  });
}

}  // namespace nnmux::opencl
