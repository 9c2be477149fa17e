// Functions that are not defined here are found in the ICD loader, which this library links.
#include "tests/opencl/simulated_driver.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <string_view>

#pragma GCC visibility push(default)
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <CL/cl_ext.h>
extern "C" nnmux::testing::SimulatedDriver* NnmuxSimulatedDriver();
#pragma GCC visibility pop

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

constexpr size_t kQualcommPadding = 64;

// PoCL lacks cl_khr_fp16, but its compiler has a type that rounds in the same way.
constexpr char kHalfArithmetic[] = R"(
#if HALF_ARITHMETIC
typedef _Float16 SimulatedHalf4 __attribute__((ext_vector_type(4)));
#define half4 SimulatedHalf4
#undef convert_half4
#undef convert_float4
#define convert_half4(x) __builtin_convertvector(x, SimulatedHalf4)
#define convert_float4(x) __builtin_convertvector(x, float4)
#endif
)";

nnmux::testing::SimulatedDriver driver;
// Buffers that came through cl_khr_external_memory, and whether each is acquired.
std::map<cl_mem, bool> external;
std::map<cl_event, size_t> groups_of;

template <typename T>
cl_int Answer(T answer, void* value) {
  std::memcpy(value, &answer, sizeof(T));
  return CL_SUCCESS;
}

cl_mem Fail(cl_int code, cl_int* error) {
  if (error != nullptr) *error = code;
  return nullptr;
}

cl_mem Import(cl_context context, cl_mem_flags flags, int fd, size_t size, cl_int* error) {
  ++driver.imports;
  if (driver.refuses_imports) return Fail(CL_INVALID_OPERATION, error);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) return Fail(CL_INVALID_VALUE, error);
  return REAL(clCreateBuffer)(context, flags | CL_MEM_USE_HOST_PTR, size, memory, error);
}

cl_mem ImportArm(cl_context context, cl_mem_flags flags, const cl_import_properties_arm* properties,
                 void* memory, size_t size, cl_int* error) {
  if (properties[0] != CL_IMPORT_TYPE_ARM || properties[1] != CL_IMPORT_TYPE_DMA_BUF_ARM ||
      properties[2] != 0) {
    return Fail(CL_INVALID_PROPERTY, error);
  }
  return Import(context, flags, *static_cast<int*>(memory), size, error);
}

template <bool kAcquires>
cl_int HandOver(cl_command_queue /*queue*/, cl_uint count, const cl_mem* buffers,
                cl_uint /*event_count*/, const cl_event* /*events*/, cl_event* /*event*/) {
  for (cl_uint index = 0; index < count; ++index) {
    if (external.at(buffers[index]) == kAcquires) ++driver.broken_rules;
    external[buffers[index]] = kAcquires;
    driver.acquired += kAcquires ? 1 : -1;
  }
  return CL_SUCCESS;
}

}  // namespace

nnmux::testing::SimulatedDriver* NnmuxSimulatedDriver() { return &driver; }

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value,
                       size_t* size_out) {
  if (name == CL_DEVICE_EXTENSIONS) {
    if (size_out != nullptr) *size_out = driver.extensions.size() + 1;
    if (value != nullptr) std::memcpy(value, driver.extensions.c_str(), size);
    return CL_SUCCESS;
  }
  if (name == CL_DEVICE_EXT_MEM_PADDING_IN_BYTES_QCOM) return Answer(kQualcommPadding, value);
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && driver.largest_buffer != 0) {
    return Answer(driver.largest_buffer, value);
  }
  if (driver.gpu_units != 0) {
    if (name == CL_DEVICE_TYPE) return Answer<cl_device_type>(CL_DEVICE_TYPE_GPU, value);
    if (name == CL_DEVICE_MAX_COMPUTE_UNITS) return Answer(driver.gpu_units, value);
    if (name == CL_DEVICE_LOCAL_MEM_TYPE) return Answer<cl_uint>(CL_LOCAL, value);
  }
  return REAL(clGetDeviceInfo)(device, name, size, value, size_out);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info name, size_t size, void* value,
                                size_t* size_out) {
  if (name == CL_KERNEL_WORK_GROUP_SIZE && driver.largest_group != 0) {
    return Answer(driver.largest_group, value);
  }
  return REAL(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, size_out);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void* value,
                               size_t* size_out) {
  if (driver.nanoseconds_per_group == 0) {
    return REAL(clGetEventProfilingInfo)(event, name, size, value, size_out);
  }
  const bool is_end = name == CL_PROFILING_COMMAND_END;
  return Answer<cl_ulong>(is_end ? driver.nanoseconds_per_group * groups_of.at(event) : 0, value);
}

