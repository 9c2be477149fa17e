// Reductions over any set of axes, as passes that each shorten one run of neighbouring axes.
#include "kernels/math/reduce.h"

#include <algorithm>
#include <limits>

#include "base/checked.h"
#include "graph/ops/math.h"
#include "kernels/math/math.h"

namespace nnmux {
namespace {

// Columns are shared out in multiples of four of the widest vectors.
constexpr int64_t kColumnTile = 64;
// A unit of work aims at the first size, in elements. A reduction that would make it pass the
// second is done in pieces, which keeps tasks short and lets threads share one long sum.
constexpr int64_t kUnitElements = 8 << 10;
constexpr int64_t kMostUnitElements = 32 << 10;

// Reduces [outer, length, inner] to [outer, pieces, inner].
struct Pass {
  int64_t tiles() const { return DivideRoundingUp(view.inner, tile); }

  AxisView view;
  int64_t tile;   // The columns of one unit of work.
  int64_t piece;  // Its steps along the axis.
  int64_t pieces;
};

template <typename T, Reduction kReduction>
constexpr T Identity() {
  using Limits = std::numeric_limits<T>;
  if (kReduction == Reduction::kMax)
    return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (kReduction == Reduction::kMin)
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return kReduction == Reduction::kProduct ? 1 : 0;
}

template <typename T, Reduction kReduction>
T Take(T total, T x) {
  if (kReduction == Reduction::kMax) return Larger(total, x);
  if (kReduction == Reduction::kMin) return Smaller(total, x);
  if (kReduction == Reduction::kProduct) return total * x;
  return total + (kReduction == Reduction::kSumSquare ? x * x : x);
}

template <typename T, Reduction kReduction>
void ReduceScalars(const ReductionBlock& block) {
  using Wide = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 8, int64_t, T>;
  for (int64_t slab = 0; slab < block.outer; ++slab) {
    const T* input = static_cast<const T*>(block.input) + slab * block.length * block.inner;
    T* output = static_cast<T*>(block.output) + slab * block.inner;
    for (int64_t column = 0; column < block.width; ++column) {
      Wide total = Identity<T, kReduction>();  // NOLINT(bugprone-signed-char-misuse)
      for (int64_t step = 0; step < block.length; ++step) {
        total = Take<Wide, kReduction>(total, input[step * block.inner + column]);
      }
      if (block.divisor != 1) total /= static_cast<Wide>(block.divisor);
      output[column] = static_cast<T>(total);
    }
  }
}

ReductionFunction FindReduction(ElementType type, Reduction reduction) {
  if (type == ElementType::kFloat32) return FindVectorReduction(reduction);
  ReductionFunction function = nullptr;
  VisitNativeType(type, [&]<typename T>(T) {
    using enum Reduction;
    if constexpr (!std::is_same_v<T, float>) {
      function = reduction == kSum         ? ReduceScalars<T, kSum>
                 : reduction == kSumSquare ? ReduceScalars<T, kSumSquare>
                 : reduction == kProduct   ? ReduceScalars<T, kProduct>
                 : reduction == kMax       ? ReduceScalars<T, kMax>
                                           : ReduceScalars<T, kMin>;
    }
  });
  return function;
}

Pass PassOver(AxisView view) {
  const int64_t wanted =
      RoundUp(kUnitElements / std::max<int64_t>(view.length, 1) + 1, kColumnTile);
  const int64_t tile = std::min(view.inner, wanted);
  const bool whole = view.length * tile <= kMostUnitElements;
  const int64_t piece = whole ? view.length : kUnitElements / tile;
  return {view, tile, piece, whole ? 1 : DivideRoundingUp(view.length, piece)};
}

std::vector<Pass> PlanPasses(const Node& node, const std::vector<bool>& reduced) {
  const int64_t results = node.output()->count();
  if (const int64_t count = node.inputs[0]->count(); count <= results) {
    return {PassOver({1, count / results, results})};
  }
  // Kept and reduced runs of axes alternate, starting with a kept one.
  Ints runs = {1};
  for (size_t axis = 0; axis < reduced.size(); ++axis) {
    const int64_t extent = node.input_shape(0)[axis];
    if (extent == 1) continue;
    if (reduced[axis] != (runs.size() % 2 == 0)) runs.push_back(1);
    runs.back() *= extent;
  }
  std::vector<Pass> passes;
  while (true) {
    // The longest goes first, since that leaves the least for later passes.
    size_t longest = 1;
    for (size_t run = 3; run < runs.size(); run += 2) {
      if (runs[run] > runs[longest]) longest = run;
    }
    if (runs[longest] == 1) return passes;
    runs[longest] = passes.emplace_back(PassOver(AxisView::Of(runs, longest))).pieces;
  }
}

// A pass with its function and its place in memory.
struct PassRunner {
  void operator()(const Task& task, int64_t begin, int64_t end) const {
    const auto [outer, length, inner] = pass.view;
    const std::byte* input = from ? task.scratch<std::byte>() + *from : task.input<std::byte>(0);
    std::byte* output = to ? task.scratch<std::byte>() + *to : task.output<std::byte>();
    const int64_t tiles = pass.tiles();
    if (tiles == 1 && pass.pieces == 1) {
      return function({input + begin * length * inner * element_size,
                       output + begin * inner * element_size, end - begin, length, inner, inner,
                       divisor});
    }
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t column = unit % tiles * pass.tile;
      const int64_t row = unit / tiles;
      const int64_t step = row % pass.pieces * pass.piece;
      const int64_t start = (row / pass.pieces * length + step) * inner + column;
      function({input + start * element_size, output + (row * inner + column) * element_size, 1,
                std::min(pass.piece, length - step), inner, std::min(pass.tile, inner - column),
                divisor});
    }
  }

