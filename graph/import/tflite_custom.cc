// TFLite's custom operators, which plugins compute. A plugin is told of no scale, so it gets and
// gives real numbers where the model's tensors are quantised.
#include "graph/import/tflite_node.h"
#include "graph/import/tflite_options.h"

namespace nnmux {
namespace {

Port Declaration(const TfliteTensor& tensor) {
  Port port{.type = tensor.quantized() ? ElementType::kFloat32 : tensor.type};
  // The converter leaves the shape empty where it does not know it.
  if (tensor.extents.empty()) return port;
  port.dimensions.emplace();
  for (const int64_t extent : tensor.extents) port.dimensions->push_back({extent});
  return port;
}

absl::StatusOr<Attributes> OptionsOf(const tflite::Operator& op, const PluginOffer& offer,
                                     ImportBudget& budget) {
  if (op.large_options_size() > 0) return Unsupported("its options lie outside the FlatBuffer");
  const flatbuffers::Vector<uint8_t>* const options = op.custom_options();
  if (options == nullptr) return Attributes();
  if (offer.raw_options) {
    NNMUX_RETURN_IF_ERROR(budget.Charge(options->size()));
    return Attributes{{"custom_options", std::string(options->begin(), options->end())}};
  }
  absl::StatusOr<Attributes> decoded =
      ReadCustomOptions({options->data(), options->size()}, budget);
  if (decoded.ok() || absl::IsResourceExhausted(decoded.status())) return decoded;
  return absl::Status(decoded.status().code(),
                      Cat(decoded.status().message(), "; plugin ", Quoted(offer.package),
                          " gets them as bytes if its settings have 'raw_options = true'"));
}

}  // namespace

Values TfliteNode::AddPlugin(const PluginOffer& offer) {
  PluginCall call{.spec = {.version = 1}, .channels_last = true};
  absl::StatusOr<Attributes> options = OptionsOf(op_, offer, file_.budget());
  Fail(options.status());
  if (options.ok()) call.spec.attributes = *std::move(options);
  for (size_t index = 0; index < inputs_.size(); ++index)
    call.inputs.push_back(Has(index) ? Real(index) : nullptr);
  for (const Operand& output : outputs_) call.declared_outputs.push_back(Declaration(output));

  absl::StatusOr<Values> results =
      builder_.status().ok() ? AddPluginNode(builder_, file_.budget(), offer, std::move(call))
                             : builder_.status();
  Fail(results.status());
  if (!ok()) return Values(outputs_.size(), builder_.graph().AddValue());
  for (size_t index = 0; index < outputs_.size(); ++index) {
    Value*& result = (*results)[index];
    if (IsFloat(result->type))
      result = Convert("QuantizeLinear", result, outputs_[index], outputs_[index].axis);
  }
  return *std::move(results);
}

}  // namespace nnmux
