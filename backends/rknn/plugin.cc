#include "backends/rknn/plugin.h"

#include <filesystem>

#include "backends/rknn/types.h"
#include "base/files.h"

namespace nnmux::rknn {
namespace {

absl::StatusOr<std::string> KernelSource(const abi::CustomOp& op, const std::string& folder) {
  if (op.kernel_source == nullptr) {
    return Invalid("cl_kernel_source is null; the GPU target needs source or a file's name");
  }
  if (op.kernel_source_bytes > 0) {
    return std::string(op.kernel_source, strnlen(op.kernel_source, op.kernel_source_bytes));
  }
  const std::filesystem::path named = op.kernel_source;
  absl::StatusOr<std::string> source = ReadFile(folder / named.filename());
  if (!source.ok() && named.is_absolute()) source = ReadFile(named);
  if (source.ok() && !source->empty()) return source;
  return Invalid("cl_kernel_source names ", Quoted(named.string()),
                 ", which is missing or empty; install ", Quoted(named.filename().string()),
                 " with the library");
}

}  // namespace

absl::StatusOr<Plugin> Plugin::Read(const vendor::Library& library, const std::string& folder) {
  // Rockchip's entry has no parameter, but some plugins write a count through one.
  auto* const entry = library.Find<const abi::CustomOp*(uint32_t*)>(kPluginEntry);
  if (entry == nullptr) return Invalid("the library does not export ", kPluginEntry);
  uint32_t count = 0;
  const abi::CustomOp* const op = entry(&count);
  if (op == nullptr) return Invalid(kPluginEntry, " returned null");

  Plugin plugin{TextOf(op->name), *op};
  if (plugin.name.empty()) return Invalid("op_type is empty");
  if (op->compute == nullptr) {
    return Invalid("compute is null; it is required",
                   op->compute_native != nullptr ? ", and compute_native is never called" : "");
  }
  if (op->target == abi::Target::kCpu) return plugin;
  if (op->target != abi::Target::kGpu) {
    return Invalid("target is ", static_cast<int>(op->target), "; expected 1 (CPU) or 2 (GPU)");
  }
  NNMUX_ASSIGN_OR_RETURN(std::string source, KernelSource(*op, folder));
  if (source.empty()) return Invalid("cl_kernel_source is empty");
  plugin.kernel_source = std::make_shared<const std::string>(std::move(source));
  plugin.op.kernel_source = plugin.kernel_source->c_str();
  plugin.op.kernel_source_bytes = plugin.kernel_source->size();
  return plugin;
}

}  // namespace nnmux::rknn
