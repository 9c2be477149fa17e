#include <atomic>

#include "backends/ops/udo/hexnn.h"
#include "backends/ops/udo/operator.h"

namespace nnmux::ops::udo {
namespace {

class DspNode final : public NodeInstance {
 public:
  DspNode(const OperatorParts& parts, NodeData data)
      : data_(std::move(data)),
        hexnn_(data_, parts.settings),
        operation_(parts.library, parts.functions) {}

  absl::Status Create() {
    // Libraries share factories within a graph, and may remember one after its release. Nodes are
    // made and released one by one here, so each is a graph whose id is never used again.
    static std::atomic<uint32_t> graphs = 0;
    graph_.graphId = ++graphs;
    NNMUX_RETURN_IF_ERROR(hexnn_.Allocate());
    return operation_.Create(data_.Define(), &graph_, hexnn_.handle());
  }

  absl::Status Compute(const OpCall& call, Request& request) override {
    NNMUX_RETURN_IF_ERROR(data_.Load(call));
    data_.Define();
    hexnn_.Begin(request.priority);
    NNMUX_RETURN_IF_ERROR(hexnn_.End(operation_.Execute()));
    return data_.Store(call);
  }

  size_t kept_bytes() const override { return data_.bytes() + hexnn_.bytes(); }

 private:
  NodeData data_;
  HexNnNode hexnn_;
  SnpeUdo_HexNNv2OpFactoryInfra_t graph_{};
  Operation operation_;
};

// What SnpeUdo_queryOperation says of the inputs, or of the outputs.
struct Queried {
  uint32_t count = 0;
  SnpeUdo_QuantizationType_t* quantisations = nullptr;
  SnpeUdo_HexNNTensorLayout_t* layouts = nullptr;
};

// HexNN knows only the size of an element.
const DataType* FixedPointType(size_t bytes) { return FindType(Cat("fixed", bytes * 8)); }

// The node's own, if it has the attribute `name`.
absl::StatusOr<std::vector<RangeSetting>> RangesOf(const Attributes& attributes,
                                                   std::string_view name,
                                                   const std::vector<RangeSetting>& otherwise) {
  if (!attributes.Has(name)) return otherwise;
  const std::vector<float> ends = attributes.FloatList(name);
  std::vector<RangeSetting> ranges;
  for (size_t index = 0; index + 1 < ends.size(); index += 2) {
    const Range range{ends[index], ends[index + 1]};
    if (IsValid(range)) ranges.push_back({.fixed = range});
  }
  if (ranges.empty() || ranges.size() * 2 != ends.size()) {
    return Invalid("attribute ", Quoted(name),
                   " is wrong; expected floats in pairs, of which the first is the lower");
  }
  return ranges;
}

class DspOperator final : public UdoOperator {
 public:
  explicit DspOperator(OperatorParts parts)
      : UdoOperator(SNPE_UDO_CORETYPE_DSP, std::move(parts)) {}

 private:
  absl::Status ChooseForms(const PluginNode& spec, Parameters& parameters,
                           Ports& ports) const override {
    const OperatorSettings& settings = parts_.settings;
    NNMUX_ASSIGN_OR_RETURN(const auto input_ranges,
                           RangesOf(spec.attributes, kInputRanges, settings.input_ranges));
    NNMUX_ASSIGN_OR_RETURN(const auto output_ranges,
                           RangesOf(spec.attributes, kOutputRanges, settings.output_ranges));
    const udo_func_package_t& functions = parts_.functions;
    std::string type = parts_.registered.type;
    const std::lock_guard lock(parts_.library->mutex);
    if (functions.validate_op != nullptr) {
      NNMUX_RETURN_IF_ERROR(
          Accepted(functions.validate_op(type.data(), parameters.size(), parameters.data()),
                   "SnpeUdo_validateOperation"));
    }
    Queried in;
    Queried out;
    NNMUX_RETURN_IF_ERROR(
        Accepted(functions.query_op(type.data(), parameters.size(), parameters.data(), &in.count,
                                    &in.quantisations, &in.layouts, &out.count, &out.quantisations,
                                    &out.layouts),
                 Implementation::kQuery));
    NNMUX_RETURN_IF_ERROR(Apply(in, input_ranges, "inputs", ports.inputs));
    NNMUX_RETURN_IF_ERROR(Apply(out, output_ranges, "outputs", ports.outputs));
    return CheckOutputRanges(ports);
  }

