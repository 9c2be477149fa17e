#include "backends/ops/native/opencl_instance.h"

#include <algorithm>

#include "base/checked.h"

namespace nnmux::ops {

using opencl::Checked;

absl::Status OpenClInstance::SetUp(const OpCall& call) {
  NNMUX_RETURN_IF_ERROR(NativeInstance::SetUp(call));
  NNMUX_RETURN_IF_ERROR(WithContext(SetWorkSize(call), "prepare"));
  const char* const options = op().opencl_options != nullptr ? op().opencl_options : "";
  NNMUX_ASSIGN_OR_RETURN(kernel_, gpu_.MakeKernel(op().opencl_source, options, op().opencl_kernel));
  device_bytes_ = scratch_bytes();
  for (const OpTensor& input : call.inputs) device_bytes_ += input.byte_size();
  for (const OpTensor& output : call.outputs) device_bytes_ += output.byte_size();
  return SetArguments(call.inputs.size() + call.outputs.size() + (scratch_bytes() > 0 ? 1 : 0));
}

absl::Status OpenClInstance::SetWorkSize(const OpCall& call) {
  if (node().work_dimensions == 0) {
    global_size_[0] = ElementCount(call.outputs[0].shape);
    return absl::OkStatus();
  }
  dimensions_ = node().work_dimensions;
  if (dimensions_ > global_size_.size()) {
    return Invalid("work_dimensions is ", dimensions_, ", expected 1 to 3");
  }
  int64_t items = 1;
  for (size_t axis = 0; axis < dimensions_; ++axis) {
    const size_t global = global_size_[axis] = node().global_size[axis];
    const size_t local = local_size_[axis] = node().local_size[axis];
    items = SaturatingMultiply(items, static_cast<int64_t>(std::min<size_t>(global, INT64_MAX)));
    if (items > kMaxTensorBytes) {
      return OverLimit("global_size is over the limit of ", kMaxTensorBytes, " work-items");
    }
    if (local_size_[0] != 0 && (local == 0 || global % local != 0)) {
      return Invalid("local_size[", axis, "] is ", local, ", expected a divisor of ", global);
    }
  }
  return absl::OkStatus();
}

absl::Status OpenClInstance::SetArguments(size_t buffer_count) {
  const auto get_info = gpu_.library().Find<decltype(clGetKernelInfo)>("clGetKernelInfo");
  const auto declared = opencl::Query<cl_uint>(get_info, kernel_.get(), CL_KERNEL_NUM_ARGS);
  const size_t added = node().kernel_arguments().size();
  if (declared != buffer_count + added) {
    return Invalid("the kernel ", Quoted(op().opencl_kernel), " takes ", declared,
                   " arguments, expected ", buffer_count, " buffers and ", added, " from prepare");
  }
  cl_uint position = buffer_count;
  for (const auto& [size, value] : node().kernel_arguments()) {
    const cl_int error = gpu_.cl().SetKernelArg(kernel_.get(), position, size,
                                                value.empty() ? nullptr : value.data());
    if (error != CL_SUCCESS) {
      return Invalid("prepare: the kernel's argument ", position, " does not take ", size,
                     " bytes (OpenCL error ", error, ")");
    }
    ++position;
  }
  return absl::OkStatus();
}

absl::Status OpenClInstance::Allocate(const OpCall& call) {
  const opencl::Device& device = gpu_.device();
  std::vector<opencl::Memory> buffers;
  for (const OpTensor& input : call.inputs) {
    opencl::Memory& buffer = buffers.emplace_back();
    if (input.type == ElementType::kUndefined) continue;
    NNMUX_ASSIGN_OR_RETURN(
        buffer, device.Allocate(input.byte_size(), input.is_constant ? input.data : nullptr));
  }
  for (const OpTensor& output : call.outputs) {
    NNMUX_ASSIGN_OR_RETURN(buffers.emplace_back(), device.Allocate(output.byte_size()));
  }
  if (scratch_bytes() > 0) {
    NNMUX_ASSIGN_OR_RETURN(buffers.emplace_back(), device.Allocate(scratch_bytes()));
  }
  for (cl_uint position = 0; position < buffers.size(); ++position) {
    cl_mem memory = buffers[position].get();
    NNMUX_RETURN_IF_ERROR(
        Checked(gpu_.cl().SetKernelArg(kernel_.get(), position, sizeof(cl_mem), &memory),
                Cat("giving the kernel a buffer as its argument ", position)));
  }
  buffers_ = std::move(buffers);
  return absl::OkStatus();
}

absl::Status OpenClInstance::Enqueue(const OpCall& call, cl_command_queue queue) {
  const opencl::Api& cl = gpu_.cl();
  auto buffer = buffers_.begin();
  for (const OpTensor& input : call.inputs) {
    cl_mem memory = buffer++->get();
    if (input.is_constant || input.byte_size() == 0) continue;
    NNMUX_RETURN_IF_ERROR(
        Checked(cl.EnqueueWriteBuffer(queue, memory, CL_FALSE, 0, input.byte_size(), input.data, 0,
                                      nullptr, nullptr),
                "writing an input"));
  }
  if (std::count(global_size_.begin(), global_size_.begin() + dimensions_, 0) == 0) {
    NNMUX_RETURN_IF_ERROR(Checked(
        cl.EnqueueNDRangeKernel(queue, kernel_.get(), dimensions_, nullptr, global_size_.data(),
                                local_size_[0] != 0 ? local_size_.data() : nullptr, 0, nullptr,
                                nullptr),
        "starting the kernel"));
  }
  for (const OpTensor& output : call.outputs) {
    cl_mem memory = buffer++->get();
    if (output.byte_size() == 0) continue;
    NNMUX_RETURN_IF_ERROR(
        Checked(cl.EnqueueReadBuffer(queue, memory, CL_FALSE, 0, output.byte_size(), output.data, 0,
                                     nullptr, nullptr),
                "reading an output"));
  }
  return absl::OkStatus();
}

absl::Status OpenClInstance::Compute(const OpCall& call, Request& request) {
  if (buffers_.empty()) NNMUX_RETURN_IF_ERROR(Allocate(call));
  cl_command_queue queue = gpu_.queue(request.priority);
  absl::Status status = Enqueue(call, queue);
  // Even after a failure, as what has been enqueued uses the request's memory.
  status.Update(Checked(gpu_.cl().Finish(queue), "running the kernel"));
  return status;
}

}  // namespace nnmux::ops
