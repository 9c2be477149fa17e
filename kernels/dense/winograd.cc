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
        leak_(node.attributes.Float("input_leak", 1)),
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
      Output(task, block.rows, panels_.ColumnsOf(block.panels));
    });
  }

  void Input(const Task& task, Range tiles, float* inputs) const {
    const auto* image = task.input<float>(kDataInput);
    const auto points = [&](int64_t tile) {
      return TilePoints{inputs_.At(inputs, 0, tile), inputs_.point_step, panels_.depth()};
    };
    tiling_.ForEachRun(
        tiles,
        [&](int64_t tile, const WinogradTiling::Place& place) {
          functions_.transform_input(image, leak_, tiling_.Inputs(place), points(tile));
        },
        [&](int64_t tile, const WinogradTiling::Place& place, TileRun run) {
          run.pixel_step = panels_.depth();
          run.tile_step = inputs_.tile_step;
          functions_.transform_inputs(image, leak_, tiling_.Inputs(place), points(tile), run);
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

  void Output(const Task& task, Range tiles, Range columns) const {
    const TileOutput output{task.output<float>(),
                            OffsetIfPresent(task.input<float>(kBiasInput), columns.begin),
                            task.input<float>(kResidualInput), activation_};
    const auto points = [&](int64_t tile) {
      return TilePoints{outputs_.At(task.local<float>(), 0, tile) + columns.begin,
                        outputs_.point_step, columns.size()};
    };
    const auto pixels = [&](const WinogradTiling::Place& place) {
      TilePixels of_tile = tiling_.Outputs(place);
      of_tile.origin += columns.begin;
      return of_tile;
    };
    tiling_.ForEachRun(
        tiles,
        [&](int64_t tile, const WinogradTiling::Place& place) {
          functions_.transform_output(points(tile), pixels(place), output);
        },
        [&](int64_t tile, const WinogradTiling::Place& place, TileRun run) {
          run.pixel_step = panels_.columns();
          run.tile_step = outputs_.tile_step;
          functions_.transform_outputs(points(tile), pixels(place), output, run);
        });
  }

  WinogradShape shape_;
  WinogradFunctions functions_;
  Panels panels_;
  const float* weights_;
  Activation activation_;
  float leak_;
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

// The index in kWinogradShapes of the tile of ten points for a 1-D kernel of 3, 5 or 7.
int LongShapeFor(const Shape& weights) { return 2 + static_cast<int>(weights[2] / 2); }

// An index of kWinogradShapes.
std::optional<int> ShapeFor(const Node& node) {
  const Shape& weights = node.input_shape(kWeightsInput);
  const Ints kernel(weights.begin() + 2, weights.end());
  if (kernel == Ints{5} || kernel == Ints{5, 1} || kernel == Ints{1, 5}) return 2;
  if (kernel == Ints{7}) return LongShapeFor(weights);
  // Tiles of two make the weights only a third larger, and round no worse than plain sums.
  if (kernel == Ints{3} && !SuitsLongTiles(weights)) return 6;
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

// With fewer input channels the transforms cost more than they save.
constexpr int64_t kLeastChannels = 8;
static_assert(kLeastChannels > kMostPlanarChannels);

bool IsDenseWithUnitStrides(const Node& node) {
  const Shape& weights = node.input_shape(kWeightsInput);
  return weights[1] >= kLeastChannels && weights[0] > 0 && node.attributes.Int("group", 1) == 1 &&
         NoneAbove(node.attributes.IntList("strides"), 1);
}

// For a line whose length is not known yet. It may be a whole utterance or, in a streaming model, a
// few samples, so the weights are packed both ways.
class LongOrShortLine final : public Method {
 public:
  explicit LongOrShortLine(const Node& node)
      : long_(LongShapeFor(node.input_shape(kWeightsInput)), node.input_shape(kWeightsInput)),
        short_(DirectConvMethod(node)) {}

  int64_t packed_size() const override { return long_.packed_size() + short_->packed_size(); }
  int64_t parts() const override { return long_.parts() + short_->parts(); }

  void Pack(const float* weights, int64_t part, float* packed) const override {
    if (part < long_.parts()) return long_.Pack(weights, part, packed);
    short_->Pack(weights, part - long_.parts(), packed + long_.packed_size());
  }

  absl::StatusOr<Work> Plan(const Node& node, const Environment& environment,
                            PackedWeights weights) const override {
    if (RunsInLongTiles(node)) return long_.Plan(node, environment, weights);
    return short_->Plan(node, environment, {true, weights.data + long_.packed_size()});
  }

 private:
  Winograd long_;
  std::unique_ptr<Method> short_;
};

}  // namespace

bool SuitsLongTiles(const Shape& weights) {
  // Such tiles make weights up to three times as large, and these still fit a second-level cache.
  constexpr int64_t kMostChannelPairs = 160 * 160;
  return weights.size() == 3 && (weights[2] == 3 || weights[2] == 5 || weights[2] == 7) &&
         weights[1] >= kLeastChannels && weights[0] * weights[1] <= kMostChannelPairs;
}

bool RunsInLongTiles(const Node& conv) {
  // Fewer rows than a register tile has leave each product waiting for its weights.
  constexpr int64_t kLeastTiles = 6;
  const Value& weights = *conv.inputs[kWeightsInput];
  if (!conv.HasShapes() || !(weights.constant || weights.packed) ||
      !SuitsLongTiles(*weights.shape) || !IsDenseWithUnitStrides(conv)) {
    return false;
  }
  const WinogradShape shape = kWinogradShapes[LongShapeFor(*weights.shape)];
  return WinogradTiling(*ResolveFusedConv(conv), shape).tiles() >= kLeastTiles &&
         IsLikelyFaster(conv, shape);
}

std::unique_ptr<Method> WinogradMethod(const Node& node) {
  if (!IsDenseWithUnitStrides(node)) return nullptr;
  const Shape& weights = node.input_shape(kWeightsInput);
  if (SuitsLongTiles(weights) && !node.HasShapes()) return std::make_unique<LongOrShortLine>(node);
  if (RunsInLongTiles(node)) return std::make_unique<Winograd>(LongShapeFor(weights), weights);
  const std::optional<int> shape = ShapeFor(node);
  if (!shape || !IsLikelyFaster(node, kWinogradShapes[*shape])) return nullptr;
  return std::make_unique<Winograd>(*shape, weights);
}

}  // namespace nnmux
