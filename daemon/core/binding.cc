#include "daemon/core/binding.h"

#include <sched.h>
#include <sys/socket.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "shm/unix_socket.h"

namespace nnmux {
namespace {

// The fence that a gate awaits, and its waiter's doorbell. Once it is open, also its socket and the
// last fence from that.
constexpr int kGateFds = 2;
constexpr int kOpenGateFds = 2;

// Bytes that a run may touch.
struct Extent {
  uint64_t memory;  // Buffer::identity()
  uint64_t begin;
  uint64_t end;
  const Port* port;
  bool written;

  std::string Label() const { return PortLabel(written ? "output" : "input", *port); }
};

absl::Status CheckRange(const RegionArgument& region, size_t buffer_size, ElementType type) {
  if (region.offset > buffer_size || region.size > buffer_size - region.offset) {
    return Invalid("offset ", region.offset, " and size ", region.size,
                   " reach outside the buffer, which has ", buffer_size, " bytes");
  }
  if (region.offset % std::max<size_t>(SizeOf(type), 1) != 0) {
    return Invalid("offset ", region.offset, " is misaligned; expected a multiple of ",
                   SizeOf(type), " for ", Name(type));
  }
  return absl::OkStatus();
}

// Inputs may share bytes with each other, but an output with nothing.
absl::Status CheckOverlaps(std::vector<Extent> extents) {
  std::erase_if(extents, [](const Extent& extent) { return extent.begin == extent.end; });
  std::sort(extents.begin(), extents.end(), [](const Extent& a, const Extent& b) {
    return std::tie(a.memory, a.begin) < std::tie(b.memory, b.begin);
  });
  const Extent* furthest = nullptr;
  for (const Extent& extent : extents) {
    const bool same_memory = furthest != nullptr && furthest->memory == extent.memory;
    if (same_memory && extent.begin < furthest->end && (extent.written || furthest->written)) {
      return Invalid(extent.Label(), " overlaps ", furthest->Label(), " from byte ", extent.begin,
                     " of their buffer; an output must share no byte with another tensor");
    }
    if (!same_memory || extent.end > furthest->end) furthest = &extent;
  }
  return absl::OkStatus();
}

Chains::Name NameOf(const ring::Submission& submission) {
  return {submission.slot, static_cast<uint16_t>(submission.sequence)};
}

}  // namespace

std::vector<Argument> TensorsOf(std::span<const RegionArgument> regions) {
  std::vector<Argument> tensors;
  for (const RegionArgument& region : regions) tensors.push_back(region.tensor);
  return tensors;
}

absl::StatusOr<std::unique_ptr<Binding>> Binding::Create(std::shared_ptr<Session> session,
                                                         Target target,
                                                         std::span<const RegionArgument> inputs,
                                                         std::span<const RegionArgument> outputs,
                                                         Core& core) {
  Charge charge = session->NewCharge();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBindings));
  std::unique_ptr<Binding> binding(
      new Binding(std::move(charge), std::move(session), std::move(target), core));
  NNMUX_RETURN_IF_ERROR(binding->Place(inputs, outputs));
  return binding;
}

Binding::Binding(Charge charge, std::shared_ptr<Session> session, Target target, Core& core)
    : Invocation(core, {session->peer(), session}, std::move(target)),
      charge_(std::move(charge)),
      session_(std::move(session)) {}

