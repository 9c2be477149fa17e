#include "daemon/workers/run_memory.h"

#include "base/checked.h"

namespace nnmux {
namespace {

using worker::Place;
using worker::Question;
using worker::RunPort;

// An execution's buffers stay mapped for this many runs' worth: a camera has a few in rotation.
constexpr size_t kRunsOfLeases = 16;
// Spares small runs of changing sizes a new buffer each.
constexpr size_t kSmallestStaging = size_t{1} << 20;
constexpr uint64_t kMostWorkingBytes = uint64_t{1} << 40;

size_t Aligned(size_t bytes) { return RoundUp(static_cast<int64_t>(bytes), kAlignment); }

// Runtimes check an index or a shape and read it again later, by when a client could have changed
// it.
bool MayHoldIndices(ElementType type) {
  return type == ElementType::kInt32 || type == ElementType::kInt64;
}

}  // namespace

absl::Status RunMemory::Prepare(WorkerProcess& process, const RemotePlan& plan, Request& request,
                                Leases& leases) {
  process_ = &process;
  plan_ = &plan;
  request_ = &request;
  leases_ = &leases;
  std::erase_if(leases, [&](const std::shared_ptr<const Lease>& lease) {
    return lease->generation != process.generation() || lease->buffer.expired();
  });
  NNMUX_RETURN_IF_ERROR(PlacePorts());
  while (leases.size() > kRunsOfLeases * ports_.size()) leases.erase(leases.begin());

  const size_t header = Aligned(sizeof(worker::RunBlock) + ports_.size() * sizeof(RunPort));
  size_t size = header;
  for (Port& port : ports_) {
    if (port.place.buffer == 0)
      port.place.offset = std::exchange(size, size + Aligned(port.place.bytes));
  }
  NNMUX_RETURN_IF_ERROR(Reserve(plan.arena_bytes(), size - header));
  if (size > staging_bytes() || staging_.lease->generation != process.generation()) {
    DropStaging();
    NNMUX_ASSIGN_OR_RETURN(staging_, NewShared(std::max(size, kSmallestStaging)));
  }

  worker::RunBlock& shared = block();
  for (size_t index = 0; index < ports_.size(); ++index) {
    Port& port = ports_[index];
    if (port.place.buffer == 0) {
      port.place.buffer = block_number();
      std::byte* const staged = staging_.buffer->bytes().data() + port.place.offset;
      if (index < request.inputs.size())
        std::copy_n(request.inputs[index], port.place.bytes, staged);
      port.staged = staged;
    }
    shared.ports()[index].place = port.place;
  }
  shared.plan = plan.number();
  shared.working_bytes = plan.arena_bytes();
  shared.input_count = request.inputs.size();
  shared.output_count = request.outputs.size();
  shared.priority = request.priority;
  shared.wants_profile = request.profile != nullptr ? 1 : 0;
  return absl::OkStatus();
}

absl::Status RunMemory::PlacePorts() {
  const RemoteModel& model = plan_->model();
  ports_.clear();
  for (size_t index = 0; index < model.inputs().size(); ++index) {
    const ElementType type = model.inputs()[index].type;
    Place place{.bytes = ByteSize(type, plan_->input_shapes()[index])};
    if (!MayHoldIndices(type)) {
      NNMUX_ASSIGN_OR_RETURN(place,
                             Share(request_->inputs[index], place.bytes, /*writable=*/false));
    }
    ports_.push_back({place});
  }
  for (size_t index = 0; index < model.outputs().size(); ++index) {
    const Request::Output& output = request_->outputs[index];
    const std::optional<Shape>& shape = plan_->output_shapes()[index];
    const size_t most = shape ? ByteSize(model.outputs()[index].type, *shape) : kMaxTensorBytes;
    // With a known shape the run need not ask. If there is no room, it fails as it would anywhere.
    if (shape && most > output.capacity) request_->Grow(index, most);
    NNMUX_ASSIGN_OR_RETURN(const Place place,
                           Share(output.data, std::min(output.capacity, most), /*writable=*/true));
    ports_.push_back({place});
  }
  return absl::OkStatus();
}

absl::StatusOr<Place> RunMemory::Share(const std::byte* data, size_t bytes, bool writable) {
  const std::shared_ptr<const Buffer> buffer = bytes > 0 ? request_->BufferAt(data) : nullptr;
  if (buffer == nullptr) return Place{.bytes = bytes};
  auto lease = std::find_if(leases_->begin(), leases_->end(), [&](const auto& each) {
    return each->key == std::pair(buffer.get(), writable) && !each->buffer.expired();
  });
  if (lease == leases_->end()) {
    NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Lease> lent, process_->Lend(buffer, writable));
    lease = leases_->insert(lease, std::move(lent));
  }
  std::rotate(lease, lease + 1, leases_->end());
  return Place{leases_->back()->number, static_cast<uint64_t>(data - buffer->bytes().data()),
               bytes};
}

absl::Status RunMemory::Reserve(size_t in_worker, size_t staged) {
  NNMUX_RETURN_IF_ERROR(request_->ReserveWorkingMemory(in_worker + staged));
  bytes_in_worker_ = in_worker;
  bytes_staged_ = staged;
  return absl::OkStatus();
}

absl::StatusOr<RunMemory::Shared> RunMemory::NewShared(size_t bytes) {
  Shared shared;
  NNMUX_ASSIGN_OR_RETURN(shared.buffer, CreateBuffer(bytes, "nnmux-staging"));
  NNMUX_ASSIGN_OR_RETURN(shared.lease, process_->Lend(shared.buffer, /*writable=*/true));
  return shared;
}

