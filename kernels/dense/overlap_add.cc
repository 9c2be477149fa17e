// The second half of a transposed convolution.
#include <cstring>

#include "base/checked.h"
#include "kernels/dense/kernels.h"
#include "kernels/dense/taps.h"

namespace nnmux {
namespace {

// For any window, a pixel at a time.
Work PlanPixels(const ConvGeometry& conv, const Environment& environment) {
  const int64_t taps = conv.taps();
  const int64_t channels = conv.output_channels;
  const int64_t groups = conv.groups;
  const TapFinder finder(conv, taps * channels, conv.input_pixels() * taps * channels);
  const auto body = [=, sum = BestTapFunctions().sum](const Task& task, int64_t begin,
                                                      int64_t end) {
    const int64_t width = channels / groups;
    auto* offsets = task.local<int32_t>();
    finder.ForEachPixel({begin, end}, [&](const TapFinder::Position& position, int64_t pixel) {
      finder.FindTransposedTaps(position, offsets);
      for (int64_t tap = 0; tap < taps; ++tap) {
        if (offsets[tap] != kPaddingTap) offsets[tap] += static_cast<int32_t>(tap * width);
      }
      for (int64_t group = 0; group < groups; ++group) {
        sum(task.input<float>(0) + group * taps * width, offsets, taps, width, nullptr,
            OffsetIfPresent(task.input<float>(1), group * width),
            task.output<float>() + pixel * channels + group * width);
      }
    });
  };
  const double nanoseconds = 30 + static_cast<double>(taps) * (1 + static_cast<double>(groups) +
                                                               static_cast<double>(channels) / 32);
  Work work = Work::Streaming(
      environment.ParallelFor(conv.batch * conv.output_pixels(), nanoseconds, body));
  work.local_bytes = taps * sizeof(int32_t);
  return work;
}

// With one group and no dilation along a line, what an input pixel adds to an output line is one
// run of floats. These are summed for a piece of a line at a time.
class LineStep {
 public:
  explicit LineStep(const ConvGeometry& conv)
      : x_(conv.window.back()),
        channels_(conv.output_channels),
        line_taps_(conv.taps() / x_.kernel),
        pixel_step_(conv.taps() * channels_),
        lines_(WithoutLastAxis(conv), x_.input * pixel_step_, conv.input_pixels() * pixel_step_),
        piece_(std::clamp<int64_t>(kPieceFloats / (channels_ * std::max(reach(), line_taps_)), 1,
                                   x_.output)),
        pieces_(DivideRoundingUp(x_.output, piece_)) {}

  int64_t units_per_line() const { return pieces_; }
  double unit_nanoseconds() const {
    const int64_t runs = line_taps_ * (piece_ / x_.stride + reach());
    return 30 + 0.1 * static_cast<double>(piece_ * channels_) +
           static_cast<double>(runs) * (2 + 0.1 * static_cast<double>(x_.kernel * channels_));
  }
  size_t local_bytes() const { return (piece_ * channels_ + line_taps_) * sizeof(float); }

  void operator()(const Task& task, int64_t begin, int64_t end) const {
    auto* sums = task.local<float>();
    auto* offsets = reinterpret_cast<int32_t*>(sums + piece_ * channels_);
    const Range lines{begin / pieces_, DivideRoundingUp(end, pieces_)};
    lines_.ForEachPixel(lines, [&](const TapFinder::Position& position, int64_t line) {
      lines_.FindTransposedTaps(position, offsets);
      for (; begin < std::min(end, (line + 1) * pieces_); ++begin) {
        const int64_t first = (begin - line * pieces_) * piece_;
        const Range pixels{first, std::min(first + piece_, x_.output)};
        Sum(task, offsets, pixels, sums);
        std::memcpy(task.output<float>() + (line * x_.output + first) * channels_, sums,
                    pixels.size() * channels_ * sizeof(float));
      }
    });
  }

 private:
  // Keeps the sums in the first-level cache, and the work of a piece short.
  static constexpr int64_t kPieceFloats = 8192;

  static ConvGeometry WithoutLastAxis(ConvGeometry conv) {
    conv.window.pop_back();
    return conv;
  }

  // How many input pixels of a line add to one output pixel, at most.
  int64_t reach() const { return DivideRoundingUp(x_.kernel, x_.stride); }

  void Sum(const Task& task, const int32_t* offsets, Range pixels, float* sums) const {
    const int64_t count = pixels.size() * channels_;
    if (const auto* bias = task.input<float>(1)) {
      std::copy_n(bias, channels_, sums);
      for (int64_t done = channels_; done < count; done *= 2) {
        std::copy_n(sums, std::min(done, count - done), sums + done);
      }
    } else {
      std::fill_n(sums, count, 0.0f);
    }
    const int64_t left = pixels.begin + x_.pad_begin;
    const int64_t first = DivideRoundingUp(std::max<int64_t>(left - x_.kernel + 1, 0), x_.stride);
    const int64_t end =
        std::min(DivideRoundingUp(std::max<int64_t>(left + pixels.size(), 0), x_.stride), x_.input);
    const int64_t run = x_.kernel * channels_;
    for (int64_t tap = 0; tap < line_taps_; ++tap) {
      if (offsets[tap] == kPaddingTap) continue;
      // Runs that overlap go in different passes: a load that overlaps the last store would stall.
      for (int64_t pixel = first; pixel < std::min(first + reach(), end); ++pixel) {
        add_runs_({.from = task.input<float>(0) + offsets[tap] + pixel * pixel_step_ + tap * run,
                   .from_step = reach() * pixel_step_,
                   .runs = DivideRoundingUp(end - pixel, reach()),
                   .length = run,
                   .to = (pixel * x_.stride - left) * channels_,
                   .to_step = reach() * x_.stride * channels_},
                  {sums, static_cast<size_t>(count)});
      }
    }
  }

  WindowAxis x_;
  int64_t channels_;
  int64_t line_taps_;
  int64_t pixel_step_;
  TapFinder lines_;
  // In pixels.
  int64_t piece_;
  int64_t pieces_;
  decltype(TapFunctions::add_runs) add_runs_ = BestTapFunctions().add_runs;
};

}  // namespace

absl::StatusOr<Work> ResizeOverlapAdd(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveOverlapAdd(node));
  const WindowAxis& x = conv.window.back();
  if (conv.groups != 1 || x.dilation != 1) return PlanPixels(conv, environment);
  const LineStep step(conv);
  const int64_t lines = conv.batch * conv.output_pixels() / x.output;
  Work work = Work::Streaming(
      environment.ParallelFor(lines * step.units_per_line(), step.unit_nanoseconds(), step));
  work.local_bytes = step.local_bytes();
  return work;
}

}  // namespace nnmux
