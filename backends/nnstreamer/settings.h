// The table [nnstreamer] of a named model. Its keys are those of tensor_filter's properties.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/nnstreamer/tensor_spec.h"
#include "graph/opaque.h"

namespace nnmux::nnstreamer {

struct Extents {
  Shape sample;               // Outermost first, with an example for each free extent.
  std::vector<bool> is_free;  // Whether each run chooses it.
};

// What the administrator says of the inputs, or of the outputs. Any list may be empty.
struct SideSettings {
  std::vector<Extents> extents;
  std::vector<ElementType> types;
  std::vector<std::string> names;
  std::vector<uint32_t> layouts;
  // As clients see them. A sub-plugin always gets dense data, with no header.
  uint32_t format = NNS_STATIC;

  // That of the longest list.
  size_t count() const;
  bool has_free_extents() const;
  // Whether tensor `index` may have this type and shape. Outer extents of 1 make no difference.
  bool Allows(size_t index, const TensorSpec& tensor) const;
};

struct Settings {
  static absl::StatusOr<Settings> Of(const OpaqueModel& model);

  // The error names the key.
  absl::Status Set(const std::string& key, const std::string& value);

  std::string framework;
  std::vector<std::string> models;  // Names of the model's files, or any other text.
  std::optional<std::string> custom;
  std::optional<std::string> accelerator;
  std::string shared_key;
  bool invoke_dynamic = false;
  bool copies_inputs = false;
  uint32_t suspend_ms = 0;
  SideSettings inputs;
  SideSettings outputs;
};

inline constexpr const char* kLayoutNames[] = {"ANY", "NHWC", "NCHW", "NONE"};

}  // namespace nnmux::nnstreamer
