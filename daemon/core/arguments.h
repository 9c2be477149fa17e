// Checks what a client says of its tensors against a model's ports, for every front door.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/models/model_store.h"

namespace nnmux {

// A tensor as a client describes it. Nothing in it has been checked.
struct Argument {
  std::string_view name;  // Empty for the next free port.
  int32_t type = 0;       // 0 for the port's.
  std::span<const int64_t> shape;
};

// "input 'image'"
std::string PortLabel(std::string_view role, const Port& port);

// "'a', 'b'"
std::string ListNames(std::span<const Port> ports);

absl::Status CheckInputShape(const Port& port, std::span<const int64_t> shape);

// "float32[1,3], which needs 12 bytes"
std::string DescribeNeed(ElementType type, const Shape& shape);

// For each port, the position of its argument. Checks names and types. `role` is "input" or
// "output".
absl::StatusOr<std::vector<size_t>> MatchPorts(std::span<const Port> ports,
                                               std::span<const Argument> arguments,
                                               std::string_view role);

// Inputs that suit a model's ports. Each list is in their order.
struct CheckedInputs {
  static absl::StatusOr<CheckedInputs> Of(std::span<const Port> ports,
                                          std::span<const Argument> arguments);

  std::vector<size_t> positions;  // Among the arguments.
  std::vector<Shape> shapes;
  std::vector<size_t> bytes;
};

}  // namespace nnmux
