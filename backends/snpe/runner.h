#pragma once

#include <deque>

#include "backends/snpe/network.h"
#include "backends/snpe/port_buffers.h"
#include "backends/vendor/owner_thread.h"

namespace nnmux::snpe {

// Executes a network on the memory of requests. For the network's `thread` only.
class Runner {
 public:
  Runner(const Source& source, const Network& network, vendor::OwnerThread& thread);
  ~Runner();

  absl::Status Prepare();
  // The outputs have room. A steady call allocates nothing.
  absl::Status Run(Request& request, int32_t profile);

 private:
  // Where one tensor of the current run lies.
  struct Place {
    const std::byte* data;
    std::shared_ptr<const Buffer> mapped;  // Null if SNPE is to copy it.
  };

  void ChoosePlaces(const Request& request);
  absl::Status Execute();
  absl::Status FinishOutputs(Request& request) const;

  const Api& api_;
  const Network& network_;
  vendor::OwnerThread& thread_;
  const bool maps_;
  int32_t profile_;
  Handle input_map_;
  Handle output_map_;
  // Both have the inputs, and then the outputs.
  std::deque<PortBuffers> ports_;
  std::vector<Place> places_;
  std::vector<const Buffer*> dma_bufs_;  // Those of the places that are mapped, once each.
};

}  // namespace nnmux::snpe
