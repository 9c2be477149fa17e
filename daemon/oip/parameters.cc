#include "daemon/oip/parameters.h"

namespace nnmux::oip {
namespace {

using inference::InferParameter;

absl::Status Wrong(const char* key, const InferParameter& value, std::string_view expected) {
  const std::string text = value.has_bool_param()     ? (value.bool_param() ? "true" : "false")
                           : value.has_int64_param()  ? Cat(value.int64_param())
                           : value.has_uint64_param() ? Cat(value.uint64_param())
                           : value.has_double_param() ? Cat(value.double_param())
                           : value.has_string_param() ? Quoted(value.string_param())
                                                      : "of no known type";
  return Invalid("the parameter ", key, " is ", text, ", expected ", expected);
}

}  // namespace

const InferParameter* FindParameter(const Parameters& parameters, const char* key) {
  if (parameters.empty()) return nullptr;
  const auto found = parameters.find(key);
  return found == parameters.end() ? nullptr : &found->second;
}

absl::StatusOr<bool> Flag(const Parameters& parameters, const char* key, bool otherwise) {
  const InferParameter* value = FindParameter(parameters, key);
  if (value == nullptr) return otherwise;
  if (value->has_bool_param()) return value->bool_param();
  return Wrong(key, *value, "true or false");
}

absl::StatusOr<uint64_t> Count(const Parameters& parameters, const char* key) {
  const InferParameter* value = FindParameter(parameters, key);
  if (value == nullptr) return 0;
  if (value->has_uint64_param()) return value->uint64_param();
  if (value->has_int64_param() && value->int64_param() >= 0) return value->int64_param();
  return Wrong(key, *value, "an integer of 0 or more");
}

}  // namespace nnmux::oip
