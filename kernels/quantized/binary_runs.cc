// The vector code of binary.h.
#include "kernels/quantized/binary.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/binary_runs.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

enum class Arithmetic { kSum, kProduct, kQuotient };

template <Arithmetic kArithmetic>
HWY_INLINE FloatVector Combine(const BinaryTerms& terms, IntVector left, IntVector right) {
  const FloatVector a = hn::ConvertTo(kFloats, hn::Sub(left, hn::Set(kInts, terms.left.zero)));
  const FloatVector b = hn::ConvertTo(kFloats, hn::Sub(right, hn::Set(kInts, terms.right.zero)));
  const FloatVector factor = hn::Set(kFloats, terms.left_factor);
  const FloatVector zero = hn::Set(kFloats, terms.output.zero);
  if constexpr (kArithmetic == Arithmetic::kSum) {
    return hn::MulAdd(a, factor, hn::MulAdd(b, hn::Set(kFloats, terms.right_factor), zero));
  } else if constexpr (kArithmetic == Arithmetic::kProduct) {
    return hn::MulAdd(hn::Mul(a, b), factor, zero);
  } else {
    // As in QuantizeLinear, NaN counts as zero.
    const FloatVector quotient = hn::Div(a, b);
    return hn::MulAdd(hn::IfThenElseZero(hn::Eq(quotient, quotient), quotient), factor, zero);
  }
}

template <Arithmetic kArithmetic>
void CombineRun(const BinaryTerms& shared_terms, const uint8_t* left, const uint8_t* right,
                int64_t count, uint8_t* output) {
  const BinaryTerms terms = shared_terms;  // A copy, which stores of bytes cannot alias.
  for (int64_t at = 0; at < count; at += kVectorBytes) {
    IntVector a[4];
    IntVector b[4];
    LoadWidened(left + at, count - at, hn::Set(kBytes, terms.left.flip), a);
    LoadWidened(right + at, count - at, hn::Set(kBytes, terms.right.flip), b);
    FloatVector levels[4];
    NNMUX_UNROLLED
    for (int64_t v = 0; v < 4; ++v) levels[v] = Bounded(Combine<kArithmetic>(terms, a[v], b[v]));
    StoreUpTo(Narrow(levels, terms.output), kBytes, output + at, count - at);
  }
}

BinaryRoutine Routine(std::string_view op) {
  if (op == "Mul") return CombineRun<Arithmetic::kProduct>;
  if (op == "Div") return CombineRun<Arithmetic::kQuotient>;
  return CombineRun<Arithmetic::kSum>;
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {

HWY_EXPORT(Routine);

BinaryRoutine FindBinaryRoutine(std::string_view op) { return HWY_DYNAMIC_DISPATCH(Routine)(op); }

}  // namespace nnmux::quantized
#endif
