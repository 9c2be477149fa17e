#include "backends/rknn/model_facts.h"

#include "backends/rknn/normalization.h"
#include "backends/rknn/types.h"

namespace nnmux::rknn {
namespace {

// Far more than any model has. It bounds what a damaged file can make us allocate.
constexpr uint32_t kMostPorts = 1024;
// In a message or a property.
constexpr size_t kMostShapesShown = 16;

using Selection = std::vector<abi::TensorAttributes>;

// The entries of the model's list, in which the inputs' shapes of one position go together. One
// empty selection if it has no list.
absl::StatusOr<std::vector<Selection>> QueryShapeList(const Context& context, uint32_t inputs) {
  const std::vector<Selection> fixed(1);
  if (context.runtime().set_input_shapes == nullptr || inputs == 0) return fixed;
  std::vector<Selection> selections;
  const auto list = std::make_unique<abi::ShapeList>();
  for (uint32_t index = 0; index < inputs; ++index) {
    *list = {.index = index};
    // The runtime refuses the question for a model with fixed shapes.
    const absl::Status status = context.Ask(abi::Query::kShapeList, *list);
    if (index == 0 && (!status.ok() || list->count == 0)) return fixed;
    NNMUX_RETURN_IF_ERROR(status);
    if (index == 0) selections.resize(std::min<size_t>(list->count, abi::kMostShapes));
    if (list->count != selections.size() || list->rank > abi::kMostDimensions) {
      return Invalid("input ", index, " lists ", list->count, " shapes of rank ", list->rank,
                     "; expected ", selections.size(), " of rank ", abi::kMostDimensions,
                     " at most");
    }
    for (size_t entry = 0; entry < selections.size(); ++entry) {
      abi::TensorAttributes shape{.index = index, .rank = list->rank, .format = list->format};
      SetText(shape.name, TextOf(list->name));
      std::copy_n(list->shapes[entry], list->rank, shape.dimensions);
      selections[entry].push_back(shape);
    }
  }
  return selections;
}

absl::StatusOr<std::vector<TensorLayout>> QueryTensors(const Context& context, bool are_inputs,
                                                       const std::vector<Form>& forms,
                                                       bool is_listed) {
  using enum abi::Query;
  // By the list's presence, by whether it is native, and by the side.
  constexpr abi::Query kQueries[2][2][2] = {
      {{kOutput, kInput}, {kNativeOutput, kNativeInput}},
      {{kCurrentOutput, kCurrentInput}, {kCurrentNativeOutput, kCurrentNativeInput}}};
  std::vector<TensorLayout> layouts;
  for (const Form form : forms) {
    abi::TensorAttributes attributes{.index = static_cast<uint32_t>(layouts.size())};
    NNMUX_RETURN_IF_ERROR(
        context.Ask(kQueries[is_listed][form == Form::kNative][are_inputs], attributes));
    absl::StatusOr<TensorLayout> layout = are_inputs ? TensorLayout::OfInput(attributes, form)
                                                     : TensorLayout::OfOutput(attributes, form);
    NNMUX_RETURN_IF_ERROR(WithContext(
        layout.status(), Cat(are_inputs ? "input " : "output ", Quoted(TextOf(attributes.name)))));
    layouts.push_back(*std::move(layout));
  }
  return layouts;
}

std::vector<Port> PortsOf(const std::vector<Layout>& layouts,
                          std::vector<TensorLayout> Layout::*side) {
  std::vector<Port> ports;
  for (const TensorLayout& first : layouts[0].*side) {
    Port port = first.ToPort();
    for (const Layout& layout : layouts) {
      const Shape& shape = (layout.*side)[ports.size()].shape;
      if (shape.size() != first.shape.size()) port.dimensions.reset();
      for (size_t axis = 0; port.dimensions && axis < shape.size(); ++axis) {
        if (shape[axis] != first.shape[axis]) (*port.dimensions)[axis].extent = Dimension::kDynamic;
      }
    }
    ports.push_back(std::move(port));
  }
  return ports;
}

std::vector<Shape> InputShapes(const Layout& layout) {
  std::vector<Shape> shapes;
  shapes.reserve(layout.inputs.size());
  for (const TensorLayout& input : layout.inputs) shapes.push_back(input.shape);
  return shapes;
}

std::string Joined(std::span<const Shape> shapes) {
  std::string text;
  for (const Shape& shape : shapes) text += Cat(text.empty() ? "" : " ", ToString(shape));
  return text;
}

std::string ListShapes(const std::vector<Layout>& layouts) {
  std::string text;
  for (size_t index = 0; index < layouts.size(); ++index) {
    if (index == kMostShapesShown) return Cat(text, "; and ", layouts.size() - index, " more");
    text += Cat(index == 0 ? "" : "; ", Joined(InputShapes(layouts[index])));
  }
  return text;
}

}  // namespace

absl::StatusOr<ModelFacts> ModelFacts::Query(Context& context, const OpaqueModel& model) {
  abi::Counts counts{};
  NNMUX_RETURN_IF_ERROR(context.Ask(abi::Query::kCounts, counts));
  if (counts.inputs > kMostPorts || counts.outputs > kMostPorts) {
    return OverLimit("the model has ", counts.inputs, " inputs and ", counts.outputs,
                     " outputs; expected at most ", kMostPorts, " of each");
  }
  abi::Versions versions{};
  NNMUX_RETURN_IF_ERROR(context.Ask(abi::Query::kVersions, versions));
  abi::CustomString custom{};
  NNMUX_RETURN_IF_ERROR(context.Ask(abi::Query::kCustomString, custom));

  ModelFacts facts;
  NNMUX_ASSIGN_OR_RETURN(const auto settings, MergeSettings(model.settings, TextOf(custom.text)));
  NNMUX_ASSIGN_OR_RETURN(facts.forms, Forms::Choose(settings, counts));
  NNMUX_ASSIGN_OR_RETURN(const Normalization normalization, Normalization::Parse(settings));
  NNMUX_ASSIGN_OR_RETURN(std::vector<Selection> selections, QueryShapeList(context, counts.inputs));
  for (Selection& selection : selections) {
    const bool is_listed = !selection.empty();
    if (is_listed) NNMUX_RETURN_IF_ERROR(context.SetShapes(selection));
    Layout layout{.selection = std::move(selection)};
    NNMUX_ASSIGN_OR_RETURN(
        layout.inputs, QueryTensors(context, /*are_inputs=*/true, facts.forms.inputs, is_listed));
    NNMUX_ASSIGN_OR_RETURN(layout.outputs, QueryTensors(context, /*are_inputs=*/false,
                                                        facts.forms.outputs, is_listed));
    NNMUX_RETURN_IF_ERROR(normalization.ApplyTo(layout.inputs));
    facts.layouts.push_back(std::move(layout));
  }

  // The manual promises this answer only to callers that allocate the memory themselves.
  abi::MemorySizes sizes{};
  const bool has_sizes = context.Ask(abi::Query::kMemorySizes, sizes).ok();
  facts.weight_bytes = has_sizes ? sizes.weights : model.files[0].bytes.byte_size();
  facts.internal_bytes = has_sizes ? sizes.internal : 0;

  facts.properties = {{"runtime", TextOf(versions.runtime)},
                      {"driver", TextOf(versions.driver)},
                      {"interface", facts.forms.IsZeroCopy() ? "zero-copy" : "copying"},
                      {"input_shapes", ListShapes(facts.layouts)}};
  if (custom.text[0] != '\0') facts.properties.emplace_back("custom_string", TextOf(custom.text));
  return facts;
}

OpaqueFacts ModelFacts::ToPorts() const {
  return {PortsOf(layouts, &Layout::inputs), PortsOf(layouts, &Layout::outputs), properties};
}

absl::StatusOr<const Layout*> ModelFacts::Find(std::span<const Shape> input_shapes) const {
  const std::vector<Shape> wanted(input_shapes.begin(), input_shapes.end());
  for (const Layout& layout : layouts) {
    if (InputShapes(layout) == wanted) return &layout;
  }
  return Invalid("the inputs' shapes are ", Joined(wanted),
                 ", but the model was converted only for ", ListShapes(layouts));
}

}  // namespace nnmux::rknn
