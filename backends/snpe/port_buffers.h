#pragma once

#include <memory>

#include "backends/snpe/tensor_facts.h"
#include "backends/vendor/import_cache.h"
#include "shm/buffer.h"

namespace nnmux::snpe {

// The user buffers of one input or output of a network: a plain one, which SNPE copies from or to,
// and one for each place in a dma-buf that has been registered. For the network's thread only.
class PortBuffers {
 public:
  // `map` is the UserBufferMap of its side.
  PortBuffers(const Api& api, void* network, void* map, const TensorFacts& facts)
      : api_(api), network_(network), map_(map), facts_(facts) {}
  PortBuffers(const PortBuffers&) = delete;
  PortBuffers& operator=(const PortBuffers&) = delete;
  ~PortBuffers();

  absl::Status Prepare();

  // Whether the DSP could use the tensor at `data` in place.
  bool CanMap(const Buffer* buffer, const std::byte* data) const;
  // Registers it unless that has been done. False if SNPE has refused it, or there are too many.
  bool Map(std::shared_ptr<const Buffer> buffer, const std::byte* data, int64_t now);
  // Undoes Map(), which then refuses `data` until it is dropped. SNPE knows registered memory by
  // its address, and so would not copy it even for a plain user buffer.
  void Unmap(const std::byte* data);
  // Puts a user buffer for `data` in the map. If `mapped`, Map() has returned true for it.
  absl::Status Bind(const std::byte* data, bool mapped);
  // Lets go of the dma-bufs that have not been used since `time`.
  void DropUnusedSince(int64_t time);

  const TensorFacts& facts() const { return facts_; }
  void* bound() const { return bound_; }

 private:
  // Its memory is a user buffer.
  using Mapping = vendor::ImportCache<Handle>::Import;

  Mapping* Find(const std::byte* data) { return mappings_.Find(data, facts_.bytes()); }
  // SNPE deregisters by name, and so all of a port's mappings come and go together.
  absl::Status RegisterAll();
  void Deregister();
  void RegisterOrForget();

  const Api& api_;
  void* const network_;
  void* const map_;
  const TensorFacts& facts_;
  Handle name_;
  Handle strides_;
  Handle encoding_;
  Handle plain_;
  vendor::ImportCache<Handle> mappings_;
  bool is_registered_ = false;
  void* bound_ = nullptr;
};

}  // namespace nnmux::snpe
