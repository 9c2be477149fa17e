// Convolution of a picture of one or three channels. With so little depth, finding each pixel's
// window would cost as much as the products. So a task first copies the lines that it needs,
// padded, into one run for each channel and each phase of the stride: every tap then reads
// neighbouring output pixels from neighbouring floats.
#include "base/checked.h"
#include "kernels/dense/finish.h"
#include "kernels/dense/first_layer_lines.h"
#include "kernels/dense/kernels.h"
#include "kernels/dense/tile.h"

namespace nnmux {
namespace {

// Output pixels are computed in columns of at most this width, which keeps the lines under a 3x3
// kernel in the first-level cache and the work of a line short.
constexpr int64_t kWidestColumn = 256;
// What FirstLayerFunctions::deal can take apart.
constexpr int64_t kWidestStride = 2;
constexpr int64_t kMostChannels = 3;

// The floats that hold a weight or bias twice for each output channel.
int64_t DoubledRow(int64_t channels) { return RoundUp(2 * channels, BestTileFunctions().lanes); }

class FirstLayerStep {
 public:
  FirstLayerStep(const Node& node, const ConvGeometry& conv, PackedWeights weights)
      : y_(conv.window[0]),
        x_(conv.window[1]),
        pooled_(node.op == kPooledConv),
        pool_y_(FusedPool(node, conv)[0]),
        pool_x_(FusedPool(node, conv)[1]),
        inputs_(conv.input_channels),
        outputs_(conv.output_channels),
        planar_(inputs_ == 1 || InputOrder(node) == ChannelOrder::kFirst),
        weights_(weights),
        activation_(Activation::Read(node.attributes)),
        columns_(DivideRoundingUp(x_.output, kWidestColumn)),
        column_width_(DivideRoundingUp(pool_x_.output, columns_)),
        width_(RoundUp((column_width_ - 1) * pool_x_.stride + pool_x_.kernel,
                       FirstLayerLine::kOverrun)),
        run_(width_ + 2 * FirstLayerLine::kOverrun),
        line_(inputs_ * x_.stride * run_),
        doubled_row_(DoubledRow(outputs_)) {
    // The lines form a ring, so there is a table for each place of the kernel's top row.
    offsets_.reserve(y_.kernel * depth());
    for (int64_t top = 0; top < y_.kernel; ++top) {
      for (int64_t k = 0; k < depth(); ++k) {
        const int64_t x = k % x_.kernel;
        const int64_t slot = (top + k / x_.kernel) % y_.kernel;
        const int64_t run = k / x_.kernel / y_.kernel * x_.stride + x % x_.stride;
        offsets_.push_back(static_cast<int32_t>(slot * line_ + run * run_ + x / x_.stride));
      }
    }
  }

  // A unit is one output line of one column.
  int64_t units_per_image() const { return columns_ * pool_y_.output; }
  double unit_nanoseconds() const {
    // As in Panels::Nanoseconds, with as much as six steps of the depth for the activation.
    const int64_t vectors = width_ / 2 * doubled_row_ / BestTileFunctions().lanes;
    return static_cast<double>(pool_y_.stride) *
           (static_cast<double>(vectors * (depth() + 6)) / 7 + 0.1 * static_cast<double>(line_));
  }
  size_t local_bytes() const {
    return (doubled_row_ + (y_.kernel + 1) * line_ + (pool_y_.kernel + 2) * sums_line()) *
           sizeof(float);
  }

  void operator()(const Task& task, int64_t begin, int64_t end) const {
    auto* bias = task.local<float>();
    std::fill_n(bias, doubled_row_, 0.0f);
    if (const auto* given = task.input<float>(kBiasInput)) {
      for (int64_t at = 0; at < 2 * outputs_; ++at) bias[at] = given[at / 2];
    }
    while (begin < end) {
      const int64_t height = pool_y_.output;
      const int64_t column = begin / height;
      const Range rows{begin % height, std::min(end - column * height, height)};
      const int64_t left = column % columns_ * column_width_;
      const Range pixels{left, std::min(left + column_width_, pool_x_.output)};
      if (pixels.size() > 0) ComputeBlock(task, column / columns_, rows, pixels);
      begin += rows.size();
    }
  }

