// Convolution by Winograd's algorithm: tiles of the input are transformed to points, each point is
// one matrix product over the channels, and the results are transformed back.
#include "base/checked.h"
#include "kernels/dense/finish.h"
#include "kernels/dense/kernels.h"
#include "kernels/dense/product_split.h"
#include "kernels/dense/winograd_transforms.h"

namespace nnmux {
namespace {

constexpr int64_t kLineFloats = kAlignment / sizeof(float);

// The transformed inputs and outputs of some tiles, as [point][tile][channel].
struct Buffers {
  Buffers(int64_t points, int64_t tiles, const Panels& panels)
      : input_row(RoundUp(panels.depth(), kLineFloats)),
        output_row(RoundUp(panels.columns(), kLineFloats)),
        // An odd number of lines, so that a tile's points fall in different cache sets.
        input_point(tiles * input_row | kLineFloats),
        output_point(tiles * output_row | kLineFloats),
        outputs(points * input_point),
        size(outputs + points * output_point) {}

  int64_t input_row;
  int64_t output_row;
  int64_t input_point;
  int64_t output_point;
  int64_t outputs;  // Where they start.
  int64_t size;
};

// The three stages, for one convolution with known shapes. Tiles are numbered through the batch,
// and tile `first` is the first in `memory`.
class Stages {
 public:
  Stages(const Node& node, const ConvGeometry& conv, int shape, const Panels& panels,
         const float* weights, AlignedBytes zeros)
      : shape_(kWinogradShapes[shape]),
        functions_(BestWinogradFunctions(shape)),
        panels_(panels),
        weights_(weights),
        activation_(Activation::Read(node.attributes)),
        finishes_itself_(activation_.kind == Activation::Kind::kClamp &&
                         node.input(kResidualInput) == nullptr),
        zeros_(std::move(zeros)) {
    const Window& window = conv.window;
    if (shape_.y.kernel > 1) {
      y_ = window[0];
      x_ = window[1];
    } else {
      // The kernel lies along one axis, and the others come before it or have one pixel.
      x_ = window.back().kernel > 1 ? window.back() : window.front();
      if (window.size() == 2) y_ = window.back().kernel > 1 ? window.front() : window.back();
    }
    // With the kernel down the columns, the image is read as if transposed.
    const bool transposed = window.back().kernel == 1;
    input_steps_ = transposed ? Steps{1, y_.input} : Steps{x_.input, 1};
    output_steps_ = transposed ? Steps{1, y_.output} : Steps{x_.output, 1};
    tiles_down_ = DivideRoundingUp(y_.output, shape_.y.outputs);
    tiles_across_ = DivideRoundingUp(x_.output, shape_.x.outputs);
    tiles_ = conv.batch * tiles_down_ * tiles_across_;
  }

  int64_t tiles() const { return tiles_; }
  // In floats, of what TransformOutputs needs as `spare`.
  int64_t spare_size() const { return shape_.outputs() * panels_.columns(); }

  void TransformInputs(const Task& task, Range tiles, const Buffers& buffers, float* values) const {
    const int64_t channels = panels_.depth();
    for (Place place = PlaceOf(tiles.begin); tiles.begin < tiles.end;
         ++tiles.begin, Advance(place)) {
      const float* image =
          task.input<float>(kDataInput) + place.image * y_.input * x_.input * channels;
      const int64_t top = place.down * shape_.y.outputs - y_.pad_begin;
      const int64_t left = place.across * shape_.x.outputs - x_.pad_begin;
      const float* pixels[WinogradShape::kMostPoints];
      const float** pixel = pixels;
      for (int64_t y = top; y < top + shape_.y.points(); ++y) {
        const bool inside = y >= 0 && y < y_.input;
        for (int64_t x = left; x < left + shape_.x.points(); ++x) {
          *pixel++ = inside && x >= 0 && x < x_.input
                         ? image + (y * input_steps_.y + x * input_steps_.x) * channels
                         : zeros_.data<float>();
        }
      }
      functions_.transform_input(pixels, channels, values, buffers.input_point);
      values += buffers.input_row;
    }
  }

  // `rows` count from the first tile in `memory`.
  void Multiply(int64_t point, Range rows, Range panels, const Buffers& buffers,
                float* memory) const {
    const float* left = memory + point * buffers.input_point + rows.begin * buffers.input_row;
    float* output =
        memory + buffers.outputs + point * buffers.output_point + rows.begin * buffers.output_row;
    panels_.Multiply({.rows = rows.size(),
                      .left = {left, buffers.input_row},
                      .right = weights_ + point * panels_.size(),
                      .output = {output, buffers.output_row}},
                     panels);
  }

