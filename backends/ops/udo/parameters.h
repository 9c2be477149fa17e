#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "backends/ops/udo/settings.h"

namespace nnmux::ops::udo {

// Attributes that give one node's ranges of quantisation, in pairs. They are not parameters.
inline constexpr std::string_view kInputRanges = "udo_input_ranges";
inline constexpr std::string_view kOutputRanges = "udo_output_ranges";

// A node's static parameters. Factories keep pointers into them, which moving leaves valid.
class Parameters {
 public:
  // First those that `listed` names, in its order, then those that `registered` does, and then the
  // other attributes.
  static absl::StatusOr<Parameters> Make(const Node& node, const Attributes& attributes,
                                         std::span<const DeclaredParameter> listed,
                                         std::span<const DeclaredParameter> registered);

  Parameters(Parameters&&) = default;

  uint32_t size() const { return parameters_.size(); }
  SnpeUdo_Param_t* data() { return parameters_.empty() ? nullptr : parameters_.data(); }

 private:
  struct Storage {
    std::string name;
    std::string text;
    std::optional<Tensor> elements;
    std::vector<uint32_t> dimensions;
  };

  Parameters() = default;
  bool Has(std::string_view name) const;
  absl::Status Add(const DeclaredParameter& declared, const Attribute::Data& value);

  std::vector<SnpeUdo_Param_t> parameters_;
  std::deque<Storage> storage_;
};

}  // namespace nnmux::ops::udo
