// The integer operations that Highway 1.0.3 lacks: exact dot products within 32-bit lanes, and
// narrowing four vectors at once. Compiled once for each target.
#if defined(NNMUX_QUANTIZED_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_QUANTIZED_DOT_INL_H
#undef NNMUX_QUANTIZED_DOT_INL_H
#else
#define NNMUX_QUANTIZED_DOT_INL_H
#endif

#include <hwy/highway.h>

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

#include "kernels/quantized/weights.h"

#undef NNMUX_INTRINSIC
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define NNMUX_INTRINSIC(name) _mm512_##name
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
#define NNMUX_INTRINSIC(name) _mm256_##name
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
#define NNMUX_INTRINSIC(name) _mm_##name
#endif

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<uint8_t> kBytes;
inline constexpr hn::ScalableTag<int16_t> kWords;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<float> kFloats;

using ByteVector = hn::Vec<hn::ScalableTag<uint8_t>>;
using IntVector = hn::Vec<hn::ScalableTag<int32_t>>;
using FloatVector = hn::Vec<hn::ScalableTag<float>>;

inline constexpr int64_t kVectorBytes = HWY_LANES(uint8_t);
inline constexpr int64_t kLanes = HWY_LANES(int32_t);

// A vector of running sums. Add() takes lanes of that form: unsigned levels and signed weights.
template <LaneForm kForm>
class Sums;

#ifdef NNMUX_INTRINSIC

// The intrinsics' vectors have 64-bit lanes. If a loop's sums are kept in those, GCC 12 holds each
// in two registers, one for each lane size, and spills.
using NativeInts [[gnu::vector_size(kVectorBytes)]] = int32_t;
using RawInts = decltype(IntVector::raw);

template <>
class Sums<LaneForm::kPairs> {
 public:
  HWY_INLINE void Start(IntVector start) { sums_ = NativeInts(start.raw); }
  HWY_INLINE void Add(IntVector levels, IntVector weights) {
    sums_ += NativeInts(NNMUX_INTRINSIC(madd_epi16)(levels.raw, weights.raw));
  }
  HWY_INLINE IntVector Total() const { return {RawInts(sums_)}; }

 private:
  NativeInts sums_;
};

// Rounds to the nearest integer. Unlike hn::NearestInt it costs one instruction, and needs values
// within int32.
HWY_INLINE IntVector RoundInRange(FloatVector v) { return {NNMUX_INTRINSIC(cvtps_epi32)(v.raw)}; }

// Saturates to bytes. Each 128-bit block of the result holds that block of a, b, c and d in turn.
HWY_INLINE ByteVector NarrowBlocks(IntVector a, IntVector b, IntVector c, IntVector d) {
  return {NNMUX_INTRINSIC(packus_epi16)(NNMUX_INTRINSIC(packs_epi32)(a.raw, b.raw),
                                        NNMUX_INTRINSIC(packs_epi32)(c.raw, d.raw))};
}

#else  // Portable, for 128-bit vectors.

template <>
class Sums<LaneForm::kPairs> {
 public:
  // An implicit constructor would lack the target's attribute, which NEON's vectors need.
  HWY_INLINE Sums() {}

  HWY_INLINE void Start(IntVector start) {
    start_ = start;
    first_ = second_ = hn::Zero(kInts);
  }
  HWY_INLINE void Add(IntVector levels, IntVector weights) {
    first_ = hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(kWords, levels),
                                           hn::BitCast(kWords, weights), first_, second_);
  }
  HWY_INLINE IntVector Total() const {
    return hn::Add(start_, hn::RearrangeToOddPlusEven(first_, second_));
  }

 private:
  IntVector start_;
  IntVector first_;
  IntVector second_;
};

HWY_INLINE IntVector RoundInRange(FloatVector v) { return hn::NearestInt(v); }

HWY_INLINE ByteVector NarrowBlocks(IntVector a, IntVector b, IntVector c, IntVector d) {
  const hn::Half<decltype(kWords)> half_words;
  const hn::Half<decltype(kBytes)> half_bytes;
  const auto low = hn::Combine(kWords, hn::DemoteTo(half_words, b), hn::DemoteTo(half_words, a));
  const auto high = hn::Combine(kWords, hn::DemoteTo(half_words, d), hn::DemoteTo(half_words, c));
  return hn::Combine(kBytes, hn::DemoteTo(half_bytes, high), hn::DemoteTo(half_bytes, low));
}

#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

// VNNI is not part of Highway's AVX2 and AVX3 targets, so it is tested for apart, and written in
// assembly, which needs no compiler flag. That also spares the register moves that GCC 12 puts
// around the intrinsic.
inline constexpr bool kMayHaveQuads = true;

inline bool HasQuads() {
  // Highway has checked that the system saves these registers. CPUID is slow in a virtual machine.
  static const bool kHasVnni = [] {
    unsigned a = 0, b = 0, c = 0, d = 0;
    __get_cpuid_count(7, HWY_TARGET == HWY_AVX2 ? 1 : 0, &a, &b, &c, &d);
    return (HWY_TARGET == HWY_AVX2 ? a & bit_AVXVNNI : c & bit_AVX512VNNI) != 0;
  }();
  return kHasVnni;
}

template <>
class Sums<LaneForm::kQuads> {
 public:
  HWY_INLINE void Start(IntVector start) { sums_ = NativeInts(start.raw); }
  HWY_INLINE void Add(IntVector levels, IntVector weights) {
    NativeInts sums = sums_;
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(levels.raw), "x"(weights.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(levels.raw), "v"(weights.raw));
#endif
    sums_ = sums;
  }
  HWY_INLINE IntVector Total() const {
    // Ends the sums' life in the loop. Otherwise GCC 12 copies each of them at every step.
    NativeInts sums = sums_;
    asm volatile("" : "+v"(sums));
    return {RawInts(sums)};
  }

 private:
  NativeInts sums_;
};

#else

inline constexpr bool kMayHaveQuads = false;
inline bool HasQuads() { return false; }

#endif

// The form for weights that fit in bytes, when HasQuads().
inline constexpr LaneForm kNarrowestForm = kMayHaveQuads ? LaneForm::kQuads : LaneForm::kPairs;

// Chooses between the instances of a routine for LaneForm::kPairs and for kNarrowestForm.
template <typename Routine>
Routine PickByForm(LaneForm form, Routine pairs, Routine narrowest) {
  return form == LaneForm::kPairs ? pairs : narrowest;
}

}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
