#include "kernels/dense/winograd_transforms.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/winograd_transforms.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

#include "kernels/dense/activate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

// What the transforms multiply by, worked out while compiling.
struct Coefficients {
  static constexpr int kMostPairs = 4;
  static constexpr int kMostOutputs = 8;

  constexpr explicit Coefficients(WinogradAxis axis) {
    for (int left_out = 0; left_out <= axis.pairs(); ++left_out) {
      double* polynomial = roots_polynomial[left_out];
      polynomial[0] = 1;
      for (int pair = 0; pair < axis.pairs(); ++pair) {
        if (pair == left_out) continue;
        const double square = axis.Pair(pair) * axis.Pair(pair);
        for (int i = kMostPairs; i >= 0; --i) {
          polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - square * polynomial[i];
        }
      }
    }
    for (int pair = 0; pair < axis.pairs(); ++pair) {
      powers[pair][0] = 1;
      for (int i = 1; i < kMostOutputs; ++i) {
        powers[pair][i] = powers[pair][i - 1] * axis.Pair(pair);
      }
    }
  }

  // The product of (x^2 - p^2) over all pairs but one, or last over all, in rising powers of x^2.
  double roots_polynomial[kMostPairs + 1][kMostPairs + 1] = {};
  double powers[kMostPairs][kMostOutputs] = {};
};

// sum + factor * x, for a factor that is known while compiling.
HWY_INLINE Floats AddScaled(Floats sum, double factor, Floats x) {
  if (factor == 1) return sum + x;
  if (factor == -1) return sum - x;
  return hn::MulAdd(hn::Set(kFloats, static_cast<float>(factor)), x, sum);
}

// The sum of polynomial[i] * values[2 * i], where polynomial[kDegree] is 1.
template <int kDegree>
HWY_INLINE Floats EveryOther(const double* polynomial, const Floats* values) {
  Floats sum = values[2 * kDegree];
  NNMUX_UNROLL for (int i = 0; i < kDegree; ++i) sum = AddScaled(sum, polynomial[i], values[2 * i]);
  return sum;
}

// Each point takes the polynomial whose roots are all the other points.
template <WinogradAxis kAxis>
HWY_INLINE void InputsToPoints(const Floats* inputs, Floats* points) {
  constexpr int kPairs = kAxis.pairs();
  static constexpr Coefficients kTable(kAxis);
  points[0] = EveryOther<kPairs>(kTable.roots_polynomial[kPairs], inputs);
  if constexpr (kPairs > 0) {
    NNMUX_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const Floats even = EveryOther<kPairs - 1>(kTable.roots_polynomial[pair], inputs + 2);
      const Floats odd = EveryOther<kPairs - 1>(kTable.roots_polynomial[pair], inputs + 1);
      points[2 * pair + 1] = AddScaled(even, kTable.powers[pair][1], odd);
      points[2 * pair + 2] = AddScaled(even, -kTable.powers[pair][1], odd);
    }
    points[2 * kPairs + 1] = EveryOther<kPairs>(kTable.roots_polynomial[kPairs], inputs + 1);
  }
}

// Output i is the sum of each point's value times that point to the power of i.
template <WinogradAxis kAxis>
HWY_INLINE void PointsToOutputs(const Floats* points, Floats* outputs) {
  constexpr int kPairs = kAxis.pairs();
  constexpr int kLast = kAxis.outputs - 1;
  static constexpr Coefficients kTable(kAxis);
  outputs[0] = points[0];
  if constexpr (kLast > 0) outputs[kLast] = points[kAxis.points() - 1];
  NNMUX_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
    const Floats even = points[2 * pair + 1] + points[2 * pair + 2];
    const Floats odd = points[2 * pair + 1] - points[2 * pair + 2];
    NNMUX_UNROLL for (int i = 0; i <= kLast; ++i) {
      const Floats part = i % 2 == 0 ? even : odd;
      const auto power = static_cast<float>(kTable.powers[pair][i]);
      const bool first = pair == 0 && i > 0 && i < kLast;
      outputs[i] = first ? part * hn::Set(kFloats, power) : AddScaled(outputs[i], power, part);
    }
  }
}

