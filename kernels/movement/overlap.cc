#include "kernels/movement/overlap.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/movement/overlap.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, BoxBlock::kSize>;
using Floats = hn::Vec<Tag>;

// Zero if either side is negative. Clamping the product also keeps it out of fused multiply-adds,
// so that a ratio exactly at the threshold is judged alike on every machine.
HWY_INLINE Floats Area(Floats height, Floats width) {
  const Floats zero = hn::Zero(Tag());
  return hn::Max(hn::Mul(hn::Max(height, zero), width), zero);
}

bool OverlapsAny(const BoxEdges& box, const BoxBlock* blocks, int64_t block_count,
                 float threshold) {
  const Tag d;
  const Floats top = hn::Set(d, box.top);
  const Floats left = hn::Set(d, box.left);
  const Floats bottom = hn::Set(d, box.bottom);
  const Floats right = hn::Set(d, box.right);
  const Floats area = Area(hn::Sub(bottom, top), hn::Sub(right, left));
  for (const BoxBlock* block = blocks; block < blocks + block_count; ++block) {
    for (size_t at = 0; at < BoxBlock::kSize; at += hn::Lanes(d)) {
      const Floats its_top = hn::Load(d, block->top + at);
      const Floats its_left = hn::Load(d, block->left + at);
      const Floats its_bottom = hn::Load(d, block->bottom + at);
      const Floats its_right = hn::Load(d, block->right + at);
      const Floats its_area = Area(hn::Sub(its_bottom, its_top), hn::Sub(its_right, its_left));
      const Floats shared = Area(hn::Sub(hn::Min(bottom, its_bottom), hn::Max(top, its_top)),
                                 hn::Sub(hn::Min(right, its_right), hn::Max(left, its_left)));
      const Floats ratio = hn::Div(shared, hn::Sub(hn::Add(area, its_area), shared));
      if (!hn::AllFalse(d, hn::Gt(ratio, hn::Set(d, threshold)))) return true;
    }
  }
  return false;
}

OverlapTest OverlapTestOfTarget() { return OverlapsAny; }

}  // namespace
}  // namespace nnmux::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux {

HWY_EXPORT(OverlapTestOfTarget);

OverlapTest ChooseOverlapTest() { return HWY_DYNAMIC_DISPATCH(OverlapTestOfTarget)(); }

}  // namespace nnmux
#endif
