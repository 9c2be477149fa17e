#include <nlohmann/json.hpp>

#include "daemon/core/inline_call.h"
#include "daemon/oip/elements.h"
#include "daemon/oip/parameters.h"
#include "daemon/oip/rest/json_arrays.h"
#include "daemon/oip/rest/json_messages.h"
#include "daemon/oip/types.h"

namespace nnmux::oip {
namespace {

namespace pb = inference;
// Not the ordered kind, which searches all of an object's keys for each new one.
using Value = nlohmann::json;
using Kind = Value::value_t;

absl::StatusOr<Value> ParseObject(const JsonOutline& outline) try {
  Value value = Value::parse(outline.text);
  if (!value.is_object()) return Invalid("the JSON is ", value.type_name(), ", expected an object");
  return value;
} catch (const Value::exception& error) {
  // Its position is the outline's, so only the cause is of use.
  const std::string_view text = error.what();
  return Invalid("the body is not JSON: ", Printable(text.substr(text.find(": ") + 1, 200)));
}

absl::StatusOr<Value> ParseSmallObject(std::string_view json) {
  NNMUX_ASSIGN_OR_RETURN(const JsonOutline outline, JsonOutline::Of(json.empty() ? "{}" : json));
  return ParseObject(outline);
}

// An empty value of that kind, if it is absent or null.
absl::StatusOr<Value> Take(Value& object, const char* key, Kind kind) {
  if (!object.is_object()) return Invalid("it is ", object.type_name(), ", expected an object");
  Value& value = object[key];
  if (value.is_null()) return Value(kind);
  if (value.type() == kind) return std::move(value);
  return Invalid(key, " is ", value.type_name(), ", expected ", Value(kind).type_name());
}

absl::Status TakeText(Value& object, const char* key, std::string& text) {
  NNMUX_ASSIGN_OR_RETURN(const Value value, Take(object, key, Kind::string));
  value.get_to(text);
  return absl::OkStatus();
}

absl::Status TakeParameters(Value& object, Parameters& parameters) {
  NNMUX_ASSIGN_OR_RETURN(const Value all, Take(object, "parameters", Kind::object));
  for (const auto& [key, value] : all.get_ref<const Value::object_t&>()) {
    if (value.is_null()) continue;
    pb::InferParameter& parameter = parameters[key];
    if (value.is_boolean()) parameter.set_bool_param(value.get<bool>());
    if (value.is_string()) parameter.set_string_param(value.get<std::string>());
    if (value.is_number_float()) parameter.set_double_param(value.get<double>());
    if (value.is_number_unsigned()) parameter.set_uint64_param(value.get<uint64_t>());
    if (value.type() == Kind::number_integer) parameter.set_int64_param(value.get<int64_t>());
  }
  return absl::OkStatus();
}

class InputReader {
 public:
  InputReader(Core& core, const JsonOutline& outline, std::string_view binary, Charge& charge)
      : core_(core), outline_(outline), binary_(binary), charge_(charge) {}

  absl::Status Read(Value& object, pb::ModelInferRequest::Input& input, std::string& data) {
    NNMUX_RETURN_IF_ERROR(TakeText(object, "name", *input.mutable_name()));
    NNMUX_RETURN_IF_ERROR(TakeText(object, "datatype", *input.mutable_datatype()));
    NNMUX_ASSIGN_OR_RETURN(const ElementType type, ParseDatatype(input.datatype()));
    NNMUX_RETURN_IF_ERROR(TakeParameters(object, *input.mutable_parameters()));
    NNMUX_RETURN_IF_ERROR(ReadShape(object, input));
    if (FindParameter(input.parameters(), "shared_memory_region")) {
      return Protocol::NoSharedMemory();
    }
    if (FindParameter(input.parameters(), "binary_data_size")) {
      if (object.contains("data")) return Invalid("it has both data and binary_data_size");
      NNMUX_ASSIGN_OR_RETURN(const uint64_t size, Count(input.parameters(), "binary_data_size"));
      return ReadBinary(size, data);
    }
    NNMUX_ASSIGN_OR_RETURN(const std::string_view array, TakeArray(object, "data"));
    NNMUX_RETURN_IF_ERROR(ChargeForMessage(core_, charge_, MostElementsIn(array) * SizeOf(type)));
    NNMUX_ASSIGN_OR_RETURN(data, ReadJsonArray(array, type));
    return absl::OkStatus();
  }

