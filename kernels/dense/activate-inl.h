// The activation of a fused kernel whose sums are in registers.
// Compiled once for each target: include it after hwy/foreach_target.h.
#if defined(NNMUX_DENSE_ACTIVATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_DENSE_ACTIVATE_INL_H
#undef NNMUX_DENSE_ACTIVATE_INL_H
#else
#define NNMUX_DENSE_ACTIVATE_INL_H
#endif

#include "graph/ops/activation.h"
#include "kernels/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {

// In finish.cc.
void ActivateInPlace(const Activation& activation, float* values, int64_t count);

// Calls body(sum, row, column) for each of a block of vectors.
template <class V, int kRows, int kColumns, typename Body>
HWY_INLINE void ForEachOf(V (&sums)[kRows][kColumns], const Body& body) {
  NNMUX_UNROLL for (int row = 0; row < kRows; ++row) {
    NNMUX_UNROLL for (int column = 0; column < kColumns; ++column) {
      body(sums[row][column], row, column);
    }
  }
}

// Functions of more than a few instructions are too long to repeat in every tile, and need the
// registers for their constants, so those go through the stack.
template <int kRows, int kColumns>
HWY_INLINE void Activate(const Activation& activation, Floats (&sums)[kRows][kColumns]) {
  if (HWY_LIKELY(activation.kind == Activation::Kind::kClamp)) {
    // Most clamps are open on one side or both, and a maximum takes a multiply-add's turn.
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    if (activation.alpha != -kInfinity) {
      const Floats low = hn::Set(kFloats, activation.alpha);
      ForEachOf(sums, [&](Floats& sum, int, int) NNMUX_SIMD_LAMBDA { sum = AtLeast(sum, low); });
    }
    if (activation.beta != kInfinity) {
      const Floats high = hn::Set(kFloats, activation.beta);
      ForEachOf(sums, [&](Floats& sum, int, int) NNMUX_SIMD_LAMBDA { sum = AtMost(sum, high); });
    }
  } else if (activation.kind == Activation::Kind::kHardSwish) {
    ForEachOf(sums, [](Floats& sum, int, int) NNMUX_SIMD_LAMBDA { sum = HardSwish(kFloats, sum); });
  } else {
    HWY_ALIGN float values[kRows][kColumns][kLanes];
    ForEachOf(sums, [&](Floats& sum, int row, int column)
                        NNMUX_SIMD_LAMBDA { hn::Store(sum, kFloats, values[row][column]); });
    ActivateInPlace(activation, reinterpret_cast<float*>(values), kRows * kColumns * kLanes);
    ForEachOf(sums, [&](Floats& sum, int row, int column)
                        NNMUX_SIMD_LAMBDA { sum = hn::Load(kFloats, values[row][column]); });
  }
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
