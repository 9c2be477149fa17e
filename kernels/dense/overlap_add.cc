// The second half of a transposed convolution.
#include "kernels/dense/kernels.h"
#include "kernels/dense/taps.h"

namespace nnmux {

absl::StatusOr<Work> ResizeOverlapAdd(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const ConvGeometry conv, ResolveOverlapAdd(node));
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

}  // namespace nnmux
