// Makes an ElementFunction from a function of vectors.
// Compiled once for each target: include it after hwy/foreach_target.h.
#if defined(NNMUX_MATH_ELEMENT_RUN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_MATH_ELEMENT_RUN_INL_H
#undef NNMUX_MATH_ELEMENT_RUN_INL_H
#else
#define NNMUX_MATH_ELEMENT_RUN_INL_H
#endif

#include "kernels/math/element_function.h"
#include "kernels/simd/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {

template <typename T, class Function, size_t... kInput>
void RunVectorLoop(const ElementBlock& block) {
  constexpr hn::ScalableTag<T> kTag;
  const ElementParameters parameters = block.parameters;
  const T* const inputs[] = {static_cast<const T*>(block.inputs[kInput])...};
  auto* output = static_cast<T*>(block.output);
  ForEachVector(kTag, block.count, [&](size_t at, size_t lanes) NNMUX_SIMD_LAMBDA {
    StoreUpTo(Function()(LoadUpTo(kTag, inputs[kInput] + at, lanes)..., parameters), kTag,
              output + at, lanes);
  });
}

// `Function` is a lambda without captures that takes a vector of T for each of inputs `kInput`, and
// then the ElementParameters.
template <typename T, size_t... kInput, class Function>
ElementFunction VectorLoop(Function, double nanoseconds) {
  return {RunVectorLoop<T, Function, kInput...>, nanoseconds};
}

}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
