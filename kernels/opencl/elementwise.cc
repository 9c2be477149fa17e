// Turns an element-wise node, or a fused chain of them, into a program for elementwise.cl.
#include <algorithm>
#include <limits>
#include <map>

#include "graph/operator.h"
#include "graph/ops/math.h"
#include "kernels/math/element_function.h"
#include "kernels/opencl/nodes.h"

namespace nnmux::opencl {
namespace {

// Clip is then a Max and a Min.
constexpr std::pair<std::string_view, Function> kFunctions[] = {
    {"Abs", kAbs},
    {"Add", kAdd},
    {"Atan", kAtan},
    {"Ceil", kCeil},
    {"Celu", kCelu},
    {"Clip", kMax},
    {"Cos", kCos},
    {"Div", kDiv},
    {"Elu", kElu},
    {"Erf", kErf},
    {"Exp", kExp},
    {"Floor", kFloor},
    {"Gelu", kGelu},
    {"GeluTanh", kGeluTanh},
    {"HardSigmoid", kHardSigmoid},
    {"HardSwish", kHardSwish},
    {"LeakyRelu", kLeakyRelu},
    {"Log", kLog},
    {"Max", kMax},
    {"Min", kMin},
    {"Mish", kMish},
    {"Mul", kMul},
    {"Neg", kNeg},
    {"PRelu", kPRelu},
    {"Pow", kPow},
    {"Reciprocal", kReciprocal},
    {"Relu", kClamp},
    {"Round", kRound},
    {"Selu", kSelu},
    {"Sigmoid", kSigmoid},
    {"Sign", kSign},
    {"Sin", kSin},
    {"Softplus", kSoftplus},
    {"Softsign", kSoftsign},
    {"Sqrt", kSqrt},
    {"Sub", kSub},
    {"Swish", kSwish},
    {"Tanh", kTanh},
    {"ThresholdedRelu", kThresholdedRelu}};

std::optional<Function> FindFunction(const Node& node) {
  if (node.definition == nullptr || !node.definition->elementwise) return std::nullopt;
  const std::string_view wanted = ElementFunctionName(node);
  for (const auto& [name, function] : kFunctions) {
    if (name == wanted) return function;
  }
  return std::nullopt;
}

class Assembler {
 public:
  Assembler(Planner& planner, const Shape& output) : planner_(planner), output_(output) {}

  // The chain's nodes call `input` by `name`.
  void AddInput(const Value* name, const Value& input) {
    if (const std::optional<double> scalar = input.ScalarConstant()) {
      operands_[name] = {.source = kImmediate, .alpha = static_cast<float>(*scalar)};
      return;
    }
    const std::vector<Term> terms = BroadcastTerms(output_, *input.shape);
    operands_[name] = {.source = SourceOf(input, terms),
                       .index = static_cast<int>(inputs_.size()),
                       .first_term = static_cast<int>(terms_.size()),
                       .terms = static_cast<int>(terms.size())};
    terms_.insert(terms_.end(), terms.begin(), terms.end());
    inputs_.push_back(planner_.PlaceOf(&input));
  }

  void AddNode(const Node& node) {
    Values inputs = node.inputs;
    std::erase(inputs, nullptr);
    const Function function = FindFunction(node).value();
    const bool swapped = inputs.size() == 2 && inputs[1] == current_;
    if (!swapped && inputs[0] != current_) Emit(kSecond, inputs[0]);
    if (inputs.size() == 1) {
      const ElementParameters parameters =
          node.op == "Relu" ? ElementParameters{0, std::numeric_limits<float>::infinity()}
                            : FindElementFunction(node).parameters;
      program_.push_back(
          {.function = function, .save = -1, .alpha = parameters.alpha, .beta = parameters.beta});
    } else {
      Emit(function, inputs[swapped ? 0 : 1]);
      program_.back().swapped = swapped;
      if (inputs.size() == 3) Emit(kMin, inputs[2]);
    }
    current_ = node.output();
    makers_.push_back(program_.size() - 1);
    operands_[current_] = {.source = kSaved, .index = static_cast<int>(makers_.size()) - 1};
  }

