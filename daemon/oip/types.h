// The protocol's names and numbers for element types.
#pragma once

#include <string_view>

#include "base/element_type.h"
#include "base/status.h"

namespace nnmux::oip {

// "FP32". A type that the protocol lacks goes by nnmux's own name for it.
std::string_view DatatypeOf(ElementType type);
absl::StatusOr<ElementType> ParseDatatype(std::string_view datatype);
// As inference.DataType has it, which is 0 for a type that the protocol lacks.
int ConfigNumberOf(ElementType type);

}  // namespace nnmux::oip
