#pragma once

#include "backends/ops/host.h"
#include "backends/ops/rknn/gpu_memory.h"
#include "backends/rknn/abi.h"

namespace nnmux::ops {

// The type in which an RKNN operator sees a tensor: float32, as in Rockchip's runtime, or with
// `keeps_integers` an integer's or bool's own. UNIMPLEMENTED if it can be neither.
absl::StatusOr<ElementType> RknnTypeOf(ElementType type, bool keeps_integers);

// An input or output as an RKNN operator sees it. It has memory of its own if the type differs from
// the graph's, or the target is the GPU.
class RknnTensor {
 public:
  struct Options {
    bool keeps_integers = false;
    const Gpu* gpu = nullptr;
    cl_command_queue queue = nullptr;
  };

  // A null `value` is an input that is left out, which has no elements.
  static absl::StatusOr<RknnTensor> Create(const Value* value, const OpTensor& tensor, size_t index,
                                           const Options& options);

  // The address is null where it is `tensor`'s, and that is.
  rknn::abi::OpTensor Describe(const OpTensor& tensor) const;
  // Copy in and out, where there is a copy. They fail on a value that the other type cannot hold.
  absl::Status Load(const OpTensor& input);
  absl::Status Store(const OpTensor& output);

  GpuMemory* gpu_memory() const { return gpu_memory_.get(); }
  size_t kept_bytes() const { return own_ != nullptr ? attributes_.bytes : 0; }

 private:
  rknn::abi::TensorAttributes attributes_{};
  ElementType type_ = ElementType::kUndefined;
  std::unique_ptr<Buffer> converted_;
  std::unique_ptr<GpuMemory> gpu_memory_;
  const Buffer* own_ = nullptr;  // Of either.
};

}  // namespace nnmux::ops
