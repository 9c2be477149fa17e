#include <deque>

#include "backends/ops/gpu.h"
#include "backends/ops/udo/operator.h"

namespace nnmux::ops::udo {
namespace {

// The programs that one library has built, by the names that it gave them. It holds a reference to
// each, and gives one with each that it finds: operators release a program wherever it came from.
// Libraries use it while they make an operation, or run one.
class ProgramCache {
 public:
  ProgramCache(const Gpu& gpu, decltype(&clRetainProgram) retain) : gpu_(gpu), retain_(retain) {}

  static SnpeUdo_ErrorType_t Get(void* cache, const char* name, cl_program* program) {
    if (cache == nullptr || name == nullptr || program == nullptr) return SNPE_UDO_INVALID_ARGUMENT;
    ProgramCache& self = *static_cast<ProgramCache*>(cache);
    const std::lock_guard lock(self.mutex_);
    const auto found = self.programs_.find(name);
    if (found == self.programs_.end()) return SNPE_UDO_PROGRAM_CACHE_NOT_FOUND;
    *program = found->second.get();
    self.retain_(*program);
    return SNPE_UDO_NO_ERROR;
  }

  static SnpeUdo_ErrorType_t Store(void* cache, const char* name, cl_program program) {
    if (cache == nullptr || name == nullptr) return SNPE_UDO_INVALID_ARGUMENT;
    ProgramCache& self = *static_cast<ProgramCache*>(cache);
    const std::lock_guard lock(self.mutex_);
    if (self.retain_(program) != CL_SUCCESS) return SNPE_UDO_INVALID_ARGUMENT;
    self.programs_[name] = {program, {self.gpu_.cl().ReleaseProgram}};
    return SNPE_UDO_NO_ERROR;
  }

  const Gpu& gpu() const { return gpu_; }

 private:
  const Gpu& gpu_;
  const decltype(&clRetainProgram) retain_;
  std::mutex mutex_;
  std::map<std::string, opencl::Owned<cl_program>> programs_;
};

class GpuNode final : public NodeInstance {
 public:
  GpuNode(const OperatorParts& parts, NodeData data, std::shared_ptr<ProgramCache> programs)
      : programs_(std::move(programs)),
        gpu_(programs_->gpu()),
        data_(std::move(data)),
        operation_(parts.library, parts.functions) {}

  absl::Status Create() {
    // An operation keeps its queue, whatever class runs it. SnpeUdo_profileOp needs profiling.
    cl_int code = CL_SUCCESS;
    queue_ = {gpu_.cl().CreateCommandQueue(gpu_.context(), gpu_.device().id,
                                           CL_QUEUE_PROFILING_ENABLE, &code),
              {gpu_.cl().ReleaseCommandQueue}};
    NNMUX_RETURN_IF_ERROR(opencl::Checked(code, "making a queue"));
    infrastructure_ = {gpu_.context(), queue_.get(), programs_.get()};
    const SnpeUdo_OpDefinition_t definition = data_.Define();
    NNMUX_RETURN_IF_ERROR(MakeBuffers(data_.inputs, definition.inputs, inputs_));
    NNMUX_RETURN_IF_ERROR(MakeBuffers(data_.outputs, definition.outputs, outputs_));
    return operation_.Create(definition, &infrastructure_, nullptr);
  }

  absl::Status Compute(const OpCall& call, Request&) override {
    NNMUX_RETURN_IF_ERROR(data_.Load(call));
    absl::Status status = Enqueue();
    // Operators only enqueue their kernels, even when they are asked to block.
    status.Update(
        opencl::Checked(gpu_.cl().Finish(queue_.get()), "running the operator's kernels"));
    NNMUX_RETURN_IF_ERROR(status);
    return data_.Store(call);
  }

  size_t kept_bytes() const override { return 2 * data_.bytes(); }

 private:
  // Operators bind these to their kernels when they are made.
  struct DeviceTensor {
    const Border* border;
    opencl::Memory memory;
    cl_mem handle = nullptr;
    SnpeUdo_GpuTensorData_t data{};
  };