 private:
  int64_t depth() const { return inputs_ * y_.kernel * x_.kernel; }
  int64_t sums_line() const { return width_ * outputs_; }

  // The inputs under some of a pool's outputs.
  static Range Under(const WindowAxis& pool, Range outputs) {
    return {std::max<int64_t>(outputs.begin * pool.stride - pool.pad_begin, 0),
            std::min((outputs.end - 1) * pool.stride - pool.pad_begin + pool.kernel, pool.input)};
  }

  // A task's memory, and how far it has come down one column.
  struct Block {
    const float* picture;
    Range pixels;
    float* ring;
    float* spare_line;
    FirstLayerLine line;
    // Counts lines of the padded picture.
    int64_t copied = 0;
  };

  void ComputeBlock(const Task& task, int64_t image, Range rows, Range pixels) const {
    const auto* residual = task.input<float>(kResidualInput);
    float* ring = task.local<float>() + doubled_row_;
    Block block{.picture = task.input<float>(kDataInput) + image * y_.input * x_.input * inputs_,
                .pixels = Under(pool_x_, pixels),
                .ring = ring,
                .spare_line = ring + y_.kernel * line_,
                .line = {.input = ring,
                         .depth = depth(),
                         .weights = weights_.For(task),
                         .bias = task.local<float>(),
                         .channels = outputs_,
                         .activation = residual == nullptr ? activation_ : Activation{}}};
    // What lies to the left and right of the picture is never written after this.
    std::fill(ring, block.spare_line, 0.0f);
    float* sums = block.spare_line + line_;
    const auto sums_of = [&](int64_t row) { return sums + row % pool_y_.kernel * sums_line(); };
    PooledLine pool{
        .maxima = sums + pool_y_.kernel * sums_line(), .channels = outputs_, .x = pool_x_};
    pool.x.input = block.pixels.size();
    pool.x.output = pixels.size();
    pool.x.pad_begin += block.pixels.begin - pixels.begin * pool_x_.stride;

    for (int64_t row = rows.begin, computed = 0; row < rows.end; ++row) {
      const int64_t start =
          ((image * pool_y_.output + row) * pool_x_.output + pixels.begin) * outputs_;
      float* output = task.output<float>() + start;
      if (pooled_) {
        const Range under = Under(pool_y_, {row, row + 1});
        for (computed = std::max(computed, under.begin); computed < under.end; ++computed) {
          ComputeLine(block, computed, sums_of(computed));
        }
        for (int64_t i = 0; i < kWidestFusedPool; ++i) {
          pool.inputs[i] = sums_of(std::min(under.begin + i, under.end - 1));
        }
        pool.output = output;
        functions_->pool(pool);
      } else if (residual != nullptr) {
        ComputeLine(block, row, sums);
        finish_(activation_, sums, residual + start, pixels.size() * outputs_, output);
      } else {
        ComputeLine(block, row, output);
      }
    }
  }

  // For rows in rising order.
  void ComputeLine(Block& block, int64_t row, float* output) const {
    const int64_t top = row * y_.stride;
    int64_t& copied = block.copied;
    for (copied = std::max(copied, top); copied < top + y_.kernel; ++copied) {
      CopyLine(block.picture, copied - y_.pad_begin, block.pixels, block.spare_line,
               block.ring + copied % y_.kernel * line_);
    }
    // Pictures come from the client, so a busy daemon finds them in no cache.
    std::array<uintptr_t, kWidestStride * kMostChannels> upcoming;
    const int64_t planes = planar_ ? inputs_ : 1;
    const int64_t pixel_bytes = inputs_ / planes * static_cast<int64_t>(sizeof(float));
    for (int64_t run = 0; run < planes * y_.stride; ++run) {
      const int64_t line = run % planes * y_.input + copied - y_.pad_begin + run / planes;
      const int64_t pixel = line * x_.input + block.pixels.begin * x_.stride;
      upcoming[run] = reinterpret_cast<uintptr_t>(block.picture) + pixel * pixel_bytes;
    }
    block.line.upcoming = std::span(upcoming).first(planes * y_.stride);
    block.line.upcoming_pixel_bytes = x_.stride * pixel_bytes;
    block.line.offsets = &offsets_[top % y_.kernel * depth()];
    block.line.pixels = block.pixels.size();
    block.line.output = output;
    functions_->compute(block.line);
  }

