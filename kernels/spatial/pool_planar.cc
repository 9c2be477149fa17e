#include "kernels/spatial/pool_planar.h"

#include "kernels/spatial/element_step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/spatial/pool_planar.cc"
#include <hwy/foreach_target.h>
// These come after foreach_target.h.
#include <hwy/highway.h>

#include "kernels/simd/partial-inl.h"

#ifndef NNMUX_POOL_PLANAR_ONCE
#define NNMUX_POOL_PLANAR_ONCE
namespace nnmux {
namespace {

// Past this, unaligned loads cost more than the two transpositions.
constexpr int kMostTaps = 32;

// The outputs of a row whose windows lie wholly inside it.
struct WholeWindows {
  explicit WholeWindows(const WindowAxis& axis)
      : begin(DivideRoundingUp(axis.pad_begin, axis.stride)),
        end(std::max<int64_t>(axis.input + axis.pad_begin - axis.span() + axis.stride, 0) /
            axis.stride) {}

  int64_t begin;
  int64_t end;
};

}  // namespace
}  // namespace nnmux
#endif

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kD;
constexpr hn::CappedTag<float, 1> kSingle;
constexpr int64_t kLanes = hn::MaxLanes(kD);

// kRows is how many input rows the windows cover, or 0 for any number.
template <bool kAverage, int kRows>
class RowPool {
 public:
  HWY_INLINE RowPool(const PoolGeometry& geometry, const PoolTaps& z, const PoolTaps& y,
                     const float* const* rows)
      : geometry_(geometry), z_(z), y_(y), rows_(rows) {}

  // Computes columns [begin, end) of an output row.
  template <int kStride>
  HWY_INLINE void Compute(int64_t begin, int64_t end, WholeWindows whole, int64_t columns,
                          float* row) const {
    const int64_t left = std::max(begin, whole.begin);
    const int64_t right = std::min(end, whole.end);
    if (right - left >= kLanes) {
      Singly(begin, left, row);
      ByVectors<kStride>(left, right, columns, row);
      begin = right;
    }
    Singly(begin, end, row);
  }

 private:
  HWY_INLINE void Singly(int64_t begin, int64_t end, float* row) const {
    for (int64_t column = begin; column < end; ++column) {
      const PoolTaps x(geometry_.width, column);
      hn::StoreU(Scaled(kSingle, Fold(kSingle, x.first, x.count), x), kSingle, row + column);
    }
  }

  // For a vector or more of whole windows. The last vector overlaps the one before.
  template <int kStride>
  HWY_INLINE void ByVectors(int64_t begin, int64_t end, int64_t columns, float* row) const {
    const PoolTaps x(geometry_.width, begin);
    for (int64_t next = begin; next < end; next += kLanes) {
      const int64_t column = std::min(next, end - kLanes);
      const int64_t first = x.first + (column - begin) * kStride;
      auto result = Fold(kD, first, columns);
      if constexpr (kStride == 2) {
        // The element after the last window may not exist, so the upper half starts one early.
        result = hn::ConcatEven(kD, hn::DupOdd(Fold(kD, first + kLanes - 1, columns)), result);
      }
      hn::StoreU(Scaled(kD, result, x), kD, row + column);
    }
  }

  template <class V>
  HWY_INLINE static V Join(V more, V result) {
    return kAverage ? hn::Add(more, result) : hn::Max(more, result);
  }

  // Of the windows that start at `first` and at each following element.
  template <class D>
  HWY_INLINE hn::Vec<D> Fold(D d, int64_t first, int64_t columns) const {
    const int64_t rows = kRows > 0 ? kRows : z_.count * y_.count;
    auto result = hn::Set(d, kAverage ? 0 : kLowest<float>);
    for (int64_t i = 0; i < columns; ++i) {
      // Each column has a result of its own, so that they do not wait on each other.
      auto column = hn::Set(d, kAverage ? 0 : kLowest<float>);
#pragma GCC unroll 4
      for (int64_t j = 0; j < rows; ++j) {
        column = Join(hn::LoadU(d, rows_[j] + first + i * geometry_.width.dilation), column);
      }
      result = Join(column, result);
    }
    return result;
  }

  template <class D>
  HWY_INLINE hn::Vec<D> Scaled(D d, hn::Vec<D> result, const PoolTaps& x) const {
    return kAverage ? hn::Mul(result, hn::Set(d, 1 / geometry_.Divisor(z_, y_, x))) : result;
  }

  const PoolGeometry& geometry_;
  const PoolTaps& z_;
  const PoolTaps& y_;
  const float* const* rows_;
};

