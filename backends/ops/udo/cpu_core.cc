#include "backends/ops/udo/operator.h"

namespace nnmux::ops::udo {
namespace {

// A tensor's handle is its Border.
float* GetData(void* handle) {
  return handle != nullptr ? reinterpret_cast<float*>(static_cast<Border*>(handle)->data())
                           : nullptr;
}
size_t GetDataSize(void* handle) {
  return handle != nullptr ? static_cast<Border*>(handle)->capacity() : 0;
}

class CpuNode final : public NodeInstance {
 public:
  CpuNode(const OperatorParts& parts, NodeData data)
      : data_(std::move(data)), operation_(parts.library, parts.functions) {}

  absl::Status Create() {
    const SnpeUdo_OpDefinition_t definition = data_.Define();
    const auto give_handles = [](std::vector<Border>& borders, SnpeUdo_TensorParam_t* described) {
      for (Border& border : borders) {
        if (border.form().type != nullptr) described->tensorData = &border;
        ++described;
      }
    };
    give_handles(data_.inputs, definition.inputs);
    give_handles(data_.outputs, definition.outputs);
    return operation_.Create(definition, &infrastructure_, nullptr);
  }

  absl::Status Compute(const OpCall& call, Request&) override {
    NNMUX_RETURN_IF_ERROR(data_.Load(call));
    NNMUX_RETURN_IF_ERROR(operation_.Execute());
    return data_.Store(call);
  }

  size_t kept_bytes() const override { return data_.bytes(); }

 private:
  NodeData data_;
  SnpeUdo_CpuInfrastructure_t infrastructure_{GetData, GetDataSize};
  Operation operation_;
};

class CpuOperator final : public UdoOperator {
 public:
  explicit CpuOperator(OperatorParts parts)
      : UdoOperator(SNPE_UDO_CORETYPE_CPU, std::move(parts)) {}

 private:
  absl::Status ChooseForms(const PluginNode&, Parameters&, Ports& ports) const override {
    return ChoosePlainForms(*FindType(ElementType::kFloat32), ports);
  }

  absl::StatusOr<std::unique_ptr<NodeInstance>> Create(NodeData data) const override {
    auto node = std::make_unique<CpuNode>(parts_, std::move(data));
    NNMUX_RETURN_IF_ERROR(node->Create());
    return node;
  }
};

class Cpu final : public Core {
  absl::Status Initialise(Implementation& library, const Settings&) override {
    return library.Initialise(nullptr);
  }
  std::unique_ptr<UdoOperator> MakeOperator(OperatorParts parts) const override {
    return std::make_unique<CpuOperator>(std::move(parts));
  }
};

}  // namespace

std::unique_ptr<Core> CpuCore() { return std::make_unique<Cpu>(); }

}  // namespace nnmux::ops::udo
