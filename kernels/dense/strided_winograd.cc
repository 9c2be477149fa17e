// 3x3 convolution with a stride of 2, in 25 products for 2x2 outputs and not 36. Along one axis,
// two outputs share the middle of their five inputs, a to e, and so can share a product:
//
//   first  = (a - c) w0 + b w1  +  c (w0 + w2)
//   second = (e - c) w2 + d w1  +  c (w0 + w2)
//
// That is five values, four kinds of weight and three sums, and the square of each on two axes.
#include "base/checked.h"
#include "kernels/dense/kernels.h"
#include "kernels/dense/product_split.h"
#include "kernels/dense/strided_winograd_transforms.h"
#include "kernels/dense/winograd_tiling.h"

namespace nnmux {
namespace {

constexpr int kValues = 25;
constexpr int kSums = 9;
constexpr int kMatrices = 16;
constexpr WinogradShape kTile = {{2, 3}, {2, 3}};

// For each value along one axis: the sum that it goes to, and the kind of its weight.
constexpr int kSumOf[] = {0, 0, 1, 2, 2};
constexpr int kKindOf[] = {0, 1, 2, 1, 3};
// For each kind: a bit for each tap that it adds up.
constexpr int kTapsOf[] = {0b001, 0b010, 0b101, 0b100};

class StridedWinogradStep {
 public:
  StridedWinogradStep(const Node& node, const ConvGeometry& conv, const Panels& panels,
                      const float* weights, const Environment& environment)
      : panels_(panels),
        weights_(weights),
        activation_(Activation::Read(node.attributes)),
        channels_(conv.input_channels),
        value_step_(RoundUp(channels_, kLine)),
        sum_step_(RoundUp(conv.output_channels, kLine)),
        tiling_(conv, kTile),
        split_(panels, 1, tiling_.tiles(), Cost(), environment),
        // With weights in the second-level cache, a few tiles at a time stay in the first.
        batch_(std::min(split_.most_rows(), Cost().least_rows * 3 / 2)) {
    for (int value = 0; value < kValues; ++value) {
      const int y = value / 5;
      const int x = value % 5;
      runs_[kSumOf[y] * 3 + kSumOf[x]].push_back(
          {static_cast<int32_t>(value * value_step_),
           static_cast<int32_t>((kKindOf[y] * 4 + kKindOf[x]) * channels_),
           static_cast<int32_t>(channels_)});
    }
  }

  int64_t tasks() const { return split_.tasks(); }
  size_t local_bytes() const {
    return batch_ * (kValues * value_step_ + kSums * sum_step_) * sizeof(float);
  }

  void operator()(const Task& task) const {
    split_.ForEachBlock(task, [&](const ProductSplit::Block& block) {
      const int64_t batches = DivideRoundingUp(block.rows.size(), batch_);
      for (int64_t batch = 0; batch < batches; ++batch) {
        Compute(task, block.rows.Part(batch, batches), block.panels);
      }
    });
  }

 private:
  static constexpr int64_t kLine = kAlignment / sizeof(float);

  ProductSplit::Cost Cost() const {
    ProductSplit::Cost cost = ProductSplit::PlainCost(panels_, tiling_.tiles());
    // The transforms take about 0.05 ns for each float.
    const int64_t floats = tiling_.tiles() * (kValues * value_step_ + kSums * sum_step_);
    cost.nanoseconds = cost.nanoseconds * kValues / kMatrices + 0.05 * static_cast<double>(floats);
    return cost;
  }

