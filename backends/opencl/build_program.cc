#include "backends/opencl/build_program.h"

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

// Takes over `created`, and the `error` that came with it.
absl::StatusOr<Owned<cl_program>> Build(const Device& device, cl_program created, cl_int error,
                                        const std::string& options, std::string_view doing) {
  const Api& cl = device.cl;
  Owned<cl_program> program(created, {cl.ReleaseProgram});
  NNMUX_RETURN_IF_ERROR(Checked(error, doing));
  error = cl.BuildProgram(created, 1, &device.id, options.c_str(), nullptr, nullptr);
  const absl::Status status = Checked(error, doing);
  if (status.ok()) return program;
  const std::string log =
      QueryText(cl.GetProgramBuildInfo, created, device.id, CL_PROGRAM_BUILD_LOG);
  return absl::Status(status.code(),
                      Cat(status.message(), ": ", Printable(log.substr(0, kMostLogBytes))));
}

}  // namespace

absl::StatusOr<Owned<cl_program>> BuildProgram(const Device& device, CompileCache* cache,
                                               std::string_view source, const std::string& options,
                                               std::string_view doing) {
  const Api& cl = device.cl;
  const std::string key = Cat("program ", options, "\n", source);
  cl_int error = CL_SUCCESS;
  if (const std::optional<std::string> binary = cache ? cache->Get(key) : std::nullopt) {
    const size_t size = binary->size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
    cl_program loaded = cl.CreateProgramWithBinary(device.context.get(), 1, &device.id, &size,
                                                   &bytes, nullptr, &error);
    absl::StatusOr<Owned<cl_program>> program = Build(device, loaded, error, options, doing);
    if (program.ok()) return program;
  }
  // OpenCL takes a size of 0 to mean that the text ends with a null.
  const char* text = source.empty() ? "" : source.data();
  const size_t size = source.size();
  cl_program created = cl.CreateProgramWithSource(device.context.get(), 1, &text, &size, &error);
  NNMUX_ASSIGN_OR_RETURN(Owned<cl_program> program, Build(device, created, error, options, doing));
  if (cache != nullptr) {
    const std::string binary = BinaryOf(cl, program.get());
    if (!binary.empty()) cache->Put(key, binary);
  }
  return program;
}

}  // namespace nnmux::opencl
