#include "backends/opencl/programs.h"

#include <algorithm>
#include <bit>

#include "kernels/opencl/sources.h"

namespace nnmux::opencl {
namespace {

// Enough of a compiler's log to show its first errors.
constexpr size_t kMostLogBytes = 1000;

// Empty if the driver gives none.
std::string BinaryOf(const Api& cl, cl_program program) {
  std::string binary(Query<size_t>(cl.GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* data = binary.data();
  const bool given =
      !binary.empty() &&
      cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(data), &data, nullptr) == CL_SUCCESS;
  return given ? binary : "";
}

}  // namespace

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
  const std::string_view source = KernelSource(kernel);
  const std::string key = Cat("program ", options, "\n", source);
  cl_int error = CL_SUCCESS;
  if (const std::optional<std::string> binary = cache_ ? cache_->Get(key) : std::nullopt) {
    const size_t size = binary->size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
    cl_program loaded = cl.CreateProgramWithBinary(device_.context.get(), 1, &device_.id, &size,
                                                   &bytes, nullptr, &error);
    absl::StatusOr<Program> program = Build({loaded, {cl.ReleaseProgram}}, error, kernel, options);
    if (program.ok()) return program;
  }
  const char* text = source.data();
  const size_t size = source.size();
  cl_program created = cl.CreateProgramWithSource(device_.context.get(), 1, &text, &size, &error);
  NNMUX_ASSIGN_OR_RETURN(Program program,
                         Build({created, {cl.ReleaseProgram}}, error, kernel, options));
  if (cache_ != nullptr) {
    const std::string binary = BinaryOf(cl, program.built.get());
    if (!binary.empty()) cache_->Put(key, binary);
  }
  return program;
}

absl::StatusOr<Program> Programs::Build(Owned<cl_program> unbuilt, cl_int error,
                                        const std::string& kernel,
                                        const std::string& options) const {
  const Api& cl = device_.cl;
  const std::string doing = Cat("building the kernel ", kernel);
  NNMUX_RETURN_IF_ERROR(Checked(error, doing));
  error = cl.BuildProgram(unbuilt.get(), 1, &device_.id, options.c_str(), nullptr, nullptr);
  if (const absl::Status status = Checked(error, doing); !status.ok()) {
    const std::string log =
        QueryText(cl.GetProgramBuildInfo, unbuilt.get(), device_.id, CL_PROGRAM_BUILD_LOG);
    return absl::Status(status.code(),
                        Cat(status.message(), ": ", Printable(log.substr(0, kMostLogBytes))));
  }
  const Owned<cl_kernel> sample(cl.CreateKernel(unbuilt.get(), kernel.c_str(), &error),
                                {cl.ReleaseKernel});
  NNMUX_RETURN_IF_ERROR(Checked(error, doing));
  const auto largest =
      Query<size_t>(cl.GetKernelWorkGroupInfo, sample.get(), device_.id, CL_KERNEL_WORK_GROUP_SIZE);
  return Program{kernel, std::move(unbuilt),
                 static_cast<int>(std::bit_floor(std::clamp<size_t>(largest, 1, kMostTeamGroup)))};
}

}  // namespace nnmux::opencl
