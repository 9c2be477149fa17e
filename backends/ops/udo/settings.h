// The table [udo] of the file beside a package. docs/udo.md describes each key.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/module.h"
#include "backends/ops/udo/abi.h"
#include "backends/ops/udo/range.h"

namespace nnmux::ops::udo {

// A static parameter, as the settings or the registration library declare it.
struct DeclaredParameter {
  std::string name;
  const DataType* type = nullptr;  // Null leaves it to the value.
  bool is_tensor = false;          // Even if the model gives one number.
  std::optional<size_t> input;     // The node's input that holds it, in place of an attribute.
  std::optional<Attribute::Data> fallback;
};

// With neither member, an input's range is measured, and an output's is missing.
struct RangeSetting {
  std::optional<Range> fixed;
  std::optional<size_t> like_input;
};

struct OperatorSettings {
  enum class Layout { kAuto, kTransposed, kUnchanged };

  SnpeUdo_Bitmask_t cores = ~0U;
  Layout layout = Layout::kAuto;
  const DataType* gpu_type = nullptr;
  bool integers = false;
  std::vector<DeclaredParameter> parameters;
  std::vector<RangeSetting> input_ranges;
  std::vector<RangeSetting> output_ranges;
  std::string function_package = "udo_func_package";
  // Those of a V66, the last processor that HexNN v2 knows.
  uint32_t vtcm_bytes = 256 << 10;
  uint32_t threads = 4;
};

struct Settings {
  // The defaults, if the package has no such file.
  static absl::StatusOr<Settings> Load(const PackageFolder& package);

  const OperatorSettings& For(const std::string& type) const;
  // Whether a library that reports `api` has the shorter structures of API 1.3.
  bool HasOldStructures(const SnpeUdo_Version_t& api) const {
    return api.minor == 3 || (api.minor == 4 && api_1_4_is_like_1_3);
  }

  bool api_1_4_is_like_1_3 = false;
  OperatorSettings common;
  std::map<std::string, OperatorSettings> operators;
};

}  // namespace nnmux::ops::udo
