#include "backends/ops/gpu.h"

#include "backends/opencl/build_program.h"

namespace nnmux::ops {

absl::StatusOr<const Gpu*> Gpu::Get(const ModuleEnvironment& environment) {
  static const auto* const kOpened = new absl::StatusOr<const Gpu*>(Open(environment));
  return *kOpened;
}

absl::StatusOr<const Gpu*> Gpu::Open(const ModuleEnvironment& environment) {
  std::map<std::string, std::string> given = environment.settings;
  const opencl::Settings settings{
      .library = given["library"], .platform = given["platform"], .device = given["device"]};
  NNMUX_ASSIGN_OR_RETURN(opencl::Device device,
                         opencl::Device::Open(settings, environment.allow_fp16));
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(device.cl.GetPlatformIDs), &found);
  const std::string path = found.dli_fname;
  NNMUX_ASSIGN_OR_RETURN(vendor::Library library, vendor::Library::Open({&path, 1}));
  return new Gpu(std::move(device), std::move(library), environment.cache);
}

absl::StatusOr<opencl::Owned<cl_kernel>> Gpu::MakeKernel(std::string_view source,
                                                         const std::string& options,
                                                         const std::string& name) const {
  const std::lock_guard lock(mutex_);
  opencl::Owned<cl_program>& program = programs_[{std::string(source), options}];
  if (program == nullptr) {
    NNMUX_ASSIGN_OR_RETURN(program,
                           opencl::BuildProgram(device_, cache_, source, options,
                                                Cat("building the kernel ", Quoted(name))));
  }
  cl_int error = CL_SUCCESS;
  opencl::Owned<cl_kernel> kernel(cl().CreateKernel(program.get(), name.c_str(), &error),
                                  {cl().ReleaseKernel});
  if (error == CL_INVALID_KERNEL_NAME) {
    return Invalid("the OpenCL source has no kernel ", Quoted(name));
  }
  NNMUX_RETURN_IF_ERROR(opencl::Checked(error, Cat("creating the kernel ", Quoted(name))));
  return kernel;
}

}  // namespace nnmux::ops