  // Outputs past the image's edge, and those that are not yet finished, go to `spare`.
  void TransformOutputs(const Task& task, Range tiles, const Buffers& buffers, const float* values,
                        float* spare) const {
    const int64_t channels = panels_.columns();
    const Activation clamp = finishes_itself_ ? activation_ : Activation{};
    for (Place place = PlaceOf(tiles.begin); tiles.begin < tiles.end;
         ++tiles.begin, Advance(place)) {
      const int64_t image = place.image * y_.output * x_.output;
      const int64_t top = place.down * shape_.y.outputs;
      const int64_t left = place.across * shape_.x.outputs;
      int64_t offsets[WinogradShape::kMostOutputs];
      float* pixels[WinogradShape::kMostOutputs];
      int count = 0;
      for (int64_t y = top; y < top + shape_.y.outputs; ++y) {
        for (int64_t x = left; x < left + shape_.x.outputs; ++x, ++count) {
          const bool inside = y < y_.output && x < x_.output;
          offsets[count] =
              inside ? (image + y * output_steps_.y + x * output_steps_.x) * channels : -1;
          pixels[count] = inside && finishes_itself_ ? task.output<float>() + offsets[count]
                                                     : spare + count * channels;
        }
      }
      functions_.transform_output(values, buffers.output_point, channels,
                                  task.input<float>(kBiasInput), clamp.alpha, clamp.beta, pixels);
      values += buffers.output_row;
      for (int i = 0; !finishes_itself_ && i < count; ++i) {
        if (offsets[i] < 0) continue;
        finish_(activation_, pixels[i],
                OffsetIfPresent(task.input<float>(kResidualInput), offsets[i]), channels,
                task.output<float>() + offsets[i]);
      }
    }
  }

 private:
  struct Place {
    int64_t image;
    int64_t down;
    int64_t across;
  };
  // In pixels.
  struct Steps {
    int64_t y;
    int64_t x;
  };

  Place PlaceOf(int64_t tile) const {
    return {tile / tiles_across_ / tiles_down_, tile / tiles_across_ % tiles_down_,
            tile % tiles_across_};
  }
  void Advance(Place& place) const {
    if (++place.across < tiles_across_) return;
    place.across = 0;
    if (++place.down < tiles_down_) return;
    place.down = 0;
    ++place.image;
  }

  WinogradShape shape_;
  WinogradFunctions functions_;
  FinishFunction finish_ = BestFinishFunction();
  Panels panels_;
  const float* weights_;
  Activation activation_;
  bool finishes_itself_;
  AlignedBytes zeros_;
  WindowAxis y_;
  WindowAxis x_;
  Steps input_steps_;
  Steps output_steps_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
};

class Winograd final : public Method {
 public:
  Winograd(int shape, const Shape& weights) : shape_(shape), panels_(weights[1], weights[0]) {}

  int64_t packed_size() const override { return points() * panels_.size(); }
  int64_t parts() const override { return points(); }

  void Pack(const float* weights, int64_t point, float* packed) const override {
    const auto [y, x] = kWinogradShapes[shape_];
    std::vector<double> coefficients;
    for (int tap = 0; tap < y.kernel * x.kernel; ++tap) {
      coefficients.push_back(y.KernelCoefficient(point / x.points(), tap / x.kernel) *
                             x.KernelCoefficient(point % x.points(), tap % x.kernel));
    }
    std::vector<float> matrix(panels_.columns() * panels_.depth());
    for (float& value : matrix) {
      double sum = 0;
      for (const double coefficient : coefficients) sum += coefficient * *weights++;
      value = static_cast<float>(sum);
    }
    panels_.Pack({matrix.data(), 1, panels_.depth()}, packed + point * panels_.size());
  }

  absl::StatusOr<Work> Plan(const Node& node, const Environment& environment,
                            PackedWeights weights) const override {
    NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveFusedConv(node));
    NNMUX_ASSIGN_OR_RETURN(AlignedBytes zeros,
                           AlignedBytes::Allocate(conv.input_channels * sizeof(float)));
    const auto stages =
        std::make_shared<const Stages>(node, conv, shape_, panels_, weights.data, std::move(zeros));
    // In floats: what the second-level cache holds beside the tiles.
    constexpr int64_t kCachedWeights = 160 << 10;
    return packed_size() <= kCachedWeights ? PlanTogether(stages, environment)
                                           : PlanInTurn(stages, environment);
  }

 private:
  int64_t points() const { return kWinogradShapes[shape_].points(); }

  double TransformNanoseconds(int64_t channels) const {
    return static_cast<double>(points()) * (0.5 + 0.08 * static_cast<double>(channels));
  }

