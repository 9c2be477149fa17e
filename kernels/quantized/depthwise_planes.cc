// Plans the work of depthwise_planes.h.
#include "kernels/quantized/depthwise_planes.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"

namespace nnmux::quantized {
namespace {

// The planes of a piece stay in a first-level cache of 32 KiB, beside its input and output.
constexpr int64_t kPlaneBytes = 20 << 10;
// Wider images are worked through in slices, so that a piece still has a few tiles of pixels.
constexpr int64_t kMostSliceChannels = 256;
// A tap that is further than this from the start of a plane gets its own, so that a huge dilation
// costs no memory.
constexpr int64_t kMostOverhang = 16;

struct TapPlace {
  int64_t plane;
  int64_t pixel;
};

// Adds the planes that the columns of the window need.
std::vector<TapPlace> PlaceTaps(const WindowAxis& x, std::vector<PlanePlan::Plane>& planes) {
  // Taps this far apart see the same columns, `shift` pixels apart.
  const int64_t cycle = x.stride / std::gcd(x.stride, x.dilation);
  const int64_t shift = cycle * x.dilation / x.stride;
  const auto pixels_before = [&](int64_t column) {
    return DivideRoundingUp(std::max<int64_t>(column, 0), x.stride);
  };
  std::vector<TapPlace> places;
  for (int64_t tap = 0; tap < x.kernel; ++tap) {
    if (tap >= cycle && places[tap - cycle].pixel + shift <= kMostOverhang) {
      places.push_back({places[tap - cycle].plane, places[tap - cycle].pixel + shift});
      planes[places.back().plane].overhang = places.back().pixel;
    } else {
      const int64_t origin = tap * x.dilation - x.pad_begin;
      places.push_back({std::ssize(planes), 0});
      planes.push_back({origin, pixels_before(-origin), pixels_before(x.input - origin), 0});
    }
  }
  return places;
}

// Chooses the pieces and their planes, and returns how many planes all bands have.
int64_t LayOutPlanes(PlanePlan& plan) {
  const int64_t channels = plan.image.channels;
  const int64_t width = plan.image.x.output;
  const int64_t vector = 4 * plan.format.lanes;
  const std::vector<TapPlace> places = PlaceTaps(plan.image.x, plan.planes);
  const int64_t plane_count = plan.bands * std::ssize(plan.planes);
  const int64_t overhang = plan.planes.front().overhang;  // No plane has more.

  const int64_t slices = DivideRoundingUp(channels, kMostSliceChannels);
  plan.slice_channels =
      slices == 1 ? channels : RoundUp(DivideRoundingUp(channels, slices), vector);
  plan.period = std::lcm(channels, vector);
  const int64_t pixel_bytes = plane_count * plan.slice_channels * sizeof(int32_t);
  const int64_t most_pixels = std::max<int64_t>(kPlaneBytes / pixel_bytes - overhang, 8);
  // Whole tiles, where a piece has room for one.
  const int64_t tile_pixels = 4 * (slices == 1 ? plan.period / channels : 1);
  plan.piece_pixels = DivideRoundingUp(width, DivideRoundingUp(width, most_pixels));
  if (tile_pixels <= most_pixels) {
    plan.piece_pixels = std::min(RoundUp(plan.piece_pixels, tile_pixels), width);
  }
  plan.row_pieces = DivideRoundingUp(width, plan.piece_pixels);

  plan.plane_stride =
      RoundUp((plan.piece_pixels + overhang) * plan.slice_channels, vector) + vector;
  for (int64_t band = 0; band < plan.bands; ++band) {
    for (const TapPlace& place : places) {
      plan.tap_offsets.push_back((band * std::ssize(plan.planes) + place.plane) *
                                     plan.plane_stride +
                                 place.pixel * plan.slice_channels);
    }
  }
  return plane_count;
}

}  // namespace

Work ConvolvePlanes(const DepthwiseLayer& layer, const Environment& environment) {
  PlanePlan plan{layer, DivideRoundingUp(layer.image.y.kernel, TermsOf(layer.format.form))};
  const int64_t plane_count = LayOutPlanes(plan);
  const size_t local_bytes = plane_count * plan.plane_stride * sizeof(int32_t);

  // For each vector of lanes: half a cycle for a product, a cycle for a plane, two to finish.
  const double vectors = 1.0 * plan.piece_pixels * plan.image.channels / plan.format.lanes;
  const double nanoseconds = vectors * (0.15 * plan.tap_offsets.size() + 0.3 * plane_count + 0.6);
  const int64_t pieces = plan.image.batch * plan.image.y.output * plan.row_pieces;
  const PlaneRoutine convolve = FindPlaneRoutine(layer.format.form);
  Work work = Work::Streaming(environment.ParallelFor(
      pieces, nanoseconds + 30,
      [convolve, plan = std::move(plan)](const Task& task, int64_t begin, int64_t end) {
        convolve(plan, task, begin, end);
      }));
  work.local_bytes = local_bytes;
  return work;
}

}  // namespace nnmux::quantized