  static absl::Status Apply(const Queried& queried, std::span<const RangeSetting> ranges,
                            std::string_view side, std::vector<Port>& ports) {
    if (queried.count != ports.size()) {
      return Unsupported("the node has ", ports.size(), " ", side, ", but ", Implementation::kQuery,
                         " expects ", queried.count);
    }
    NNMUX_RETURN_IF_ERROR(WithContext(CheckArray(queried.quantisations, queried.count, side),
                                      Implementation::kQuery));
    for (size_t index = 0; index < ports.size(); ++index) {
      Port& port = ports[index];
      if (port.type == ElementType::kUndefined) continue;
      const SnpeUdo_HexNNTensorLayout_t layout =
          queried.layouts != nullptr ? queried.layouts[index] : SnpeUdo_HexNNTensorLayout_t{};
      const RangeSetting range = index < ranges.size() ? ranges[index] : RangeSetting{};
      NNMUX_RETURN_IF_ERROR(
          WithContext(ChooseForm(queried.quantisations[index], layout, range, port), port.label));
    }
    return absl::OkStatus();
  }

  static absl::Status ChooseForm(SnpeUdo_QuantizationType_t quantisation,
                                 SnpeUdo_HexNNTensorLayout_t layout, RangeSetting range,
                                 Port& port) {
    if (layout > SNPE_UDO_DSP_TENSOR_LAYOUT_D32 || quantisation > SNPE_UDO_QUANTIZATION_TF) {
      return Unsupported(Implementation::kQuery, " asks for the layout ", layout,
                         " and the quantisation ", quantisation,
                         ", but HexNN v2 has only plain (0) and D32 (1), and none (0) and TF (1)");
    }
    TensorForm& form = port.form;
    form.is_rank_four = true;
    form.is_d32 = layout == SNPE_UDO_DSP_TENSOR_LAYOUT_D32;
    form.type = FixedPointType(SizeOf(port.type));
    if (quantisation == SNPE_UDO_QUANTIZATION_NONE) {
      if (form.type != nullptr) return absl::OkStatus();
      return Unsupported("it is ", Name(port.type), ", expected elements of 1, 2 or 4 bytes");
    }
    if (port.type == ElementType::kFloat32) {
      form.type = FixedPointType(1);
    } else if (port.type != ElementType::kUint8 && port.type != ElementType::kUint16) {
      return Unsupported("it is ", Name(port.type), ", expected float32, uint8 or uint16");
    } else if (!range.fixed && !range.like_input) {
      // Each level stands for itself.
      range.fixed = Range{0, port.type == ElementType::kUint8 ? 255.0F : 65535.0F};
    }
    form.range = range;
    return absl::OkStatus();
  }

  // An operator must obey the range that it is given, so a guess would silently clip its results.
  absl::Status CheckOutputRanges(const Ports& ports) const {
    for (const Port& output : ports.outputs) {
      const std::optional<RangeSetting>& range = output.form.range;
      if (!range || range->fixed) continue;
      if (!range->like_input) {
        return Unsupported(output.label, " is quantised, and needs a range: give the node the ",
                           "attribute ", kOutputRanges,
                           ", or write `output_ranges = [[-1.0, 1.0]]` ",
                           "or `output_ranges = [\"input0\"]` under [udo.", parts_.registered.type,
                           "] in ", facts.package, ".toml");
      }
      const size_t input = *range->like_input;
      if (input >= ports.inputs.size() || !ports.inputs[input].form.range) {
        return Invalid(output.label, " is to have the range of input ", input, ", which has none");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<NodeInstance>> Create(NodeData data) const override {
    auto node = std::make_unique<DspNode>(parts_, std::move(data));
    NNMUX_RETURN_IF_ERROR(node->Create());
    return node;
  }
};

class Dsp final : public Core {
  absl::Status Initialise(Implementation& library, const Settings& settings) override {
    NNMUX_ASSIGN_OR_RETURN(const SnpeUdo_LibVersion_t version, library.AskVersion());
    const auto infrastructure = std::make_shared<SnpeUdo_DspGlobalInfrastructure_t>(
        MakeInfrastructure(version.apiVersion, settings.HasOldStructures(version.apiVersion)));
    absl::Status status = library.Initialise(infrastructure);
    if (status.ok()) return status;
    // A library shows which HexNN it was written for only by the one that it accepts.
    infrastructure->infraType = UDO_INFRA_HEXNN_V3;
    if (!library.Initialise(infrastructure).ok()) return status;
    return Unsupported("it is written for HexNN v3, and nnmux hosts only HexNN v2");
  }

  std::unique_ptr<UdoOperator> MakeOperator(OperatorParts parts) const override {
    return std::make_unique<DspOperator>(std::move(parts));
  }
};

}  // namespace

std::unique_ptr<Core> DspCore() { return std::make_unique<Dsp>(); }

}  // namespace nnmux::ops::udo
