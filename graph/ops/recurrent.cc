#include "graph/ops/recurrent.h"

#include "absl/strings/ascii.h"
#include "graph/ops/choice.h"
#include "graph/ops/families.h"

namespace nnmux {
namespace {

using Kind = GateActivation::Kind;

// Hands out activation_alpha or activation_beta to the activations that have that parameter.
class Parameters {
 public:
  explicit Parameters(std::vector<float> values) : values_(std::move(values)) {}
  float Take(float fallback) { return next_ < values_.size() ? values_[next_++] : fallback; }

 private:
  std::vector<float> values_;
  size_t next_ = 0;
};

absl::StatusOr<GateActivation> ParseActivation(const std::string& name, Parameters& alphas,
                                               Parameters& betas) {
  NNMUX_ASSIGN_OR_RETURN(
      const Kind kind,
      ParseChoice<Kind>("activations", absl::AsciiStrToLower(name),
                        {"sigmoid", "tanh", "relu", "softsign", "softplus", "leakyrelu",
                         "thresholdedrelu", "elu", "affine", "scaledtanh", "hardsigmoid"}));
  switch (kind) {
    case Kind::kLeakyRelu:
      return GateActivation{kind, alphas.Take(0.01F)};
    case Kind::kThresholdedRelu:
    case Kind::kElu:
      return GateActivation{kind, alphas.Take(1)};
    case Kind::kAffine:
      return GateActivation{kind, alphas.Take(1), betas.Take(0)};
    case Kind::kScaledTanh:
      return GateActivation{kind, alphas.Take(1), betas.Take(1)};
    case Kind::kHardSigmoid:
      return GateActivation{kind, alphas.Take(0.2F), betas.Take(0.5F)};
    default:
      return GateActivation{kind};
  }
}

// Replaces each direction's default activations with those that the node names.
absl::Status ReadActivations(const Attributes& attributes, RecurrentOptions& options) {
  const std::vector<std::string> names = attributes.StringList("activations");
  if (names.empty()) return absl::OkStatus();
  const size_t expected = options.directions.size() * options.directions[0].activations.size();
  // RNN's default value has two names, however many directions there are.
  if (names.size() != expected && !(expected == 1 && names.size() == 2)) {
    return Invalid("attribute 'activations' has ", names.size(), " names, expected ", expected);
  }
  Parameters alphas(attributes.FloatList("activation_alpha"));
  Parameters betas(attributes.FloatList("activation_beta"));
  auto name = names.begin();
  for (RecurrentOptions::Direction& direction : options.directions) {
    for (GateActivation& activation : direction.activations) {
      NNMUX_ASSIGN_OR_RETURN(activation, ParseActivation(*name++, alphas, betas));
    }
  }
  return absl::OkStatus();
}

absl::Status RecurrentTypes(Node& node) {
  using enum ElementType;
  NNMUX_RETURN_IF_ERROR(ExpectType(node, 0, {kFloat32, kFloat64, kFloat16, kBfloat16}));
  const ElementType type = node.input(0)->type;
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(
        ExpectType(node, index, {index == RecurrentInput::kLengths ? kInt32 : type}));
  }
  for (Value* output : node.outputs) output->type = type;
  return ReadRecurrentOptions(node).status();
}

absl::Status RecurrentShapes(Node& node) {
  NNMUX_ASSIGN_OR_RETURN(const RecurrentOptions options, ReadRecurrentOptions(node));
  const Shape& x = node.input_shape(RecurrentInput::kX);
  const Shape& r = node.input_shape(RecurrentInput::kR);
  if (x.size() != 3 || r.size() != 3) {
    return Invalid("inputs 'X' and 'R' are ", ToString(x), " and ", ToString(r),
                   ", expected rank 3");
  }
  const int64_t time = x[options.batch_first ? 1 : 0];
  const int64_t batch = x[options.batch_first ? 0 : 1];
  const int64_t directions = std::ssize(options.directions);
  const int64_t hidden = r[2];
  if (const int64_t declared = node.attributes.Int("hidden_size", hidden); declared != hidden) {
    return Invalid("attribute 'hidden_size' is ", declared, ", expected ", hidden,
                   " to suit input 'R'");
  }
  const int64_t columns = options.gates * hidden;
  const Shape state =
      options.batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  const std::pair<std::string_view, Shape> expected[] = {{"X", x},
                                                         {"W", {directions, columns, x[2]}},
                                                         {"R", {directions, columns, hidden}},
                                                         {"B", {directions, 2 * columns}},
                                                         {"sequence_lens", {batch}},
                                                         {"initial_h", state},
                                                         {"initial_c", state},
                                                         {"P", {directions, 3 * hidden}}};
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const auto& [name, shape] = expected[index];
    if (node.input(index) != nullptr && node.input_shape(index) != shape) {
      return Invalid("input '", name, "' is ", ToString(node.input_shape(index)), ", expected ",
                     ToString(shape));
    }
  }
  for (Value* output : node.outputs) output->shape = state;
  node.output(RecurrentOutput::kSequence)->shape = options.batch_first
                                                       ? Shape{batch, time, directions, hidden}
                                                       : Shape{time, directions, batch, hidden};
  return absl::OkStatus();
}

