// The codes of snpe_udo.h in nnmux's terms.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/ops/udo/snpe_udo.h"
#include "base/element_type.h"
#include "base/status.h"

namespace nnmux::ops::udo {

struct DataType {
  SnpeUdo_DataType_t code;
  std::string_view name;  // As the settings spell it.
  ElementType stored;
  bool is_fixed_point = false;
};

// Null if there is none. The last never gives a fixed-point type.
const DataType* FindType(SnpeUdo_DataType_t code);
const DataType* FindType(std::string_view name);
const DataType* FindType(ElementType stored);

// "cpu", "gpu" or "dsp".
std::string_view CoreName(SnpeUdo_CoreType_t core);
std::string ToString(const SnpeUdo_Version_t& version);

// OK, or an error that names `function` and its result.
absl::Status Checked(SnpeUdo_ErrorType_t result, std::string_view function);
// Likewise, but the error is UNIMPLEMENTED, which declines a node.
absl::Status Accepted(SnpeUdo_ErrorType_t result, std::string_view function);

using GetVersionFunction = SnpeUdo_ErrorType_t(SnpeUdo_LibVersion_t**);
// Refuses a version of the API that nnmux does not host.
absl::StatusOr<SnpeUdo_LibVersion_t> ReadVersion(GetVersionFunction& get_version);

// An array that a plugin gave, unless its count is absurd or it is null.
absl::Status CheckArray(const void* array, uint32_t count, std::string_view what);

}  // namespace nnmux::ops::udo
