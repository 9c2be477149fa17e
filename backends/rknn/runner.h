// The runtime's two ways to pass a request's tensors through the NPU.
#pragma once

#include <memory>

#include "backends/rknn/model_facts.h"
#include "backends/vendor/owner_thread.h"

namespace nnmux::rknn {

// Made, used and destroyed on its context's thread.
class Runner {
 public:
  virtual ~Runner() = default;
  // `layout` is selected, and the outputs have room. A steady run allocates nothing.
  virtual absl::Status Run(const Layout& layout, Request& request) = 0;
  virtual size_t kept_bytes() const = 0;
};

// The runtime converts the tensors, between the request's memory and its own.
std::unique_ptr<Runner> MakeCopyingRunner(const Context& context, const ModelFacts& facts);

// The NPU uses dma-bufs in place. Other memory is copied through buffers of the runtime's.
absl::StatusOr<std::unique_ptr<Runner>> MakeZeroCopyRunner(const Context& context,
                                                           const ModelFacts& facts,
                                                           vendor::OwnerThread& thread);

}  // namespace nnmux::rknn