// In double precision, so that each weight is rounded once.
template <WinogradShape kShape>
void TransformKernel(float* runs, int64_t count, int64_t step) {
  constexpr WinogradAxis kY = kShape.y;
  constexpr WinogradAxis kX = kShape.x;
  double down[kY.points()][kY.kernel];
  double across[kX.points()][kX.kernel];
  for (int i = 0; i < kY.points() * kY.kernel; ++i) {
    down[i / kY.kernel][i % kY.kernel] = kY.KernelCoefficient(i / kY.kernel, i % kY.kernel);
  }
  for (int i = 0; i < kX.points() * kX.kernel; ++i) {
    across[i / kX.kernel][i % kX.kernel] = kX.KernelCoefficient(i / kX.kernel, i % kX.kernel);
  }
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  // The runs often lie a power of two apart, in one set of the cache, so a cache line must be
  // written at once.
  constexpr int64_t kBlock = 64;
  HWY_ALIGN float block[kShape.points()][kBlock];
  for (int64_t at = 0; at < count; at += kLanes / 2) {
    hn::Vec<decltype(wide)> rows[kY.kernel][kX.points()];
    for (int y = 0; y < kY.kernel; ++y) {
      for (int x = 0; x < kX.points(); ++x) {
        rows[y][x] = hn::Zero(wide);
        NNMUX_UNROLL for (int tap = 0; tap < kX.kernel; ++tap) {
          const auto value = hn::LoadU(narrow, runs + (y * kX.kernel + tap) * step + at);
          rows[y][x] =
              hn::MulAdd(hn::PromoteTo(wide, value), hn::Set(wide, across[x][tap]), rows[y][x]);
        }
      }
    }
    for (int y = 0; y < kY.points(); ++y) {
      for (int x = 0; x < kX.points(); ++x) {
        auto sum = hn::Zero(wide);
        NNMUX_UNROLL for (int tap = 0; tap < kY.kernel; ++tap) {
          sum = hn::MulAdd(rows[tap][x], hn::Set(wide, down[y][tap]), sum);
        }
        hn::StoreU(hn::DemoteTo(narrow, sum), narrow, block[y * kX.points() + x] + at % kBlock);
      }
    }
    const int64_t filled = at % kBlock + kLanes / 2;
    if (filled < kBlock && at + kLanes / 2 < count) continue;
    for (int point = 0; point < kShape.points(); ++point) {
      for (int64_t i = 0; i < filled; i += kLanes) {
        hn::StoreU(hn::Load(kFloats, block[point] + i), kFloats,
                   runs + point * step + at - at % kBlock + i);
      }
    }
  }
}

HWY_INLINE bool HasBit(uint32_t bits, int index) { return (bits >> index & 1) != 0; }

template <WinogradShape kShape>
void TransformInput(const float* image, float leak, const TilePixels& tile,
                    const TilePoints& values) {
  constexpr int kHeight = kShape.y.points();
  constexpr int kWidth = kShape.x.points();
  const TilePixels pixels = tile;
  const int64_t point_step = values.point_step;
  ForEachVector(kFloats, values.channels, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    Floats rows[kHeight][kWidth];
    NNMUX_UNROLL for (int y = 0; y < kHeight; ++y) {
      const uint32_t inside = HasBit(pixels.rows, y) ? pixels.columns : 0;
      int64_t from = pixels.origin + y * pixels.row_step + at;
      Floats inputs[kWidth];
      NNMUX_UNROLL for (int x = 0; x < kWidth; ++x, from += pixels.column_step) {
        inputs[x] = HWY_LIKELY(HasBit(inside, x)) ? LoadUpTo(kFloats, image + from, lanes)
                                                  : hn::Zero(kFloats);
      }
      if (kHeight == 1 && leak != 1) {
        NNMUX_UNROLL for (Floats& input : inputs) input =
            hn::Max(input, input * hn::Set(kFloats, leak));
      }
      InputsToPoints<kShape.x>(inputs, rows[y]);
    }
    NNMUX_UNROLL for (int x = 0; x < kWidth; ++x) {
      Floats column[kHeight];
      Floats points[kHeight];
      NNMUX_UNROLL for (int y = 0; y < kHeight; ++y) column[y] = rows[y][x];
      InputsToPoints<kShape.y>(column, points);
      NNMUX_UNROLL for (int y = 0; y < kHeight; ++y) {
        hn::Store(points[y], kFloats, values.data + (y * kWidth + x) * point_step + at);
      }
    }
  });
}