// Computes output elements [begin, end). It is fastest for windows of kSide by kSide.
template <bool kAverage, int kStride, int kSide>
HWY_FLATTEN void Pool(const PoolGeometry& shared_geometry, const Task& task, int64_t begin,
                      int64_t end) {
  // A copy, or each store would force the compiler to load it again.
  const PoolGeometry geometry = shared_geometry;
  const auto& [depth, height, width, counts_padding] = geometry;
  const WholeWindows whole(width);
  int64_t row = begin / width.output;
  for (int64_t plane = row / height.output; row * width.output < end; ++plane) {
    const PoolTaps z(depth, plane % depth.output);
    const float* input = task.input<float>(0) + (plane / depth.output * depth.input + z.first) *
                                                    height.input * width.input;
    for (; row < (plane + 1) * height.output && row * width.output < end; ++row) {
      const PoolTaps y(height, row - plane * height.output);
      const float* rows[kMostTaps];
      int64_t count = 0;
      for (int64_t k = 0; k < z.count; ++k) {
        for (int64_t j = 0; j < y.count; ++j) {
          rows[count++] =
              input +
              (k * depth.dilation * height.input + y.first + j * height.dilation) * width.input;
        }
      }
      float* output = task.output<float>() + row * width.output;
      const int64_t from = std::max<int64_t>(begin - row * width.output, 0);
      const int64_t to = std::min(end - row * width.output, width.output);
      if (count == kSide && width.kernel == kSide) {
        RowPool<kAverage, kSide>(geometry, z, y, rows)
            .template Compute<kStride>(from, to, whole, kSide, output);
      } else {
        RowPool<kAverage, 0>(geometry, z, y, rows)
            .template Compute<kStride>(from, to, whole, width.kernel, output);
      }
    }
  }
}

template <bool kAverage, int kStride>
auto PoolFor(int64_t columns) {
  return columns == 2 ? Pool<kAverage, kStride, 2> : Pool<kAverage, kStride, 3>;
}

}  // namespace

auto FindPlanarPool(bool average, const WindowAxis& width) -> decltype(&Pool<true, 1, 2>) {
  const int64_t columns = width.kernel;
  if (width.stride == 1) return average ? PoolFor<true, 1>(columns) : PoolFor<false, 1>(columns);
  return average ? PoolFor<true, 2>(columns) : PoolFor<false, 2>(columns);
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {
namespace {

HWY_EXPORT(FindPlanarPool);

absl::Status CheckPool(const Node& node) {
  if (node.HasShapes() && node.output(1) == nullptr) {
    const absl::StatusOr<PoolGeometry> geometry = PoolGeometry::Of(node);
    if (geometry.ok() && SuitsPlanarPool(*geometry)) return absl::OkStatus();
  }
  return Unsupported("this pool does not suit vectors along its rows");
}

absl::StatusOr<Work> ResizePool(const Node& node, const Environment& environment) {
  NNMUX_ASSIGN_OR_RETURN(const PoolGeometry geometry, PoolGeometry::Of(node));
  const WindowAxis& width = geometry.width;
  const auto pool = HWY_DYNAMIC_DISPATCH(FindPlanarPool)(node.op == "AveragePool", width);
  // About 0.5 ns for each load, and as much as four of them to set up. With AVX2 a load serves
  // eight inputs of the whole windows, and one of the others.
  const WholeWindows whole(width);
  const auto inside = static_cast<double>(whole.end - whole.begin);
  const auto outputs = static_cast<double>(width.output);
  const double loads = inside * static_cast<double>(width.stride) / 8 + outputs - inside + 1;
  const double nanoseconds = 0.5 * (geometry.MostTaps() + 4) * loads / outputs;
  return Work::Streaming(ParallelForElements(
      environment, node.output()->count(), nanoseconds,
      [=](const Task& task, int64_t begin, int64_t end) { pool(geometry, task, begin, end); }));
}

}  // namespace

bool SuitsPlanarPool(const PoolGeometry& geometry) {
  // The widest vector.
  constexpr int64_t kLeastWholeWindows = 16;
  const WholeWindows whole(geometry.width);
  const int64_t inside = whole.end - whole.begin;
  // Each other window costs as much as a vector of these.
  const int64_t others = geometry.width.output - inside;
  return geometry.width.stride <= 2 && geometry.MostTaps() <= kMostTaps &&
         inside >= kLeastWholeWindows * std::max<int64_t>(others, 1);
}

void AddPlanarPoolKernels(Registry& registry) {
  for (const char* op : {"AveragePool", "MaxPool"}) {
    registry.Add(
        {.op = op, .types = {ElementType::kFloat32}, .check = CheckPool, .resize = ResizePool});
  }
}

}  // namespace nnmux
#endif
