#include "graph/ops/window.h"

#include <algorithm>

#include "base/checked.h"

namespace nnmux {
namespace {

// Small enough that sums and products of two such numbers cannot overflow.
constexpr int64_t kLargest = int64_t{1} << 30;

absl::StatusOr<Ints> ReadList(const Attributes& attributes, std::string_view name, size_t count,
                              int64_t least) {
  Ints values = attributes.IntList(name);
  if (values.empty()) values.assign(count, least);
  const auto in_range = [&](int64_t value) { return value >= least && value <= kLargest; };
  if (values.size() != count || !std::all_of(values.begin(), values.end(), in_range)) {
    return Invalid("attribute '", name, "' is ", ToString(values), ", expected ", count,
                   " values from ", least, " to ", kLargest);
  }
  return values;
}

absl::Status ResolveAxis(std::string_view auto_pad, bool ceil_mode, WindowAxis& axis) {
  if (axis.kernel < 1 || axis.kernel > kLargest || axis.span() > kLargest) {
    return Invalid("a kernel of ", axis.kernel, " with dilation ", axis.dilation,
                   " is out of range");
  }
  if (auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER") {
    axis.output = DivideRoundingUp(axis.input, axis.stride);
    const int64_t total =
        std::max<int64_t>((axis.output - 1) * axis.stride + axis.span() - axis.input, 0);
    axis.pad_begin = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    axis.pad_end = total - axis.pad_begin;
    return absl::OkStatus();
  }
  if (auto_pad == "VALID") {
    axis.pad_begin = axis.pad_end = 0;
  } else if (auto_pad != "NOTSET" && !auto_pad.empty()) {
    return Invalid("attribute 'auto_pad' is ", Quoted(auto_pad),
                   ", expected NOTSET, SAME_UPPER, SAME_LOWER or VALID");
  }
  const int64_t padded = axis.input + axis.pad_begin + axis.pad_end;
  // Lowerings use such a window for an axis that they leave as it is, which may be empty.
  if (padded == 0 && axis.kernel == 1) {
    axis.output = 0;
    return absl::OkStatus();
  }
  const int64_t slack = padded - axis.span() + (ceil_mode ? axis.stride - 1 : 0);
  if (slack < 0) {
    return Invalid("a window of ", axis.span(), " does not fit a padded extent of ", padded);
  }
  axis.output = slack / axis.stride + 1;
  // A window that would start in the end padding is left out.
  if (ceil_mode && (axis.output - 1) * axis.stride >= axis.input + axis.pad_begin) --axis.output;
  return absl::OkStatus();
}

}  // namespace

std::vector<Operator::AttributeSpec> WindowAttributes(std::vector<Operator::AttributeSpec> extra) {
  extra.push_back({"auto_pad", AttributeKind::kString});
  for (const std::string_view name : {"dilations", "kernel_shape", "pads", "strides"}) {
    extra.push_back({name, AttributeKind::kInts});
  }
  return extra;
}

absl::StatusOr<Window> ResolveWindow(const Attributes& attributes, std::span<const int64_t> input,
                                     std::span<const int64_t> kernel) {
  const size_t rank = input.size();
  const Ints declared = attributes.IntList("kernel_shape", {kernel.begin(), kernel.end()});
  if (kernel.size() != rank || !std::ranges::equal(declared, kernel)) {
    return Invalid("kernel ", ToString(kernel), " with attribute 'kernel_shape' ",
                   ToString(declared), " does not suit spatial extents ", ToString(input));
  }
  NNMUX_ASSIGN_OR_RETURN(const Ints strides, ReadList(attributes, "strides", rank, 1));
  NNMUX_ASSIGN_OR_RETURN(const Ints dilations, ReadList(attributes, "dilations", rank, 1));
  NNMUX_ASSIGN_OR_RETURN(const Ints pads, ReadList(attributes, "pads", 2 * rank, 0));
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    if (input[i] > kLargest) return OverLimit("extent ", input[i], " is over ", kLargest);
    WindowAxis axis{input[i], 0, kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]};
    NNMUX_RETURN_IF_ERROR(ResolveAxis(attributes.String("auto_pad", "NOTSET"),
                                      attributes.Int("ceil_mode") != 0, axis));
    window.push_back(axis);
  }
  return window;
}

}  // namespace nnmux
