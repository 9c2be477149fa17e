#include "backends/ops/rknn/node.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "backends/ops/guarded.h"
#include "backends/ops/rknn/node_attributes.h"
#include "backends/ops/rknn/node_tensor.h"
#include "backends/rknn/types.h"

namespace nnmux::ops {
namespace {

namespace rk = rknn::abi;

class RknnNode;

// Whose callback this thread is in. An import or a sync says only which memory it means.
thread_local RknnNode* calling = nullptr;

struct InCallback {
  explicit InCallback(RknnNode* node) { calling = node; }
  ~InCallback() { calling = nullptr; }
};

bool SameSize(const rk::TensorAttributes& a, const rk::TensorAttributes& b) {
  return a.rank == b.rank && a.count == b.count && a.bytes == b.bytes &&
         std::memcmp(a.dimensions, b.dimensions, sizeof a.dimensions) == 0;
}

class RknnNode final : public NodeInstance {
 public:
  RknnNode(const rknn::Plugin& plugin, const RknnOptions& options, const Node& node,
           const PluginNode& spec)
      : plugin_(plugin),
        gpu_(options.gpu),
        label_(Cat("plugin ", Quoted(spec.package), ", ", NodeLabel(node.name, spec.op))),
        attributes_(node.name, spec.attributes, options.quotes_strings),
        context_{.target = plugin.op.target, .host = reinterpret_cast<uintptr_t>(this)} {}

  ~RknnNode() override {
    if (is_initialized_ && plugin_.op.destroy != nullptr) {
      const InCallback scope(this);
      const absl::Status status =
          Guarded([&] { return Checked(plugin_.op.destroy(&context_), "destroy"); });
      // No request is left to fail, but a worker's output goes to the daemon's log.
      if (!status.ok()) std::fputs(Cat(label_, ": ", status.message(), "\n").c_str(), stderr);
    }
    if (gpu_ != nullptr) gpu_->cl().Finish(queue());
    kernel_.reset();
  }

  absl::Status Initialize(const RknnOptions& options, const Node& node, const OpCall& call) {
    RknnTensor::Options tensors{options.keeps_integers};
    if (gpu_ != nullptr) {
      NNMUX_ASSIGN_OR_RETURN(
          kernel_, gpu_->MakeKernel(*plugin_.kernel_source, rknn::TextOf(plugin_.op.build_options),
                                    rknn::TextOf(plugin_.op.kernel_name)));
      tensors.gpu = gpu_;
      context_.cl_context = gpu_->context();
      context_.cl_queue = tensors.queue = queue();
      context_.cl_kernel = kernel_.get();
    }
    size_t count = node.inputs.size();
    while (count > 0 && node.inputs[count - 1] == nullptr) --count;
    for (size_t index = 0; index < count; ++index) {
      NNMUX_ASSIGN_OR_RETURN(
          inputs_.emplace_back(),
          RknnTensor::Create(node.inputs[index], call.inputs[index], index, tensors));
      if (call.inputs[index].is_constant)
        NNMUX_RETURN_IF_ERROR(inputs_[index].Load(call.inputs[index]));
    }
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      NNMUX_ASSIGN_OR_RETURN(
          outputs_.emplace_back(),
          RknnTensor::Create(node.outputs[index], call.outputs[index], index, tensors));
    }
    described_.resize(inputs_.size() + outputs_.size());
    Describe(call);
    const int code = Call(plugin_.op.init);
    if (code == rk::kUseBuiltIn) return Unsupported("init asked for the built-in operator");
    is_initialized_ = code == 0;
    return Checked(code, "init");
  }

  absl::Status Compute(const OpCall& call, Request& /*request*/) override {
    const absl::Status status = PrepareAndCompute(call);
    // Whatever the plugin has queued must end before its memory is used again.
    absl::Status returned;
    for (size_t index = 0; gpu_ != nullptr && index < inputs_.size(); ++index) {
      GpuMemory* const memory = inputs_[index].gpu_memory();
      if (memory != nullptr && !call.inputs[index].is_constant) {
        returned.Update(memory->GiveToHost(/*with_contents=*/false));
      }
    }
    for (size_t index = 0; gpu_ != nullptr && index < outputs_.size(); ++index)
      returned.Update(outputs_[index].gpu_memory()->GiveToHost());
    NNMUX_RETURN_IF_ERROR(status);
    NNMUX_RETURN_IF_ERROR(returned);

    for (size_t index = 0; index < outputs_.size(); ++index) {
      const OpTensor& output = call.outputs[index];
      if (!SameSize(described_[inputs_.size() + index].attributes,
                    outputs_[index].Describe(output).attributes)) {
        return Invalid("compute changed the size of output ", index, ", which is ",
                       ToString(output.shape), "; only the model or a shape rule can set it");
      }
      NNMUX_RETURN_IF_ERROR(outputs_[index].Store(output));
    }
    return absl::OkStatus();
  }

  size_t kept_bytes() const override {
    size_t bytes = 0;
    for (const std::vector<RknnTensor>* side : {&inputs_, &outputs_}) {
      for (const RknnTensor& tensor : *side) bytes += tensor.kept_bytes();
    }
    return bytes;
  }

  RknnAttributes& attributes() { return attributes_; }
  const Gpu* gpu() const { return gpu_; }

