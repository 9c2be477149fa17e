#pragma once

#include <atomic>

#include "backends/ops/host.h"
#include "nnmux/op.h"

namespace nnmux::ops {

// What a native plugin's callbacks are given, and the services behind it.
class NativeNode : public nnmux_op_node {
 public:
  struct KernelArgument {
    size_t size = 0;
    std::string value;  // Empty for local memory.
  };

  // The tensors are as the graph has them, until their shapes are set. `node` and `spec` must
  // outlive it.
  NativeNode(const Node& node, const PluginNode& spec, bool opencl, int thread_count);
  NativeNode(const NativeNode&) = delete;
  NativeNode& operator=(const NativeNode&) = delete;

  void SetInputShapes(const OpCall& call);
  void SetOutputShapes(const OpCall& call);
  void SetData(const OpCall& call);

  // Calls `callback`, unless that is null. The error names it as `callback_name`.
  absl::Status Call(std::string_view callback_name, nnmux_code (*callback)(nnmux_op_node*),
                    const Request* request = nullptr);

  // By the latest callback itself.
  nnmux_code returned() const { return returned_; }
  const std::vector<KernelArgument>& kernel_arguments() const { return kernel_arguments_; }

 private:
  // An attribute in each form that it can be asked for.
  struct Offered {
    const Attribute* attribute = nullptr;
    std::vector<float> floats;
    std::vector<const char*> strings;
    nnmux_op_tensor tensor{};
  };

  static NativeNode& Of(nnmux_op_node* node) { return *static_cast<NativeNode*>(node); }
  [[gnu::format(printf, 3, 4)]] static nnmux_code Fail(nnmux_op_node* node, nnmux_code code,
                                                       const char* format, ...);
  static const void* Find(nnmux_op_node* node, const char* name, nnmux_op_kind kind, size_t* count);
  static void Split(nnmux_op_node* node, int64_t count, int64_t grain, nnmux_op_task* task,
                    void* context);
  static int32_t IsCancelled(const nnmux_op_node* node);
  static void AddArgument(nnmux_op_node* node, size_t size, const void* value);

  // From any thread. The first of a call is kept.
  void Record(absl::Status failure);

  const int thread_count_;
  std::vector<nnmux_op_tensor> inputs_;
  std::vector<nnmux_op_tensor> outputs_;
  std::vector<Offered> attributes_;
  std::vector<KernelArgument> kernel_arguments_;
  const Request* request_ = nullptr;
  std::atomic<bool> has_failed_ = false;
  absl::Status failure_;
  nnmux_code returned_ = NNMUX_OK;
};

}  // namespace nnmux::ops
