#include "kernels/opencl/launch.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"
#include "graph/growth.h"

namespace nnmux::opencl {
namespace {

constexpr int64_t kPlaceAlignment = 16;

}  // namespace

int64_t Weights::count() const {
  if (!packing) return tensor.count();
  return packed_batches * packing->taps.value * packing->padded_depth.value *
         packing->padded_columns.value;
}

std::vector<float> Weights::Elements() const {
  const std::span<const float> values = tensor.values<float>();
  if (!packing) return {values.begin(), values.end()};
  const PackArguments& p = *packing;
  std::vector<float> packed(count());
  for (int64_t matrix = 0; matrix < packed_batches * p.taps.value; ++matrix) {
    const int64_t first =
        matrix / p.taps.value * p.batch_stride + matrix % p.taps.value * p.tap_stride;
    for (int64_t row = 0; row < p.depth; ++row) {
      float* to = &packed[(matrix * p.padded_depth.value + row) * p.padded_columns.value];
      for (int64_t column = 0; column < p.columns; ++column) {
        to[column] = values[first + row * p.depth_stride + column * p.column_stride];
      }
    }
  }
  return packed;
}

Place Planner::PlaceOf(const Value* value) {
  if (value == nullptr) return {};
  if (!value->constant) return places[value->id];
  weights.push_back({*value->constant});
  return {Place::Kind::kWeights, weights.size() - 1};
}

Place Planner::Packed(const Tensor& tensor, const PackArguments& packing, int64_t batches) {
  weights.push_back({tensor, packing, batches});
  return {Place::Kind::kWeights, weights.size() - 1};
}

Place Planner::Table(std::span<const std::byte> bytes) {
  const Place place{.kind = Place::Kind::kTables, .offset = tables.size()};
  tables.insert(tables.end(), bytes.begin(), bytes.end());
  tables.resize(RoundUp(std::ssize(tables), kPlaceAlignment));
  GrowthLimit::Count(bytes.size());
  return place;
}

Place AddScratch(Method& method, size_t bytes) {
  const Place place{.kind = Place::Kind::kScratch, .offset = method.scratch_bytes};
  method.scratch_bytes += RoundUp(static_cast<int64_t>(bytes), kPlaceAlignment);
  return place;
}

Methods WithGroupSizes(const Method& method) {
  Methods methods;
  // 64 is a whole number of warps on Mali, Intel and NVIDIA, and one wave on Adreno.
  for (const int group : {64, 128, 256}) {
    Method& sized = methods.emplace_back(method);
    sized.name = Cat(method.name, method.name.empty() ? "" : " ", "group ", group);
    for (Launch& launch : sized.launches) launch.group = group;
  }
  return methods;
}

Divisor DivisorOf(int64_t value) {
  const auto divisor = static_cast<uint64_t>(std::max<int64_t>(value, 1));
  const auto shift = static_cast<int>(std::bit_width(divisor - 1));
  const uint64_t multiplier = (((uint64_t{1} << shift) - divisor) << 32) / divisor + 1;
  return {static_cast<int>(divisor), static_cast<unsigned>(multiplier), shift};
}

std::vector<Term> BroadcastTerms(const Shape& whole, const Shape& part, int64_t scale) {
  std::vector<Term> terms;
  int64_t inner = 1;
  bool continues = false;
  for (size_t back = 1; back <= std::min(whole.size(), part.size()); ++back) {
    const int64_t extent = whole[whole.size() - back];
    if (extent == 1) continue;
    const bool varies = part[part.size() - back] != 1;
    if (varies && continues) {
      terms.back().extent = DivisorOf(terms.back().extent.value * extent);
    } else if (varies) {
      terms.push_back({DivisorOf(inner), DivisorOf(extent), static_cast<int>(scale)});
    }
    if (varies) scale *= extent;
    continues = varies;
    inner *= extent;
  }
  return terms;
}

}  // namespace nnmux::opencl