  // The tensor's that has this fd or address, or null.
  GpuMemory* FindGpuMemory(int fd, const void* address) const {
    for (const std::vector<RknnTensor>* side : {&inputs_, &outputs_}) {
      for (const RknnTensor& tensor : *side) {
        GpuMemory* const memory = tensor.gpu_memory();
        if (memory == nullptr) continue;
        if (memory->buffer().fd() == fd || memory->buffer().bytes().data() == address)
          return memory;
      }
    }
    return nullptr;
  }

 private:
  static absl::Status Checked(int code, std::string_view callback) {
    return code == 0 ? absl::OkStatus() : absl::InternalError(Cat(callback, " returned ", code));
  }

  // The same for every class of request, since a plugin may keep it from `init`.
  cl_command_queue queue() const { return gpu_->queue(Priority::kNormal); }

  void Describe(const OpCall& call) {
    for (size_t index = 0; index < inputs_.size(); ++index)
      described_[index] = inputs_[index].Describe(call.inputs[index]);
    for (size_t index = 0; index < outputs_.size(); ++index)
      described_[inputs_.size() + index] = outputs_[index].Describe(call.outputs[index]);
  }

  int Call(rk::OpCallback* callback) {
    if (callback == nullptr) return 0;
    const InCallback scope(this);
    return callback(&context_, described_.data(), inputs_.size(),
                    described_.data() + inputs_.size(), outputs_.size());
  }

  absl::Status PrepareAndCompute(const OpCall& call) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (!call.inputs[index].is_constant)
        NNMUX_RETURN_IF_ERROR(inputs_[index].Load(call.inputs[index]));
    }
    for (size_t index = 0; gpu_ != nullptr && index < outputs_.size(); ++index)
      NNMUX_RETURN_IF_ERROR(outputs_[index].gpu_memory()->GiveToDevice(/*with_contents=*/false));
    Describe(call);
    NNMUX_RETURN_IF_ERROR(Checked(Call(plugin_.op.prepare), "prepare"));
    return Checked(Call(plugin_.op.compute), "compute");
  }

  const rknn::Plugin& plugin_;
  const Gpu* const gpu_;
  const std::string label_;
  RknnAttributes attributes_;
  rk::OpContext context_;
  opencl::Owned<cl_kernel> kernel_;
  std::vector<RknnTensor> inputs_;
  std::vector<RknnTensor> outputs_;
  std::vector<rk::OpTensor> described_;  // The inputs and then the outputs, for the plugin.
  bool is_initialized_ = false;
};

void GetAttribute(rk::OpContext* context, const char* name, rk::OpAttribute* attribute) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the interface has an integer for it.
  reinterpret_cast<RknnNode*>(context->host)->attributes().Get(name, *attribute);
}

int Sync(rk::Memory* memory, rk::Sync direction) {
  GpuMemory* const found =
      calling != nullptr ? calling->FindGpuMemory(memory->fd, nullptr) : nullptr;
  // On the CPU target no device shares the memory.
  if (found == nullptr) return 0;
  if (direction == rk::Sync::kToDevice) return found->GiveToDevice().ok() ? 0 : -1;
  // Taking a dma-buf back discards what the CPU has written and not flushed.
  const bool flushes = direction == rk::Sync::kBoth && found->buffer().is_dma_buf();
  return (!flushes || found->GiveToDevice().ok()) && found->GiveToHost().ok() ? 0 : -1;
}

void* Import(void* context, uint64_t flags, const intptr_t* properties, void* memory, size_t bytes,
             int32_t* error) {
  cl_int ignored = CL_SUCCESS;
  if (error == nullptr) error = &ignored;
  *error = CL_INVALID_OPERATION;
  if (calling == nullptr || calling->gpu() == nullptr || memory == nullptr) return nullptr;
  bool is_fd = false;
  for (const intptr_t* pair = properties; pair != nullptr && pair[0] != 0; pair += 2) {
    if (pair[0] == CL_IMPORT_TYPE_ARM) is_fd = pair[1] == CL_IMPORT_TYPE_DMA_BUF_ARM;
  }
  GpuMemory* const found = is_fd ? calling->FindGpuMemory(*static_cast<int*>(memory), nullptr)
                                 : calling->FindGpuMemory(-1, memory);
  if (found == nullptr) {
    const auto import = DriversImport(*calling->gpu());
    if (import == nullptr) return nullptr;
    return import(static_cast<cl_context>(context), flags, properties, memory, bytes, error);
  }
  const bool fits =
      bytes <= found->buffer().bytes().size() || bytes == CL_IMPORT_MEMORY_WHOLE_ALLOCATION_ARM;
  *error = fits ? CL_SUCCESS : CL_INVALID_BUFFER_SIZE;
  return fits ? found->Import() : nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<NodeInstance>> MakeRknnNode(const rknn::Plugin& plugin,
                                                           const RknnOptions& options,
                                                           const Node& node, const PluginNode& spec,
                                                           const OpCall& call) {
  auto made = std::make_unique<RknnNode>(plugin, options, node, spec);
  NNMUX_RETURN_IF_ERROR(made->Initialize(options, node, call));
  return made;
}

const RknnServices& RknnNodeServices() {
  static constexpr RknnServices kServices = {GetAttribute, Sync, Import};
  return kServices;
}

}  // namespace nnmux::ops
