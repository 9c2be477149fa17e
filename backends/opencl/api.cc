#include "backends/opencl/api.h"

#include <dlfcn.h>

#include <vector>

namespace nnmux::opencl {
namespace {

absl::StatusOr<void*> OpenLibrary(const std::string& library) {
  const std::vector<std::string> names =
      library.empty() ? std::vector<std::string>{"libOpenCL.so.1", "libOpenCL.so", "libmali.so.1",
                                                 "libmali.so", "libMali.so"}
                      : std::vector<std::string>{library};
  std::string cause;
  for (const std::string& name : names) {
    if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    if (cause.empty()) cause = Printable(dlerror());
  }
  return absl::UnavailableError(
      Cat(cause,
          "; install ocl-icd-libopencl1 and your GPU's OpenCL driver, or name the driver's library "
          "in the setting 'library'"));
}

std::string_view ErrorName(cl_int code) {
#define NNMUX_NAME(error) \
  case error:             \
    return #error
  switch (code) {
    NNMUX_NAME(CL_BUILD_PROGRAM_FAILURE);
    NNMUX_NAME(CL_COMPILER_NOT_AVAILABLE);
    NNMUX_NAME(CL_DEVICE_NOT_AVAILABLE);
    NNMUX_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    NNMUX_NAME(CL_INVALID_BUFFER_SIZE);
    NNMUX_NAME(CL_INVALID_COMMAND_QUEUE);
    NNMUX_NAME(CL_INVALID_VALUE);
    NNMUX_NAME(CL_INVALID_WORK_GROUP_SIZE);
    NNMUX_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    NNMUX_NAME(CL_OUT_OF_HOST_MEMORY);
    NNMUX_NAME(CL_OUT_OF_RESOURCES);
    default:
      return "an error";
  }
#undef NNMUX_NAME
}

}  // namespace

absl::StatusOr<Api> Api::Open(const std::string& library) {
  NNMUX_ASSIGN_OR_RETURN(void* handle, OpenLibrary(library));
  Api api;
#define NNMUX_FIND(name) api.name = reinterpret_cast<decltype(api.name)>(dlsym(handle, "cl" #name));
#define NNMUX_REQUIRE(name)                                                      \
  if (api.name == nullptr) {                                                     \
    return absl::UnavailableError("the OpenCL library lacks cl" #name            \
                                  "; install a driver for OpenCL 1.2 or later"); \
  }
  NNMUX_OPENCL_REQUIRED(NNMUX_FIND)
  NNMUX_OPENCL_OPTIONAL(NNMUX_FIND)
  NNMUX_OPENCL_REQUIRED(NNMUX_REQUIRE)
#undef NNMUX_FIND
#undef NNMUX_REQUIRE
  return api;
}

absl::Status Checked(cl_int code, std::string_view doing) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  const std::string cause = Cat(" while ", doing, ": ", ErrorName(code), " (", code, ")");
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
      code == CL_OUT_OF_RESOURCES) {
    return OverLimit("the OpenCL device ran out of memory or other resources", cause);
  }
  return absl::InternalError(Cat("the OpenCL device failed", cause));
}

}  // namespace nnmux::opencl
