#include "backends/snpe/tensor_facts.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace nnmux::snpe {
namespace {

ElementType TypeOf(Encoding encoding) {
  switch (encoding) {
    case Encoding::kFloat:
      return ElementType::kFloat32;
    case Encoding::kFloat16:
      return ElementType::kFloat16;
    case Encoding::kUnsigned8Bit:
    case Encoding::kTf8:
    case Encoding::kUint8:
      return ElementType::kUint8;
    case Encoding::kTf16:
    case Encoding::kUint16:
      return ElementType::kUint16;
    case Encoding::kUint32:
      return ElementType::kUint32;
    case Encoding::kUint64:
      return ElementType::kUint64;
    case Encoding::kInt8:
      return ElementType::kInt8;
    case Encoding::kInt16:
      return ElementType::kInt16;
    case Encoding::kInt32:
      return ElementType::kInt32;
    case Encoding::kInt64:
      return ElementType::kInt64;
    case Encoding::kBool8:
      return ElementType::kBool;
  }
  return ElementType::kUndefined;
}

absl::StatusOr<Shape> ReadShape(const Api& api, void* attributes) {
  NNMUX_ASSIGN_OR_RETURN(const Handle dimensions,
                         NNMUX_SNPE_MAKE(api, TensorShape, IBufferAttributes_GetDims, attributes));
  const size_t rank = api.TensorShape_Rank(dimensions.get());
  const size_t* const extents = api.TensorShape_GetDimensions(dimensions.get());
  if (rank > kMaxRank || (rank > 0 && extents == nullptr)) {
    return Unsupported("its rank is ", rank, ", expected at most ", kMaxRank);
  }
  Shape shape(extents, extents + rank);
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) {
    return Unsupported("its shape is ", ToString(shape), ", and so depends on the data");
  }
  return shape;
}

template <typename Level>
void Requantise(std::span<Level> levels, double zero, double ratio, double new_zero) {
  constexpr double kHighest = std::numeric_limits<Level>::max();
  for (Level& level : levels) {
    level = static_cast<Level>(
        std::clamp(std::nearbyint((level - zero) * ratio) + new_zero, 0.0, kHighest));
  }
}

}  // namespace

absl::StatusOr<TensorFacts> TensorFacts::Query(const Api& api, void* network, std::string name,
                                               bool native) {
  TensorFacts facts{std::move(name)};
  NNMUX_ASSIGN_OR_RETURN(
      const Handle attributes,
      NNMUX_SNPE_MAKE(api, IBufferAttributes, SNPE_GetInputOutputBufferAttributes, network,
                      facts.name.c_str()));
  NNMUX_ASSIGN_OR_RETURN(facts.shape, ReadShape(api, attributes.get()));
  const Encoding stored = api.IBufferAttributes_GetEncodingType(attributes.get());
  const bool is_levels = stored == Encoding::kTf8 || stored == Encoding::kTf16;
  facts.is_converted = !native && (is_levels || stored == Encoding::kFloat16);
  facts.encoding = facts.is_converted ? Encoding::kFloat : stored;
  facts.type = TypeOf(facts.encoding);
  if (facts.type == ElementType::kUndefined) {
    return Unsupported("its encoding is ", static_cast<int>(stored), ", which nnmux does not know");
  }
  NNMUX_RETURN_IF_ERROR(CheckShape(facts.type, facts.shape));
  if (is_levels && native) {
    void* const encoding = api.IBufferAttributes_GetEncoding_Ref(attributes.get());
    if (encoding == nullptr) return api.LastError("Snpe_IBufferAttributes_GetEncoding_Ref");
    facts.scale = api.UserBufferEncodingTfN_GetQuantizedStepSize(encoding);
    const uint64_t zero = api.UserBufferEncodingTfN_GetStepExactly0(encoding);
    if (!std::isnormal(facts.scale) || facts.scale < 0 || zero >> (8 * SizeOf(facts.type)) != 0) {
      return Unsupported("its step is ", facts.scale, " and its level for zero is ", zero,
                         ", which no client could use; choose the encoding 'float'");
    }
    facts.zero_point = static_cast<int32_t>(zero);
  }
  return facts;
}

absl::StatusOr<Handle> TensorFacts::MakeEncoding(const Api& api) const {
  const auto bits = static_cast<uint8_t>(8 * SizeOf(type));
  const auto sized = [&](void* (*create)(uint8_t),
                         DeleteFunction* release) -> absl::StatusOr<Handle> {
    if (create == nullptr || release == nullptr) {
      return Unsupported("SNPE ", Printable(api.version), " has no user buffers of ", Name(type));
    }
    return api.Own(create(bits), release, Cat("making an encoding of ", Name(type)));
  };
  switch (encoding) {
    case Encoding::kFloat:
      return NNMUX_SNPE_MAKE(api, UserBufferEncodingFloat, UserBufferEncodingFloat_Create);
    case Encoding::kUnsigned8Bit:
      return NNMUX_SNPE_MAKE(api, UserBufferEncodingUnsigned8Bit,
                             UserBufferEncodingUnsigned8Bit_Create);
    case Encoding::kTf8:
    case Encoding::kTf16:
      return NNMUX_SNPE_MAKE(api, UserBufferEncodingTfN, UserBufferEncodingTfN_Create, zero_point,
                             scale, bits);
    case Encoding::kFloat16:
      return sized(api.UserBufferEncodingFloatN_Create, api.UserBufferEncodingFloatN_Delete);
    case Encoding::kBool8:
      return sized(api.UserBufferEncodingBool_Create, api.UserBufferEncodingBool_Delete);
    case Encoding::kInt8:
    case Encoding::kInt16:
    case Encoding::kInt32:
    case Encoding::kInt64:
      return sized(api.UserBufferEncodingIntN_Create, api.UserBufferEncodingIntN_Delete);
    default:
      return sized(api.UserBufferEncodingUintN_Create, api.UserBufferEncodingUintN_Delete);
  }
}

absl::StatusOr<Handle> TensorFacts::MakeStrides(const Api& api) const {
  Ints strides = RowMajorStrides(shape);
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(SizeOf(type));
  return api.MakeShape(strides);
}

absl::Status TensorFacts::RestoreRange(const Api& api, void* buffer, std::byte* data) const {
  void* const used = api.IUserBuffer_GetEncoding_Ref(buffer);
  if (used == nullptr) return api.LastError("Snpe_IUserBuffer_GetEncoding_Ref");
  const auto zero = static_cast<double>(api.UserBufferEncodingTfN_GetStepExactly0(used));
  const double ratio = double{api.UserBufferEncodingTfN_GetQuantizedStepSize(used)} / scale;
  if (ratio == 1 && zero == zero_point) return absl::OkStatus();
  if (!std::isfinite(ratio)) {
    return absl::InternalError(
        Cat("output ", Quoted(name), " came with a step that is not finite"));
  }
  const auto count = static_cast<size_t>(ElementCount(shape));
  if (type == ElementType::kUint8) {
    Requantise<uint8_t>({reinterpret_cast<uint8_t*>(data), count}, zero, ratio, zero_point);
  } else {
    Requantise<uint16_t>({reinterpret_cast<uint16_t*>(data), count}, zero, ratio, zero_point);
  }
  return absl::OkStatus();
}

}  // namespace nnmux::snpe