void* clGetExtensionFunctionAddressForPlatform(cl_platform_id /*platform*/, const char* function) {
  const std::string_view name = function;
  if (name == "clImportMemoryARM") return reinterpret_cast<void*>(ImportArm);
  if (name == "clEnqueueAcquireExternalMemObjectsKHR")
    return reinterpret_cast<void*>(HandOver<true>);
  if (name == "clEnqueueReleaseExternalMemObjectsKHR")
    return reinterpret_cast<void*>(HandOver<false>);
  return nullptr;
}

cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                    const cl_queue_properties* properties,
                                                    cl_int* error) {
  std::vector<cl_queue_properties> known;
  for (; properties[0] != 0; properties += 2) {
    if (properties[0] == CL_QUEUE_PRIORITY_KHR) {
      driver.queue_priorities.push_back(properties[1]);
    } else {
      known.insert(known.end(), properties, properties + 2);
    }
  }
  known.push_back(0);
  return REAL(clCreateCommandQueueWithProperties)(context, device, known.data(), error);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** strings,
                                     const size_t* lengths, cl_int* error) {
  ++driver.sources_compiled;
  const std::string source = kHalfArithmetic + std::string(strings[0], lengths[0]);
  const char* text = source.c_str();
  if (driver.extensions == "cl_khr_fp16") {
    return REAL(clCreateProgramWithSource)(context, 1, &text, nullptr, error);
  }
  return REAL(clCreateProgramWithSource)(context, count, strings, lengths, error);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* error) {
  if ((flags & CL_MEM_EXT_HOST_PTR_QCOM) != 0) {
    const auto* handle = static_cast<cl_mem_ion_host_ptr*>(host);
    const auto length = static_cast<size_t>(lseek(handle->ion_filedesc, 0, SEEK_END));
    if ((flags & CL_MEM_USE_HOST_PTR) == 0 || size + kQualcommPadding > length) {
      return Fail(CL_INVALID_VALUE, error);
    }
    return Import(context, flags & ~CL_MEM_EXT_HOST_PTR_QCOM, handle->ion_filedesc, size, error);
  }
  if (driver.allocation_error != 0) return Fail(driver.allocation_error, error);
  ++driver.allocations;
  return REAL(clCreateBuffer)(context, flags, size, host, error);
}

cl_mem clCreateBufferWithProperties(cl_context context, const cl_mem_properties* properties,
                                    cl_mem_flags flags, size_t size, void* host, cl_int* error) {
  if (properties[0] != CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR || properties[2] != 0 ||
      host != nullptr) {
    return Fail(CL_INVALID_PROPERTY, error);
  }
  const auto fd = static_cast<int>(properties[1]);
  cl_mem memory = Import(context, flags, fd, size, error);
  if (memory == nullptr) return nullptr;
  close(fd);
  external[memory] = false;
  return memory;
}

cl_int clReleaseMemObject(cl_mem memory) {
  ++driver.releases;
  external.erase(memory);
  return REAL(clReleaseMemObject)(memory);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  if (size == sizeof(cl_mem)) {
    cl_mem memory = nullptr;
    std::memcpy(&memory, value, size);
    if (external.contains(memory) && !external[memory]) ++driver.broken_rules;
  }
  return REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t* offset, const size_t* items, const size_t* group,
                              cl_uint event_count, const cl_event* events, cl_event* event) {
  if (driver.launch_error != 0) return driver.launch_error;
  if (driver.largest_group != 0 && *group > driver.largest_group) return CL_INVALID_WORK_GROUP_SIZE;
  driver.launches.push_back(*items / *group);
  const cl_int error = REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, items, group,
                                                    event_count, events, event);
  if (event != nullptr) groups_of[*event] = *items / *group;
  return error;
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                            size_t size, const void* host, cl_uint event_count,
                            const cl_event* events, cl_event* event) {
  ++driver.transfers;
  return REAL(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, size, host, event_count, events,
                                    event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t size, void* host, cl_uint event_count, const cl_event* events,
                           cl_event* event) {
  ++driver.transfers;
  return REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, size, host, event_count, events,
                                   event);
}