Operator Recurrent(std::string_view name, int most_inputs, int most_outputs,
                   std::vector<Operator::AttributeSpec> attributes) {
  using enum AttributeKind;
  attributes.insert(attributes.end(), {{"activation_alpha", kFloats},
                                       {"activation_beta", kFloats},
                                       {"activations", kStrings},
                                       {"clip", kFloat},
                                       {"direction", kString},
                                       {"hidden_size", kInt},
                                       {"layout", kInt}});
  return {.name = name,
          .since = 7,
          .inputs = {3, most_inputs},
          .outputs = {1, most_outputs},
          .attributes = std::move(attributes),
          .infer_types = RecurrentTypes,
          .infer_shapes = RecurrentShapes};
}

}  // namespace

absl::StatusOr<RecurrentOptions> ReadRecurrentOptions(const Node& node) {
  const Attributes& attributes = node.attributes;
  RecurrentOptions options;
  std::vector<GateActivation> activations = {{Kind::kTanh}};
  if (node.op == "GRU") {
    options = {.cell = RecurrentCell::kGru, .gates = 3};
    activations = {{Kind::kSigmoid}, {Kind::kTanh}};
  } else if (node.op == "LSTM") {
    options = {.cell = RecurrentCell::kLstm, .gates = 4};
    activations = {{Kind::kSigmoid}, {Kind::kTanh}, {Kind::kTanh}};
  }

  enum class Way { kForward, kReverse, kBoth };
  NNMUX_ASSIGN_OR_RETURN(const Way way, ReadChoice<Way>(attributes, "direction",
                                                        {"forward", "reverse", "bidirectional"}));
  if (way != Way::kReverse) options.directions.push_back({false, activations});
  if (way != Way::kForward) options.directions.push_back({true, activations});
  NNMUX_RETURN_IF_ERROR(ReadActivations(attributes, options));

  const int64_t layout = attributes.Int("layout");
  if (layout != 0 && layout != 1) {
    return Invalid("attribute 'layout' is ", layout, ", expected 0 or 1");
  }
  options.batch_first = layout == 1;
  options.clip = attributes.Float("clip", options.clip);
  if (!(options.clip > 0)) {
    return Invalid("attribute 'clip' is ", options.clip, ", expected a positive number");
  }
  options.input_forget = attributes.Int("input_forget") != 0;
  options.linear_before_reset = attributes.Int("linear_before_reset") != 0;
  return options;
}

void AddRecurrentOperators(std::vector<Operator>& operators) {
  operators.push_back(Recurrent("RNN", 6, 2, {}));
  operators.push_back(Recurrent("GRU", 6, 2, {{"linear_before_reset", AttributeKind::kInt}}));
  operators.push_back(Recurrent("LSTM", 8, 3, {{"input_forget", AttributeKind::kInt}}));
}

}  // namespace nnmux
