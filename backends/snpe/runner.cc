#include "backends/snpe/runner.h"

#include <algorithm>

#include "exec/spinner.h"
#include "shm/dma_buf.h"

namespace nnmux::snpe {

Runner::Runner(const Source& source, const Network& network, vendor::OwnerThread& thread)
    : api_(source.runtime.api),
      network_(network),
      thread_(thread),
      maps_(api_.maps_fds && source.settings.map_dma_bufs &&
            source.settings.runtimes.front() == Processor::kDsp),
      profile_(source.settings.profile) {}

Runner::~Runner() { thread_.TidyAt(kNever, nullptr); }

absl::Status Runner::Prepare() {
  NNMUX_ASSIGN_OR_RETURN(input_map_, NNMUX_SNPE_MAKE(api_, UserBufferMap, UserBufferMap_Create));
  NNMUX_ASSIGN_OR_RETURN(output_map_, NNMUX_SNPE_MAKE(api_, UserBufferMap, UserBufferMap_Create));
  for (const TensorFacts& input : network_.inputs) {
    ports_.emplace_back(api_, network_.handle(), input_map_.get(), input);
  }
  for (const TensorFacts& output : network_.outputs) {
    ports_.emplace_back(api_, network_.handle(), output_map_.get(), output);
  }
  for (PortBuffers& port : ports_) {
    NNMUX_RETURN_IF_ERROR(WithContext(port.Prepare(), Cat("tensor ", Quoted(port.facts().name))));
  }
  places_.resize(ports_.size());
  dma_bufs_.reserve(ports_.size());
  return absl::OkStatus();
}

absl::Status Runner::Run(Request& request, int32_t profile) {
  if (profile != profile_) {
    NNMUX_RETURN_IF_ERROR(
        NNMUX_SNPE_CALL(api_, SNPE_SetPerformanceProfile, network_.handle(), profile));
    profile_ = profile;
  }
  ChoosePlaces(request);
  const absl::Status status = Execute();
  for (Place& place : places_) place.mapped.reset();
  return status.ok() ? FinishOutputs(request) : status;
}

void Runner::ChoosePlaces(const Request& request) {
  const size_t inputs = network_.inputs.size();
  for (size_t index = 0; index < places_.size(); ++index) {
    places_[index].data =
        index < inputs ? request.inputs[index] : request.outputs[index - inputs].data;
  }
  if (!maps_) return;
  const int64_t now = SteadyNanoseconds();
  bool holds_buffers = false;
  for (size_t index = 0; index < places_.size(); ++index) {
    PortBuffers& port = ports_[index];
    Place& place = places_[index];
    port.DropUnusedSince(now - vendor::kImportLifetime);
    std::shared_ptr<const Buffer> buffer = request.BufferAt(place.data);
    if (!port.CanMap(buffer.get(), place.data)) continue;
    holds_buffers = true;
    if (port.Map(buffer, place.data, now)) place.mapped = std::move(buffer);
  }
  if (holds_buffers) {
    thread_.TidyAt(now + vendor::kImportLifetime, [this] {
      for (PortBuffers& port : ports_) port.DropUnusedSince(kNever);
    });
  }
  // Taking a buffer back from the DSP discards what the CPU has cached of it, and that would
  // include an output that SNPE has just copied there.
  for (size_t index = inputs; index < places_.size(); ++index) {
    if (places_[index].mapped != nullptr) continue;
    const std::shared_ptr<const Buffer> written = request.BufferAt(places_[index].data);
    for (size_t other = 0; other < places_.size(); ++other) {
      Place& place = places_[other];
      if (written != nullptr && place.mapped != nullptr &&
          place.mapped->identity() == written->identity()) {
        ports_[other].Unmap(place.data);
        place.mapped.reset();
      }
    }
  }
}

absl::Status Runner::Execute() {
  dma_bufs_.clear();
  for (size_t index = 0; index < places_.size(); ++index) {
    const Place& place = places_[index];
    const Buffer* const buffer = place.mapped.get();
    NNMUX_RETURN_IF_ERROR(ports_[index].Bind(place.data, buffer != nullptr));
    if (buffer != nullptr &&
        std::find(dma_bufs_.begin(), dma_bufs_.end(), buffer) == dma_bufs_.end()) {
      dma_bufs_.push_back(buffer);
    }
  }
  // The daemon has given the buffers to the CPU for this run, and SNPE has no call that syncs.
  const auto access = [](const Buffer* it) {
    return it->writable() ? CpuAccess::kReadWrite : CpuAccess::kRead;
  };
  absl::Status status;
  for (const Buffer* buffer : dma_bufs_) status.Update(EndCpuAccess(buffer->fd(), access(buffer)));
  if (status.ok()) {
    status = NNMUX_SNPE_CALL(api_, SNPE_ExecuteUserBuffers, network_.handle(), input_map_.get(),
                             output_map_.get());
  }
  for (const Buffer* buffer : dma_bufs_)
    status.Update(BeginCpuAccess(buffer->fd(), access(buffer)));
  return status;
}

absl::Status Runner::FinishOutputs(Request& request) const {
  for (size_t index = 0; index < network_.outputs.size(); ++index) {
    const PortBuffers& port = ports_[network_.inputs.size() + index];
    const TensorFacts& output = port.facts();
    // SNPE reports no error for a result that it cuts short, or that leaves old bytes behind it.
    if (const size_t size = api_.IUserBuffer_GetOutputSize(port.bound()); size != output.bytes()) {
      return Unsupported("output ", Quoted(output.name), " has ", size, " bytes, expected the ",
                         output.bytes(), " of its shape ", ToString(output.shape));
    }
    if (output.is_quantised()) {
      NNMUX_RETURN_IF_ERROR(output.RestoreRange(api_, port.bound(), request.outputs[index].data));
    }
  }
  return absl::OkStatus();
}

}  // namespace nnmux::snpe
