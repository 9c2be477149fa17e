#include "absl/strings/str_join.h"
#include "daemon/core/inline_call.h"
#include "daemon/grpc/caller.h"
#include "daemon/monitor/json.h"
#include "daemon/oip/parameters.h"
#include "daemon/oip/rest/json_arrays.h"
#include "daemon/oip/rest/json_messages.h"
#include "daemon/oip/types.h"

namespace nnmux::oip {
namespace {

namespace pb = inference;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

Json JsonOf(const Message& message);

// One element of a repeated field, or for -1 a singular one.
Json JsonOf(const Message& message, const FieldDescriptor* field, int index) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  const bool is_one = index < 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return JsonOf(is_one ? fields.GetMessage(message, field)
                           : fields.GetRepeatedMessage(message, field, index));
    case FieldDescriptor::CPPTYPE_STRING:
      return is_one ? fields.GetString(message, field)
                    : fields.GetRepeatedString(message, field, index);
    case FieldDescriptor::CPPTYPE_INT64:
      return is_one ? fields.GetInt64(message, field)
                    : fields.GetRepeatedInt64(message, field, index);
    // No answer has a list of these.
    case FieldDescriptor::CPPTYPE_UINT64:
      return fields.GetUInt64(message, field);
    case FieldDescriptor::CPPTYPE_INT32:
      return fields.GetInt32(message, field);
    case FieldDescriptor::CPPTYPE_ENUM:
      return fields.GetEnum(message, field)->name();
    case FieldDescriptor::CPPTYPE_BOOL:
      return fields.GetBool(message, field);
    default:
      return nullptr;
  }
}

Json JsonOf(const Message& message) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  Json object = Json::object();
  for (int place = 0; place < message.GetDescriptor()->field_count(); ++place) {
    const FieldDescriptor* field = message.GetDescriptor()->field(place);
    if (field->is_repeated()) {
      Json& list = object[field->name()] = Json::array();
      for (int index = 0; index < fields.FieldSize(message, field); ++index) {
        list.push_back(JsonOf(message, field, index));
      }
    } else if (!field->has_presence() || fields.HasField(message, field)) {
      object[field->name()] = JsonOf(message, field, -1);
    }
  }
  return object;
}

std::string Text(const std::string& text) { return Dump(Json(text)); }

absl::StatusOr<bool> IsBinary(const pb::ModelInferRequest& request, int output) {
  NNMUX_ASSIGN_OR_RETURN(const bool all, Flag(request.parameters(), "binary_data_output"));
  if (request.outputs().empty()) return all;
  return Flag(request.outputs(output).parameters(), "binary_data", all);
}

absl::Status WriteData(Core& core, const pb::ModelInferResponse::Output& output,
                       std::string_view data, Charge& charge, std::string& json) {
  // Only classes are of a type that no input may have.
  const ElementType type = ParseDatatype(output.datatype()).value_or(ElementType::kString);
  NNMUX_RETURN_IF_ERROR(ChargeForMessage(core, charge, LongestJsonArray(type, data)));
  return WriteJsonArray(type, data, json);
}

}  // namespace

absl::StatusOr<Body> WriteInferResponse(Core& core, const pb::ModelInferRequest& request,
                                        const pb::ModelInferResponse& response, Charge& charge) {
  Body body;
  std::string& json = body.bytes;
  json = Cat(R"({"model_name":)", Text(response.model_name()), R"(,"model_version":)",
             Text(response.model_version()),
             response.id().empty() ? "" : Cat(R"(,"id":)", Text(response.id())), R"(,"outputs":[)");
  std::vector<std::string_view> binary;
  for (int index = 0; index < response.outputs_size(); ++index) {
    const pb::ModelInferResponse::Output& output = response.outputs(index);
    const std::string& data = response.raw_output_contents(index);
    json += Cat(index > 0 ? "," : "", R"({"name":)", Text(output.name()), R"(,"datatype":)",
                Text(output.datatype()), R"(,"shape":[)", absl::StrJoin(output.shape(), ","), "],");
    NNMUX_ASSIGN_OR_RETURN(const bool is_binary, IsBinary(request, index));
    // For the data in `response`, which the run no longer pays for, and for any binary copy.
    NNMUX_RETURN_IF_ERROR(ChargeForMessage(core, charge, data.size() * (is_binary ? 2 : 1)));
    if (is_binary) {
      json += Cat(R"("parameters":{"binary_data_size":)", data.size(), "}");
      binary.emplace_back(data);
    } else {
      json += R"("data":)";
      const absl::Status status = WriteData(core, output, data, charge, json);
      if (!status.ok()) return WithContext(status, Cat("output ", Quoted(output.name())));
    }
    json += '}';
  }
  json += "]}";
  if (!binary.empty()) body.json_size = json.size();
  for (const std::string_view data : binary) body.bytes += data;
  return body;
}

std::string ToJson(const Message& message) { return Dump(JsonOf(message)); }

std::string ToJson(const pb::RepositoryIndexResponse& response) {
  return Dump(JsonOf(response)["models"]);
}

std::string ToJson(const absl::Status& error) {
  return Cat(R"({"error":)", Text(ToGrpc(error).error_message()), "}");
}

}  // namespace nnmux::oip
