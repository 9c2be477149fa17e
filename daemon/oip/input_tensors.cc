#include "daemon/oip/input_tensors.h"

#include <cstring>
#include <utility>

#include "daemon/core/inline_call.h"
#include "daemon/oip/parameters.h"
#include "daemon/oip/protocol.h"
#include "daemon/oip/types.h"

namespace nnmux::oip {
namespace {

using google::protobuf::RepeatedField;
using Input = inference::ModelInferRequest::Input;

template <typename T>
std::string_view BytesOf(const RepeatedField<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename T, typename Wide>
absl::StatusOr<std::string_view> Narrow(const RepeatedField<Wide>& values, std::string& storage) {
  storage.resize(values.size() * sizeof(T));
  for (int index = 0; index < values.size(); ++index) {
    if (!std::in_range<T>(values[index])) {
      return Invalid("element ", index, " is ", values[index], ", which is out of the range of ",
                     DatatypeOf(kTypeOf<T>));
    }
    const T value = static_cast<T>(values[index]);
    std::memcpy(&storage[index * sizeof(T)], &value, sizeof(T));
  }
  return storage;
}

absl::StatusOr<std::string_view> TypedContents(const Input& input, ElementType type,
                                               std::string& storage) {
  const inference::InferTensorContents& contents = input.contents();
  switch (type) {
    case ElementType::kBool:
      return BytesOf(contents.bool_contents());
    case ElementType::kInt8:
      return Narrow<int8_t>(contents.int_contents(), storage);
    case ElementType::kInt16:
      return Narrow<int16_t>(contents.int_contents(), storage);
    case ElementType::kInt32:
      return BytesOf(contents.int_contents());
    case ElementType::kInt64:
      return BytesOf(contents.int64_contents());
    case ElementType::kUint8:
      return Narrow<uint8_t>(contents.uint_contents(), storage);
    case ElementType::kUint16:
      return Narrow<uint16_t>(contents.uint_contents(), storage);
    case ElementType::kUint32:
      return BytesOf(contents.uint_contents());
    case ElementType::kUint64:
      return BytesOf(contents.uint64_contents());
    case ElementType::kFloat32:
      return BytesOf(contents.fp32_contents());
    case ElementType::kFloat64:
      return BytesOf(contents.fp64_contents());
    default:
      return Invalid(DatatypeOf(type), " has no typed contents; use raw_input_contents");
  }
}

// `raw` is null if the request has typed contents.
absl::Status Add(Core& core, const Input& input, const std::string* raw, Charge& charge,
                 InputTensors& tensors) {
  NNMUX_ASSIGN_OR_RETURN(const ElementType type, ParseDatatype(input.datatype()));
  if (FindParameter(input.parameters(), "shared_memory_region")) return Protocol::NoSharedMemory();
  tensors.arguments.push_back({input.name(), static_cast<int32_t>(type),
                               std::span(input.shape().data(), input.shape_size())});
  if (raw != nullptr) {
    if (input.has_contents() && input.contents().ByteSizeLong() > 0) {
      return Invalid("it has contents, but the request has raw_input_contents");
    }
    tensors.data.emplace_back(*raw);
    return ChargeForMessage(core, charge, raw->size());
  }
  // A narrowed copy is at most half as large.
  const size_t parsed = input.contents().SpaceUsedLong();
  NNMUX_RETURN_IF_ERROR(
      ChargeForMessage(core, charge, SizeOf(type) < 4 ? parsed + parsed / 2 : parsed));
  NNMUX_ASSIGN_OR_RETURN(tensors.data.emplace_back(),
                         TypedContents(input, type, tensors.narrowed.emplace_back()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<InputTensors> InputTensors::Of(Core& core,
                                              const inference::ModelInferRequest& request,
                                              Charge& charge) {
  const int raw_count = request.raw_input_contents_size();
  const bool is_raw = raw_count == request.inputs_size();
  InputTensors tensors;
  // `data` points into its strings, so it must never grow.
  if (!is_raw) tensors.narrowed.reserve(request.inputs_size());
  for (int index = 0; index < request.inputs_size(); ++index) {
    const Input& input = request.inputs(index);
    const absl::Status status =
        Add(core, input, is_raw ? &request.raw_input_contents(index) : nullptr, charge, tensors);
    if (!status.ok()) return WithContext(status, Cat("input ", Quoted(input.name())));
  }
  if (!is_raw && raw_count > 0) {
    return Invalid("raw_input_contents has ", raw_count, " entries, expected one for each of the ",
                   request.inputs_size(), " inputs");
  }
  return tensors;
}

}  // namespace nnmux::oip
