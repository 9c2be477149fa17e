// Conversions between one vector of levels and four vectors of 32-bit lanes. Compiled once for each
// target.
#if defined(NNMUX_QUANTIZED_LEVELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_QUANTIZED_LEVELS_INL_H
#undef NNMUX_QUANTIZED_LEVELS_INL_H
#else
#define NNMUX_QUANTIZED_LEVELS_INL_H
#endif

#include <array>
#include <type_traits>

#include "kernels/quantized/dot-inl.h"
#include "kernels/quantized/levels.h"
#include "kernels/simd/partial-inl.h"

// For loops over arrays of vectors, which stay in registers only when every index is a constant.
#define NNMUX_UNROLLED _Pragma("GCC unroll 8")

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {

using nnmux::HWY_NAMESPACE::ForEachVector;
using nnmux::HWY_NAMESPACE::kHasMaskedMemory;
using nnmux::HWY_NAMESPACE::LoadUpTo;
using nnmux::HWY_NAMESPACE::StoreFirst;
using nnmux::HWY_NAMESPACE::StoreUpTo;

// Treats the 32-bit lanes as a matrix of `kRows` rows, and transposes it. Instructions that widen
// and narrow work within 128-bit blocks, and this puts their results in order.
template <int64_t kRows>
HWY_INLINE ByteVector TransposeLanes(ByteVector v) {
  if constexpr (kLanes == 4) {
    return v;
  } else {
    static constexpr std::array<int32_t, kLanes> kFrom = [] {
      std::array<int32_t, kLanes> from{};
      for (int64_t to = 0; to < kLanes; ++to) from[to] = to % kRows * (kLanes / kRows) + to / kRows;
      return from;
    }();
    return hn::BitCast(kBytes, hn::TableLookupLanes(hn::BitCast(kInts, v),
                                                    hn::SetTableIndices(kInts, kFrom.data())));
  }
}

// Unsigned levels from the first `readable` bytes at `from`, ready for Interleave().
HWY_INLINE ByteVector LoadForWidening(const uint8_t* from, int64_t readable, ByteVector flip) {
  return TransposeLanes<4>(hn::Xor(LoadUpTo(kBytes, from, readable), flip));
}

// Lane i of the four vectors in turn gets byte i of a, b, c and d, with a's lowest.
HWY_INLINE void Interleave(ByteVector a, ByteVector b, ByteVector c, ByteVector d,
                           IntVector (&lanes)[4]) {
  const auto low_ab = hn::BitCast(kWords, hn::InterleaveLower(kBytes, a, b));
  const auto low_cd = hn::BitCast(kWords, hn::InterleaveLower(kBytes, c, d));
  const auto high_ab = hn::BitCast(kWords, hn::InterleaveUpper(kBytes, a, b));
  const auto high_cd = hn::BitCast(kWords, hn::InterleaveUpper(kBytes, c, d));
  lanes[0] = hn::BitCast(kInts, hn::InterleaveLower(kWords, low_ab, low_cd));
  lanes[1] = hn::BitCast(kInts, hn::InterleaveUpper(kWords, low_ab, low_cd));
  lanes[2] = hn::BitCast(kInts, hn::InterleaveLower(kWords, high_ab, high_cd));
  lanes[3] = hn::BitCast(kInts, hn::InterleaveUpper(kWords, high_ab, high_cd));
}

// One unsigned level for each lane.
HWY_INLINE void LoadWidened(const uint8_t* from, int64_t readable, ByteVector flip,
                            IntVector (&lanes)[4]) {
  const ByteVector zero = hn::Zero(kBytes);
  Interleave(LoadForWidening(from, readable, flip), zero, zero, zero, lanes);
}

// Turns one vector of a product's sums into unrounded output levels.
class Scaling {
 public:
  HWY_INLINE Scaling() {}  // Not implicit, for the target's attribute.
  // For the channels whose ChannelTerms are at `terms[term * stride]`.
  HWY_INLINE Scaling(const int32_t* terms, int64_t stride)
      : multiplier_(hn::BitCast(kFloats, hn::LoadU(kInts, terms + kMultipliers * stride))),
        offset_(hn::BitCast(kFloats, hn::LoadU(kInts, terms + kOffsets * stride))) {}

  HWY_INLINE FloatVector Apply(IntVector sums) const {
    return hn::MulAdd(hn::ConvertTo(kFloats, sums), multiplier_, offset_);
  }

 private:
  FloatVector multiplier_;
  FloatVector offset_;
};

// The rounded quotient, as QuantizeLinear takes it. It is bounded, so that a zero point can be
// added before saturation, and NaN counts as zero.
template <class Vector>
HWY_INLINE auto NearestSteps(Vector real, Vector scale) {
  const Vector bound = hn::Set(hn::DFromV<Vector>(), 1 << 20);
  Vector steps = hn::Div(real, scale);
  steps = hn::IfThenElseZero(hn::Eq(steps, steps), hn::Clamp(steps, hn::Neg(bound), bound));
  if constexpr (std::is_same_v<Vector, FloatVector>) {
    return RoundInRange(steps);
  } else {
    return hn::NearestInt(steps);
  }
}

// Keeps a value that may be huge within what Narrow() takes.
HWY_INLINE FloatVector Bounded(FloatVector level) {
  return hn::Clamp(level, hn::Zero(kFloats), hn::Set(kFloats, 255));
}

// The first half of Narrow().
HWY_INLINE ByteVector RoundToBlocks(const FloatVector (&levels)[4]) {
  return NarrowBlocks(RoundInRange(levels[0]), RoundInRange(levels[1]), RoundInRange(levels[2]),
                      RoundInRange(levels[3]));
}

// The second half.
HWY_INLINE ByteVector ToOutputBytes(ByteVector bytes, const OutputLevels& output) {
  // Most quantisers choose the range so that saturation is the whole activation.
  if (HWY_UNLIKELY(output.clamps)) {
    bytes = hn::Min(hn::Max(bytes, hn::Set(kBytes, output.least)), hn::Set(kBytes, output.most));
  }
  return TransposeLanes<kLanes / 4>(hn::Xor(bytes, hn::Set(kBytes, output.flip)));
}

// Rounds and clamps unsigned levels, which must be within int32, to the output's bytes.
HWY_INLINE ByteVector Narrow(const FloatVector (&levels)[4], const OutputLevels& output) {
  return ToOutputBytes(RoundToBlocks(levels), output);
}

}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