  // Copies what the output `pixels` need of one line of the picture.
  void CopyLine(const float* picture, int64_t row, Range pixels, float* spare, float* to) const {
    if (row < 0 || row >= y_.input) return void(std::fill_n(to, line_, 0.0f));
    const int64_t left = pixels.begin * x_.stride - x_.pad_begin;
    const int64_t first = std::max<int64_t>(left, 0);
    const int64_t count =
        std::min(left + (pixels.size() - 1) * x_.stride + x_.kernel, x_.input) - first;
    if (count <= 0) return;
    const float* from = picture + (row * x_.input + first) * (planar_ ? 1 : inputs_);
    int64_t plane = y_.input * x_.input;
    if (!planar_) {
      plane = x_.stride * run_;
      functions_->deal(from, count * inputs_, inputs_, spare, plane);
      from = spare;
    }
    // After an odd amount of padding the first pixel is of the second phase, and the next pixel is
    // one place further along the first.
    const int64_t skipped = first - left;
    const bool odd = skipped % x_.stride != 0;
    to += skipped / x_.stride + (odd ? run_ : 0);
    for (int64_t channel = 0; channel < inputs_; ++channel) {
      functions_->deal(from + channel * plane, count, x_.stride, to + channel * x_.stride * run_,
                       odd ? 1 - run_ : run_);
    }
  }

  WindowAxis y_;
  WindowAxis x_;
  bool pooled_;
  WindowAxis pool_y_;
  WindowAxis pool_x_;
  int64_t inputs_;
  int64_t outputs_;
  bool planar_;
  PackedWeights weights_;
  Activation activation_;
  int64_t columns_;
  // In pixels after the pool, and then before it.
  int64_t column_width_;
  int64_t width_;
  // In floats: a copied line is [channel][phase][run_].
  int64_t run_;
  int64_t line_;
  int64_t doubled_row_;
  std::vector<int32_t> offsets_;
  const FirstLayerFunctions* functions_ = &BestFirstLayerFunctions();
  FinishFunction finish_ = BestFinishFunction();
};

class FirstLayer final : public Method {
 public:
  explicit FirstLayer(const Shape& weights)
      : outputs_(weights[0]), depth_(ElementCount(std::span(weights).subspan(1))) {}

  int64_t packed_size() const override { return depth_ * row_; }
  int64_t parts() const override { return depth_; }

  void Pack(const float* weights, int64_t k, float* packed) const override {
    for (int64_t at = 0; at < row_; ++at) {
      packed[k * row_ + at] = at < 2 * outputs_ ? weights[at / 2 * depth_ + k] : 0;
    }
  }

  absl::StatusOr<Work> Plan(const Node& node, const Environment& environment,
                            PackedWeights weights) const override {
    NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveFusedConv(node));
    const FirstLayerStep step(node, conv, weights);
    return Work{.steps = {environment.ParallelFor(conv.batch * step.units_per_image(),
                                                  step.unit_nanoseconds(), step)},
                .local_bytes = step.local_bytes()};
  }

 private:
  int64_t outputs_;
  int64_t depth_;
  int64_t row_ = DoubledRow(outputs_);
};

}  // namespace

std::unique_ptr<Method> FirstLayerMethod(const Node& node) {
  const Shape& weights = node.input_shape(kWeightsInput);
  // Past this the doubled weights leave the first-level cache, and the general tile is as fast.
  constexpr int64_t kMostWeights = 10'000;
  // Mostly empty tiles would lose to the general one, which runs on from one line to the next.
  constexpr int64_t kLeastWidth = 12;
  if (weights.size() != 4 || (weights[1] != 1 && weights[1] != kMostChannels) || weights[0] == 0 ||
      std::max(weights[2], weights[3]) > FirstLayerLine::kOverrun ||
      ElementCount(weights) > kMostWeights || node.attributes.Int("group", 1) != 1 ||
      !NoneAbove(node.attributes.IntList("strides"), kWidestStride) ||
      !NoneAbove(node.attributes.IntList("dilations"), 1) ||
      (node.HasShapes() && node.op == kFusedConv && node.output_shape()[2] < kLeastWidth)) {
    return nullptr;
  }
  return std::make_unique<FirstLayer>(weights);
}

}  // namespace nnmux