absl::StatusOr<RunMemory::Port> RunMemory::StageLate(size_t bytes) {
  NNMUX_RETURN_IF_ERROR(Reserve(bytes_in_worker_, bytes_staged_ + bytes));
  NNMUX_ASSIGN_OR_RETURN(const Shared shared, NewShared(bytes));
  late_.push_back(shared);
  return Port{{shared.lease->number, 0, bytes}, shared.buffer->bytes().data()};
}

absl::Status RunMemory::Answer(const Question& question) {
  // Each late buffer is an fd, and an honest run needs one for each output and its profile.
  const bool has_room = late_.size() <= ports_.size();
  absl::StatusOr<Place> answer = Place();
  if (question.what == Question::For::kWorkingMemory) {
    const absl::Status status = Reserve(std::min(question.bytes, kMostWorkingBytes), bytes_staged_);
    if (!status.ok()) answer = status;
  } else if (question.what == Question::For::kOutput && has_room &&
             question.output < request_->outputs.size() && question.bytes <= kMaxTensorBytes) {
    answer = Grow(question.output, question.bytes);
  } else if (question.what == Question::For::kProfile && has_room && request_->profile != nullptr) {
    const absl::StatusOr<Port> room = question.bytes <= worker::kLargestPayload
                                          ? StageLate(question.bytes)
                                          : OverLimit("the profile is too large");
    profile_ = room.value_or(Port());
    answer = room.ok() ? absl::StatusOr<Place>(room->place) : room.status();
  } else {
    return Invalid("it asks for ", question.bytes, " bytes for output ", question.output,
                   ", which cannot be right");
  }
  block().granted = answer.ok() ? 1 : 0;
  block().answer = answer.value_or(Place());
  // The worker words the lack of room in an output itself.
  if (!absl::IsOutOfRange(answer.status())) refusal_.Update(answer.status());
  return absl::OkStatus();
}

absl::StatusOr<Place> RunMemory::Grow(size_t output, size_t bytes) {
  const Request::Output& theirs = request_->outputs[output];
  if (bytes > theirs.capacity && !request_->Grow(output, bytes)) return absl::OutOfRangeError("");
  Port port;
  NNMUX_ASSIGN_OR_RETURN(port.place, Share(theirs.data, bytes, /*writable=*/true));
  if (port.place.buffer == 0) {
    NNMUX_ASSIGN_OR_RETURN(port, StageLate(bytes));
  }
  ports_[request_->inputs.size() + output] = port;
  return port.place;
}

absl::Status RunMemory::Collect(absl::Status& status) {
  if (!status.ok() && !refusal_.ok()) status = refusal_;
  if (!status.ok() && !absl::IsOutOfRange(status)) return absl::OkStatus();
  const std::vector<RemoteModel::Port>& types = plan_->model().outputs();
  const Port* const ports = ports_.data() + request_->inputs.size();
  bool all_fit = true;
  for (size_t index = 0; index < types.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(TakeShape(index));
    const Request::Output& output = request_->outputs[index];
    const size_t bytes = ByteSize(types[index].type, output.shape);
    all_fit = all_fit && bytes <= output.capacity;
    if (!status.ok()) continue;
    if (bytes > std::min<size_t>(ports[index].place.bytes, output.capacity)) {
      return Invalid("output ", index, " has ", bytes, " bytes; expected at most ",
                     ports[index].place.bytes);
    }
    if (ports[index].staged != nullptr) std::copy_n(ports[index].staged, bytes, output.data);
  }
  // The caller would make room and run again, for ever.
  if (!status.ok() && all_fit) status = Invalid(status.message());
  return status.ok() ? TakeProfile() : absl::OkStatus();
}

absl::Status RunMemory::TakeShape(size_t output) {
  RunPort port;
  std::memcpy(&port, block().ports() + request_->inputs.size() + output, sizeof port);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // The compiler must not read it again.
  if (port.rank > kMaxRank) {
    return Invalid("output ", output, " has rank ", port.rank, "; expected at most ", kMaxRank);
  }
  const std::span<const int64_t> shape(port.extents, port.rank);
  const RemoteModel::Port& declared = plan_->model().outputs()[output];
  NNMUX_RETURN_IF_ERROR(CheckShape(declared.type, shape));
  const std::optional<Shape>& planned = plan_->output_shapes()[output];
  if (planned && !std::equal(shape.begin(), shape.end(), planned->begin(), planned->end())) {
    return Invalid("output ", output, " has the shape ", ToString(shape), "; expected ",
                   ToString(*planned));
  }
  request_->outputs[output].shape.assign(shape.begin(), shape.end());
  return absl::OkStatus();
}

absl::Status RunMemory::TakeProfile() {
  if (profile_.staged == nullptr) return absl::OkStatus();
  const std::vector<std::byte> copy(profile_.staged, profile_.staged + profile_.place.bytes);
  NNMUX_ASSIGN_OR_RETURN(std::vector<StepReport> steps,
                         worker::Decode<std::vector<StepReport>>(copy));
  constexpr int64_t kLargestCount = int64_t{1} << 44;  // Hours, in nanoseconds.
  for (StepReport& step : steps) {
    step.name = Printable(step.name);
    step.op = Printable(step.op);
    for (int64_t* count : {&step.tasks, &step.calls, &step.nanoseconds})
      *count = std::clamp<int64_t>(*count, 0, kLargestCount);
    for (const std::vector<Shape>* shapes : {&step.input_shapes, &step.output_shapes}) {
      for (const Shape& shape : *shapes)
        NNMUX_RETURN_IF_ERROR(CheckShape(ElementType::kUint8, shape));
    }
    request_->profile->push_back(std::move(step));
  }
  return absl::OkStatus();
}

void RunMemory::Clear() {
  late_.clear();
  profile_ = {};
  refusal_ = absl::OkStatus();
}

}  // namespace nnmux
