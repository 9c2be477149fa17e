#include "kernels/quantized/weights.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/lane_format.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/quantized/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nnmux::quantized::HWY_NAMESPACE {
namespace {

LaneFormat Format(bool weights_fit_bytes) {
  const LaneForm form = weights_fit_bytes && HasQuads() ? LaneForm::kQuads : LaneForm::kPairs;
  return {form, kLanes, PanelVectors(form), TakesSignedLevels(form)};
}

}  // namespace
}  // namespace nnmux::quantized::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::quantized {

HWY_EXPORT(Format);

LaneFormat ChooseLaneFormat(bool weights_fit_bytes) {
  return HWY_DYNAMIC_DISPATCH(Format)(weights_fit_bytes);
}

}  // namespace nnmux::quantized
#endif
