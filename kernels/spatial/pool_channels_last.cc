// MaxPool and AveragePool on [N, spatial..., C], with vectors along the channels.
#include "kernels/spatial/element_step.h"
#include "kernels/spatial/pool_geometry.h"
#include "kernels/spatial/spatial.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/spatial/pool_channels_last.cc"
#include <hwy/foreach_target.h>
// These come after foreach_target.h.
#include <hwy/highway.h>

#include "kernels/simd/partial-inl.h"
#include "kernels/spatial/cover-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// Computes output elements [begin, end).
template <typename T, bool kAverage>
HWY_FLATTEN void Pool(const PoolGeometry& shared_geometry, int64_t channels, const Task& task,
                      int64_t begin, int64_t end) {
  // A copy, or each store of bytes would force the compiler to load it again.
  const PoolGeometry geometry = shared_geometry;
  const WindowAxis& depth = geometry.depth;
  const WindowAxis& height = geometry.height;
  const WindowAxis& width = geometry.width;
  const int64_t x_step = width.dilation * channels;
  const int64_t y_step = height.dilation * width.input * channels;
  const int64_t z_step = depth.dilation * height.input * width.input * channels;
  const T* input = task.input<T>(0);
  T* output = task.output<T>();

  int64_t channel = begin % channels;
  int64_t column = begin / channels % width.output;
  for (int64_t row = begin / channels / width.output; begin < end; ++row, column = 0) {
    const int64_t plane = row / height.output;
    const PoolTaps y(height, row % height.output);
    const PoolTaps z(depth, plane % depth.output);
    const int64_t first_row =
        (plane / depth.output * depth.input + z.first) * height.input + y.first;
    for (; column < width.output && begin < end; channel = 0) {
      const PoolTaps x(width, column);
      const int64_t corner = (first_row * width.input + x.first) * channels + channel;
      // At stride 1, all the whole windows of a row are one run, however few the channels.
      const bool merges = width.stride == 1 && x.count == width.kernel;
      const int64_t pixels = merges ? width.input - width.span() - x.first + 1 : 1;
      const int64_t count = std::min(pixels * channels - channel, end - begin);
      const float share = kAverage ? 1 / geometry.Divisor(z, y, x) : 1;
      const auto pool = [&](int64_t planes, int64_t rows, int64_t columns) NNMUX_SIMD_LAMBDA {
        CoverWithVectors<T>(count, [&](auto d, int64_t offset) NNMUX_SIMD_LAMBDA {
          auto result = hn::Set(d, kAverage ? T{0} : kLowest<T>);
          for (int64_t k = 0; k < planes; ++k) {
#pragma GCC unroll 3
            for (int64_t j = 0; j < rows; ++j) {
              const int64_t start = corner + offset + k * z_step + j * y_step;
#pragma GCC unroll 3
              for (int64_t i = 0; i < columns; ++i) {
                const auto tap = hn::LoadU(d, input + start + i * x_step);
                result = kAverage ? hn::Add(tap, result) : hn::Max(tap, result);
              }
            }
          }
          if constexpr (kAverage) result = hn::Mul(result, hn::Set(d, share));
          hn::StoreU(result, d, output + begin + offset);
        });
      };
      // The usual windows are unrolled.
      if (z.count == 1 && y.count == 3 && x.count == 3) {
        pool(1, 3, 3);
      } else if (z.count == 1 && y.count == 2 && x.count == 2) {
        pool(1, 2, 2);
      } else {
        pool(z.count, y.count, x.count);
      }
      begin += count;
      column += pixels;
    }
  }
}

}  // namespace

auto FindPool(ElementType type, bool average) -> decltype(&Pool<float, true>) {
  if (average) return Pool<float, true>;
  if (type == ElementType::kFloat32) return Pool<float, false>;
  return type == ElementType::kInt8 ? Pool<int8_t, false> : Pool<uint8_t, false>;
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {
namespace {

HWY_EXPORT(FindPool);

absl::StatusOr<Work> ResizePool(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const PoolGeometry geometry, PoolGeometry::Of(node));
  const ElementType type = node.input(0)->type;
  const int64_t channels = node.input_shape(0).back();
  const auto pool = HWY_DYNAMIC_DISPATCH(FindPool)(type, node.op == kChannelsLastAveragePool);

  // About 0.5 ns for each vector that is loaded, and as much as four of them to set up.
  const auto size = static_cast<int64_t>(SizeOf(type));
  const int64_t lanes = channels * size >= 16 ? std::min(channels, 32 / size) : 1;
  const double nanoseconds = 0.5 * (geometry.MostTaps() + 4) / static_cast<double>(lanes);
  return Work::Streaming(ParallelForElements(environment, node.output()->count(), nanoseconds,
                                             [=](const Task& task, int64_t begin, int64_t end) {
                                               pool(geometry, channels, task, begin, end);
                                             }));
}

}  // namespace

void AddChannelsLastPoolKernels(Registry& registry) {
  using enum ElementType;
  registry.Add({.op = std::string(kChannelsLastMaxPool),
                .types = {kFloat32, kInt8, kUint8},
                .resize = ResizePool});
  registry.Add(
      {.op = std::string(kChannelsLastAveragePool), .types = {kFloat32}, .resize = ResizePool});
}

}  // namespace nnmux
#endif