template <WinogradShape kShape>
void TransformOutput(const TilePoints& values, const TilePixels& tile, const TileOutput& to) {
  constexpr int kHeight = kShape.y.points();
  constexpr int kWidth = kShape.x.points();
  const TilePixels pixels = tile;
  const TileOutput output = to;
  ForEachVector(kFloats, values.channels, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    Floats rows[kHeight][kShape.x.outputs];
    const float* from = values.data + at;
    NNMUX_UNROLL for (int y = 0; y < kHeight; ++y) {
      Floats points[kWidth];
      NNMUX_UNROLL for (int x = 0; x < kWidth; ++x, from += values.point_step) {
        points[x] = LoadUpTo(kFloats, from, lanes);
      }
      PointsToOutputs<kShape.x>(points, rows[y]);
    }
    const Floats bias =
        output.bias != nullptr ? LoadUpTo(kFloats, output.bias + at, lanes) : hn::Zero(kFloats);
    Floats sums[kShape.x.outputs][kShape.y.outputs];
    NNMUX_UNROLL for (int x = 0; x < kShape.x.outputs; ++x) {
      Floats column[kHeight];
      NNMUX_UNROLL for (int y = 0; y < kHeight; ++y) column[y] = rows[y][x];
      PointsToOutputs<kShape.y>(column, sums[x]);
    }
    ForEachOf(sums, [&](Floats& sum, int, int) NNMUX_SIMD_LAMBDA { sum += bias; });
    // Calls body(sum, offset) for the pixels inside the image.
    const auto for_each_pixel = [&](const auto& body) NNMUX_SIMD_LAMBDA {
      NNMUX_UNROLL for (int y = 0; y < kShape.y.outputs; ++y) {
        if (HWY_UNLIKELY(!HasBit(pixels.rows, y))) break;
        int64_t offset = pixels.origin + y * pixels.row_step + at;
        NNMUX_UNROLL for (int x = 0; x < kShape.x.outputs; ++x, offset += pixels.column_step) {
          if (HWY_UNLIKELY(!HasBit(pixels.columns, x))) break;
          body(sums[x][y], offset);
        }
      }
    };
    if (output.residual != nullptr) {
      for_each_pixel([&](Floats& sum, int64_t offset) NNMUX_SIMD_LAMBDA {
        sum += LoadUpTo(kFloats, output.residual + offset, lanes);
      });
    }
    Activate(output.activation, sums);
    for_each_pixel([&](Floats& sum, int64_t offset) NNMUX_SIMD_LAMBDA {
      StoreUpTo(sum, kFloats, output.image + offset, lanes);
    });
  });
}

// Calls `body` with `pixels` and `points` set to each tile of the run.
template <WinogradShape kShape, typename Body>
HWY_INLINE void ForEachTile(TileRun run, TilePixels& pixels, TilePoints& points, const Body& body) {
  pixels.rows = pixels.columns = ~0u;
  for (int64_t tile = 0; tile < run.tiles; ++tile) {
    body();
    points.data += run.tile_step;
    pixels.origin += run.pixel_step;
    if (++run.phase < run.dilation) continue;
    run.phase = 0;
    pixels.origin += (kShape.x.outputs - 1) * pixels.column_step;
  }
}

template <WinogradShape kShape>
HWY_FLATTEN void TransformInputs(const float* image, float leak, TilePixels pixels,
                                 TilePoints points, TileRun run) {
  ForEachTile<kShape>(run, pixels, points, [&]() NNMUX_SIMD_LAMBDA {
    TransformInput<kShape>(image, leak, pixels, points);
  });
}

template <WinogradShape kShape>
HWY_FLATTEN void TransformOutputs(TilePoints points, TilePixels pixels, TileOutput output,
                                  TileRun run) {
  ForEachTile<kShape>(run, pixels, points,
                      [&]() NNMUX_SIMD_LAMBDA { TransformOutput<kShape>(points, pixels, output); });
}

template <int kIndex>
constexpr WinogradFunctions kFunctions = [] {
  constexpr WinogradShape kShape = kWinogradShapes[kIndex];
  WinogradFunctions functions{TransformKernel<kShape>, TransformInput<kShape>,
                              TransformOutput<kShape>};
  if constexpr (kShape.y.points() == 1) {
    functions.transform_inputs = TransformInputs<kShape>;
    functions.transform_outputs = TransformOutputs<kShape>;
  }
  return functions;
}();

WinogradFunctions GetWinogradFunctions(int shape) {
  return std::array{kFunctions<0>, kFunctions<1>, kFunctions<2>, kFunctions<3>,
                    kFunctions<4>, kFunctions<5>, kFunctions<6>}[shape];
}

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(GetWinogradFunctions);

WinogradFunctions BestWinogradFunctions(int shape) {
  return HWY_DYNAMIC_DISPATCH(GetWinogradFunctions)(shape);
}

double WinogradAxis::KernelCoefficient(int point, int tap) const {
  const int infinity = points() - 1;
  if (point == infinity) return tap == kernel - 1 ? 1 : 0;
  const auto value = [&](int index) {
    return index == 0 ? 0 : Pair((index - 1) / 2) * (index % 2 == 1 ? 1 : -1);
  };
  double coefficient = std::pow(value(point), tap);
  for (int other = 0; other < infinity; ++other) {
    if (other != point) coefficient /= value(point) - value(other);
  }
  return coefficient;
}

}  // namespace nnmux
#endif