absl::Status Binding::Place(std::span<const RegionArgument> input_regions,
                            std::span<const RegionArgument> output_regions) {
  NNMUX_ASSIGN_OR_RETURN(const CheckedInputs given,
                         CheckedInputs::Of(target().inputs(), TensorsOf(input_regions)));
  NNMUX_ASSIGN_OR_RETURN(const std::vector<size_t> output_positions,
                         MatchPorts(target().outputs(), TensorsOf(output_regions), "output"));
  NNMUX_RETURN_IF_ERROR(MakePlan(given));

  std::vector<Extent> extents;
  std::map<const HeldBuffer*, CpuAccess> accesses;
  // A tensor of known shape touches only the start of its room.
  const auto locate = [&](const RegionArgument& region, const Port& port, bool written,
                          const std::optional<Shape>& shape) -> absl::StatusOr<std::byte*> {
    Extent extent{.begin = region.offset, .port = &port, .written = written};
    const auto held = session_->Find<HeldBuffer>(region.buffer);
    const absl::Status status =
        held.ok() ? CheckRange(region, (*held)->buffer->bytes().size(), port.type) : held.status();
    if (!status.ok()) return WithContext(status, extent.Label());
    const Buffer& buffer = *buffers_.emplace_back(*held)->buffer;
    if (written && !buffer.writable()) {
      return Invalid(extent.Label(),
                     " lies in a read-only buffer; expected one whose fd is open for writing, and "
                     "not sealed against it");
    }
    if (buffer.is_dma_buf()) {
      // Outputs come last. They may fill only a part of a cache line, so their buffers are read
      // too.
      accesses[held->get()] = written ? CpuAccess::kReadWrite : CpuAccess::kRead;
    }
    extent.memory = buffer.identity();
    extent.end =
        region.offset + std::min(region.size, shape ? ByteSize(port.type, *shape) : SIZE_MAX);
    extents.push_back(extent);
    return buffer.bytes().data() + region.offset;
  };

  for (size_t index = 0; index < given.shapes.size(); ++index) {
    const Port& port = target().inputs()[index];
    const RegionArgument& region = input_regions[given.positions[index]];
    NNMUX_ASSIGN_OR_RETURN(input(index), locate(region, port, false, given.shapes[index]));
    if (region.size < given.bytes[index]) {
      return Invalid(PortLabel("input", port), " is ", DescribeNeed(port.type, given.shapes[index]),
                     ", but its region has ", region.size);
    }
  }
  for (size_t index = 0; index < output_positions.size(); ++index) {
    const RegionArgument& region = output_regions[output_positions[index]];
    const std::optional<Shape>& shape = planned_shape(index);
    NNMUX_ASSIGN_OR_RETURN(output(index).data,
                           locate(region, target().outputs()[index], true, shape));
    output(index).capacity = region.size;
    const Shape known = shape.value_or(Shape{0});
    output(index).shape.assign(known.begin(), known.end());
    if (!shape) data_dependent_outputs_.push_back(index);
  }
  NNMUX_RETURN_IF_ERROR(CheckOutputRoom());
  NNMUX_RETURN_IF_ERROR(CheckOverlaps(std::move(extents)));
  if (!accesses.empty()) {
    std::vector<Gate::DmaBuf> dma_bufs;
    dma_bufs.reserve(accesses.size());
    for (const auto& [held, access] : accesses) {
      dma_bufs.push_back({held->buffer->fd(), access, held->guard.get()});
    }
    NNMUX_RETURN_IF_ERROR(MakeGate(accesses.begin()->first->waiters, std::move(dma_bufs)));
  }
  return Admit(given);
}

absl::Status Binding::MakeGate(const TenantWaiters& waiters, std::vector<Gate::DmaBuf> dma_bufs) {
  NNMUX_RETURN_IF_ERROR(charge_.Add(Resource::kFds, kGateFds));
  Gate::Owner& owner = *this;
  gate_ = std::make_unique<Gate>(owner, session_->chains(), waiters.For(target().priority),
                                 std::move(dma_bufs));
  has_gate_ = true;
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> Binding::OpenGate(const TenantWaiters& waiters) {
  if (!gate_) NNMUX_RETURN_IF_ERROR(MakeGate(waiters, {}));
  if (gate_->is_open()) return absl::FailedPreconditionError("the binding's gate is already open");
  Charge charge = session_->NewCharge();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kFds, kOpenGateFds));
  NNMUX_ASSIGN_OR_RETURN(UniqueFd socket, gate_->Open());
  charge_.Absorb(std::move(charge));
  return socket;
}

void Binding::InterruptGate() {
  if (has_gate_) gate_->Interrupt();
}

absl::Status Binding::CheckOutputRoom() const {
  for (size_t index = 0; index < target().outputs().size(); ++index) {
    const Port& port = target().outputs()[index];
    const Output& placed = output(index);
    if (ByteSize(port.type, placed.shape) > placed.capacity) {
      return absl::OutOfRangeError(Cat(PortLabel("output", port), " is ",
                                       DescribeNeed(port.type, placed.shape),
                                       ", but its region has ", placed.capacity));
    }
  }
  return absl::OkStatus();
}

std::shared_ptr<const Buffer> Binding::BufferAt(const std::byte* address) const {
  for (const std::shared_ptr<const HeldBuffer>& held : buffers_) {
    const std::span<const std::byte> bytes = held->buffer->bytes();
    if (std::less_equal()(bytes.data(), address) &&
        std::less()(address, bytes.data() + bytes.size())) {
      return {held, held->buffer.get()};
    }
  }
  return nullptr;
}

