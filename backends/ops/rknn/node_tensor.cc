#include "backends/ops/rknn/node_tensor.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/rknn/types.h"

namespace nnmux::ops {
namespace {

// Up to here, float32 holds every integer.
constexpr double kLargestExact = 1 << 24;

template <typename T>
absl::Status ToFloats(const T* from, int64_t count, float* to) {
  for (int64_t at = 0; at < count; ++at) {
    if (std::is_integral_v<T> && std::abs(static_cast<double>(from[at])) > kLargestExact) {
      return Invalid("it holds ", +from[at],
                     ", which float32 cannot; list the operator in the setting rknn_keep_integers");
    }
    to[at] = static_cast<float>(from[at]);
  }
  return absl::OkStatus();
}

template <typename T>
absl::Status FromFloats(const float* from, int64_t count, T* to) {
  // Both are exact: the second is a power of two.
  const auto lowest = static_cast<double>(std::numeric_limits<T>::lowest());
  const double past_highest = std::ldexp(1.0, std::numeric_limits<T>::digits);
  for (int64_t at = 0; at < count; ++at) {
    const double value = from[at];
    // Integers that are read as floats are tiny fractions, and must not pass for zeros.
    if (std::is_integral_v<T> &&
        !(value >= lowest && value < past_highest && value == std::trunc(value))) {
      return Invalid("the operator wrote the float32 ", value, ", which is no ", Name(kTypeOf<T>),
                     "; if it writes integers, list it in the setting rknn_keep_integers");
    }
    to[at] = static_cast<T>(value);
  }
  return absl::OkStatus();
}

absl::Status Widen(const OpTensor& from, float* to) {
  const int64_t count = ElementCount(from.shape);
  absl::Status status;
  if (from.type == ElementType::kBool) {
    std::transform(from.data, from.data + count, to,
                   [](std::byte it) { return it != std::byte{}; });
  } else if (!VisitNativeType(from.type, [&]<typename T>(T) {
               status = ToFloats(reinterpret_cast<const T*>(from.data), count, to);
             })) {
    const auto* const bits = reinterpret_cast<const uint16_t*>(from.data);
    std::transform(bits, bits + count, to,
                   from.type == ElementType::kFloat16 ? Float16ToFloat : Bfloat16ToFloat);
  }
  return status;
}

absl::Status Narrow(const float* from, const OpTensor& to) {
  const int64_t count = ElementCount(to.shape);
  absl::Status status;
  if (to.type == ElementType::kBool) {
    std::transform(from, from + count, to.data, [](float it) { return std::byte{it != 0}; });
  } else if (!VisitNativeType(to.type, [&]<typename T>(T) {
               status = FromFloats(from, count, reinterpret_cast<T*>(to.data));
             })) {
    std::transform(from, from + count, reinterpret_cast<uint16_t*>(to.data),
                   to.type == ElementType::kFloat16 ? FloatToFloat16 : FloatToBfloat16);
  }
  return status;
}

}  // namespace

absl::StatusOr<ElementType> RknnTypeOf(ElementType type, bool keeps_integers) {
  if (!rknn::ToAbi(type) || SizeOf(type) == 0) return Unsupported("RKNN has no ", Name(type));
  return keeps_integers && !IsFloat(type) ? type : ElementType::kFloat32;
}

absl::StatusOr<RknnTensor> RknnTensor::Create(const Value* value, const OpTensor& tensor,
                                              size_t index, const Options& options) {
  RknnTensor made;
  rknn::abi::TensorAttributes& attributes = made.attributes_;
  attributes.index = index;
  attributes.format =
      tensor.shape.size() == 4 ? rknn::abi::Format::kNchw : rknn::abi::Format::kUndefined;
  if (value == nullptr) return made;

  NNMUX_ASSIGN_OR_RETURN(made.type_, RknnTypeOf(tensor.type, options.keeps_integers));
  const size_t bytes = ByteSize(made.type_, tensor.shape);
  const bool fits = std::all_of(tensor.shape.begin(), tensor.shape.end(),
                                [](int64_t extent) { return extent <= INT32_MAX; });
  if (!fits || bytes > INT32_MAX) {
    return OverLimit("a tensor of ", ToString(tensor.shape), " is too large for RKNN's sizes");
  }
  rknn::SetText(attributes.name, value->name);
  attributes.rank = tensor.shape.size();
  std::copy(tensor.shape.begin(), tensor.shape.end(), attributes.dimensions);
  attributes.count = ElementCount(tensor.shape);
  attributes.bytes = attributes.padded_bytes = bytes;
  attributes.type = *rknn::ToAbi(made.type_);
  attributes.scale = 1;

  if (options.gpu != nullptr) {
    NNMUX_ASSIGN_OR_RETURN(made.gpu_memory_, GpuMemory::Create(*options.gpu, options.queue, bytes));
    made.own_ = &made.gpu_memory_->buffer();
  } else if (made.type_ != tensor.type) {
    NNMUX_ASSIGN_OR_RETURN(made.converted_,
                           CreateBuffer(std::max<size_t>(bytes, 1), "nnmux-rknn-op"));
    made.own_ = made.converted_.get();
  }
  return made;
}

rknn::abi::OpTensor RknnTensor::Describe(const OpTensor& tensor) const {
  return {attributes_,
          {.base = own_ != nullptr ? own_->bytes().data() : tensor.data,
           .fd = own_ != nullptr ? own_->fd() : -1,
           .bytes = attributes_.bytes}};
}

absl::Status RknnTensor::Load(const OpTensor& input) {
  if (own_ == nullptr) return absl::OkStatus();
  std::byte* const to = own_->bytes().data();
  if (input.type == type_) {
    std::copy_n(input.data, attributes_.bytes, to);
  } else if (const absl::Status status = Widen(input, reinterpret_cast<float*>(to)); !status.ok()) {
    return WithContext(status, Cat("input ", attributes_.index));
  }
  return gpu_memory_ != nullptr ? gpu_memory_->GiveToDevice() : absl::OkStatus();
}

absl::Status RknnTensor::Store(const OpTensor& output) {
  if (own_ == nullptr) return absl::OkStatus();
  const std::byte* const from = own_->bytes().data();
  if (output.type == type_) {
    std::copy_n(from, attributes_.bytes, output.data);
    return absl::OkStatus();
  }
  const absl::Status status = Narrow(reinterpret_cast<const float*>(from), output);
  return status.ok() ? status : WithContext(status, Cat("output ", attributes_.index));
}

}  // namespace nnmux::ops
