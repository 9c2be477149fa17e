#include <algorithm>
#include <cstring>

#include "backends/rknn/runner.h"
#include "backends/vendor/import_cache.h"
#include "exec/spinner.h"
#include "shm/buffer.h"

namespace nnmux::rknn {
namespace {

// A cache line, so that syncing one tensor cannot undo a write just before it.
constexpr size_t kAlignment = 64;

// What one input or output is bound to.
struct Slot {
  bool IsStaged() const { return bound == staging; }
  std::byte* staged() const { return static_cast<std::byte*>(staging->base) + staging->offset; }

  abi::Memory* staging = nullptr;  // Large enough for every layout.
  abi::Memory* bound = nullptr;
  const TensorLayout* bound_as = nullptr;
  uint64_t bound_after = 0;  // So many changes of the shapes.
  vendor::ImportCache<abi::Memory*> imports;
};

void Stage(const TensorLayout& input, const std::byte* from, std::byte* to) {
  if (input.row_bytes == 0) {
    std::copy_n(from, input.bytes(), to);
    return;
  }
  for (const std::byte* end = from + input.bytes(); from < end; from += input.row_bytes) {
    std::memcpy(to, from, input.row_bytes);
    to += input.device_row_bytes;
  }
}

// The runtime keeps the caches of its own memory in step. Imported memory is synced here.
class ZeroCopyRunner final : public Runner {
 public:
  ZeroCopyRunner(const Context& context, vendor::OwnerThread& thread)
      : context_(context), runtime_(context.runtime()), thread_(thread) {}

  ~ZeroCopyRunner() override {
    thread_.TidyAt(kNever, nullptr);
    for (std::vector<Slot>* slots : {&inputs_, &outputs_}) {
      for (Slot& slot : *slots) {
        for (const auto& import : slot.imports) Destroy(import.memory);
        Destroy(slot.staging);
      }
    }
  }

  absl::Status Allocate(const ModelFacts& facts) {
    NNMUX_RETURN_IF_ERROR(Allocate(facts, &Layout::inputs, inputs_));
    return Allocate(facts, &Layout::outputs, outputs_);
  }

  absl::Status Run(const Layout& layout, Request& request) override {
    now_ = SteadyNanoseconds();
    for (size_t index = 0; index < inputs_.size(); ++index) {
      Slot& slot = inputs_[index];
      const TensorLayout& input = layout.inputs[index];
      const std::byte* const data = request.inputs[index];
      const bool fits = input.row_bytes == 0;
      NNMUX_RETURN_IF_ERROR(Bind(slot, input, fits ? Find(slot, input, request, data) : nullptr));
      if (slot.IsStaged()) Stage(input, data, slot.staged());
    }
    for (size_t index = 0; index < outputs_.size(); ++index) {
      Slot& slot = outputs_[index];
      const TensorLayout& output = layout.outputs[index];
      const std::byte* const data = request.outputs[index].data;
      // The NPU may write the padding after a tensor, where a client has other things.
      const bool fits = output.device_bytes == output.bytes();
      NNMUX_RETURN_IF_ERROR(Bind(slot, output, fits ? Find(slot, output, request, data) : nullptr));
    }
    DropImportsUnusedSince(now_ - vendor::kImportLifetime);

    NNMUX_RETURN_IF_ERROR(context_.Run());

    for (size_t index = 0; index < outputs_.size(); ++index) {
      const Slot& slot = outputs_[index];
      const TensorLayout& output = layout.outputs[index];
      if (slot.IsStaged()) {
        std::copy_n(slot.staged(), output.bytes(), request.outputs[index].data);
      } else {
        // The runtime may have converted it on the CPU, whose writes must not be discarded.
        const bool is_native = output.form == Form::kNative;
        NNMUX_RETURN_IF_ERROR(Sync(slot, is_native ? abi::Sync::kFromDevice : abi::Sync::kBoth));
      }
    }
    return absl::OkStatus();
  }

  size_t kept_bytes() const override { return kept_bytes_; }

