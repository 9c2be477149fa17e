// Convolution by Winograd's algorithm: tiles of the input are transformed to points, each point is
// one matrix product over the channels, and the results are transformed back.
#include "base/checked.h"
#include "kernels/dense/kernels.h"
#include "kernels/dense/product_split.h"
#include "kernels/dense/winograd_tiling.h"

namespace nnmux {
namespace {

// Transformed values, as [point][tile][channel].
struct PointBuffer {
  static constexpr int64_t kLine = kAlignment / sizeof(float);

  PointBuffer(int64_t start, int64_t points, int64_t tiles, int64_t channels)
      : start(start),
        tile_step(RoundUp(channels, kLine)),
        // An odd number of lines, so that a tile's points fall in different cache sets.
        point_step(tiles * tile_step | kLine),
        end(start + points * point_step) {}

  float* At(float* memory, int64_t point, int64_t tile) const {
    return memory + start + point * point_step + tile * tile_step;
  }

  int64_t start;
  int64_t tile_step;
  int64_t point_step;
  int64_t end;
};

// For one tile.
double TransformNanoseconds(WinogradShape shape, int64_t channels) {
  return 0.07 * static_cast<double>(shape.points() * channels);
}

double ComputingNanoseconds(WinogradShape shape, const Panels& panels, int64_t tiles) {
  return shape.points() * panels.Nanoseconds(tiles) +
         static_cast<double>(tiles) *
             TransformNanoseconds(shape, panels.depth() + panels.columns());
}

// One convolution with known shapes. A task takes some tiles through all three stages in its own
// memory, unless tasks share tiles: then an earlier step transforms all the inputs into scratch.
class WinogradPlan {
 public:
  WinogradPlan(const Node& node, const ConvGeometry& conv, int shape, const Panels& panels,
               const float* weights, const Environment& environment)
      : shape_(kWinogradShapes[shape]),
        functions_(BestWinogradFunctions(shape)),
        panels_(panels),
        weights_(weights),
        activation_(Activation::Read(node.attributes)),
        tiling_(conv, shape_),
        split_(panels, 1, tiling_.tiles(), Cost(), environment),
        shares_inputs_(split_.splits_columns()),
        inputs_(0, shape_.points(), shares_inputs_ ? tiling_.tiles() : split_.most_rows(),
                panels.depth()),
        outputs_(shares_inputs_ ? 0 : inputs_.end, shape_.points(), split_.most_rows(),
                 panels.columns()) {}

  static Work MakeWork(const std::shared_ptr<const WinogradPlan>& plan,
                       const Environment& environment) {
    Work work{.local_bytes = plan->outputs_.end * sizeof(float)};
    if (plan->shares_inputs_) {
      work.scratch_bytes = plan->inputs_.end * sizeof(float);
      work.steps.push_back(environment.ParallelFor(
          plan->tiling_.tiles(), TransformNanoseconds(plan->shape_, plan->panels_.depth()),
          [plan](const Task& task, int64_t begin, int64_t end) {
            plan->Input(task, {begin, end}, plan->inputs_.At(task.scratch<float>(), 0, begin));
          }));
    }
    work.steps.push_back({plan->split_.tasks(), [plan](const Task& task) { plan->Compute(task); }});
    return work;
  }

 private:
  ProductSplit::Cost Cost() const {
    const int64_t tiles = tiling_.tiles();
    // In floats. The last-level cache delivers such weights fast enough for a few tiles at a time.
    constexpr int64_t kSmallWeights = 256 << 10;
    // Only the first block waits for memory. Where there would be just two or three, it is better
    // that one block hides that wait.
    constexpr int64_t kFewTiles = 32;
    const bool small_blocks =
        shape_.points() * panels_.size() <= kSmallWeights && tiles > kFewTiles;
    return {ComputingNanoseconds(shape_, panels_, tiles),
            small_blocks ? 8 : ProductSplit::kRowsToHideMemory};
  }

  void Compute(const Task& task) const {
    split_.ForEachBlock(task, [&](const ProductSplit::Block& block) {
      float* inputs = shares_inputs_ ? inputs_.At(task.scratch<float>(), 0, block.rows.begin)
                                     : task.local<float>();
      if (!shares_inputs_) Input(task, block.rows, inputs);
      Multiply(block, inputs, task.local<float>());
      const Range columns = panels_.ColumnsOf(block.panels);
      tiling_.ForEach(block.rows, [&](int64_t tile, const WinogradTiling::Place& place) {
        Output(task, tile, tiling_.Outputs(place), columns);
      });
    });
  }

  void Input(const Task& task, Range tiles, float* inputs) const {
    tiling_.ForEach(tiles, [&](int64_t tile, const WinogradTiling::Place& place) {
      functions_.transform_input(
          task.input<float>(kDataInput), tiling_.Inputs(place),
          {inputs_.At(inputs, 0, tile), inputs_.point_step, panels_.depth()});
    });
  }

  void Multiply(const ProductSplit::Block& block, float* inputs, float* local) const {
    const int64_t first_panel = panels_.ColumnsOf(block.panels).begin * panels_.depth();
    for (int64_t point = 0; point < shape_.points(); ++point) {
      const float* right = weights_ + point * panels_.size();
      const bool last = point + 1 == shape_.points();
      panels_.Multiply({.rows = block.rows.size(),
                        .left = {inputs_.At(inputs, point, 0), inputs_.tile_step},
                        .right = right,
                        .output = {outputs_.At(local, point, 0), outputs_.tile_step},
                        .upcoming = last ? nullptr : right + panels_.size() + first_panel},
                       block.panels);
    }
  }

