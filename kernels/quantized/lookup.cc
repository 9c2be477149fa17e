// Maps each level through a table.

// AVX-512 VBMI looks up a vector in two instructions, and NEON in four. Elsewhere byte shuffles,
// with their 16 entries, are little faster than a plain loop.
#define HWY_WANT_AVX3_DL

#include "graph/ops/quantized_folded.h"
#include "kernels/quantized/quantized.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/lookup.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

void LookUp(const uint8_t* table, const uint8_t* input, int64_t count, uint8_t* output) {
  int64_t at = 0;
#if HWY_TARGET == HWY_AVX3_DL
  const __m512i quarters[] = {_mm512_loadu_si512(table), _mm512_loadu_si512(table + 64),
                              _mm512_loadu_si512(table + 128), _mm512_loadu_si512(table + 192)};
  for (; at + 64 <= count; at += 64) {
    const __m512i levels = _mm512_loadu_si512(input + at);
    const __m512i low = _mm512_permutex2var_epi8(quarters[0], levels, quarters[1]);
    const __m512i high = _mm512_permutex2var_epi8(quarters[2], levels, quarters[3]);
    _mm512_storeu_si512(output + at,
                        _mm512_mask_blend_epi8(_mm512_movepi8_mask(levels), low, high));
  }
#elif HWY_TARGET == HWY_NEON
  const uint8x16x4_t first = vld1q_u8_x4(table);
  const uint8x16x4_t second = vld1q_u8_x4(table + 64);
  const uint8x16x4_t third = vld1q_u8_x4(table + 128);
  const uint8x16x4_t fourth = vld1q_u8_x4(table + 192);
  for (; at + 16 <= count; at += 16) {
    // An index past a quarter leaves its lane as it is.
    const uint8x16_t levels = vld1q_u8(input + at);
    uint8x16_t found = vqtbl4q_u8(first, levels);
    found = vqtbx4q_u8(found, second, vsubq_u8(levels, vdupq_n_u8(64)));
    found = vqtbx4q_u8(found, third, vsubq_u8(levels, vdupq_n_u8(128)));
    vst1q_u8(output + at, vqtbx4q_u8(found, fourth, vsubq_u8(levels, vdupq_n_u8(192))));
  }
#endif
#pragma GCC unroll 8
  for (; at < count; ++at) output[at] = table[input[at]];
}

auto FindLookUp(double* nanoseconds) {
  *nanoseconds = HWY_TARGET == HWY_AVX3_DL ? 0.02 : 0.35;
  return LookUp;
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {
namespace {

HWY_EXPORT(FindLookUp);

absl::StatusOr<Work> ResizeLookup(const Node& node, const Environment& environment) {
  double nanoseconds = 0;
  const auto look_up = HWY_DYNAMIC_DISPATCH(FindLookUp)(&nanoseconds);
  // Every byte is a valid index, so the input may be read in place.
  return Work::Streaming(
      environment.ParallelFor(node.output()->count(), nanoseconds,
                              [look_up, table = *node.attributes.FindTensor("table")](
                                  const Task& task, int64_t begin, int64_t end) {
                                look_up(table.data<uint8_t>(), task.input<uint8_t>(0) + begin,
                                        end - begin, task.output<uint8_t>() + begin);
                              }));
}

}  // namespace

void AddLookupKernel(Registry& registry) {
  registry.Add({.op = std::string(kQuantizedLookup), .resize = ResizeLookup});
}

}  // namespace nnmux::quantized
#endif