  absl::StatusOr<Launch> ToLaunch(Place output) {
    if (inputs_.size() > kMostChainInputs || makers_.size() > kMostChainNodes) {
      return absl::InternalError("the chain is too long for its kernel");
    }
    const bool rare = std::any_of(program_.begin(), program_.end(), [](const Instruction& in) {
      return in.function >= kFirstRare || in.function == kPow;
    });
    const ElementwiseArguments p{static_cast<int>(ElementCount(output_)),
                                 static_cast<int>(program_.size())};
    std::vector<Place> places = {planner_.Table(program_), planner_.Table(terms_), output};
    inputs_.resize(kMostChainInputs);
    places.insert(places.end(), inputs_.begin(), inputs_.end());
    return Launch{.kernel = "elementwise",
                  .options = Cat("-DRARE=", int{rare}),
                  .arguments = BytesOf(p),
                  .places = std::move(places),
                  .items = QuadsIn(p.count),
                  .cost = 64.0 * p.instructions};
  }

 private:
  Source SourceOf(const Value& input, const std::vector<Term>& terms) const {
    if (input.count() == ElementCount(output_)) return kWhole;
    if (terms.empty() || terms[0].inner.value % 4 == 0) return kRepeated;
    return terms[0].inner.value == 1 && terms[0].extent.value % 4 == 0 ? kRun : kScattered;
  }

  void Emit(Function function, const Value* y) {
    Instruction instruction = operands_.at(y);
    instruction.function = function;
    instruction.save = -1;
    if (instruction.source == kSaved) program_[makers_[instruction.index]].save = instruction.index;
    program_.push_back(instruction);
  }

  Planner& planner_;
  const Shape& output_;
  std::map<const Value*, Instruction> operands_;  // Each says how to fetch its value.
  std::vector<size_t> makers_;                    // For each node, its last instruction.
  const Value* current_ = nullptr;                // What x holds.
  std::vector<Instruction> program_;
  std::vector<Term> terms_;
  std::vector<Place> inputs_;
};

}  // namespace

bool HasElementFunction(const Node& node) {
  return FindFunction(node) && node.output()->type == ElementType::kFloat32;
}

Function FunctionOf(Activation::Kind kind) {
  switch (kind) {
    case Activation::Kind::kClamp:
      return kClamp;
    case Activation::Kind::kGelu:
      return kGelu;
    case Activation::Kind::kGeluTanh:
      return kGeluTanh;
    case Activation::Kind::kHardSigmoid:
      return kHardSigmoid;
    case Activation::Kind::kHardSwish:
      return kHardSwish;
    case Activation::Kind::kLeakyRelu:
      return kLeakyRelu;
    case Activation::Kind::kSigmoid:
      return kSigmoid;
    case Activation::Kind::kSwish:
      return kSwish;
    case Activation::Kind::kTanh:
      return kTanh;
  }
  return kClamp;
}

absl::StatusOr<Methods> PlanElementwise(Planner& planner, const Node& node) {
  const std::shared_ptr<const Graph> body = node.attributes.FindGraph("body");
  Assembler assembler(planner, node.output_shape());
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Value* input = node.inputs[index];
    if (input != nullptr) assembler.AddInput(body ? body->inputs()[index] : input, *input);
  }
  if (body == nullptr) {
    assembler.AddNode(node);
  } else {
    for (const Node* part : body->Nodes()) assembler.AddNode(*part);
  }
  NNMUX_ASSIGN_OR_RETURN(Launch launch, assembler.ToLaunch(planner.PlaceOf(node.output())));
  return WithGroupSizes({.launches = {std::move(launch)}});
}

}  // namespace nnmux::opencl
