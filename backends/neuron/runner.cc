#include "backends/neuron/runner.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "base/checked.h"
#include "exec/spinner.h"
#include "shm/fence.h"

namespace nnmux::neuron {
namespace {

// As MediaTek's own delegate places its tensors.
constexpr size_t kPortAlignment = 128;
// Each camera cycles through a handful.
constexpr size_t kMostImports = 64;
// An import keeps its buffer's memory, so an idle model gives them all up.
constexpr int64_t kIdleNanoseconds = 1'000'000'000;

}  // namespace

struct Runner::Registration {
  UniqueFd fd;                 // It stays open for as long as the adapter has the memory.
  Owned<NeuronMemory> memory;  // Null if the adapter refused.
  std::weak_ptr<const Buffer> buffer;
};

Runner::Runner(const Driver& driver, const Compilation& compilation)
    : driver_(driver),
      compilation_(compilation),
      places_(compilation.ports().size()),
      execution_(nullptr, driver.api.NeuronExecution_free),
      wanted_(places_.size()),
      bound_(places_.size()) {
  for (const Compilation::Port& port : compilation.ports()) {
    pool_offsets_.push_back(pool_bytes_);
    pool_bytes_ += RoundUp(static_cast<int64_t>(port.padded_bytes), kPortAlignment);
  }
}

Runner::~Runner() = default;

std::unique_ptr<Runner::Registration> Runner::Register(const Buffer& buffer) const {
  UniqueFd fd(fcntl(buffer.fd(), F_DUPFD_CLOEXEC, 0));
  const int protection = PROT_READ | (buffer.writable() ? PROT_WRITE : 0);
  NeuronMemory* memory = nullptr;
  if (!fd.valid() || driver_.api.NeuronMemory_createFromFd(buffer.bytes().size(), protection,
                                                           fd.get(), 0, &memory) != 0) {
    memory = nullptr;
    fd.Reset();
  }
  return std::make_unique<Registration>(
      Registration{std::move(fd), {memory, driver_.api.NeuronMemory_free}});
}

void Runner::Unregister(bool all) {
  const auto goes = [&](const auto& import) { return all || import->buffer.expired(); };
  // A buffer can go at any moment, so each is looked at only once.
  const auto gone = std::partition(imports_.begin(), imports_.end(), std::not_fn(goes));
  if (gone == imports_.end()) return;
  execution_.reset();
  imports_.erase(gone, imports_.end());
}

// On the tidier's thread.
void Runner::TidyLater() {
  tidier_->TidyAt(SteadyNanoseconds() + kIdleNanoseconds, [this] {
    const std::lock_guard lock(mutex_);
    Unregister(/*all=*/SteadyNanoseconds() - last_run_ns_ >= kIdleNanoseconds);
    will_tidy_ = !imports_.empty();
    if (will_tidy_) TidyLater();
  });
}

Runner::Binding Runner::Locate(const Request& request, size_t port) {
  const Binding pooled{nullptr, pool_offsets_[port]};
  if (!driver_.settings.import_dma_bufs) return pooled;
  const std::shared_ptr<const Buffer> buffer = request.BufferAt(places_[port].data);
  if (buffer == nullptr || !buffer->is_dma_buf()) return pooled;
  const size_t offset = places_[port].data - buffer->bytes().data();
  const size_t room = std::min(places_[port].room, buffer->bytes().size() - offset);
  if (offset % kPortAlignment != 0 || room < compilation_.ports()[port].padded_bytes) return pooled;

  auto import = std::find_if(imports_.begin(), imports_.end(),
                             [&](const auto& known) { return known->buffer.lock() == buffer; });
  if (import == imports_.end()) {
    import = imports_.insert(import, Register(*buffer));
    (*import)->buffer = buffer;
  }
  return (*import)->memory != nullptr ? Binding{import->get(), offset} : pooled;
}

absl::Status Runner::MakePool() {
  if (auto buffer = driver_.AllocatePool(pool_bytes_); buffer.ok()) {
    std::unique_ptr<Registration> registered = Register(**buffer);
    if (registered->memory != nullptr) {
      pool_buffer_ = *std::move(buffer);
      pool_memory_ = std::move(registered);
      pool_ = pool_buffer_->bytes().data();
      return absl::OkStatus();
    }
  }
  NNMUX_ASSIGN_OR_RETURN(private_pool_, AlignedBytes::Allocate(pool_bytes_));
  pool_ = private_pool_.data();
  return absl::OkStatus();
}

absl::Status Runner::Bind(bool uses_clients_memory) {
  const Api& api = driver_.api;
  const bool is_uncached = driver_.settings.pool == Settings::kUncached &&
                           pool_memory_ != nullptr && !uses_clients_memory;
  const uint8_t hint = is_uncached ? kFlushNothing : kFlushAll;
  // The hint comes before any memory is bound.
  if (hint != std::exchange(flush_hint_, hint)) execution_.reset();
  if (execution_ == nullptr) {
    NeuronExecution* made = nullptr;
    NNMUX_RETURN_IF_ERROR(
        NNMUX_NEURON_CALL(api, NeuronExecution_create, compilation_.get(), &made));
    execution_.reset(made);
    std::fill(bound_.begin(), bound_.end(), std::nullopt);
    if (api.NeuronExecution_setCacheFlushHint != nullptr) {
      NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronExecution_setCacheFlushHint, made, hint));
    }
    NNMUX_RETURN_IF_ERROR(
        NNMUX_NEURON_CALL(api, NeuronExecution_setBoostHint, made, driver_.settings.boost));
  }
  NeuronExecution* execution = execution_.get();
  for (size_t port = 0; port < wanted_.size(); ++port) {
    const Binding& binding = wanted_[port];
    if (std::exchange(bound_[port], binding) == binding) continue;
    const Registration* shared = binding.memory != nullptr ? binding.memory : pool_memory_.get();
    const size_t bytes = compilation_.ports()[port].length;
    const auto index =
        static_cast<int32_t>(port - (is_output(port) ? compilation_.program().inputs.size() : 0));
    if (shared != nullptr) {
      const auto set = is_output(port) ? api.NeuronExecution_setOutputFromMemory
                                       : api.NeuronExecution_setInputFromMemory;
      NNMUX_RETURN_IF_ERROR(
          Checked(set(execution, index, nullptr, shared->memory.get(), binding.offset, bytes),
                  "binding a dma-buf"));
    } else if (is_output(port)) {
      NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronExecution_setOutput, execution, index,
                                              nullptr, pool_ + binding.offset, bytes));
    } else {
      NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronExecution_setInput, execution, index,
                                              nullptr, pool_ + binding.offset, bytes));
    }
  }
  return absl::OkStatus();
}