absl::Status Binding::Run(const ring::Submission& submission, bool core_may_be_free) {
  const bool waits = (submission.flags & (ring::kFenced | ring::kChained)) != 0;
  if (waits && !(has_gate_ && gate_->is_open())) {
    return absl::FailedPreconditionError("the binding's gate is not open");
  }
  {
    const std::lock_guard lock(mutex_);
    if (running_.load(std::memory_order_acquire)) {
      return absl::FailedPreconditionError("the binding is already running");
    }
    running_.store(true, std::memory_order_relaxed);
    sequence_ = submission.sequence;
    const bool unwanted = std::exchange(cancelled_in_ring_, std::nullopt) == sequence_ || closed_;
    cancelled.store(unwanted, std::memory_order_relaxed);
  }
  self_ = shared_from_this();
  submission_ = submission;
  core_may_be_free_ = core_may_be_free;
  is_gated_ = waits || (has_gate_ && gate_->has_dma_bufs());
  if (is_gated_) gate_->Arm(submission);
  session_->chains().Begin(NameOf(submission));
  Launch(submission.deadline_ns);
  return absl::OkStatus();
}

void Binding::Start() { is_gated_ ? gate_->Enter(deadline()) : Execute(); }

void Binding::OnExecuted(absl::Status status) {
  is_gated_ ? gate_->Leave(std::move(status)) : Conclude(std::move(status));
}

void Binding::Cancel(uint32_t sequence) {
  {
    const std::lock_guard lock(mutex_);
    if (sequence != sequence_) {
      cancelled_in_ring_ = sequence;
      return;
    }
    cancelled = true;
  }
  InterruptGate();
  if (running_) StopIfCancelled();
}

void Binding::Close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    cancelled = true;
  }
  InterruptGate();
  if (running_) StopIfCancelled();
}

absl::Status Binding::Review(absl::Status status) {
  if (absl::IsOutOfRange(status)) {
    if (absl::Status named = CheckOutputRoom(); !named.ok()) status = std::move(named);
  } else if (!status.ok()) {
    return status;
  }
  constexpr size_t kMostWords = std::extent_v<decltype(ring::Record::shapes)>;
  size_t words = 0;
  for (const size_t index : data_dependent_outputs_) words += 1 + output(index).shape.size();
  if (words <= kMostWords) return status;
  return OverLimit("the shapes that depend on the data total more than ", kMostWords,
                   " ranks and extents; run it inline");
}

void Binding::OnResult(absl::Status status, const RunRecord& run) {
  ring::Record& record = session_->ring()->BeginRecord(submission_.slot, status);
  if (status.ok() || absl::IsOutOfRange(status)) {
    size_t word = 0;
    for (const size_t index : data_dependent_outputs_) record.PutShape(output(index).shape, word);
  }
  record.submitted_ns = run.submitted_ns;
  record.started_ns = run.started_ns;
  record.finished_ns = run.finished_ns;
  record.compute_ns = run.compute_ns;
  record.device_ns = run.device_ns;
  record.missed = run.missed ? 1 : 0;
  // A run that enters a worker passes through several threads, which may be on any CPU.
  record.cpu = model().device == std::string_view("cpu") ? sched_getcpu() : -1;
  record.core_is_free = core_may_be_free_ && others_at_launch() == 0 ? 1 : 0;

  if (is_gated_) gate_->Disarm();
  session_->chains().End(NameOf(submission_), status.code());

  // The client may send its next entry the moment that this result is published.
  std::shared_ptr<Binding> self = std::move(self_);
  const ring::Submission submission = submission_;
  running_.store(false, std::memory_order_release);
  session_->ring()->Publish(submission.slot);
  if ((submission.flags & ring::kNotify) != 0 && has_notifier_) {
    send(notifier_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  session_->chains().Announce(NameOf(submission), status.code());
}

absl::StatusOr<UniqueFd> Binding::OpenNotifier() {
  if (has_notifier_) return absl::FailedPreconditionError("the binding already has a notifier");
  NNMUX_ASSIGN_OR_RETURN(SocketPair pair, SocketPair::Create());
  // Nothing reads this end, so an fd that was sent to it would stay open, on nobody's account.
  if (shutdown(pair.ours.get(), SHUT_RD) != 0) return ErrnoStatus("the notifier");
  notifier_ = std::move(pair.ours);
  has_notifier_ = true;
  return std::move(pair.theirs);
}

}  // namespace nnmux
