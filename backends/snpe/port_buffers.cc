#include "backends/snpe/port_buffers.h"

#include <algorithm>
#include <utility>

namespace nnmux::snpe {
namespace {

// The DSP's vectors, and its cache lines.
constexpr size_t kDspAlignment = 128;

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

bool PortBuffers::Map(std::shared_ptr<const Buffer> buffer, const std::byte* data, int64_t now) {
  const auto [mapping, is_new] = mappings_.Use(std::move(buffer), data, facts_.bytes(), now);
  if (!is_new) return mapping != nullptr && mapping->memory != nullptr;
  std::byte* const base = mapping->buffer->bytes().data();
  absl::StatusOr<Handle> made =
      NNMUX_SNPE_MAKE(api_, IUserBuffer, Util_CreateUserBufferShared, base, facts_.bytes(),
                      data - base, strides_.get(), encoding_.get());
  if (!made.ok()) return false;
  mapping->memory = *std::move(made);
  if (RegisterAll().ok()) return true;
  Unmap(data);
  return false;
}

void PortBuffers::Unmap(const std::byte* data) {
  Deregister();
  Find(data)->memory.reset();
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
  void* const wanted = mapped ? Find(data)->memory.get() : plain_.get();
  if (wanted == bound_) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(
      NNMUX_SNPE_CALL(api_, UserBufferMap_Add, map_, facts_.name.c_str(), wanted));
  bound_ = wanted;
  return absl::OkStatus();
}

void PortBuffers::DropUnusedSince(int64_t time) {
  if (!mappings_.HasUnusedSince(time)) return;
  Deregister();
  mappings_.DropUnusedSince(time, [](const Handle&) {});  // A handle frees itself.
  RegisterOrForget();
}

absl::Status PortBuffers::RegisterAll() {
  Deregister();
  const auto is_usable = [](const Mapping& it) { return it.memory != nullptr; };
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
  for (Mapping& mapping : mappings_) mapping.memory.reset();
}

void PortBuffers::Deregister() {
  bound_ = nullptr;
  if (!std::exchange(is_registered_, false)) return;
  NNMUX_SNPE_CALL(api_, SNPE_DeregisterUserMemoryMappedBuffers, network_, name_.get())
      .IgnoreError();
}

}  // namespace nnmux::snpe
