#include "client/cli/data/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cli/data/array.h"
#include "client/cli/data/files.h"
#include "client/cli/data/npy.h"

namespace nnmux::cli {
namespace {

using Arguments = std::vector<std::optional<std::string>>;  // One for each port.
using Extents = std::map<std::string, int64_t>;             // By the name of the dimension.

std::string ListOf(const std::vector<Port>& ports) {
  std::string list;
  for (const Port& port : ports) {
    list += Cat(list.empty() ? "" : ", ", Quoted(port.name), " ", TypeAndShape(port));
  }
  return list.empty() ? "no inputs" : list;
}

// Deals [NAME=]VALUE arguments out to the ports. Those with no name go, in order, to the ports that
// have neither an argument nor an entry in `taken`. Names and paths may both hold a '='.
absl::StatusOr<Arguments> Deal(std::string_view option, const std::vector<std::string>& arguments,
                               const std::vector<Port>& ports, const Arguments& taken = {}) {
  Arguments dealt(ports.size());
  const auto is_free = [&](size_t i) { return !dealt[i] && (taken.empty() || !taken[i]); };
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    // The daemon's names are escaped, which leaves each '=' as it is.
    const std::string escaped = Printable(argument);
    const auto port = std::find_if(ports.begin(), ports.end(), [&](const Port& candidate) {
      return escaped.starts_with(candidate.name + "=");
    });
    const size_t equals = argument.find('=');
    if (port != ports.end()) {
      const size_t index = port - ports.begin();
      if (!is_free(index))
        return Invalid(option, ": input ", Quoted(port->name), " is given twice");
      size_t end = equals;
      for (auto more = std::ranges::count(port->name, '='); more > 0; --more) {
        end = argument.find('=', end + 1);
      }
      dealt[index] = argument.substr(end + 1);
    } else if (equals != std::string::npos && access(argument.c_str(), F_OK) != 0) {
      return Invalid(option, ": no input is named ", Quoted(argument.substr(0, equals)),
                     "; the model takes ", ListOf(ports));
    } else {
      unnamed.push_back(argument);
    }
  }
  size_t next = 0;
  for (const std::string& argument : unnamed) {
    while (next < ports.size() && !is_free(next)) ++next;
    if (next == ports.size()) {
      return Invalid(option, ": no input is left for ", Quoted(argument), "; the model takes ",
                     ListOf(ports));
    }
    dealt[next] = argument;
  }
  return dealt;
}

absl::StatusOr<Shape> ParseShape(const std::string& text) {
  Shape shape;
  if (text.empty()) return shape;
  for (const absl::string_view extent : absl::StrSplit(text, absl::ByAnyChar("x,"))) {
    if (!absl::SimpleAtoi(extent, &shape.emplace_back()) || shape.back() < 0) {
      return Invalid("--shape is ", Quoted(text), "; expected extents such as 1x3x224x224");
    }
  }
  return shape;
}

absl::StatusOr<Extents> ParseDimensions(const std::vector<std::string>& arguments,
                                        const std::vector<Port>& ports) {
  Extents extents;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.rfind('=');
    const std::string name = argument.substr(0, equals);
    if (equals == std::string::npos || name.empty() ||
        !absl::SimpleAtoi(argument.substr(equals + 1), &extents[name]) || extents[name] < 0) {
      return Invalid("--dim is ", Quoted(argument), "; expected NAME=EXTENT, such as batch=4");
    }
    if (std::none_of(ports.begin(), ports.end(), [&](const Port& port) {
          return std::count(port.dimension_names.begin(), port.dimension_names.end(), name) > 0;
        })) {
      return Invalid("--dim: no dimension is named ", Quoted(name), "; the model takes ",
                     ListOf(ports));
    }
  }
  return extents;
}

// Notes the extents that `shape` gives to the named dimensions of `port`.
void Learn(const Port& port, const Shape& shape, Extents& extents) {
  for (size_t axis = 0; axis < std::min(shape.size(), port.dimension_names.size()); ++axis) {
    if (!port.dimension_names[axis].empty()) {
      extents.emplace(port.dimension_names[axis], shape[axis]);
    }
  }
}

