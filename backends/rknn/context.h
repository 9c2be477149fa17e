#pragma once

#include <span>

#include "backends/rknn/ports.h"
#include "backends/rknn/runtime.h"

namespace nnmux::rknn {

// One of the runtime's contexts. Only the thread that made it may use it or destroy it.
class Context {
 public:
  explicit Context(const Runtime& runtime) : runtime_(runtime) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Opens `file`, and registers the custom operators. It shares the weights of `first` where the
  // runtime can. That, if given, is a context of the same file, is idle, and outlives this one.
  absl::Status Open(std::span<const std::byte> file, const Context* first = nullptr);

  const Runtime& runtime() const { return runtime_; }
  abi::Handle handle() const { return handle_; }
  bool shares_weights() const { return shares_weights_; }

  template <typename Answer>
  absl::Status Ask(abi::Query query, Answer& answer) const {
    return runtime_.Check(runtime_.query(handle_, query, &answer, sizeof answer), "rknn_query");
  }

  // Makes these the input shapes. `layout` must outlive the context.
  absl::Status Select(const Layout& layout);
  absl::Status SetShapes(std::span<const abi::TensorAttributes> shapes);
  // It counts the attempts. After each, memory has to be bound again.
  uint64_t shape_changes() const { return shape_changes_; }
  absl::Status Run() const { return runtime_.Check(runtime_.run(handle_, nullptr), "rknn_run"); }

 private:
  const Runtime& runtime_;
  abi::Handle handle_ = 0;
  bool is_open_ = false;
  bool shares_weights_ = false;
  // The runtime takes these by pointers that are not const, and may keep the first.
  std::vector<abi::CustomOp> custom_ops_;
  std::vector<abi::TensorAttributes> shapes_;
  const Layout* selected_ = nullptr;
  uint64_t shape_changes_ = 0;
};

}  // namespace nnmux::rknn
