#include "daemon/core/inline_run.h"

namespace nnmux {
namespace {

// gRPC's blocking calls can only be asked whether they were cancelled.
constexpr std::chrono::milliseconds kAbandonCheck(20);

}  // namespace

absl::Status InlineRun::Prepare(std::span<const Argument> arguments,
                                std::span<const std::string_view> data) {
  NNMUX_ASSIGN_OR_RETURN(const CheckedInputs given, CheckedInputs::Of(model(), arguments));
  for (size_t index = 0; index < model().inputs.size(); ++index) {
    const Port& port = model().inputs[index];
    const std::string_view bytes = data[given.positions[index]];
    if (bytes.size() != given.bytes[index]) {
      return Invalid(PortLabel("input", port), " is ", DescribeNeed(port.type, given.shapes[index]),
                     ", but its data has ", bytes.size());
    }
    inputs.push_back(reinterpret_cast<const std::byte*>(bytes.data()));
  }
  NNMUX_ASSIGN_OR_RETURN(plan_, model().executable->Specialize(given.shapes));
  outputs.resize(model().outputs.size());
  storage_.resize(outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::optional<Shape>& shape = plan_->output_shapes()[index];
    NNMUX_RETURN_IF_ERROR(
        Reserve(index, shape ? ByteSize(model().outputs[index].type, *shape) : 0));
  }
  execution_ = plan_->NewExecution();
  return absl::OkStatus();
}

absl::Status InlineRun::Reserve(size_t output, size_t bytes) {
  std::string& storage = storage_[output];
  const size_t more = bytes - storage.size();
  if (more > output_limit_ - output_bytes_) {
    return OverLimit(PortLabel("output", model().outputs[output]), " needs ", bytes,
                     " bytes, but inline outputs may total only ", output_limit_,
                     "; use shared memory");
  }
  NNMUX_RETURN_IF_ERROR(charge_.Add(Resource::kBufferBytes, more));
  output_bytes_ += more;
  storage.resize(bytes);
  outputs[output].data = reinterpret_cast<std::byte*>(storage.data());
  outputs[output].capacity = bytes;
  return absl::OkStatus();
}

bool InlineRun::Grow(size_t output, size_t bytes) {
  growth_failure_ = Reserve(output, bytes);
  return growth_failure_.ok();
}

absl::Status InlineRun::Run(const std::function<bool()>& abandoned,
                            std::vector<StepReport>* steps) {
  if (abandoned()) return absl::CancelledError("the request was cancelled");
  profile = steps;
  result_.reset();
  Launch(*execution_);
  while (true) {
    std::unique_lock lock(mutex_);
    if (completed_.wait_for(lock, kAbandonCheck, [this] { return result_.has_value(); })) break;
    lock.unlock();
    if (abandoned()) Cancel();
  }
  return growth_failure_.ok() ? *result_ : growth_failure_;
}

void InlineRun::OnResult(absl::Status status, const RunRecord& record) {
  record_ = record;
  const std::lock_guard lock(mutex_);
  result_ = std::move(status);
  completed_.notify_one();
}

std::string InlineRun::TakeOutput(size_t index) {
  storage_[index].resize(ByteSize(model().outputs[index].type, outputs[index].shape));
  return std::move(storage_[index]);
}

}  // namespace nnmux