  // Each task takes a few tiles through all three stages, in its own memory.
  Work PlanTogether(const std::shared_ptr<const Stages>& stages,
                    const Environment& environment) const {
    const int64_t tiles = stages->tiles();
    const double nanoseconds =
        static_cast<double>(points()) * panels_.Nanoseconds(tiles) +
        static_cast<double>(tiles) * TransformNanoseconds(panels_.depth() + panels_.columns());
    const int64_t groups = DivideRoundingUp(tiles, panels_.tile_rows());
    const int64_t tasks = std::min(environment.TaskCount(nanoseconds), groups);
    const Buffers buffers(points(), DivideRoundingUp(tiles, tasks), panels_);
    const auto run = [=, points = points(), all = panels_.all()](const Task& task) {
      const Range mine = Range{0, tiles}.Part(task.index, tasks);
      auto* memory = task.local<float>();
      stages->TransformInputs(task, mine, buffers, memory);
      for (int64_t point = 0; point < points; ++point) {
        stages->Multiply(point, {0, mine.size()}, all, buffers, memory);
      }
      stages->TransformOutputs(task, mine, buffers, memory + buffers.outputs,
                               memory + buffers.size);
    };
    return {.steps = {{tasks, run}},
            .local_bytes = (buffers.size + stages->spare_size()) * sizeof(float)};
  }

  // Each stage is a step, so that large weights are read once for many tiles.
  Work PlanInTurn(const std::shared_ptr<const Stages>& stages,
                  const Environment& environment) const {
    // Enough to hide the fetching of the weights; more would only need more memory.
    constexpr int64_t kMostTiles = 128;
    const int64_t rounds = DivideRoundingUp(stages->tiles(), kMostTiles);
    const Buffers buffers(points(), DivideRoundingUp(stages->tiles(), rounds), panels_);
    Work work{.scratch_bytes = buffers.size * sizeof(float),
              .local_bytes = stages->spare_size() * sizeof(float)};
    for (int64_t round = 0; round < rounds; ++round) {
      const Range tiles = Range{0, stages->tiles()}.Part(round, rounds);
      work.steps.push_back(environment.ParallelFor(
          tiles.size(), TransformNanoseconds(panels_.depth()),
          [=](const Task& task, int64_t begin, int64_t end) {
            stages->TransformInputs(task, {tiles.begin + begin, tiles.begin + end}, buffers,
                                    task.scratch<float>() + begin * buffers.input_row);
          }));
      const ProductSplit split(panels_, points(), tiles.size(), environment);
      work.steps.push_back({split.tasks(), [=](const Task& task) {
                              split.ForEachBlock(task, [&](const ProductSplit::Block& block) {
                                stages->Multiply(block.item, block.rows, block.panels, buffers,
                                                 task.scratch<float>());
                              });
                            }});
      work.steps.push_back(environment.ParallelFor(
          tiles.size(), TransformNanoseconds(panels_.columns()),
          [=](const Task& task, int64_t begin, int64_t end) {
            stages->TransformOutputs(
                task, {tiles.begin + begin, tiles.begin + end}, buffers,
                task.scratch<float>() + buffers.outputs + begin * buffers.output_row,
                task.local<float>());
          }));
    }
    return work;
  }

  int shape_;
  Panels panels_;
};

bool AllOnes(const Ints& values) {
  return std::all_of(values.begin(), values.end(), [](int64_t value) { return value == 1; });
}

}  // namespace

std::unique_ptr<Method> WinogradMethod(const Node& node) {
  const Attributes& attributes = node.attributes;
  const Shape& weights = node.input_shape(kWeightsInput);
  // With fewer channels the transforms cost more than they save.
  constexpr int64_t kLeastChannels = 8;
  static_assert(kLeastChannels > kMostPlanarChannels);
  if (attributes.Int("group", 1) != 1 || !AllOnes(attributes.IntList("strides")) ||
      !AllOnes(attributes.IntList("dilations")) ||
      std::min(weights[0], weights[1]) < kLeastChannels) {
    return nullptr;
  }
  const Ints kernel(weights.begin() + 2, weights.end());
  int shape = 0;
  if (kernel == Ints{5} || kernel == Ints{5, 1} || kernel == Ints{1, 5}) {
    shape = 2;
  } else if (kernel != Ints{3, 3}) {
    return nullptr;
  } else if (weights[0] * weights[1] > 256 * 256) {
    // Such layers see small images, and wait on memory for weights that 4x4 tiles make four times
    // as large.
    shape = 1;
  }
  // The shape, where it is already known, is only a hint: too few tiles cannot repay the larger
  // weights.
  constexpr int64_t kLeastTiles = 3;
  if (node.HasShapes() &&
      node.output()->count() < kLeastTiles * kWinogradShapes[shape].outputs() * weights[0]) {
    return nullptr;
  }
  return std::make_unique<Winograd>(shape, weights);
}

}  // namespace nnmux
