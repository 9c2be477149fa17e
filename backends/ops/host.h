// What the module `ops` needs of each interface that plugins are written to.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/module.h"
#include "graph/plugin_node.h"
#include "shm/buffer.h"

namespace nnmux::ops {

// A dense tensor, in the graph's layout. `type` is kUndefined for an input that is left out.
struct OpTensor {
  size_t byte_size() const { return ByteSize(type, shape); }

  ElementType type = ElementType::kUndefined;
  Shape shape;
  std::byte* data = nullptr;  // Null until Compute(), but for a constant.
  bool is_constant = false;
  const Buffer* buffer = nullptr;  // Where `data` lies, if that has an fd.
};

struct OpCall {
  std::vector<OpTensor> inputs;
  std::vector<OpTensor> outputs;
  const Node* node = nullptr;
};

// One node for one set of shapes, with the plugin's private data. Used by one thread at a time.
class NodeInstance {
 public:
  virtual ~NodeInstance() = default;
  // Only the addresses differ from those that it was made for. A steady call allocates nothing.
  virtual absl::Status Compute(const OpCall& call, Request& request) = 0;
  virtual size_t kept_bytes() const { return 0; }
};

// Thread-safe. Errors name the callback, and the module adds the plugin, operator and node.
class HostedOperator {
 public:
  virtual ~HostedOperator() = default;

  // Shapes may be unknown. UNIMPLEMENTED declines the node.
  virtual absl::Status Validate(const Node& node, const PluginNode& spec) const = 0;
  // Sets the outputs' shapes, by default to PluginNode::OutputShapes(). The module checks them.
  virtual absl::Status InferShapes(const PluginNode& spec, OpCall& call) const;
  // `node`, `spec` and constants outlive the result, but `call` does not. UNIMPLEMENTED passes the
  // node to the next target.
  virtual absl::StatusOr<std::unique_ptr<NodeInstance>> Instantiate(const Node& node,
                                                                    const PluginNode& spec,
                                                                    const OpCall& call) const = 0;

  PluginOperator facts;  // The module sets `package`.
  // Whether Compute() may be given a client's own memory: it never writes to an input, and no
  // change to an input or output during the call can do more than spoil the result. If not, the
  // module gives it copies.
  bool takes_shared_memory = false;
};

using HostedOperators = std::vector<std::unique_ptr<HostedOperator>>;

// Each gives the operators of a package that is written to its interface, the preferred target of
// an operator first, or NOT_FOUND if the entry exports nothing of that interface (library.h tells
// without loading it). Settings that begin with "rknn_" or "udo_" are theirs.
absl::StatusOr<HostedOperators> OpenNative(const PackageFolder& package,
                                           const ModuleEnvironment& environment);
absl::StatusOr<HostedOperators> OpenRknn(const PackageFolder& package,
                                         const ModuleEnvironment& environment);
absl::StatusOr<HostedOperators> OpenUdo(const PackageFolder& package,
                                        const ModuleEnvironment& environment);

}  // namespace nnmux::ops