Port WithExtents(Port port, const Extents& extents) {
  if (!port.shape) return port;
  for (size_t axis = 0; axis < std::min(port.shape->size(), port.dimension_names.size()); ++axis) {
    const auto known = extents.find(port.dimension_names[axis]);
    if ((*port.shape)[axis] < 0 && known != extents.end()) (*port.shape)[axis] = known->second;
  }
  return port;
}

absl::StatusOr<Input> ToInput(absl::StatusOr<Array> array) {
  if (!array.ok()) return array.status();
  return Input{array->type, std::move(array->shape), std::move(array->bytes)};
}

absl::StatusOr<Input> ReadInput(const std::string& path, const Port& port,
                                const PictureOptions& options) {
  NNMUX_ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  absl::StatusOr<Input> input = Invalid("expected a .npy file, or a JPEG, PNG or BMP picture");
  if (IsNpy(file)) input = ToInput(ParseNpy(file));
  if (IsPicture(file)) input = PictureToInput(file, port, options);
  NNMUX_RETURN_IF_ERROR(WithContext(input.status(), Quoted(path)));
  return input;
}

// Extents that are still open become 1. Wide integers tend to be token ids, masks or indices, for
// all of which 1 is valid; floats and bytes are noise.
absl::StatusOr<Array> MakeUp(const Port& port, size_t index,
                             const std::optional<std::string>& fill) {
  Shape shape = port.shape.value_or(Shape{});
  std::replace_if(
      shape.begin(), shape.end(), [](int64_t extent) { return extent < 0; }, 1);
  NNMUX_ASSIGN_OR_RETURN(Array array, Array::Zeros(port.type, shape));
  double low = 1;
  double high = 1;
  if (fill) {
    if (!absl::SimpleAtod(*fill, &low)) {
      return Invalid("--fill is ", Quoted(*fill), "; expected a number");
    }
    high = low;
  } else if (IsFloat(port.type)) {
    low = 0;
  } else if (IsInteger(port.type) && SizeOf(port.type) == 1) {
    low = port.type == ElementType::kInt8 ? -128 : 0;
    high = low + 255;
  }
  // With equal inputs, `compare` would not see operands that are swapped.
  std::minstd_rand random(index + 1);
  std::uniform_real_distribution<double> noise(0, 1);
  for (int64_t i = 0; i < array.size(); ++i) {
    array.Set(i, low < high ? low + (high - low) * noise(random) : low);
  }
  return array;
}

}  // namespace

absl::StatusOr<std::vector<Input>> GatherInputs(std::vector<Port> ports,
                                                const InputOptions& options,
                                                MissingInputs missing) {
  NNMUX_ASSIGN_OR_RETURN(const Arguments fills, Deal("--fill", options.fills, ports));
  NNMUX_ASSIGN_OR_RETURN(const Arguments files, Deal("--input", options.files, ports, fills));
  NNMUX_ASSIGN_OR_RETURN(const Arguments shapes, Deal("--shape", options.shapes, ports));
  NNMUX_ASSIGN_OR_RETURN(Extents extents, ParseDimensions(options.dimensions, ports));
  for (size_t i = 0; i < ports.size(); ++i) {
    if (missing == MissingInputs::kRefuse && !files[i] && !fills[i]) {
      return Invalid("input ", Quoted(ports[i].name), " needs an --input; the model takes ",
                     ListOf(ports));
    }
    if (!shapes[i]) continue;
    NNMUX_ASSIGN_OR_RETURN(ports[i].shape, ParseShape(*shapes[i]));
    Learn(ports[i], *ports[i].shape, extents);
  }

  // Files come first, so that what is made up can agree with their shapes.
  std::vector<Input> inputs(ports.size());
  for (const bool from_file : {true, false}) {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (files[i].has_value() != from_file) continue;
      const Port port = WithExtents(ports[i], extents);
      auto input = from_file ? ReadInput(*files[i], port, options.picture)
                             : ToInput(MakeUp(port, i, fills[i]));
      NNMUX_RETURN_IF_ERROR(WithContext(input.status(), Cat("input ", Quoted(port.name))));
      inputs[i] = *std::move(input);
      Learn(port, inputs[i].shape, extents);
    }
  }
  return inputs;
}

}  // namespace nnmux::cli
