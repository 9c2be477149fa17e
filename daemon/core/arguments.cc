#include "daemon/core/arguments.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "daemon/core/served_name.h"

namespace nnmux {
namespace {

constexpr size_t kUnmatched = SIZE_MAX;

absl::Status CheckType(const Port& port, int32_t number) {
  if (number == 0 || number == static_cast<int32_t>(port.type)) return absl::OkStatus();
  const std::optional<ElementType> type = ElementTypeFromNumber(number);
  return Invalid("the type is ", type ? std::string(Name(*type)) : Cat("number ", number),
                 ", expected ", Name(port.type));
}

}  // namespace

std::string PortLabel(std::string_view role, const Port& port) {
  return Cat(role, " ", Quoted(port.name));
}

std::string ListNames(std::span<const Port> ports) {
  constexpr size_t kMostListed = 12;
  if (ports.empty()) return "none";
  const auto quote = [](std::string* text, const Port& port) { *text += Quoted(port.name); };
  return Cat(absl::StrJoin(ports.first(std::min(ports.size(), kMostListed)), ", ", quote),
             ports.size() > kMostListed ? ", ..." : "");
}

absl::Status CheckInputShape(const Port& port, std::span<const int64_t> shape) {
  NNMUX_RETURN_IF_ERROR(CheckShape(port.type, shape));
  const auto suits = [](const Dimension& dimension, int64_t extent) {
    return dimension.extent == Dimension::kDynamic || dimension.extent == extent;
  };
  if (!port.dimensions || std::equal(port.dimensions->begin(), port.dimensions->end(),
                                     shape.begin(), shape.end(), suits)) {
    return absl::OkStatus();
  }
  const auto describe = [](std::string* text, const Dimension& dimension) {
    *text += dimension.extent != Dimension::kDynamic ? Cat(dimension.extent)
             : dimension.name.empty()                ? "?"
                                                     : dimension.name;
  };
  return Invalid("the shape is ", ToString(shape), ", expected [",
                 absl::StrJoin(*port.dimensions, ",", describe), "]");
}

std::string DescribeNeed(ElementType type, const Shape& shape) {
  return Cat(Name(type), ToString(shape), ", which needs ", ByteSize(type, shape), " bytes");
}

absl::StatusOr<std::vector<size_t>> MatchPorts(std::span<const Port> ports,
                                               std::span<const Argument> arguments,
                                               std::string_view role) {
  // A model may give several ports one name. The first is at the back.
  absl::flat_hash_map<absl::string_view, std::vector<size_t>> free_ports;
  for (size_t port = ports.size(); port-- > 0;) free_ports[ports[port].name].push_back(port);

  std::vector<size_t> positions(ports.size(), kUnmatched);
  for (size_t position = 0; position < arguments.size(); ++position) {
    const std::string_view name = arguments[position].name;
    if (name.empty()) continue;
    auto found = free_ports.find(ForAbseil(name));
    if (found == free_ports.end()) found = free_ports.find(ServedName(name));
    if (found == free_ports.end()) {
      return Invalid("the model has no ", role, " ", Quoted(name), "; it has ", ListNames(ports));
    }
    if (found->second.empty()) return Invalid(role, " ", Quoted(name), " was given twice");
    positions[found->second.back()] = position;
    found->second.pop_back();
  }
  if (arguments.size() > ports.size()) {
    return Invalid(arguments.size(), " ", role, "s were given, expected ", ports.size(), ": ",
                   ListNames(ports));
  }

  size_t next = 0;
  for (size_t port = 0; port < ports.size(); ++port) {
    if (positions[port] == kUnmatched) {
      while (next < arguments.size() && !arguments[next].name.empty()) ++next;
      if (next == arguments.size()) {
        return Invalid(PortLabel(role, ports[port]), " is missing; expected ", ListNames(ports));
      }
      positions[port] = next++;
    }
    const absl::Status status = CheckType(ports[port], arguments[positions[port]].type);
    if (!status.ok()) return WithContext(status, PortLabel(role, ports[port]));
  }
  return positions;
}

absl::StatusOr<CheckedInputs> CheckedInputs::Of(std::span<const Port> ports,
                                                std::span<const Argument> arguments) {
  CheckedInputs inputs;
  NNMUX_ASSIGN_OR_RETURN(inputs.positions, MatchPorts(ports, arguments, "input"));
  for (size_t index = 0; index < ports.size(); ++index) {
    const Port& port = ports[index];
    const std::span<const int64_t> shape = arguments[inputs.positions[index]].shape;
    const absl::Status status = CheckInputShape(port, shape);
    if (!status.ok()) return WithContext(status, PortLabel("input", port));
    inputs.shapes.emplace_back(shape.begin(), shape.end());
    inputs.bytes.push_back(ByteSize(port.type, shape));
  }
  return inputs;
}

}  // namespace nnmux