absl::Status Runner::Copy(bool outputs) {
  const CpuAccess access = outputs ? CpuAccess::kRead : CpuAccess::kWrite;
  bool has_begun = false;
  for (size_t port = 0; port < places_.size(); ++port) {
    if (is_output(port) != outputs || wanted_[port].memory != nullptr) continue;
    if (pool_buffer_ != nullptr && !std::exchange(has_begun, true)) {
      NNMUX_RETURN_IF_ERROR(BeginCpuAccess(pool_buffer_->fd(), access));
    }
    std::byte* pooled = pool_ + wanted_[port].offset;
    std::byte* given = places_[port].data;
    std::memcpy(outputs ? given : pooled, outputs ? pooled : given,
                compilation_.ports()[port].bytes);
  }
  return has_begun ? EndCpuAccess(pool_buffer_->fd(), access) : absl::OkStatus();
}

// A run on a client's dma-bufs leaves its fence on them, which holds other devices off until the
// APU is done even if this process is killed. It has no dependencies: the daemon has waited for the
// client's fences, so that a late one cannot keep the APU from everyone else.
absl::Status Runner::Compute(bool uses_clients_memory) {
  const Api& api = driver_.api;
  if (!uses_clients_memory || api.NeuronExecution_startComputeWithDependencies == nullptr) {
    return NNMUX_NEURON_CALL(api, NeuronExecution_compute, execution_.get());
  }
  NeuronEvent* event = nullptr;
  NNMUX_RETURN_IF_ERROR(NNMUX_NEURON_CALL(api, NeuronExecution_startComputeWithDependencies,
                                          execution_.get(), nullptr, 0, 0, &event));
  const Owned<NeuronEvent> owned(event, api.NeuronEvent_free);
  if (int fd = -1; api.NeuronEvent_getSyncFenceFd(event, &fd) == 0) {
    const UniqueFd fence(fd);
    for (size_t port = 0; port < wanted_.size(); ++port) {
      if (wanted_[port].memory == nullptr) continue;
      AttachImplicitFence(wanted_[port].memory->fd.get(), fence.get(),
                          is_output(port) ? CpuAccess::kWrite : CpuAccess::kRead);
    }
  }
  return NNMUX_NEURON_CALL(api, NeuronEvent_wait, event);
}

absl::Status Runner::Run(const Request& request) {
  last_run_ns_ = SteadyNanoseconds();
  Unregister(/*all=*/imports_.size() > kMostImports + places_.size());
  bool uses_clients_memory = false;
  for (size_t port = 0; port < places_.size(); ++port) {
    wanted_[port] = Locate(request, port);
    uses_clients_memory |= wanted_[port].memory != nullptr;
    if (wanted_[port].memory == nullptr && pool_ == nullptr) NNMUX_RETURN_IF_ERROR(MakePool());
  }
  if (!imports_.empty() && !will_tidy_) {
    if (!tidier_) tidier_.emplace();
    will_tidy_ = tidier_
                     ->Run([this] {
                       TidyLater();
                       return absl::OkStatus();
                     })
                     .ok();
  }
  absl::Status status = Bind(uses_clients_memory);
  if (status.ok()) status = Copy(/*outputs=*/false);
  if (status.ok()) status = Compute(uses_clients_memory);
  if (status.ok()) return Copy(/*outputs=*/true);
  // Nothing says what state a failure leaves it in.
  execution_.reset();
  return status;
}

}  // namespace nnmux::neuron
