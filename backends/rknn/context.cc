#include "backends/rknn/context.h"

#include <algorithm>

namespace nnmux::rknn {
namespace {

// Users report that copies of a context are unstable with custom operators. A file that uses one
// has its name as text, unless it is encrypted.
bool MayUsePlugin(const Runtime& runtime, std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  return std::any_of(runtime.plugins.begin(), runtime.plugins.end(), [&](const Plugin& plugin) {
    return !text.starts_with("RKNN") || text.find(plugin.name) != std::string_view::npos;
  });
}

}  // namespace

Context::~Context() {
  if (is_open_) runtime_.destroy(handle_);
}

absl::Status Context::Open(std::span<const std::byte> file, const Context* first) {
  // With a size of 0, the runtime would take the bytes for a path.
  if (file.empty() || file.size() > UINT32_MAX) {
    return Invalid("the file has ", file.size(), " bytes; expected 1 to ", UINT32_MAX);
  }
  shares_weights_ =
      first != nullptr && runtime_.dup_context != nullptr && !MayUsePlugin(runtime_, file);
  if (shares_weights_) {
    abi::Handle from = first->handle_;
    NNMUX_RETURN_IF_ERROR(
        runtime_.Check(runtime_.dup_context(&from, &handle_), "rknn_dup_context"));
  } else {
    const int code = runtime_.init(&handle_, const_cast<std::byte*>(file.data()), file.size(),
                                   abi::kKeepProcessPriority, nullptr);
    NNMUX_RETURN_IF_ERROR(runtime_.Check(code, "rknn_init"));
  }
  is_open_ = true;
  if (runtime_.plugins.empty()) return absl::OkStatus();
  for (const Plugin& plugin : runtime_.plugins) custom_ops_.push_back(plugin.op);
  return runtime_.Check(
      runtime_.register_custom_ops(handle_, custom_ops_.data(), custom_ops_.size()),
      "rknn_register_custom_ops");
}

absl::Status Context::Select(const Layout& layout) {
  if (&layout == selected_ || layout.selection.empty()) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(SetShapes(layout.selection));
  selected_ = &layout;
  return absl::OkStatus();
}

absl::Status Context::SetShapes(std::span<const abi::TensorAttributes> shapes) {
  selected_ = nullptr;
  ++shape_changes_;
  shapes_.assign(shapes.begin(), shapes.end());
  return runtime_.Check(runtime_.set_input_shapes(handle_, shapes_.size(), shapes_.data()),
                        "rknn_set_input_shapes");
}

}  // namespace nnmux::rknn
