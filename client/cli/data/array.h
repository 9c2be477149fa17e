#pragma once

#include <cstdint>
#include <string>

#include "base/element_type.h"
#include "base/shape.h"

namespace nnmux::cli {

// A dense row-major tensor in the command's own memory, in the machine's byte order.
struct Array {
  ElementType type = ElementType::kUndefined;
  Shape shape;
  std::string bytes;

  static absl::StatusOr<Array> Zeros(ElementType type, Shape shape);

  int64_t size() const { return ElementCount(shape); }

  // Whether Get() and Set() know the element type: floats, integers and bool.
  bool IsNumeric() const;
  double Get(int64_t index) const;
  // Integer types round to nearest and saturate.
  void Set(int64_t index, double value);
};

// "float32[1,3,224,224]"
std::string TypeAndShape(const Array& array);

}  // namespace nnmux::cli
