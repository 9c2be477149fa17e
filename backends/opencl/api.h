// The OpenCL library, opened at run time, and owners for its handles.
#pragma once

// The headers declare 3.0, for optional functions. Only 1.2 is required of a driver.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/status.h"

namespace nnmux::opencl {

// clang-format off
#define NNMUX_OPENCL_REQUIRED(X) \
  X(BuildProgram) X(CreateBuffer) X(CreateCommandQueue) X(CreateContext) X(CreateKernel) \
  X(CreateProgramWithBinary) X(CreateProgramWithSource) X(EnqueueFillBuffer) \
  X(EnqueueMarkerWithWaitList) X(EnqueueNDRangeKernel) X(EnqueueReadBuffer) \
  X(EnqueueWriteBuffer) X(Finish) X(Flush) X(GetDeviceIDs) X(GetDeviceInfo) \
  X(GetEventProfilingInfo) X(GetExtensionFunctionAddressForPlatform) X(GetKernelWorkGroupInfo) \
  X(GetPlatformIDs) X(GetPlatformInfo) X(GetProgramBuildInfo) X(GetProgramInfo) \
  X(ReleaseCommandQueue) X(ReleaseContext) X(ReleaseEvent) X(ReleaseKernel) X(ReleaseMemObject) \
  X(ReleaseProgram) X(SetKernelArg) X(WaitForEvents)
// clang-format on
#define NNMUX_OPENCL_OPTIONAL(X) X(CreateBufferWithProperties) X(CreateCommandQueueWithProperties)

// Each member is the function clNAME. The library stays loaded, as drivers leave threads behind.
struct Api {
  // An empty `library` tries the ICD loader, and then the names that boards use without one.
  static absl::StatusOr<Api> Open(const std::string& library);

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define NNMUX_OPENCL_MEMBER(name) decltype(&::cl##name) name = nullptr;
  NNMUX_OPENCL_REQUIRED(NNMUX_OPENCL_MEMBER)
  NNMUX_OPENCL_OPTIONAL(NNMUX_OPENCL_MEMBER)
#undef NNMUX_OPENCL_MEMBER
};

template <typename Handle>
struct Releaser {
  void operator()(Handle handle) const { release(handle); }
  cl_int (*release)(Handle) = nullptr;
};
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle>>;

// OK, or an error that says what failed while `doing` it. A lack of memory is RESOURCE_EXHAUSTED.
absl::Status Checked(cl_int code, std::string_view doing);

// The answer of a clGet...Info function, which `arguments` ask for. Empty if it fails.
template <typename Function, typename... Arguments>
std::string QueryText(Function query, Arguments... arguments) {
  size_t size = 0;
  if (query(arguments..., 0, nullptr, &size) != CL_SUCCESS) return "";
  std::string text(size, '\0');
  if (query(arguments..., size, text.data(), nullptr) != CL_SUCCESS) return "";
  return text.substr(0, text.find('\0'));
}
// Likewise, or zero.
template <typename T, typename Function, typename... Arguments>
T Query(Function query, Arguments... arguments) {
  T value{};
  return query(arguments..., sizeof(T), &value, nullptr) == CL_SUCCESS ? value : T{};
}

}  // namespace nnmux::opencl
