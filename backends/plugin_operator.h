#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "base/element_type.h"

namespace nnmux {

// An operator in a plugin, as the worker that opened the plugin reports it.
struct PluginOperator {
  std::string package;  // PackageFolder::name.
  // As models have it: "Name", or "domain::Name". A vendor's operator has no domain.
  std::string name;
  std::string interface;  // "native", "rknn" or "udo".
  std::string target;     // "cpu", "gpu" or "dsp".
  std::string version;    // The plugin's own.
  std::string problem;    // Why it cannot run on this machine; empty if it can.
  std::vector<std::string> notes;
  // Whether it computes its outputs' shapes itself. Not a bool, which cannot be sent.
  uint8_t infers_shapes = 0;
  // Those that it fixes. kUndefined, or a missing entry, leaves the type to the model.
  std::vector<ElementType> output_types;
};

inline auto Fields(PluginOperator& it) {
  return std::tie(it.package, it.name, it.interface, it.target, it.version, it.problem, it.notes,
                  it.infers_shapes, it.output_types);
}

}  // namespace nnmux
