// Turns a resized run into the output's colours, numbers and layout.
#include <cstring>

#include "kernels/frames/runs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/frames/store_run.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nnmux::frames::HWY_NAMESPACE {
namespace {

// How many elements lie between one pixel and the next.
constexpr int64_t PerPixel(bool channels_last, int64_t channels) {
  return channels_last ? channels : 1;
}

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

template <typename T>
HWY_INLINE hn::Vec<hn::Rebind<T, Floats>> Channel(const ColorMix& mix, int channel,
                                                  const float* const* components, int64_t at) {
  const Floats d;
  const ChannelMix& own = mix[channel];
  const bool is_alpha = channel == kAlphaComponent;
  auto pixel = hn::Set(d, own.constant);
#pragma GCC unroll 4
  for (int component = 0; component < kMostComponents; ++component) {
    if (is_alpha != (component == kAlphaComponent)) continue;
    pixel = hn::MulAdd(hn::Load(d, components[component] + at), hn::Set(d, own.weights[component]),
                       pixel);
  }
  pixel = hn::Min(hn::Max(pixel, hn::Zero(d)), hn::Set(d, 255));
  const auto value = hn::MulAdd(pixel, hn::Set(d, own.gain), hn::Set(d, own.bias));
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else {
    const auto bounded =
        hn::Min(hn::Max(value, hn::Set(d, hwy::LimitsMin<T>())), hn::Set(d, hwy::LimitsMax<T>()));
    const hn::Rebind<uint8_t, Floats> bytes;
    const auto words = hn::BitCast(hn::RebindToUnsigned<Floats>(), hn::NearestInt(bounded));
    return hn::BitCast(hn::Rebind<T, Floats>(), hn::TruncateTo(bytes, words));
  }
}

// The pixels from `begin` to `end`, which are whole vectors, with the first of them at `to`.
template <typename T, int kChannels, bool kChannelsLast>
HWY_NOINLINE void StoreVectors(const ColorMix& shared_mix, const float* const* shared_components,
                               int64_t begin, int64_t end, T* to, int64_t channel_stride) {
  const hn::Rebind<T, Floats> d;
  // Copies that no store can alias stay in registers.
  const ColorMix mix = shared_mix;
  const float* const components[] = {shared_components[0], shared_components[1],
                                     shared_components[2], shared_components[3]};
  for (int64_t at = begin; at < end;
       at += kLanes, to += kLanes * PerPixel(kChannelsLast, kChannels)) {
    hn::Vec<decltype(d)> values[kChannels];
#pragma GCC unroll 4
    for (int channel = 0; channel < kChannels; ++channel) {
      values[channel] = Channel<T>(mix, channel, components, at);
    }
    if constexpr (!kChannelsLast) {
#pragma GCC unroll 4
      for (int channel = 0; channel < kChannels; ++channel) {
        hn::StoreU(values[channel], d, to + channel * channel_stride);
      }
    } else if constexpr (kChannels == 3) {
      hn::StoreInterleaved3(values[0], values[1], values[2], d, to);
    } else {
      hn::StoreInterleaved4(values[0], values[1], values[2], values[3], d, to);
    }
  }
}

template <typename T, int kChannels, bool kChannelsLast>
void Store(const ColorMix& mix, const float* const* components, int64_t count, std::byte* output,
           int64_t channel_stride) {
  constexpr int64_t kPerPixel = PerPixel(kChannelsLast, kChannels);
  T* const to = reinterpret_cast<T*>(output);
  const int64_t whole = count / kLanes * kLanes;
  StoreVectors<T, kChannels, kChannelsLast>(mix, components, 0, whole, to, channel_stride);
  if (whole == count) return;
  T tail[kChannels * kLanes];
  StoreVectors<T, kChannels, kChannelsLast>(mix, components, whole, whole + kLanes, tail, kLanes);
  for (int64_t plane = 0; plane < kChannels / kPerPixel; ++plane) {
    std::memcpy(to + plane * channel_stride + whole * kPerPixel, tail + plane * kLanes,
                (count - whole) * kPerPixel * sizeof(T));
  }
}

template <typename T>
StoreRun StoreFor(int64_t channels, bool channels_last) {
  if (channels == 1) return Store<T, 1, false>;
  if (channels == 3) return channels_last ? Store<T, 3, true> : Store<T, 3, false>;
  return channels_last ? Store<T, 4, true> : Store<T, 4, false>;
}

}  // namespace

StoreRun FindStore(ElementType type, int64_t channels, bool channels_last) {
  if (type == ElementType::kUint8) return StoreFor<uint8_t>(channels, channels_last);
  if (type == ElementType::kInt8) return StoreFor<int8_t>(channels, channels_last);
  return StoreFor<float>(channels, channels_last);
}

}  // namespace nnmux::frames::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nnmux::frames {

HWY_EXPORT(FindStore);

StoreRun FindStoreRun(ElementType type, int64_t channels, bool channels_last) {
  return HWY_DYNAMIC_DISPATCH(FindStore)(type, channels, channels_last);
}

}  // namespace nnmux::frames
#endif
