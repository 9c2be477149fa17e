#include "backends/opencl/programs.h"

#include <algorithm>
#include <bit>

#include "backends/opencl/build_program.h"
#include "kernels/opencl/sources.h"

namespace nnmux::opencl {

Programs::Programs(const Device& device, CompileCache* cache)
    : device_(device),
      cache_(cache),
      common_options_(Cat("-cl-std=CL1.2 -w -DHALF=", int{device.traits.half_storage})) {
  if ((device.Get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) &
       CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
    common_options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }
}

absl::StatusOr<const Program*> Programs::Get(const Launch& launch) {
  const std::string key = Cat(launch.kernel, " ", launch.options);
  const std::lock_guard lock(mutex_);
  if (const auto known = programs_.find(key); known != programs_.end()) return &known->second;
  NNMUX_ASSIGN_OR_RETURN(
      Program program, Make(std::string(launch.kernel), Cat(common_options_, " ", launch.options)));
  program.number = programs_.size();
  return &(programs_[key] = std::move(program));
}

absl::StatusOr<Program> Programs::Make(const std::string& kernel,
                                       const std::string& options) const {
  const Api& cl = device_.cl;
  const std::string doing = Cat("building the kernel ", kernel);
  NNMUX_ASSIGN_OR_RETURN(Owned<cl_program> built,
                         BuildProgram(device_, cache_, KernelSource(kernel), options, doing));
  cl_int error = CL_SUCCESS;
  const Owned<cl_kernel> sample(cl.CreateKernel(built.get(), kernel.c_str(), &error),
                                {cl.ReleaseKernel});
  NNMUX_RETURN_IF_ERROR(Checked(error, doing));
  const auto largest =
      Query<size_t>(cl.GetKernelWorkGroupInfo, sample.get(), device_.id, CL_KERNEL_WORK_GROUP_SIZE);
  return Program{kernel, std::move(built),
                 static_cast<int>(std::bit_floor(std::clamp<size_t>(largest, 1, kMostTeamGroup)))};
}

}  // namespace nnmux::opencl
