#include "backends/opencl/workspace.h"

namespace nnmux::opencl {
namespace {

Location Locate(const Place& place, const Schedule& schedule, std::span<const Location> ports) {
  const auto offset = static_cast<cl_uint>(place.offset);
  switch (place.kind) {
    case Place::Kind::kArena:
      break;
    case Place::Kind::kScratch:
      return {nullptr, static_cast<cl_uint>(schedule.tensor_bytes + offset)};
    case Place::Kind::kTables:
      return {schedule.tables.get(), offset};
    case Place::Kind::kWeights:
      return {schedule.weights[place.index]->get(), offset};
    case Place::Kind::kPort:
      return ports[place.index];
  }
  return {nullptr, offset};
}

}  // namespace

std::vector<Location> PortsInArena(const Schedule& schedule) {
  std::vector<Location> ports;
  ports.reserve(schedule.ports.size());
  for (const Schedule::Port& port : schedule.ports) {
    ports.push_back({nullptr, static_cast<cl_uint>(port.offset)});
  }
  return ports;
}

absl::Status Workspace::Reserve(size_t arena_bytes) {
  if (arena_ != nullptr && arena_bytes <= arena_bytes_) return absl::OkStatus();
  arena_.reset();
  arena_bytes_ = 0;
  NNMUX_ASSIGN_OR_RETURN(arena_, device_.Allocate(arena_bytes));
  arena_bytes_ = arena_bytes;
  return absl::OkStatus();
}

absl::StatusOr<cl_kernel> Workspace::KernelOf(const Program& program) {
  if (kernels_.size() <= program.number) kernels_.resize(program.number + 1);
  Owned<cl_kernel>& kernel = kernels_[program.number];
  if (kernel == nullptr) {
    cl_int error = CL_SUCCESS;
    kernel = {device_.cl.CreateKernel(program.built.get(), program.kernel.c_str(), &error),
              {device_.cl.ReleaseKernel}};
    NNMUX_RETURN_IF_ERROR(Checked(error, "creating a kernel"));
  }
  return kernel.get();
}

absl::Status Workspace::Enqueue(cl_command_queue queue, const Schedule& schedule,
                                std::span<const Location> ports, const Dispatch& dispatch,
                                int64_t first_group, int64_t groups, Event* event) {
  const Api& cl = device_.cl;
  NNMUX_ASSIGN_OR_RETURN(cl_kernel kernel, KernelOf(*dispatch.program));
  cl_int error = CL_SUCCESS;
  cl_uint position = 0;
  const auto pass = [&](const void* argument, size_t size) {
    if (error == CL_SUCCESS) error = cl.SetKernelArg(kernel, position++, size, argument);
  };
  const auto first_item = static_cast<cl_int>(first_group * dispatch.group);
  pass(&first_item, sizeof(cl_int));
  pass(&dispatch.items, sizeof(cl_int));
  pass(dispatch.arguments.data(), dispatch.arguments.size());
  for (const Place& place : dispatch.places) {
    Location location = Locate(place, schedule, ports);
    if (location.buffer == nullptr) location.buffer = arena();
    pass(&location.buffer, sizeof(cl_mem));
    pass(&location.offset, sizeof(cl_uint));
  }
  NNMUX_RETURN_IF_ERROR(Checked(error, "setting a kernel's arguments"));

  const size_t group = dispatch.group;
  const size_t items = groups * group;
  cl_event launched = nullptr;
  error = cl.EnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, &group, 0, nullptr,
                                  event != nullptr ? &launched : nullptr);
  if (event != nullptr) *event = {launched, {cl.ReleaseEvent}};
  return Checked(error, "launching a kernel");
}

}  // namespace nnmux::opencl
