// Convolution as a matrix product whose rows are output pixels and whose depth is the taps times
// the input channels. Interior pixels are read in place, through a table of offsets; only those
// whose window meets the padding are first copied into patches.
#include "kernels/dense/kernels.h"
#include "kernels/dense/product_split.h"
#include "kernels/dense/sparse_conv.h"
#include "kernels/dense/taps.h"

namespace nnmux {
namespace {

bool IsPointwise(const Window& window) {
  return std::all_of(window.begin(), window.end(), [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
  });
}

// Whether the node is pointwise whatever its input's shape, and not known to have just a few
// pixels.
bool IsTallProduct(const Node& node) {
  const Shape& weights = node.input_shape(kWeightsInput);
  // Two tiles.
  constexpr int64_t kLeastPixels = 16;
  return weights[1] > kMostPlanarChannels && IsPointwiseConv(node) &&
         (!node.HasShapes() || node.output()->count() >= kLeastPixels * weights[0]);
}

// The step of one convolution with known shapes.
class DirectConvStep {
 public:
  DirectConvStep(const Node& node, const ConvGeometry& conv, const Panels& panels,
                 PackedWeights weights, const Environment& environment)
      : panels_(panels),
        weights_(weights),
        activation_(Activation::Read(node.attributes)),
        taps_(conv.taps()),
        group_channels_(conv.input_channels / conv.groups),
        input_channels_(conv.input_channels),
        output_channels_(conv.output_channels),
        pixels_(conv.batch * conv.output_pixels()),
        planar_(InputOrder(node) == ChannelOrder::kFirst),
        // Without channels there is nothing to read, however large the window.
        pointwise_(group_channels_ == 0 || (!planar_ && IsPointwise(conv.window))),
        channel_step_(planar_ ? conv.input_pixels() : 1),
        finder_(conv, planar_ ? 1 : input_channels_, conv.input_pixels() * input_channels_),
        // A few interior pixels are not worth a second pass over the weights.
        in_place_(finder_.interior_pixels() >= std::min(pixels_, panels.tile_rows())),
        split_(panels, conv.groups, pixels_, Cost(), environment) {
    if (in_place_ && !pointwise_) MakeDepthOffsets();
  }

  int64_t tasks() const { return split_.tasks(); }
  size_t local_bytes() const {
    if (pointwise_) return 0;
    const int64_t patches = std::min(split_.most_rows(), border_pixels()) * panels_.depth();
    return (3 * split_.most_rows() + taps_) * sizeof(int32_t) + patches * sizeof(float);
  }

  void operator()(const Task& task) const {
    split_.ForEachBlock(task, [&](const ProductSplit::Block& block) { Compute(task, block); });
  }

 private:
  int64_t border_pixels() const {
    if (pointwise_) return 0;
    return in_place_ ? pixels_ - finder_.interior_pixels() : pixels_;
  }

  ProductSplit::Cost Cost() const {
    const double per_patch_tap = 3 + static_cast<double>(group_channels_) * (planar_ ? 0.5 : 0.05);
    ProductSplit::Cost cost = ProductSplit::PlainCost(panels_, pixels_);
    cost.nanoseconds +=
        per_patch_tap * static_cast<double>(taps_) * static_cast<double>(border_pixels());
    return cost;
  }

  void MakeDepthOffsets() {
    bool contiguous = true;
    for (const int32_t tap : finder_.InteriorTaps()) {
      for (int64_t channel = 0; channel < group_channels_; ++channel) {
        const int64_t offset = tap + channel * channel_step_;
        contiguous = contiguous && offset == std::ssize(depth_offsets_);
        depth_offsets_.push_back(static_cast<int32_t>(offset));
      }
    }
    if (contiguous) depth_offsets_ = std::vector<int32_t>();
  }

  void Compute(const Task& task, const ProductSplit::Block& block) const {
    const float* input =
        task.input<float>(kDataInput) + block.item * group_channels_ * channel_step_;
    const int64_t first_column = block.item * panels_.columns();
    const int64_t output = block.rows.begin * output_channels_ + first_column;
    Product product{.right = weights_.For(task) + block.item * panels_.size(),
                    .output = {task.output<float>() + output, output_channels_},
                    .bias = OffsetIfPresent(task.input<float>(kBiasInput), first_column),
                    .residual = OffsetIfPresent(task.input<float>(kResidualInput), output),
                    .activation = activation_};
    if (pointwise_) {
      product.rows = block.rows.size();
      product.left = {input + block.rows.begin * input_channels_, input_channels_};
      return panels_.Multiply(product, block.panels);
    }

    const SortedPixels sorted = Sort(input, block.rows, task.local<int32_t>());
    if (planar_) Prefetch(input, sorted);
    Product interior = product;
    interior.rows = sorted.interior;
    interior.left = {.data = input, .offsets = sorted.interior_inputs};
    interior.depth_offsets = depth_offsets_.empty() ? nullptr : depth_offsets_.data();
    interior.output.offsets = sorted.interior_outputs;
    Product& border = product;
    border.rows = sorted.border;
    border.left = {sorted.patches, panels_.depth()};
    border.output.offsets = sorted.border_outputs;
    for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
      panels_.Multiply(interior, {panel, panel + 1});
      panels_.Multiply(border, {panel, panel + 1});
    }
  }

