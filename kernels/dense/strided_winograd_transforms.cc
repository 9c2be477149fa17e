#include "kernels/dense/strided_winograd_transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/strided_winograd_transforms.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/activate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

HWY_INLINE bool IsInside(const TilePixels& pixels, int y, int x) {
  return (pixels.rows >> y & pixels.columns >> x & 1) != 0;
}

void TransformInput(const float* image, const TilePixels& tile, const TilePoints& to) {
  const TilePixels pixels = tile;
  const TilePoints values = to;
  ForEachVector(kFloats, values.channels, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    Floats middle[5];
    NNMUX_UNROLL for (const int y : {2, 0, 1, 3, 4}) {
      Floats row[5];
      int64_t from = pixels.origin + y * pixels.row_step + at;
      NNMUX_UNROLL for (int x = 0; x < 5; ++x, from += pixels.column_step) {
        row[x] = HWY_LIKELY(IsInside(pixels, y, x)) ? LoadUpTo(kFloats, image + from, lanes)
                                                    : hn::Zero(kFloats);
      }
      row[0] -= row[2];
      row[4] -= row[2];
      NNMUX_UNROLL for (int x = 0; x < 5; ++x) {
        if (y == 2) middle[x] = row[x];
        if (y == 0 || y == 4) row[x] -= middle[x];
        hn::Store(row[x], kFloats, values.data + (y * 5 + x) * values.point_step + at);
      }
    }
  });
}

void TransformOutput(const TilePoints& values, const TilePixels& tile, const TileOutput& to) {
  const TilePixels pixels = tile;
  const TileOutput output = to;
  ForEachVector(kFloats, values.channels, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    const auto sum = [&](int y, int x) NNMUX_SIMD_LAMBDA {
      return LoadUpTo(kFloats, values.data + (y * 3 + x) * values.point_step + at, lanes);
    };
    const auto offset = [&](int y, int x) NNMUX_SIMD_LAMBDA {
      return pixels.origin + y * pixels.row_step + x * pixels.column_step + at;
    };
    Floats centre = sum(1, 1);
    if (output.bias != nullptr) centre += LoadUpTo(kFloats, output.bias + at, lanes);
    Floats results[2][2];
    ForEachOf(results, [&](Floats& result, int y, int x) NNMUX_SIMD_LAMBDA {
      result = (sum(2 * y, 2 * x) + sum(2 * y, 1)) + (sum(1, 2 * x) + centre);
      if (output.residual != nullptr && IsInside(pixels, y, x)) {
        result += LoadUpTo(kFloats, output.residual + offset(y, x), lanes);
      }
    });
    Activate(output.activation, results);
    ForEachOf(results, [&](Floats& result, int y, int x) NNMUX_SIMD_LAMBDA {
      if (IsInside(pixels, y, x)) StoreUpTo(result, kFloats, output.image + offset(y, x), lanes);
    });
  });
}

StridedWinogradFunctions GetStridedWinogradFunctions() { return {TransformInput, TransformOutput}; }

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetStridedWinogradFunctions);

StridedWinogradFunctions BestStridedWinogradFunctions() {
  return HWY_DYNAMIC_DISPATCH(GetStridedWinogradFunctions)();
}

}  // namespace nnmux
#endif