  absl::Status MakeBuffers(const std::vector<Border>& borders, SnpeUdo_TensorParam_t* described,
                           std::deque<DeviceTensor>& tensors) const {
    for (size_t index = 0; index < borders.size(); ++index) {
      const Border& border = borders[index];
      if (border.form().type == nullptr) continue;
      NNMUX_ASSIGN_OR_RETURN(opencl::Memory memory,
                             gpu_.device().Allocate(std::max<size_t>(border.capacity(), 1)));
      DeviceTensor& tensor = tensors.emplace_back(DeviceTensor{&border, std::move(memory)});
      tensor.handle = tensor.memory.get();
      tensor.data = {&tensor.handle, 1, described[index].tensorRank,
                     described[index].currDimensions};
      described[index].tensorData = &tensor.data;
    }
    return absl::OkStatus();
  }

  absl::Status Enqueue() const {
    const auto copy = [&](auto enqueue, const std::deque<DeviceTensor>& tensors) {
      cl_int code = CL_SUCCESS;
      for (const DeviceTensor& tensor : tensors) {
        if (code != CL_SUCCESS || tensor.border->capacity() == 0) continue;
        code = enqueue(queue_.get(), tensor.memory.get(), CL_FALSE, 0, tensor.border->capacity(),
                       tensor.border->data(), 0, nullptr, nullptr);
      }
      return opencl::Checked(code, "copying a tensor");
    };
    NNMUX_RETURN_IF_ERROR(copy(gpu_.cl().EnqueueWriteBuffer, inputs_));
    NNMUX_RETURN_IF_ERROR(operation_.Execute());
    return copy(gpu_.cl().EnqueueReadBuffer, outputs_);
  }

  const std::shared_ptr<ProgramCache> programs_;
  const Gpu& gpu_;
  NodeData data_;
  opencl::Owned<cl_command_queue> queue_;
  SnpeUdo_GpuOpFactoryInfrastructure_t infrastructure_{};
  std::deque<DeviceTensor> inputs_;
  std::deque<DeviceTensor> outputs_;
  Operation operation_;
};

class GpuOperator final : public UdoOperator {
 public:
  GpuOperator(OperatorParts parts, std::shared_ptr<ProgramCache> programs)
      : UdoOperator(SNPE_UDO_CORETYPE_GPU, std::move(parts)), programs_(std::move(programs)) {
    facts.notes.push_back(Cat("its tensors are ", RealType().name));
  }

 private:
  // SNPE's GPU runtimes hold tensors as half floats, whatever type a package says it calculates in.
  const DataType& RealType() const {
    const DataType* const chosen = parts_.settings.gpu_type;
    return chosen != nullptr ? *chosen : *FindType(ElementType::kFloat16);
  }

  absl::Status ChooseForms(const PluginNode&, Parameters&, Ports& ports) const override {
    return ChoosePlainForms(RealType(), ports);
  }

  absl::StatusOr<std::unique_ptr<NodeInstance>> Create(NodeData data) const override {
    auto node = std::make_unique<GpuNode>(parts_, std::move(data), programs_);
    NNMUX_RETURN_IF_ERROR(node->Create());
    return node;
  }

  const std::shared_ptr<ProgramCache> programs_;
};

class OpenCl final : public Core {
 public:
  explicit OpenCl(const ModuleEnvironment& environment) : environment_(environment) {}

 private:
  absl::Status Initialise(Implementation& library, const Settings&) override {
    NNMUX_ASSIGN_OR_RETURN(const Gpu* const gpu, Gpu::Get(environment_));
    vendor::Library opencl = gpu->library();
    decltype(&clRetainProgram) retain = nullptr;
    opencl.Require("clRetainProgram", retain);
    NNMUX_RETURN_IF_ERROR(opencl.Finish());
    programs_ = std::make_shared<ProgramCache>(*gpu, retain);
    return library.Initialise(std::make_shared<SnpeUdo_GpuInfrastructure_t>(
        SnpeUdo_GpuInfrastructure_t{{0, 0, 0}, ProgramCache::Get, ProgramCache::Store}));
  }

  std::unique_ptr<UdoOperator> MakeOperator(OperatorParts parts) const override {
    return std::make_unique<GpuOperator>(std::move(parts), programs_);
  }

  const ModuleEnvironment& environment_;
  std::shared_ptr<ProgramCache> programs_;
};

}  // namespace

std::unique_ptr<Core> GpuCore(const ModuleEnvironment& environment) {
  return std::make_unique<OpenCl>(environment);
}

}  // namespace nnmux::ops::udo