  void Output(const Task& task, int64_t tile, TilePixels pixels, Range columns) const {
    const TilePoints points{outputs_.At(task.local<float>(), 0, tile) + columns.begin,
                            outputs_.point_step, columns.size()};
    const float* bias = OffsetIfPresent(task.input<float>(kBiasInput), columns.begin);
    const auto* residual = task.input<float>(kResidualInput);
    pixels.origin += columns.begin;
    functions_.transform_output(points, pixels,
                                {task.output<float>(), bias, residual, activation_});
  }

  WinogradShape shape_;
  WinogradFunctions functions_;
  Panels panels_;
  const float* weights_;
  Activation activation_;
  WinogradTiling tiling_;
  ProductSplit split_;
  bool shares_inputs_;
  PointBuffer inputs_;
  PointBuffer outputs_;
};

// Weights are packed as one matrix for each point.
class Winograd final : public Method {
 public:
  // A task runs its panels at every point, so deep ones are narrow to keep it short.
  Winograd(int shape, const Shape& weights)
      : shape_(shape),
        panels_(Panels::ForTallProducts(weights[1], weights[0],
                                        kWinogradShapes[shape].points() * weights[1] >= 8192)) {}

  int64_t packed_size() const override { return kWinogradShapes[shape_].points() * panels_.size(); }
  int64_t parts() const override { return panels_.all().size(); }

  // Each tap's matrix is packed where a point's belongs, and they are then transformed in place.
  void Pack(const float* weights, int64_t panel, float* packed) const override {
    const int64_t taps = kWinogradShapes[shape_].y.kernel * kWinogradShapes[shape_].x.kernel;
    for (int64_t tap = 0; tap < taps; ++tap) {
      panels_.Pack({weights + tap, taps, taps * panels_.depth()}, {0, panels_.depth()},
                   {panel, panel + 1}, packed + tap * panels_.size());
    }
    const Range columns = panels_.ColumnsOf({panel, panel + 1});
    const int64_t begin = columns.begin * panels_.depth();
    const int64_t end = panel + 1 < parts() ? columns.end * panels_.depth() : panels_.size();
    BestWinogradFunctions(shape_).transform_kernel(packed + begin, end - begin, panels_.size());
  }

  absl::StatusOr<Work> Plan(const Node& node, const Environment& environment,
                            PackedWeights weights) const override {
    NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveFusedConv(node));
    return WinogradPlan::MakeWork(
        std::make_shared<WinogradPlan>(node, conv, shape_, panels_, weights.data, environment),
        environment);
  }

 private:
  int shape_;
  Panels panels_;
};

// An estimate, in nanoseconds. Few networks' weights stay in any cache from one run to the next.
double TimeWith(const ConvGeometry& conv, WinogradShape shape) {
  // What one core gets from memory, and how much of the shorter of two times the longer hides.
  constexpr double kBytesPerNanosecond = 30;
  constexpr double kOverlap = 0.7;
  const Panels panels(conv.input_channels, conv.output_channels);
  const int64_t tiles = WinogradTiling(conv, shape).tiles();
  const double computing = ComputingNanoseconds(shape, panels, tiles);
  const double fetching =
      static_cast<double>(shape.points() * panels.size()) * sizeof(float) / kBytesPerNanosecond;
  return computing + fetching - kOverlap * std::min(computing, fetching);
}

// An index of kWinogradShapes.
std::optional<int> ShapeFor(const Node& node) {
  const Shape& weights = node.input_shape(kWeightsInput);
  const Ints kernel(weights.begin() + 2, weights.end());
  if (kernel == Ints{5} || kernel == Ints{5, 1} || kernel == Ints{1, 5}) return 2;
  if (kernel != Ints{3, 3}) return std::nullopt;
  if (node.HasShapes()) {
    const ConvGeometry conv = *ResolveFusedConv(node);
    return TimeWith(conv, kWinogradShapes[0]) <= TimeWith(conv, kWinogradShapes[1]) ? 0 : 1;
  }
  // Wider layers see small images, and would wait on memory for weights that 4x4 tiles make four
  // times as large.
  return weights[0] * weights[1] <= 256 * 256 ? 0 : 1;
}

// Shapes that are already known serve only as a hint: the weights will do for any.
bool IsLikelyFaster(const Node& node, WinogradShape shape) {
  if (!node.HasShapes()) return NoneAbove(node.attributes.IntList("dilations"), 2);
  const ConvGeometry conv = *ResolveFusedConv(node);
  const int64_t tiles = WinogradTiling(conv, shape).tiles();
  // Fewer tiles cannot repay the larger weights, and mostly empty ones save nothing.
  return tiles >= 3 &&
         3 * tiles * shape.points() <= 2 * conv.batch * conv.output_pixels() * conv.taps();
}

}  // namespace

std::unique_ptr<Method> WinogradMethod(const Node& node) {
  const Shape& weights = node.input_shape(kWeightsInput);
  // With fewer input channels the transforms cost more than they save.
  constexpr int64_t kLeastChannels = 8;
  static_assert(kLeastChannels > kMostPlanarChannels);
  if (weights[1] < kLeastChannels || weights[0] == 0 || node.attributes.Int("group", 1) != 1 ||
      !NoneAbove(node.attributes.IntList("strides"), 1)) {
    return nullptr;
  }
  const std::optional<int> shape = ShapeFor(node);
  if (!shape || !IsLikelyFaster(node, kWinogradShapes[*shape])) return nullptr;
  return std::make_unique<Winograd>(*shape, weights);
}

}  // namespace nnmux
