// Pixels are sorted by which of their taps meet the image. Each kind is then one product, in
// place, over only those parts of the depth.
#include "kernels/dense/sparse_conv.h"

#include <bit>

#include "base/checked.h"
#include "kernels/dense/product_split.h"
#include "kernels/dense/taps.h"

namespace nnmux {
namespace {

// A bit for each.
constexpr int64_t kMostTaps = 64;

// Of all pixels' taps, the share that is not in the padding.
double ShareInside(const Window& window) {
  double share = 1;
  for (const WindowAxis& axis : window) {
    int64_t inside = 0;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const auto outputs_before = [&](int64_t input) {
        const int64_t distance = std::max<int64_t>(input + axis.pad_begin - tap * axis.dilation, 0);
        return std::min(DivideRoundingUp(distance, axis.stride), axis.output);
      };
      inside += outputs_before(axis.input) - outputs_before(0);
    }
    share *= static_cast<double>(inside) / static_cast<double>(axis.kernel * axis.output);
  }
  return share;
}

class SparseConvStep {
 public:
  SparseConvStep(const Node& node, const ConvGeometry& conv, const Panels& panels,
                 PackedWeights weights, const ProductSplit& split)
      : panels_(panels),
        weights_(weights),
        activation_(Activation::Read(node.attributes)),
        taps_(conv.taps()),
        channels_(static_cast<int32_t>(conv.input_channels)),
        finder_(conv, channels_, conv.input_pixels() * channels_),
        split_(split) {}

  size_t local_bytes() const { return split_.most_rows() * (sizeof(Pixel) + 2 * sizeof(int32_t)); }

  void operator()(const Task& task) const {
    split_.ForEachBlock(task, [&](const ProductSplit::Block& block) { Compute(task, block); });
  }

 private:
  struct Pixel {
    uint64_t taps_inside;
    int64_t number;
    auto operator<=>(const Pixel&) const = default;
  };
  using Offsets = std::array<int32_t, kMostTaps>;

  uint64_t FindTaps(const TapFinder::Position& position, Offsets& offsets) const {
    finder_.FindTaps(position, offsets.data());
    uint64_t inside = 0;
    for (int64_t tap = 0; tap < taps_; ++tap)
      inside |= uint64_t{offsets[tap] != kPaddingTap} << tap;
    return inside;
  }

  void Compute(const Task& task, const ProductSplit::Block& block) const {
    const int64_t count = block.rows.size();
    auto* pixels = task.local<Pixel>();
    Offsets offsets;
    finder_.ForEachPixel(block.rows, [&](const TapFinder::Position& position, int64_t number) {
      pixels[number - block.rows.begin] = {FindTaps(position, offsets), number};
    });
    std::sort(pixels, pixels + count);
    auto* row_offsets = reinterpret_cast<int32_t*>(pixels + count);
    for (int64_t begin = 0, end = 0; begin < count; begin = end) {
      while (end < count && pixels[end].taps_inside == pixels[begin].taps_inside) ++end;
      Multiply(task, {pixels + begin, pixels + end}, block.panels, row_offsets);
    }
  }

  // A row starts at its first tap inside the image, and the others lie alike in all these rows.
  void Multiply(const Task& task, std::span<const Pixel> pixels, Range panels,
                int32_t* inputs) const {
    const uint64_t inside = pixels[0].taps_inside;
    const int first = std::countr_zero(inside);
    int32_t* outputs = inputs + pixels.size();
    Offsets offsets;
    for (size_t row = 0; row < pixels.size(); ++row) {
      finder_.FindTaps(finder_.PositionOf(pixels[row].number), offsets.data());
      inputs[row] = inside != 0 ? offsets[first] : 0;
      outputs[row] = static_cast<int32_t>(pixels[row].number * panels_.columns());
    }
    // With no tap inside, there is one run of no length.
    std::array<DepthRun, kMostTaps> runs{};
    size_t count = 0;
    for (int32_t tap = first; tap < taps_; ++tap) {
      if ((inside >> tap & 1) == 0) continue;
      runs[count++] = {offsets[tap] - offsets[first], tap * channels_, channels_};
    }
    panels_.Multiply({.rows = std::ssize(pixels),
                      .left = {.data = task.input<float>(kDataInput), .offsets = inputs},
                      .depth_runs = {runs.data(), std::max<size_t>(count, 1)},
                      .right = weights_.For(task),
                      .output = {.data = task.output<float>(), .offsets = outputs},
                      .bias = task.input<float>(kBiasInput),
                      .residual = task.input<float>(kResidualInput),
                      .activation = activation_},
                     panels);
  }

  Panels panels_;
  PackedWeights weights_;
  Activation activation_;
  int64_t taps_;
  int32_t channels_;
  TapFinder finder_;
  ProductSplit split_;
};

}  // namespace

std::optional<Work> PlanSparseConv(const Node& node, const ConvGeometry& conv, const Panels& panels,
                                   PackedWeights weights, const Environment& environment) {
  // Each kind of pixel is a pass over the weights, and each tap a loop of its own.
  constexpr double kLargestShare = 0.65;
  constexpr int64_t kLeastChannels = 16;
  if (conv.groups != 1 || conv.taps() == 1 || conv.taps() > kMostTaps ||
      conv.input_channels < kLeastChannels) {
    return std::nullopt;
  }
  const double share = ShareInside(conv.window);
  if (share > kLargestShare) return std::nullopt;
  // Finding a pixel's taps twice, and sorting it.
  const double per_pixel = 60 + 3 * static_cast<double>(conv.taps());
  const int64_t pixels = conv.batch * conv.output_pixels();
  ProductSplit::Cost cost = ProductSplit::PlainCost(panels, pixels);
  cost.nanoseconds = cost.nanoseconds * share + per_pixel * static_cast<double>(pixels);
  const ProductSplit split(panels, 1, pixels, cost, environment);
  const SparseConvStep step(node, conv, panels, weights, split);
  return Work{.steps = {{split.tasks(), step}}, .local_bytes = step.local_bytes()};
}

}  // namespace nnmux