  void Compute(const Task& task, Range tiles, Range panels) const {
    auto* values = task.local<float>();
    float* sums = values + batch_ * kValues * value_step_;
    tiling_.ForEach(tiles, [&](int64_t tile, const WinogradTiling::Place& place) {
      functions_.transform_input(task.input<float>(kDataInput), tiling_.Inputs(place),
                                 {values + tile * kValues * value_step_, value_step_, channels_});
    });
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Range columns = panels_.ColumnsOf({panel, panel + 1});
      // Fetching ahead goes through the next panel as the products go through this one.
      const float* upcoming = weights_ + std::min(columns.end * panels_.depth(), panels_.size());
      for (int sum = 0; sum < kSums; ++sum) {
        panels_.Multiply({.rows = tiles.size(),
                          .left = {values, kValues * value_step_},
                          .depth_runs = runs_[sum],
                          .right = weights_,
                          .output = {sums + sum * sum_step_, kSums * sum_step_},
                          .upcoming = upcoming},
                         {panel, panel + 1});
        const int64_t fetched = std::ssize(runs_[sum]) * channels_ * columns.size();
        upcoming += std::min(fetched, weights_ + panels_.size() - upcoming);
      }
    }
    const Range columns = panels_.ColumnsOf(panels);
    const TileOutput output{task.output<float>(),
                            OffsetIfPresent(task.input<float>(kBiasInput), columns.begin),
                            task.input<float>(kResidualInput), activation_};
    tiling_.ForEach(tiles, [&](int64_t tile, const WinogradTiling::Place& place) {
      TilePixels pixels = tiling_.Outputs(place);
      pixels.origin += columns.begin;
      functions_.transform_output(
          {sums + tile * kSums * sum_step_ + columns.begin, sum_step_, columns.size()}, pixels,
          output);
    });
  }

  Panels panels_;
  const float* weights_;
  Activation activation_;
  int64_t channels_;
  int64_t value_step_;
  int64_t sum_step_;
  WinogradTiling tiling_;
  ProductSplit split_;
  // In tiles.
  int64_t batch_;
  std::array<std::vector<DepthRun>, kSums> runs_;
  StridedWinogradFunctions functions_ = BestStridedWinogradFunctions();
};

// The matrices of all kinds of weight lie one below another.
class StridedWinograd final : public Method {
 public:
  explicit StridedWinograd(const Shape& weights)
      : channels_(weights[1]), panels_(kMatrices * channels_, weights[0]) {}

  int64_t packed_size() const override { return panels_.size(); }
  int64_t parts() const override { return kMatrices; }

  void Pack(const float* weights, int64_t kind, float* packed) const override {
    std::vector<float> matrix(panels_.columns() * channels_);
    for (int tap = 0; tap < 9; ++tap) {
      if ((kTapsOf[kind / 4] >> tap / 3 & kTapsOf[kind % 4] >> tap % 3 & 1) == 0) continue;
      for (size_t at = 0; at < matrix.size(); ++at) matrix[at] += weights[at * 9 + tap];
    }
    panels_.Pack({matrix.data(), 1, channels_}, {kind * channels_, (kind + 1) * channels_},
                 panels_.all(), packed);
  }

  absl::StatusOr<Work> Plan(const Node& node, const Environment& environment,
                            PackedWeights weights) const override {
    NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveFusedConv(node));
    StridedWinogradStep step(node, conv, panels_, weights.data, environment);
    Work work{.local_bytes = step.local_bytes()};
    work.steps.push_back({step.tasks(), std::move(step)});
    return work;
  }

 private:
  int64_t channels_;
  Panels panels_;
};

// Shapes that are already known serve only as a hint: the weights will do for any.
bool IsLikelyFaster(const Node& node) {
  if (!node.HasShapes()) return true;
  const ConvGeometry conv = *ResolveFusedConv(node);
  const int64_t tiles = WinogradTiling(conv, kTile).tiles();
  // Fewer tiles cannot repay the larger weights, and half-empty ones must leave a fifth saved.
  return tiles >= 12 && 5 * tiles * kValues <= 4 * conv.batch * conv.output_pixels() * conv.taps();
}

}  // namespace

std::unique_ptr<Method> StridedWinogradMethod(const Node& node) {
  const Shape& weights = node.input_shape(kWeightsInput);
  // With fewer channels the transforms cost what is saved. Wider layers see small images, and
  // would wait on memory.
  constexpr int64_t kLeastChannels = 32;
  constexpr int64_t kLargestMatrix = int64_t{256} * 256;
  if (Ints(weights.begin() + 2, weights.end()) != Ints{3, 3} ||
      node.attributes.IntList("strides") != Ints{2, 2} ||
      !NoneAbove(node.attributes.IntList("dilations"), 1) || node.attributes.Int("group", 1) != 1 ||
      std::min(weights[0], weights[1]) < kLeastChannels ||
      weights[0] * weights[1] > kLargestMatrix || !IsLikelyFaster(node)) {
    return nullptr;
  }
  return std::make_unique<StridedWinograd>(weights);
}

}  // namespace nnmux
