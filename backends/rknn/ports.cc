#include "backends/rknn/ports.h"

#include <cmath>
#include <sstream>

#include "absl/strings/str_split.h"
#include "backends/rknn/types.h"

namespace nnmux::rknn {
namespace {

using FormNames = std::vector<std::pair<std::string_view, Form>>;

absl::StatusOr<std::vector<Form>> ParseForms(std::string_view key, const std::string& text,
                                             const FormNames& names, size_t count) {
  std::vector<Form> forms;
  for (const absl::string_view piece : absl::StrSplit(text, absl::ByAnyChar(",\n"))) {
    const std::string word(piece);
    const auto found = std::find_if(names.begin(), names.end(),
                                    [&](const auto& name) { return name.first == word; });
    if (found == names.end()) {
      std::string expected;
      for (const auto& name : names) expected += Cat(expected.empty() ? "" : ", ", name.first);
      return Invalid("rknn.", key, " has ", Quoted(word), "; expected one of ", expected);
    }
    forms.push_back(found->second);
  }
  if (forms.size() == 1) return std::vector<Form>(count, forms[0]);
  if (forms.size() == count) return forms;
  return Invalid("rknn.", key, " has ", forms.size(), " forms; expected one, or ", count);
}

bool IsQuantized(const abi::TensorAttributes& attributes) {
  const ElementType type = FromAbi(attributes.type);
  return attributes.quantization != abi::Quantization::kNone &&
         (type == ElementType::kInt4 || (IsInteger(type) && SizeOf(type) <= 2));
}

// Indices and truth values stay as they are.
ElementType FloatFormOf(const abi::TensorAttributes& attributes) {
  const ElementType type = FromAbi(attributes.type);
  return IsFloat(type) || IsQuantized(attributes) ? ElementType::kFloat32 : type;
}

absl::StatusOr<TensorLayout> Begin(const abi::TensorAttributes& attributes, Form form,
                                   ElementType type) {
  if (attributes.rank > abi::kMostDimensions) {
    return Invalid("its rank is ", attributes.rank, "; expected at most ", abi::kMostDimensions);
  }
  if (SizeOf(type) == 0) {
    return Unsupported("it has RKNN's type ", static_cast<int>(attributes.type),
                       ", which no client's tensor can hold");
  }
  TensorLayout layout{
      form, type, {attributes.dimensions, attributes.dimensions + attributes.rank}, attributes};
  NNMUX_RETURN_IF_ERROR(CheckShape(type, layout.shape));
  layout.attributes.type = *ToAbi(type);
  layout.attributes.pass_through = 0;
  layout.attributes.image_rows = 0;
  layout.device_bytes = layout.bytes();
  if (type == FromAbi(attributes.type)) {
    layout.device_bytes = std::max<size_t>(layout.bytes(), attributes.padded_bytes);
  }
  return layout;
}

// `layout.shape` is NHWC.
void PadRows(TensorLayout& layout) {
  const size_t pixel_bytes = layout.shape[3] * SizeOf(layout.type);
  if (layout.attributes.row_pixels <= layout.shape[2]) return;
  layout.row_bytes = layout.shape[2] * pixel_bytes;
  layout.device_row_bytes = layout.attributes.row_pixels * pixel_bytes;
  const size_t rows = layout.shape[0] * layout.shape[1];
  layout.device_bytes = std::max(layout.device_bytes, rows * layout.device_row_bytes);
}

absl::StatusOr<TensorLayout> Finish(TensorLayout layout) {
  const abi::TensorAttributes& attributes = layout.attributes;
  if (layout.form == Form::kNative && layout.row_bytes == 0 && attributes.rank >= 4) {
    const uint32_t width = attributes.dimensions[attributes.format == abi::Format::kNhwc ? 2 : 3];
    if (attributes.format != abi::Format::kUndefined && attributes.row_pixels > width) {
      return Unsupported("its native rows are padded from ", width, " to ", attributes.row_pixels,
                         " in a way that RKNN does not document; choose another form");
    }
  }
  if (layout.device_bytes <= INT32_MAX) return layout;
  return OverLimit("it needs ", layout.device_bytes, " bytes; expected at most ", INT32_MAX);
}

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> MergeSettings(
    std::map<std::string, std::string> settings, const std::string& custom_string) {
  constexpr std::string_view kPrefix = "nnmux.";
  std::istringstream words(custom_string);
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    if (!word.starts_with(kPrefix) || equals == std::string::npos) continue;
    settings.emplace(word.substr(kPrefix.size(), equals - kPrefix.size()), word.substr(equals + 1));
  }
  settings.emplace("inputs", "float");
  settings.emplace("outputs", "float");
  // The daemon sets the last, to the portable file that has the same name.
  constexpr std::string_view kKeys[] = {"inputs", "outputs", "mean", "std", "beside"};
  for (const auto& setting : settings) {
    if (std::find(std::begin(kKeys), std::end(kKeys), setting.first) != std::end(kKeys)) continue;
    return Invalid("unknown setting ", Quoted("rknn." + setting.first),
                   ", expected inputs, outputs, mean or std");
  }
  return settings;
}

absl::StatusOr<Forms> Forms::Choose(const std::map<std::string, std::string>& settings,
                                    const abi::Counts& counts) {
  using enum Form;
  const FormNames input_names = {
      {"float", kFloat}, {"float_nhwc", kFloatNhwc}, {"image", kImage}, {"native", kNative}};
  const FormNames output_names = {
      {"float", kFloat}, {"quantized", kQuantized}, {"native", kNative}};
  Forms forms;
  NNMUX_ASSIGN_OR_RETURN(forms.inputs,
                         ParseForms("inputs", settings.at("inputs"), input_names, counts.inputs));
  NNMUX_ASSIGN_OR_RETURN(
      forms.outputs, ParseForms("outputs", settings.at("outputs"), output_names, counts.outputs));
  const auto has_native = [](const std::vector<Form>& all) {
    return std::find(all.begin(), all.end(), kNative) != all.end();
  };
  if (!forms.IsZeroCopy() && (has_native(forms.inputs) || has_native(forms.outputs))) {
    return Invalid("a native port needs every one of rknn.inputs to be image or native");
  }
  return forms;
}

bool Forms::IsZeroCopy() const {
  return std::all_of(inputs.begin(), inputs.end(),
                     [](Form form) { return form == Form::kImage || form == Form::kNative; });
}

absl::StatusOr<TensorLayout> TensorLayout::OfInput(const abi::TensorAttributes& attributes,
                                                   Form form) {
  ElementType type = FloatFormOf(attributes);
  if (form == Form::kImage) type = ElementType::kUint8;
  if (form == Form::kNative) type = FromAbi(attributes.type);
  NNMUX_ASSIGN_OR_RETURN(TensorLayout layout, Begin(attributes, form, type));
  Shape& shape = layout.shape;
  const bool is_nchw = shape.size() == 4 && attributes.format == abi::Format::kNchw;
  const bool is_nhwc = shape.size() == 4 && attributes.format == abi::Format::kNhwc;
  if (form == Form::kNative) {
    layout.attributes.pass_through = 1;
    if (is_nhwc) PadRows(layout);
    return Finish(std::move(layout));
  }
  if (!is_nchw && !is_nhwc) {
    if (form != Form::kImage) return Finish(std::move(layout));
    return Invalid("its shape is ", ToString(shape), ", but an image has four dimensions");
  }

  if (is_nchw) shape = {shape[0], shape[2], shape[3], shape[1]};
  layout.attributes.format = abi::Format::kNhwc;
  std::copy(shape.begin(), shape.end(), layout.attributes.dimensions);
  if (form == Form::kImage) {
    layout.device_bytes = std::max<size_t>(layout.bytes(), attributes.padded_bytes);
    PadRows(layout);
  } else if (form == Form::kFloat) {
    layout.needs_transposing = shape[3] > 1 && shape[1] * shape[2] > 1;
    shape = {shape[0], shape[3], shape[1], shape[2]};
  }
  return Finish(std::move(layout));
}

absl::StatusOr<TensorLayout> TensorLayout::OfOutput(const abi::TensorAttributes& attributes,
                                                    Form form) {
  const ElementType type =
      form == Form::kFloat ? FloatFormOf(attributes) : FromAbi(attributes.type);
  NNMUX_ASSIGN_OR_RETURN(TensorLayout layout, Begin(attributes, form, type));
  return Finish(std::move(layout));
}

Port TensorLayout::ToPort() const {
  Port port{TextOf(attributes.name), type, std::vector<Dimension>()};
  for (const int64_t extent : shape) port.dimensions->push_back({extent});
  // An image's bytes are pixels, which the file's mean and deviation turn into real values.
  if (form == Form::kImage || !IsQuantized(attributes)) return port;
  if (attributes.quantization == abi::Quantization::kFixedPoint) {
    port.scale = std::ldexp(1.0F, -attributes.fraction_bits);
  } else {
    port.scale = attributes.scale;
    port.zero_point = attributes.zero_point;
  }
  return port;
}

}  // namespace nnmux::rknn
