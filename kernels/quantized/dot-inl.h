// The integer operations that Highway 1.0.3 lacks: exact dot products within 32-bit lanes, and
// narrowing four vectors at once. Compiled once for each target.
#if defined(NNMUX_QUANTIZED_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNMUX_QUANTIZED_DOT_INL_H
#undef NNMUX_QUANTIZED_DOT_INL_H
#else
#define NNMUX_QUANTIZED_DOT_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#if HWY_ARCH_X86
#include <cpuid.h>
#else
#include <sys/auxv.h>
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

constexpr bool TakesSignedLevels(LaneForm form) { return HWY_ARCH_ARM && form == LaneForm::kQuads; }

// Vectors of output channels in a product's tile. Six rows of four, a vector of weights for each
// and a shared lane fill 29 of the 32 registers of AVX-512 and NEON; with two they fill 15 of the
// 16 that AVX2 has. NEON's sums of pairs take two registers each.
constexpr int64_t PanelVectors(LaneForm form) {
  return kLanes == 16 || (HWY_ARCH_ARM && form == LaneForm::kQuads) ? 4 : 2;
}

// NEON's dot product can take one element of a register. Loading just that needs no vector unit, as
// a broadcast would. As a float, it goes straight to such a register.
struct SharedLane {
  float bits;
};

// The lane at `from`, for all lanes of Sums<kForm>.
template <LaneForm kForm>
HWY_INLINE auto LoadSharedLane(const void* from) {
  if constexpr (HWY_ARCH_ARM && kForm == LaneForm::kQuads) {
    SharedLane lane;
    std::memcpy(&lane.bits, from, sizeof(lane.bits));
    return lane;
  } else {
    int32_t lane;
    std::memcpy(&lane, from, sizeof(lane));
    return hn::Set(kInts, lane);
  }
}

// A vector of running sums. Add() takes lanes of that form: levels and signed weights.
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

#else  // NEON.

// Each term has a lane of its own until the end.
template <>
class Sums<LaneForm::kPairs> {
 public:
  HWY_INLINE void Start(IntVector start) {
    low_ = vzip1q_s32(start.raw, vdupq_n_s32(0));
    high_ = vzip2q_s32(start.raw, vdupq_n_s32(0));
  }
  HWY_INLINE void Add(IntVector levels, IntVector weights) {
    const int16x8_t a = vreinterpretq_s16_s32(levels.raw);
    const int16x8_t b = vreinterpretq_s16_s32(weights.raw);
    low_ = vmlal_s16(low_, vget_low_s16(a), vget_low_s16(b));
    high_ = vmlal_high_s16(high_, a, b);
  }
  HWY_INLINE IntVector Total() const { return IntVector(vpaddq_s32(low_, high_)); }

 private:
  int32x4_t low_;
  int32x4_t high_;
};

HWY_INLINE IntVector RoundInRange(FloatVector v) { return IntVector(vcvtnq_s32_f32(v.raw)); }

HWY_INLINE ByteVector NarrowBlocks(IntVector a, IntVector b, IntVector c, IntVector d) {
  return ByteVector(vqmovun_high_s16(vqmovun_s16(vqmovn_high_s32(vqmovn_s32(a.raw), b.raw)),
                                     vqmovn_high_s32(vqmovn_s32(c.raw), d.raw)));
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

#elif HWY_ARCH_ARM

// The dot product came with Armv8.2. It too is written in assembly, so that no other code is
// compiled for a newer processor.
inline constexpr bool kMayHaveQuads = true;

inline bool HasQuads() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

#ifdef __ARM_FEATURE_DOTPROD
#define NNMUX_SDOT "sdot "
#else
#define NNMUX_SDOT ".arch armv8.2-a+dotprod\n\tsdot "
#endif

template <>
class Sums<LaneForm::kQuads> {
 public:
  HWY_INLINE void Start(IntVector start) { sums_ = start.raw; }
  HWY_INLINE void Add(IntVector levels, IntVector weights) {
    int32x4_t sums = sums_;
    asm(NNMUX_SDOT "%0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(weights.raw), "w"(levels.raw));
    sums_ = sums;
  }
  HWY_INLINE void Add(SharedLane levels, IntVector weights) {
    int32x4_t sums = sums_;
    asm(NNMUX_SDOT "%0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(weights.raw), "w"(levels.bits));
    sums_ = sums;
  }
  HWY_INLINE IntVector Total() const { return IntVector(sums_); }

 private:
  int32x4_t sums_;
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
