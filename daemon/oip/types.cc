#include "daemon/oip/types.h"

#include <algorithm>

namespace nnmux::oip {
namespace {

struct Datatype {
  ElementType type;
  std::string_view name;
};

// In the order of inference.DataType, from 1.
constexpr Datatype kDatatypes[] = {
    {ElementType::kBool, "BOOL"},     {ElementType::kUint8, "UINT8"},
    {ElementType::kUint16, "UINT16"}, {ElementType::kUint32, "UINT32"},
    {ElementType::kUint64, "UINT64"}, {ElementType::kInt8, "INT8"},
    {ElementType::kInt16, "INT16"},   {ElementType::kInt32, "INT32"},
    {ElementType::kInt64, "INT64"},   {ElementType::kFloat16, "FP16"},
    {ElementType::kFloat32, "FP32"},  {ElementType::kFloat64, "FP64"},
    {ElementType::kString, "BYTES"},  {ElementType::kBfloat16, "BF16"}};

}  // namespace

int ConfigNumberOf(ElementType type) {
  const Datatype* found = std::ranges::find(kDatatypes, type, &Datatype::type);
  return found == std::end(kDatatypes) ? 0 : static_cast<int>(found - kDatatypes) + 1;
}

std::string_view DatatypeOf(ElementType type) {
  const int number = ConfigNumberOf(type);
  return number == 0 ? Name(type) : kDatatypes[number - 1].name;
}

absl::StatusOr<ElementType> ParseDatatype(std::string_view datatype) {
  for (int number = 1; const auto type = ElementTypeFromNumber(number); ++number) {
    if (DatatypeOf(*type) != datatype) continue;
    if (SizeOf(*type) > 0) return *type;
    return Unsupported("the datatype is ", datatype, ", which no model here can take");
  }
  return Invalid("the datatype is ", Quoted(datatype), ", expected one such as FP32 or UINT8");
}

}  // namespace nnmux::oip
