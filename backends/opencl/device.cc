#include "backends/opencl/device.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace nnmux::opencl {
namespace {

constexpr cl_uint kIntel = 0x8086;

struct Candidate {
  cl_platform_id platform;
  cl_device_id id;
  std::string platform_name;
  std::string name;
};

std::vector<Candidate> ListDevices(const Api& cl) {
  cl_uint count = 0;
  if (cl.GetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  if (cl.GetPlatformIDs(count, platforms.data(), nullptr) != CL_SUCCESS) return {};
  std::vector<Candidate> candidates;
  for (cl_platform_id platform : platforms) {
    if (cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl_device_id> ids(count);
    if (cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr) != CL_SUCCESS) {
      continue;
    }
    for (cl_device_id id : ids) {
      candidates.push_back({platform, id, QueryText(cl.GetPlatformInfo, platform, CL_PLATFORM_NAME),
                            QueryText(cl.GetDeviceInfo, id, CL_DEVICE_NAME)});
    }
  }
  return candidates;
}

bool Mentions(const std::string& name, const std::string& part) {
  return absl::StrContains(absl::AsciiStrToLower(name), absl::AsciiStrToLower(part));
}

// Higher is better, and 0 is of no use.
int RankOf(const Api& cl, cl_device_id id) {
  // "OpenCL C 1.2 ...", and versions have one digit on either side.
  const bool usable =
      QueryText(cl.GetDeviceInfo, id, CL_DEVICE_OPENCL_C_VERSION) >= "OpenCL C 1.2" &&
      Query<cl_bool>(cl.GetDeviceInfo, id, CL_DEVICE_AVAILABLE) &&
      Query<cl_bool>(cl.GetDeviceInfo, id, CL_DEVICE_COMPILER_AVAILABLE);
  if (!usable) return 0;
  if ((Query<cl_device_type>(cl.GetDeviceInfo, id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) == 0) {
    return 1;
  }
  return Query<cl_bool>(cl.GetDeviceInfo, id, CL_DEVICE_HOST_UNIFIED_MEMORY) ? 2 : 3;
}

absl::StatusOr<Candidate> ChooseDevice(const Api& cl, const Settings& settings) {
  const std::vector<Candidate> candidates = ListDevices(cl);
  if (candidates.empty()) {
    return absl::UnavailableError(
        "OpenCL finds no device; install your GPU's OpenCL driver, and let the daemon's user open "
        "the GPU (the groups render and video)");
  }
  const Candidate* best = nullptr;
  int best_rank = 0;
  std::string names;
  for (const Candidate& candidate : candidates) {
    names += Cat(names.empty() ? "" : ", ", Quoted(candidate.name), " on ",
                 Quoted(candidate.platform_name));
    if (!Mentions(candidate.platform_name, settings.platform) ||
        !Mentions(candidate.name, settings.device)) {
      continue;
    }
    if (const int rank = RankOf(cl, candidate.id); rank > best_rank) {
      best = &candidate;
      best_rank = rank;
    }
  }
  if (best != nullptr) return *best;
  return absl::UnavailableError(
      Cat("no device with OpenCL C 1.2 suits the settings platform = ", Quoted(settings.platform),
          " and device = ", Quoted(settings.device), "; there is ", names));
}

Traits TraitsOf(const Device& device, bool allow_fp16) {
  const int units = std::max<int>(device.Get<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS), 1);
  // Intel counts execution units, each a small part of what the others call a compute unit.
  const int items_per_unit = device.Get<cl_uint>(CL_DEVICE_VENDOR_ID) == kIntel ? 64 : 512;
  // Mobile GPUs, which have few units, gain little from local memory even where they have some.
  const bool has_local_memory =
      device.Get<cl_device_local_mem_type>(CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL && units >= 16;
  return {.compute_units = units,
          .busy_items = int64_t{units} * items_per_unit,
          .prefers_local_memory = device.info.kind == DeviceKind::kGpu && has_local_memory,
          .half_storage = allow_fp16,
          .half_arithmetic = allow_fp16 && device.Has("cl_khr_fp16")};
}

absl::StatusOr<Owned<cl_command_queue>> MakeQueue(const Device& device, Priority priority) {
  const Api& cl = device.cl;
  cl_int error = CL_SUCCESS;
  cl_command_queue queue = nullptr;
  if (device.Has("cl_khr_priority_hints") && cl.CreateCommandQueueWithProperties != nullptr) {
    const PerPriority<cl_queue_properties> hints{
        {CL_QUEUE_PRIORITY_HIGH_KHR, CL_QUEUE_PRIORITY_MED_KHR, CL_QUEUE_PRIORITY_LOW_KHR}};
    const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE,
                                              CL_QUEUE_PRIORITY_KHR, hints[priority], 0};
    queue =
        cl.CreateCommandQueueWithProperties(device.context.get(), device.id, properties, &error);
  }
  // A driver may keep its high priority for privileged processes.
  if (queue == nullptr) {
    queue =
        cl.CreateCommandQueue(device.context.get(), device.id, CL_QUEUE_PROFILING_ENABLE, &error);
  }
  NNMUX_RETURN_IF_ERROR(Checked(error, "creating a queue"));
  return Owned<cl_command_queue>(queue, {cl.ReleaseCommandQueue});
}

}  // namespace

absl::StatusOr<Device> Device::Open(const Settings& settings, bool allow_fp16) {
  Device device;
  NNMUX_ASSIGN_OR_RETURN(device.cl, Api::Open(settings.library));
  const Api& cl = device.cl;
  NNMUX_ASSIGN_OR_RETURN(const Candidate chosen, ChooseDevice(cl, settings));
  device.platform = chosen.platform;
  device.id = chosen.id;
  device.extensions = Cat(" ", QueryText(cl.GetDeviceInfo, chosen.id, CL_DEVICE_EXTENSIONS), " ");
  const bool is_cpu = (device.Get<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
  device.info = {is_cpu ? DeviceKind::kCpu : DeviceKind::kGpu, chosen.name,
                 Cat(QueryText(cl.GetDeviceInfo, chosen.id, CL_DEVICE_VERSION), ", driver ",
                     QueryText(cl.GetDeviceInfo, chosen.id, CL_DRIVER_VERSION))};
  device.traits = TraitsOf(device, allow_fp16);
  device.largest_buffer = std::min<cl_ulong>(device.Get<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                                             std::numeric_limits<cl_uint>::max());

  const cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(chosen.platform), 0};
  cl_int error = CL_SUCCESS;
  device.context = {cl.CreateContext(properties, 1, &chosen.id, nullptr, nullptr, &error),
                    {cl.ReleaseContext}};
  NNMUX_RETURN_IF_ERROR(Checked(error, "creating a context"));
  for (const Priority priority : kPriorities) {
    NNMUX_ASSIGN_OR_RETURN(device.queues[priority], MakeQueue(device, priority));
  }
  return device;
}

bool Device::Has(std::string_view extension) const {
  return absl::StrContains(extensions, Cat(" ", extension, " "));
}

absl::StatusOr<Memory> Device::Allocate(size_t bytes, const void* contents) const {
  if (bytes > largest_buffer) {
    return OverLimit("it needs a buffer of ", bytes, " bytes, over the OpenCL device's limit of ",
                     largest_buffer);
  }
  if (bytes == 0) return Allocate(1);  // OpenCL has no empty buffers.
  const cl_mem_flags flags =
      contents != nullptr ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  cl_int error = CL_SUCCESS;
  Memory memory(cl.CreateBuffer(context.get(), flags, bytes, const_cast<void*>(contents), &error),
                {cl.ReleaseMemObject});
  NNMUX_RETURN_IF_ERROR(Checked(error, Cat("allocating ", bytes, " bytes")));
  return memory;
}

int64_t Device::Nanoseconds(cl_event event) const {
  const auto start = Query<cl_ulong>(cl.GetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
  const auto end = Query<cl_ulong>(cl.GetEventProfilingInfo, event, CL_PROFILING_COMMAND_END);
  return end > start ? static_cast<int64_t>(end - start) : 0;
}

}  // namespace nnmux::opencl
