#include "graph/ops/frame_format.h"

namespace nnmux {

const FormatLayout* FindLayout(PixelFormat format) {
  static const auto* const kLayouts = [] {
    const PlaneLayout bytes = {{{0, 0, 1}}};
    const auto one = [](std::vector<SampleLayout> samples) {
      return std::vector<PlaneLayout>{{std::move(samples)}};
    };
    const auto halved = [](std::vector<SampleLayout> samples) {
      return PlaneLayout{std::move(samples), 1};
    };
    return new std::vector<FormatLayout>{
        {"NV12", true, {bytes, halved({{1, 0, 2, 1}, {2, 1, 2, 1}})}},
        {"NV21", true, {bytes, halved({{1, 1, 2, 1}, {2, 0, 2, 1}})}},
        {"I420", true, {bytes, halved({{1, 0, 1, 1}}), halved({{2, 0, 1, 1}})}},
        {"YUYV", true, one({{0, 0, 2}, {1, 1, 4, 1}, {2, 3, 4, 1}})},
        {"UYVY", true, one({{0, 1, 2}, {1, 0, 4, 1}, {2, 2, 4, 1}})},
        {"RGB", false, one({{0, 0, 3}, {1, 1, 3}, {2, 2, 3}})},
        {"BGR", false, one({{0, 2, 3}, {1, 1, 3}, {2, 0, 3}})},
        {"RGBA", false, one({{0, 0, 4}, {1, 1, 4}, {2, 2, 4}, {3, 3, 4}})},
        {"BGRA", false, one({{0, 2, 4}, {1, 1, 4}, {2, 0, 4}, {3, 3, 4}})},
        {"GREY", false, {bytes}}};
  }();
  const size_t index = static_cast<size_t>(format) - 1;
  return index < kLayouts->size() ? &(*kLayouts)[index] : nullptr;
}

}  // namespace nnmux
