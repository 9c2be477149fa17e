#include "backends/snpe/port_buffers.h"

#include <algorithm>
#include <utility>

namespace nnmux::snpe {
namespace {

// The DSP's vectors, and its cache lines.
constexpr size_t kDspAlignment = 128;
// A camera cycles through a handful of buffers, and several cameras may share a model.
constexpr size_t kMostMappings = 32;

}  // namespace

PortBuffers::~PortBuffers() { Deregister(); }

absl::Status PortBuffers::Prepare() {
  NNMUX_ASSIGN_OR_RETURN(name_, api_.MakeNames({&facts_.name, 1}));
  NNMUX_ASSIGN_OR_RETURN(strides_, facts_.MakeStrides(api_));
  NNMUX_ASSIGN_OR_RETURN(encoding_, facts_.MakeEncoding(api_));
  return absl::OkStatus();
}

// SNPE cannot convert a tensor that is mapped.
bool PortBuffers::CanMap(const Buffer* buffer, const std::byte* data) const {
  return !facts_.is_converted && buffer != nullptr && buffer->is_dma_buf() &&
         (data - buffer->bytes().data()) % kDspAlignment == 0;
}

PortBuffers::Mapping* PortBuffers::Find(const std::byte* data) {
  const auto found = std::find_if(mappings_.begin(), mappings_.end(),
                                  [&](const Mapping& it) { return it.data == data; });
  return found != mappings_.end() ? &*found : nullptr;
}

bool PortBuffers::Map(std::shared_ptr<const Buffer> buffer, const std::byte* data, int64_t now) {
  if (Mapping* const known = Find(data)) {
    known->last_used = now;
    return known->user_buffer != nullptr;
  }
  if (mappings_.size() == kMostMappings) return false;
  std::byte* const base = buffer->bytes().data();
  absl::StatusOr<Handle> made =
      NNMUX_SNPE_MAKE(api_, IUserBuffer, Util_CreateUserBufferShared, base, facts_.bytes(),
                      data - base, strides_.get(), encoding_.get());
  Mapping& mapping = mappings_.emplace_back(Mapping{std::move(buffer), data, now});
  if (!made.ok()) return false;
  mapping.user_buffer = *std::move(made);
  if (RegisterAll().ok()) return true;
  Unmap(data);
  return false;
}

void PortBuffers::Unmap(const std::byte* data) {
  Deregister();
  Find(data)->user_buffer.reset();
  RegisterOrForget();
}

absl::Status PortBuffers::Bind(const std::byte* data, bool mapped) {
  void* const address = const_cast<std::byte*>(data);
  if (!mapped && plain_ == nullptr) {
    NNMUX_ASSIGN_OR_RETURN(
        plain_, NNMUX_SNPE_MAKE(api_, IUserBuffer, Util_CreateUserBuffer, address, facts_.bytes(),
                                strides_.get(), encoding_.get()));
  } else if (!mapped && api_.IUserBuffer_SetBufferAddress(plain_.get(), address) == 0) {
    return api_.LastError("Snpe_IUserBuffer_SetBufferAddress");
  }
  void* const wanted = mapped ? Find(data)->user_buffer.get() : plain_.get();
  if (wanted == bound_) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(
      NNMUX_SNPE_CALL(api_, UserBufferMap_Add, map_, facts_.name.c_str(), wanted));
  bound_ = wanted;
  return absl::OkStatus();
}

void PortBuffers::DropUnusedSince(int64_t time) {
  const auto is_unused = [&](const Mapping& it) { return it.last_used < time; };
  if (std::none_of(mappings_.begin(), mappings_.end(), is_unused)) return;
  Deregister();
  std::erase_if(mappings_, is_unused);
  RegisterOrForget();
}

absl::Status PortBuffers::RegisterAll() {
  Deregister();
  const auto is_usable = [](const Mapping& it) { return it.user_buffer != nullptr; };
  if (std::none_of(mappings_.begin(), mappings_.end(), is_usable)) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(const Handle memory,
                         NNMUX_SNPE_MAKE(api_, UserMemoryMap, UserMemoryMap_Create));
  for (const Mapping& mapping : mappings_) {
    if (!is_usable(mapping)) continue;
    const std::span<std::byte> whole = mapping.buffer->bytes();
    NNMUX_RETURN_IF_ERROR(NNMUX_SNPE_CALL(api_, UserMemoryMap_AddFdOffset, memory.get(),
                                          facts_.name.c_str(), whole.data(), whole.size(),
                                          mapping.buffer->fd(), mapping.data - whole.data()));
  }
  NNMUX_RETURN_IF_ERROR(
      NNMUX_SNPE_CALL(api_, SNPE_RegisterUserMemoryMappedBuffers, network_, memory.get()));
  is_registered_ = true;
  return absl::OkStatus();
}

void PortBuffers::RegisterOrForget() {
  if (RegisterAll().ok()) return;
  for (Mapping& mapping : mappings_) mapping.user_buffer.reset();
}

void PortBuffers::Deregister() {
  bound_ = nullptr;
  if (!std::exchange(is_registered_, false)) return;
  NNMUX_SNPE_CALL(api_, SNPE_DeregisterUserMemoryMappedBuffers, network_, name_.get())
      .IgnoreError();
}

}  // namespace nnmux::snpe
