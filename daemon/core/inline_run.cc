#include "daemon/core/inline_run.h"

#include "exec/spinner.h"

namespace nnmux {
namespace {

// gRPC's blocking calls can only be asked whether they were cancelled.
constexpr int64_t kAbandonCheckNs = 20'000'000;

absl::Status CheckRoom(const Port& output, size_t bytes, size_t others, size_t limit) {
  if (bytes <= limit - others) return absl::OkStatus();
  return OverLimit(PortLabel("output", output), " needs ", bytes, " bytes",
                   others > 0 ? Cat(" beside ", others, " of other outputs") : "",
                   ", but inline outputs may total only ", limit, "; use shared memory");
}

}  // namespace

absl::Status InlineRun::Prepare(std::span<const Argument> arguments,
                                std::span<const std::string_view> data) {
  NNMUX_ASSIGN_OR_RETURN(const CheckedInputs given,
                         CheckedInputs::Of(target().inputs(), arguments));
  for (size_t index = 0; index < given.bytes.size(); ++index) {
    const Port& port = target().inputs()[index];
    const std::string_view bytes = data[given.positions[index]];
    if (bytes.size() != given.bytes[index]) {
      return Invalid(PortLabel("input", port), " is ", DescribeNeed(port.type, given.shapes[index]),
                     ", but its data has ", bytes.size());
    }
  }
  NNMUX_RETURN_IF_ERROR(MakePlan(given));
  for (size_t index = 0; index < given.bytes.size(); ++index) {
    input(index) = reinterpret_cast<const std::byte*>(data[given.positions[index]].data());
  }
  storage_.resize(target().outputs().size());
  const auto planned_bytes = [&](size_t index) -> size_t {
    const std::optional<Shape>& shape = planned_shape(index);
    return shape ? ByteSize(target().outputs()[index].type, *shape) : 0;
  };
  // Before any is allocated, so that a refusal costs nothing.
  for (size_t index = 0, total = 0; index < storage_.size(); total += planned_bytes(index++)) {
    NNMUX_RETURN_IF_ERROR(
        CheckRoom(target().outputs()[index], planned_bytes(index), total, output_limit_));
  }
  for (size_t index = 0; index < storage_.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(Reserve(index, planned_bytes(index)));
  }
  return Admit(given);
}

absl::Status InlineRun::Reserve(size_t index, size_t bytes) {
  std::string& storage = storage_[index];
  const size_t more = bytes - storage.size();
  NNMUX_RETURN_IF_ERROR(
      CheckRoom(target().outputs()[index], bytes, output_bytes_ - storage.size(), output_limit_));
  NNMUX_RETURN_IF_ERROR(charge_.Add(Resource::kBufferBytes, more));
  output_bytes_ += more;
  storage.resize(bytes);
  output(index).data = reinterpret_cast<std::byte*>(storage.data());
  output(index).capacity = bytes;
  return absl::OkStatus();
}

bool InlineRun::Grow(size_t place, size_t bytes) {
  for (size_t index = 0; index < storage_.size(); ++index) {
    if (target().OutputPlace(index) != place) continue;
    growth_failure_ = Reserve(index, bytes);
    return growth_failure_.ok();
  }
  return false;  // State keeps its size.
}

absl::Status InlineRun::Run(const std::function<bool()>& abandoned,
                            std::vector<StepReport>* steps) {
  if (abandoned()) return absl::CancelledError("the request was cancelled");
  profile = steps;
  Launch(deadline_ == kNever ? 0 : std::max<int64_t>(deadline_ - SteadyNanoseconds(), 1));
  while (!completed_.Wait(SteadyNanoseconds() + kAbandonCheckNs)) {
    if (!abandoned()) continue;
    cancelled = true;
    StopIfCancelled();
  }
  return growth_failure_.ok() ? result_ : growth_failure_;
}

void InlineRun::OnResult(absl::Status status, const RunRecord& record) {
  record_ = record;
  result_ = std::move(status);
  completed_.Post();
}

std::string InlineRun::TakeOutput(size_t index) {
  storage_[index].resize(ByteSize(target().outputs()[index].type, output(index).shape));
  return std::move(storage_[index]);
}

}  // namespace nnmux