  // A block's pixels, in the task's local memory. Output offsets count from the block's first.
  struct SortedPixels {
    int32_t* interior_inputs;
    int32_t* interior_outputs;
    int32_t* border_outputs;
    float* patches;
    int64_t interior = 0;
    int64_t border = 0;
  };

  // Planes come from the client, so a busy daemon finds them in no cache, and the tile's scattered
  // reads miss one at a time. Reading a block's part first lets the misses overlap. These are loads
  // because a Zen 5 drops most of such a burst of prefetch instructions.
  void Prefetch(const float* input, const SortedPixels& sorted) const {
    constexpr int64_t kFloatsPerLine = kAlignment / sizeof(float);
    if (sorted.interior == 0) return;
    const int64_t begin = sorted.interior_inputs[0];
    const int64_t end = sorted.interior_inputs[sorted.interior - 1];
    if (end - begin > sorted.interior * taps_) return;  // Most of it would not be read.
    for (int64_t channel = 0; channel < group_channels_; ++channel) {
      for (int64_t at = begin; at < end; at += kFloatsPerLine) {
        [[maybe_unused]] const float unused =
            *static_cast<const volatile float*>(input + channel * channel_step_ + at);
      }
    }
  }

  SortedPixels Sort(const float* input, Range pixels, int32_t* memory) const {
    const int64_t most = split_.most_rows();
    int32_t* tap_offsets = memory + 3 * most;
    SortedPixels sorted{memory, memory + most, memory + 2 * most,
                        reinterpret_cast<float*>(tap_offsets + taps_)};
    finder_.ForEachRun(pixels, [&](const TapFinder::Position& start, int64_t pixel, int64_t count) {
      const auto output_of = [&](int64_t i) {
        return static_cast<int32_t>((pixel - pixels.begin + i) * output_channels_);
      };
      const Range interior = in_place_ ? finder_.InteriorOfRun(start, count) : Range{};
      const int64_t origin = finder_.Origin(start);
      const int64_t step = finder_.run_step();
      for (int64_t i = interior.begin; i < interior.end; ++i, ++sorted.interior) {
        sorted.interior_inputs[sorted.interior] = static_cast<int32_t>(origin + i * step);
        sorted.interior_outputs[sorted.interior] = output_of(i);
      }
      TapFinder::Position position = start;
      for (const Range side : {Range{0, interior.begin}, Range{interior.end, count}}) {
        for (int64_t i = side.begin; i < side.end; ++i, ++sorted.border) {
          position[finder_.last()] = start[finder_.last()] + i;
          finder_.FindTaps(position, tap_offsets);
          gather_(input, tap_offsets, taps_, group_channels_, channel_step_,
                  sorted.patches + sorted.border * panels_.depth());
          sorted.border_outputs[sorted.border] = output_of(i);
        }
      }
    });
    return sorted;
  }

  Panels panels_;
  PackedWeights weights_;
  Activation activation_;
  int64_t taps_;
  int64_t group_channels_;
  int64_t input_channels_;
  int64_t output_channels_;
  int64_t pixels_;
  bool planar_;
  bool pointwise_;
  int64_t channel_step_;
  TapFinder finder_;
  bool in_place_;
  ProductSplit split_;
  // Empty where a pixel's taps lie one after another.
  std::vector<int32_t> depth_offsets_;
  decltype(TapFunctions::gather) gather_ = BestTapFunctions().gather;
};

class DirectConv final : public Method {
 public:
  DirectConv(const Shape& weights, int64_t groups, bool tall)
      : groups_(groups),
        channels_(weights[1]),
        taps_(ElementCount(std::span(weights).subspan(2))),
        panels_(tall ? Panels::ForTallProducts(channels_, weights[0] / groups)
                     : Panels(taps_ * channels_, weights[0] / groups)) {}

  int64_t packed_size() const override { return groups_ * panels_.size(); }
  int64_t parts() const override { return groups_ * panels_.all().size() * taps_; }

  void Pack(const float* weights, int64_t part, float* packed) const override {
    const int64_t tap = part % taps_;
    const int64_t panel = part / taps_ % panels_.all().size();
    const int64_t group = part / taps_ / panels_.all().size();
    const int64_t filter = panels_.depth();
    panels_.Pack({weights + group * panels_.columns() * filter + tap, taps_, filter},
                 {tap * channels_, (tap + 1) * channels_}, {panel, panel + 1},
                 packed + group * panels_.size());
  }

  absl::StatusOr<Work> Plan(const Node& node, const Environment& environment,
                            PackedWeights weights) const override {
    NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveFusedConv(node));
    NNMUX_RETURN_IF_ERROR(CountTapOffsets(panels_.depth()));
    if (auto sparse = PlanSparseConv(node, conv, panels_, weights, environment))
      return *std::move(sparse);
    DirectConvStep step(node, conv, panels_, weights, environment);
    Work work{.local_bytes = step.local_bytes()};
    work.steps.push_back({step.tasks(), std::move(step)});
    return work;
  }

 private:
  int64_t groups_;
  int64_t channels_;
  int64_t taps_;
  Panels panels_;
};

}  // namespace

std::unique_ptr<Method> DirectConvMethod(const Node& node) {
  return std::make_unique<DirectConv>(node.input_shape(kWeightsInput),
                                      node.attributes.Int("group", 1), IsTallProduct(node));
}

}  // namespace nnmux
