#include "backends/ops/rknn/gpu_memory.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "shm/allocators/allocators.h"
#include "shm/dma_buf.h"

namespace nnmux::ops {
namespace {

// A driver's threads may drop their references to a buffer just after its commands have ended.
// These are generous bounds on how many there are, and on how late they go.
constexpr uint64_t kMostLingering = 8;
constexpr std::chrono::milliseconds kLingering(50);

}  // namespace

decltype(&clImportMemoryARM) DriversImport(const Gpu& gpu) {
  if (!gpu.device().Has("cl_arm_import_memory_dma_buf")) return nullptr;
  return gpu.device().Extension<decltype(&clImportMemoryARM)>("clImportMemoryARM");
}

absl::StatusOr<std::unique_ptr<GpuMemory>> GpuMemory::Create(const Gpu& gpu, cl_command_queue queue,
                                                             size_t bytes) {
  std::unique_ptr<GpuMemory> made(new GpuMemory(gpu, queue));
  made->bytes_ = bytes = std::max<size_t>(bytes, 1);
  cl_mem memory = nullptr;
  if (const auto import = DriversImport(gpu)) {
    NNMUX_ASSIGN_OR_RETURN(made->buffer_, Allocators().Allocate(bytes, Allocators::Kind::kBest));
    const cl_import_properties_arm properties[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM,
                                                   0};
    int fd = made->buffer_->fd();
    memory = import(gpu.context(), CL_MEM_READ_WRITE, properties, &fd, bytes, nullptr);
    made->is_drivers_import_ = memory != nullptr;
  }
  if (memory == nullptr) {
    NNMUX_ASSIGN_OR_RETURN(made->buffer_, CreateBuffer(bytes, "nnmux-rknn-op"));
    cl_int error = CL_SUCCESS;
    memory = gpu.cl().CreateBuffer(gpu.context(), CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes,
                                   made->buffer_->bytes().data(), &error);
    NNMUX_RETURN_IF_ERROR(opencl::Checked(error, "making a tensor's buffer"));
  }
  made->memory_ = {memory, {gpu.cl().ReleaseMemObject}};
  if (made->buffer_->is_dma_buf()) {
    NNMUX_RETURN_IF_ERROR(BeginCpuAccess(made->buffer_->fd(), CpuAccess::kReadWrite));
  }
  return made;
}

GpuMemory::~GpuMemory() {
  if (memory_ == nullptr) return;
  // Rockchip's own example imports at each run and never releases. Only a plugin that has released
  // none is cleared up after, since the count may include references of the driver's.
  auto* const ask = gpu_.library().Find<decltype(clGetMemObjectInfo)>("clGetMemObjectInfo");
  const auto has_leaked = [&] {
    return opencl::Query<cl_uint>(ask, memory_.get(), CL_MEM_REFERENCE_COUNT) > imports_;
  };
  if (imports_ == 0 || !has_leaked()) return;
  if (imports_ <= kMostLingering) {
    std::this_thread::sleep_for(kLingering);
    if (!has_leaked()) return;
  }
  for (; imports_ > 0; --imports_) gpu_.cl().ReleaseMemObject(memory_.get());
}

cl_mem GpuMemory::Import() {
  retain_(memory_.get());
  ++imports_;
  return memory_.get();
}

absl::Status GpuMemory::GiveToDevice(bool with_contents) {
  is_on_device_ = true;
  if (buffer_->is_dma_buf()) return EndCpuAccess(buffer_->fd(), CpuAccess::kReadWrite);
  if (is_drivers_import_ || !with_contents) return absl::OkStatus();
  // OpenCL allows a transfer between a buffer and its own host memory, as a way to sync them.
  return opencl::Checked(gpu_.cl().EnqueueWriteBuffer(queue_, memory_.get(), CL_TRUE, 0, bytes_,
                                                      buffer_->bytes().data(), 0, nullptr, nullptr),
                         "writing a tensor");
}

absl::Status GpuMemory::GiveToHost(bool with_contents) {
  // A plugin that has taken the memory back may have queued a kernel on it since.
  NNMUX_RETURN_IF_ERROR(opencl::Checked(gpu_.cl().Finish(queue_), "waiting for the kernel"));
  const bool was_on_device = std::exchange(is_on_device_, false);
  if (buffer_->is_dma_buf()) {
    if (!was_on_device) NNMUX_RETURN_IF_ERROR(EndCpuAccess(buffer_->fd(), CpuAccess::kReadWrite));
    return BeginCpuAccess(buffer_->fd(), CpuAccess::kReadWrite);
  }
  if (!was_on_device || is_drivers_import_ || !with_contents || imports_ == 0) {
    return absl::OkStatus();
  }
  return opencl::Checked(gpu_.cl().EnqueueReadBuffer(queue_, memory_.get(), CL_TRUE, 0, bytes_,
                                                     buffer_->bytes().data(), 0, nullptr, nullptr),
                         "reading a tensor");
}

}  // namespace nnmux::ops