  Pass pass;
  ReductionFunction function;
  size_t element_size;
  int64_t divisor = 1;
  // Offsets into the scratch memory; empty for the node's input and output.
  std::optional<size_t> from;
  std::optional<size_t> to;
};

Reduction ReductionOf(std::string_view op) {
  return op == "ReduceSumSquare" ? Reduction::kSumSquare
         : op == "ReduceProd"    ? Reduction::kProduct
         : op == "ReduceMax"     ? Reduction::kMax
         : op == "ReduceMin"     ? Reduction::kMin
                                 : Reduction::kSum;
}

absl::StatusOr<Work> Resize(const Node& node, const Environment& environment) {
  const Reduction reduction = ReductionOf(node.op);
  NNMUX_ASSIGN_OR_RETURN(const std::vector<bool> reduced, ReducedAxes(node));
  const ElementType type = node.output()->type;
  const std::vector<Pass> passes = PlanPasses(node, reduced);
  const bool vectors = type == ElementType::kFloat32;
  Work work = {.plain_inputs = {0}, .write_only_outputs = true};
  std::optional<size_t> from;
  for (const Pass& pass : passes) {
    const bool squared_already = reduction == Reduction::kSumSquare && from;
    PassRunner runner = {pass, FindReduction(type, squared_already ? Reduction::kSum : reduction),
                         SizeOf(type), 1, from};
    const int64_t rows = pass.view.outer * pass.pieces;
    if (&pass != &passes.back()) {
      from = runner.to = work.scratch_bytes;
      work.scratch_bytes += RoundUp(rows * pass.view.inner * SizeOf(type), kAlignment);
    } else if (node.op == "ReduceMean") {
      // The mean of nothing is NaN, or for integers 0.
      runner.divisor = std::max<int64_t>(node.inputs[0]->count() / node.output()->count(),
                                         IsFloat(type) ? 0 : 1);
    }
    // A partial vector costs as much as a whole one.
    const int64_t width = vectors && pass.tile > 1 ? RoundUp(pass.tile, 8) : pass.tile;
    const double nanoseconds =
        3 + static_cast<double>((pass.piece + 1) * width) * (vectors ? 0.08 : 1);
    work.steps.push_back(environment.ParallelFor(rows * pass.tiles(), nanoseconds, runner));
  }
  return work;
}

}  // namespace

void AddReductionKernels(Registry& registry) {
  for (const char* op :
       {"ReduceSum", "ReduceMean", "ReduceSumSquare", "ReduceProd", "ReduceMax", "ReduceMin"}) {
    registry.Add({.op = op, .types = NativeNumberTypes(), .resize = Resize});
  }
}

}  // namespace nnmux