  size_t bytes_left() const { return binary_.size(); }

 private:
  absl::StatusOr<std::string_view> TakeArray(Value& object, const char* key) const {
    NNMUX_ASSIGN_OR_RETURN(const Value place, Take(object, key, Kind::array));
    if (place.empty()) return Invalid(key, " is missing");
    return outline_.arrays.at(place[0].get<size_t>());
  }

  absl::Status ReadShape(Value& object, pb::ModelInferRequest::Input& input) const {
    NNMUX_ASSIGN_OR_RETURN(const std::string_view array, TakeArray(object, "shape"));
    if (MostElementsIn(array) > kMaxRank) {
      return OverLimit("its shape has more than ", kMaxRank, " dimensions");
    }
    const absl::StatusOr<std::string> extents = ReadJsonArray(array, ElementType::kInt64);
    NNMUX_RETURN_IF_ERROR(WithContext(extents.status(), "shape"));
    for (size_t index = 0; index < extents->size() / sizeof(int64_t); ++index) {
      input.add_shape(ElementAt<int64_t>(*extents, index));
    }
    return absl::OkStatus();
  }

  // A copy, since kernels need their elements aligned.
  absl::Status ReadBinary(uint64_t size, std::string& data) {
    if (size > binary_.size()) {
      return Invalid("binary_data_size is ", size, ", but the body has only ", binary_.size(),
                     " bytes left after its JSON");
    }
    NNMUX_RETURN_IF_ERROR(ChargeForMessage(core_, charge_, size));
    data = binary_.substr(0, size);
    binary_.remove_prefix(size);
    return absl::OkStatus();
  }

  Core& core_;
  const JsonOutline& outline_;
  std::string_view binary_;
  Charge& charge_;
};

absl::Status ReadOutput(Value& object, pb::ModelInferRequest::Output& output) {
  NNMUX_RETURN_IF_ERROR(TakeText(object, "name", *output.mutable_name()));
  return TakeParameters(object, *output.mutable_parameters());
}

}  // namespace

absl::Status ReadInferRequest(Core& core, const Body& body, Charge& charge,
                              pb::ModelInferRequest& request) {
  const std::string_view bytes = body.bytes;
  const size_t json_size = body.json_size.value_or(bytes.size());
  if (json_size > bytes.size()) {
    return Invalid("Inference-Header-Content-Length is ", json_size, ", but the body has only ",
                   bytes.size(), " bytes");
  }
  NNMUX_ASSIGN_OR_RETURN(const JsonOutline outline, JsonOutline::Of(bytes.substr(0, json_size)));
  NNMUX_ASSIGN_OR_RETURN(Value object, ParseObject(outline));
  NNMUX_RETURN_IF_ERROR(TakeText(object, "id", *request.mutable_id()));
  NNMUX_RETURN_IF_ERROR(TakeParameters(object, *request.mutable_parameters()));

  InputReader reader(core, outline, bytes.substr(json_size), charge);
  NNMUX_ASSIGN_OR_RETURN(Value inputs, Take(object, "inputs", Kind::array));
  for (Value& each : inputs) {
    pb::ModelInferRequest::Input& input = *request.add_inputs();
    const absl::Status status = reader.Read(each, input, *request.add_raw_input_contents());
    if (!status.ok()) return WithContext(status, Cat("input ", Quoted(input.name())));
  }
  if (reader.bytes_left() > 0) {
    return Invalid("the body has ", reader.bytes_left(), " bytes that no binary_data_size claims");
  }
  NNMUX_ASSIGN_OR_RETURN(Value outputs, Take(object, "outputs", Kind::array));
  for (Value& each : outputs) {
    NNMUX_RETURN_IF_ERROR(WithContext(ReadOutput(each, *request.add_outputs()), "an output"));
  }
  return absl::OkStatus();
}

absl::Status ReadRequest(std::string_view json, pb::RepositoryIndexRequest& request) {
  NNMUX_ASSIGN_OR_RETURN(Value object, ParseSmallObject(json));
  NNMUX_ASSIGN_OR_RETURN(const Value ready, Take(object, "ready", Kind::boolean));
  request.set_ready(ready.get<bool>());
  return absl::OkStatus();
}

}  // namespace nnmux::oip
