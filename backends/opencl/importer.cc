#include "backends/opencl/importer.h"

#include <fcntl.h>

#include <algorithm>

namespace nnmux::opencl {
namespace {

// Each camera cycles through a handful.
constexpr size_t kMostImports = 64;
// Kernels load aligned quads.
constexpr size_t kPortAlignment = 16;
// CL_MEM_DMABUF_HOST_PTR_QCOM, which only Qualcomm's own header has. Its structure is laid out like
// that for ION.
constexpr cl_uint kQualcommDmaBuf = 0x411D;

}  // namespace

Importer::Importer(const Device& device, const Settings& settings) : device_(device) {
  if (!settings.import_dma_bufs) return;
  if (device.Has("cl_khr_external_memory_dma_buf")) {
    acquire_ = device.Extension<decltype(acquire_)>("clEnqueueAcquireExternalMemObjectsKHR");
    release_ = device.Extension<decltype(release_)>("clEnqueueReleaseExternalMemObjectsKHR");
  }
  if (device.Has("cl_arm_import_memory_dma_buf")) {
    import_arm_ = device.Extension<decltype(import_arm_)>("clImportMemoryARM");
  }
  if (acquire_ != nullptr && release_ != nullptr &&
      device.cl.CreateBufferWithProperties != nullptr) {
    route_ = Route::kKhronos;
  } else if (import_arm_ != nullptr) {
    route_ = Route::kArm;
  } else if (device.Has("cl_qcom_dmabuf_host_ptr") &&
             device.Has("cl_qcom_ext_host_ptr_iocoherent")) {
    // Its other cache policies need every CPU access to go through clEnqueueMapBuffer.
    route_ = Route::kQualcomm;
  }
}

Importer::Import Importer::Make(const std::shared_ptr<const Buffer>& buffer) const {
  const Api& cl = device_.cl;
  cl_context context = device_.context.get();
  const cl_mem_flags flags = buffer->writable() ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
  size_t bytes = buffer->bytes().size();
  int fd = buffer->fd();
  cl_mem memory = nullptr;
  if (bytes > device_.largest_buffer) return {buffer};
  if (route_ == Route::kKhronos) {
    // A successful import takes the fd over.
    UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!copy.valid()) return {buffer};
    const cl_mem_properties properties[] = {CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR,
                                            static_cast<cl_mem_properties>(copy.get()), 0};
    memory = cl.CreateBufferWithProperties(context, properties, flags, bytes, nullptr, nullptr);
    if (memory != nullptr) std::ignore = copy.Release();
  } else if (route_ == Route::kArm) {
    const cl_import_properties_arm properties[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM,
                                                   0};
    memory = import_arm_(context, flags, properties, &fd, bytes, nullptr);
  } else {
    // The driver may touch some bytes past the end of what it is given.
    bytes -= std::min(bytes, device_.Get<size_t>(CL_DEVICE_EXT_MEM_PADDING_IN_BYTES_QCOM));
    cl_mem_ion_host_ptr handle{
        {kQualcommDmaBuf, CL_MEM_HOST_IOCOHERENT_QCOM}, fd, buffer->bytes().data()};
    memory = cl.CreateBuffer(context, flags | CL_MEM_USE_HOST_PTR | CL_MEM_EXT_HOST_PTR_QCOM, bytes,
                             &handle, nullptr);
  }
  return {buffer, Memory(memory, {cl.ReleaseMemObject}), bytes};
}

void Importer::Begin() {
  const bool is_full = imports_.size() > kMostImports;
  std::erase_if(imports_, [&](const Import& import) {
    return import.buffer.expired() || (is_full && !import.in_use);
  });
  for (Import& import : imports_) import.in_use = false;
  in_use_.clear();
}

std::optional<Location> Importer::Find(const Request& request, const std::byte* address,
                                       size_t bytes) {
  if (route_ == Route::kNone) return std::nullopt;
  const std::shared_ptr<const Buffer> buffer = request.BufferAt(address);
  if (buffer == nullptr || !buffer->is_dma_buf()) return std::nullopt;
  const size_t offset = address - buffer->bytes().data();
  if (offset % kPortAlignment != 0) return std::nullopt;

  const auto known = std::find_if(imports_.begin(), imports_.end(), [&](const Import& import) {
    return import.buffer.lock() == buffer;
  });
  Import& import = known != imports_.end() ? *known : imports_.emplace_back(Make(buffer));
  if (!std::exchange(import.in_use, true) && import.memory != nullptr) {
    in_use_.push_back(import.memory.get());
  }
  if (import.memory == nullptr || offset + bytes > import.bytes) return std::nullopt;
  return Location{import.memory.get(), static_cast<cl_uint>(offset)};
}

absl::Status Importer::HandOver(clEnqueueAcquireExternalMemObjectsKHR_fn function,
                                cl_command_queue queue) const {
  if (route_ != Route::kKhronos || in_use_.empty()) return absl::OkStatus();
  return Checked(
      function(queue, static_cast<cl_uint>(in_use_.size()), in_use_.data(), 0, nullptr, nullptr),
      "handing over a dma-buf");
}

absl::Status Importer::Acquire(cl_command_queue queue) const { return HandOver(acquire_, queue); }
absl::Status Importer::Release(cl_command_queue queue) const { return HandOver(release_, queue); }

}  // namespace nnmux::opencl
