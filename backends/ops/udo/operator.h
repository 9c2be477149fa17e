// What the operators of the three cores share.
#pragma once

#include <memory>
#include <vector>

#include "backends/ops/host.h"
#include "backends/ops/udo/implementation.h"
#include "backends/ops/udo/node_data.h"
#include "backends/ops/udo/registration.h"

namespace nnmux::ops::udo {

struct OperatorParts {
  std::shared_ptr<const Registration> registration;  // A DSP library may have none.
  RegisteredOperator registered;
  OperatorSettings settings;
  // Null if the operator cannot run on this machine.
  std::shared_ptr<Implementation> library;
  udo_func_package_t functions{};
};

class UdoOperator : public HostedOperator {
 public:
  UdoOperator(SnpeUdo_CoreType_t core, OperatorParts parts)
      : parts_(std::move(parts)), core_(core) {
    takes_shared_memory = true;  // The plugin sees only the borders' copies.
  }

  absl::Status Validate(const Node& node, const PluginNode& spec) const final;
  absl::StatusOr<std::unique_ptr<NodeInstance>> Instantiate(const Node& node,
                                                            const PluginNode& spec,
                                                            const OpCall& call) const final;

 protected:
  // A tensor of the node, and the form in which the operator takes it.
  struct Port {
    std::string label;  // "input 0"
    ElementType type;
    TensorForm form;
  };
  struct Ports {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
  };

  // Fills in each form, but for its transposition. UNIMPLEMENTED declines the node.
  virtual absl::Status ChooseForms(const PluginNode& spec, Parameters& parameters,
                                   Ports& ports) const = 0;
  // `data` has its memory.
  virtual absl::StatusOr<std::unique_ptr<NodeInstance>> Create(NodeData data) const = 0;

  // For the CPU and the GPU, where floats have the type `real`.
  absl::Status ChoosePlainForms(const DataType& real, Ports& ports) const;

  const OperatorParts parts_;

 private:
  // With no `call` it checks only what needs no shapes, and makes no borders.
  absl::StatusOr<NodeData> Prepare(const Node& node, const PluginNode& spec,
                                   const OpCall* call) const;

  const SnpeUdo_CoreType_t core_;
};

// What differs between the CPU, the GPU and the DSP.
class Core {
 public:
  virtual ~Core() = default;
  virtual absl::Status Initialise(Implementation& library, const Settings& settings) = 0;
  virtual std::unique_ptr<UdoOperator> MakeOperator(OperatorParts parts) const = 0;
};

std::unique_ptr<Core> CpuCore();
std::unique_ptr<Core> GpuCore(const ModuleEnvironment& environment);
std::unique_ptr<Core> DspCore();

}  // namespace nnmux::ops::udo