 private:
  absl::Status Allocate(const ModelFacts& facts, std::vector<TensorLayout> Layout::*side,
                        std::vector<Slot>& slots) {
    slots.resize((facts.layouts[0].*side).size());
    for (size_t index = 0; index < slots.size(); ++index) {
      size_t bytes = 1;
      for (const Layout& layout : facts.layouts)
        bytes = std::max(bytes, (layout.*side)[index].device_bytes);
      Slot& slot = slots[index];
      slot.staging = runtime_.create_mem(context_.handle(), bytes);
      if (slot.staging == nullptr) return OverLimit("rknn_create_mem has no ", bytes, " bytes");
      std::memset(slot.staged(), 0, bytes);
      kept_bytes_ += bytes;
    }
    return absl::OkStatus();
  }

  void Destroy(abi::Memory* memory) const {
    if (memory != nullptr) runtime_.destroy_mem(context_.handle(), memory);
  }

  // The tensor at `data` as the NPU's memory, or null if it has to be copied.
  abi::Memory* Find(Slot& slot, const TensorLayout& tensor, const Request& request,
                    const std::byte* data) {
    if (runtime_.mem_sync == nullptr) return nullptr;
    std::shared_ptr<const Buffer> buffer = request.BufferAt(data);
    if (buffer == nullptr || !buffer->is_dma_buf()) return nullptr;
    const std::span<std::byte> whole = buffer->bytes();
    const size_t offset = data - whole.data();
    const size_t bytes = tensor.device_bytes;
    if (offset % kAlignment != 0 || offset + bytes > std::min<size_t>(whole.size(), INT32_MAX)) {
      return nullptr;
    }
    const auto [import, is_new] = slot.imports.Use(std::move(buffer), data, bytes, now_);
    if (import == nullptr) return nullptr;
    if (is_new) {
      import->memory =
          runtime_.create_mem_from_fd(context_.handle(), import->buffer->fd(), whole.data(), bytes,
                                      static_cast<int32_t>(offset));
    }
    thread_.TidyAt(now_ + vendor::kImportLifetime, [this] { DropImportsUnusedSince(kNever); });
    return import->memory;
  }

  // A null `imported` binds the staging memory.
  absl::Status Bind(Slot& slot, const TensorLayout& tensor, abi::Memory* imported) const {
    abi::Memory* const memory = imported != nullptr ? imported : slot.staging;
    if (memory != slot.bound || slot.bound_after != context_.shape_changes()) {
      slot.bound = nullptr;
      abi::TensorAttributes attributes = tensor.attributes;
      NNMUX_RETURN_IF_ERROR(runtime_.Check(
          runtime_.set_io_mem(context_.handle(), memory, &attributes), "rknn_set_io_mem"));
      slot.bound = memory;
      slot.bound_as = &tensor;
      slot.bound_after = context_.shape_changes();
    }
    // Outputs too, or a line that the client left dirty could later land on the result.
    return imported != nullptr ? Sync(slot, abi::Sync::kToDevice) : absl::OkStatus();
  }

  absl::Status Sync(const Slot& slot, abi::Sync direction) const {
    return runtime_.Check(runtime_.mem_sync(context_.handle(), slot.bound, direction),
                          "rknn_mem_sync");
  }

  void DropImportsUnusedSince(int64_t time) {
    for (std::vector<Slot>* slots : {&inputs_, &outputs_}) {
      for (Slot& slot : *slots) {
        slot.imports.DropUnusedSince(time, [&](abi::Memory* memory) {
          // The context should never point at memory that has gone.
          if (memory != nullptr && memory == slot.bound) {
            slot.bound = nullptr;
            if (slot.bound_after == context_.shape_changes())
              Bind(slot, *slot.bound_as, nullptr).IgnoreError();
          }
          Destroy(memory);
        });
      }
    }
  }

  const Context& context_;
  const Runtime& runtime_;
  vendor::OwnerThread& thread_;
  std::vector<Slot> inputs_;
  std::vector<Slot> outputs_;
  size_t kept_bytes_ = 0;
  int64_t now_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Runner>> MakeZeroCopyRunner(const Context& context,
                                                           const ModelFacts& facts,
                                                           vendor::OwnerThread& thread) {
  auto runner = std::make_unique<ZeroCopyRunner>(context, thread);
  NNMUX_RETURN_IF_ERROR(runner->Allocate(facts));
  return runner;
}

}  // namespace nnmux::rknn
