#include "backends/cpu/loop_state.h"

#include <algorithm>
#include <cstring>

namespace nnmux {
namespace {

// The trip count and the condition come before the carried values among the inputs.
constexpr size_t kFirstCarried = 2;

template <typename T>
absl::Status ReadScalar(std::string_view what, const TensorView& tensor, T& value) {
  if (ElementCount(tensor.shape) != 1) {
    return Invalid("the ", what, " has shape ", ToString(tensor.shape), ", expected one element");
  }
  std::memcpy(&value, tensor.data, sizeof value);
  return absl::OkStatus();
}

}  // namespace

absl::Status LoopState::OwnedTensor::Reserve(size_t kept) {
  NNMUX_RETURN_IF_ERROR(CheckShape(type, shape));
  const size_t needed = ByteSize(type, shape);
  if (needed <= memory.size()) return absl::OkStatus();
  NNMUX_ASSIGN_OR_RETURN(AlignedBytes larger, AlignedBytes::Allocate(std::max(needed, 2 * kept)));
  std::copy_n(memory.data(), kept, larger.data());
  memory = std::move(larger);
  return absl::OkStatus();
}

absl::Status LoopState::Begin(const Stage::Loop& loop, std::span<const TensorView> inputs) {
  loop_ = &loop;
  iteration_ = 0;
  NNMUX_RETURN_IF_ERROR(ReadScalar("trip count", inputs[0], trip_count_));
  NNMUX_RETURN_IF_ERROR(ReadScalar("condition", inputs[1], condition_));
  body_inputs_.assign(inputs.begin(), inputs.end());
  body_inputs_[0] = {ElementType::kInt64, {}, reinterpret_cast<const std::byte*>(&iteration_)};
  body_inputs_[1] = {ElementType::kBool, {}, reinterpret_cast<const std::byte*>(&condition_)};

  const auto scanned = std::span(loop.body.graph->outputs()).subspan(1 + loop.carried);
  scans_.resize(scanned.size());
  for (size_t index = 0; index < scans_.size(); ++index) {
    scans_[index].type = scanned[index]->type;
    scans_[index].shape.assign(1, 0);
  }
  return Carry(inputs.subspan(kFirstCarried, loop.carried));
}

absl::Status LoopState::EndIteration(std::span<const TensorView> body_outputs) {
  for (size_t index = 0; index < scans_.size(); ++index) {
    NNMUX_RETURN_IF_ERROR(Stack(body_outputs[1 + loop_->carried + index], scans_[index]));
  }
  uint8_t condition = 0;
  NNMUX_RETURN_IF_ERROR(ReadScalar("body's condition", body_outputs[0], condition));
  NNMUX_RETURN_IF_ERROR(Carry(body_outputs.subspan(1, loop_->carried)));
  condition_ = condition != 0 ? 1 : 0;
  ++iteration_;
  return absl::OkStatus();
}

absl::Status LoopState::Carry(std::span<const TensorView> values) {
  next_carried_.resize(values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    const TensorView& value = values[index];
    OwnedTensor& copy = next_carried_[index];
    copy.type = value.type;
    copy.shape.assign(value.shape.begin(), value.shape.end());
    NNMUX_RETURN_IF_ERROR(copy.Reserve(0));
    std::copy_n(value.data, value.byte_size(), copy.memory.data());
  }
  carried_.swap(next_carried_);
  for (size_t index = 0; index < carried_.size(); ++index) {
    body_inputs_[kFirstCarried + index] = carried_[index].view();
  }
  return absl::OkStatus();
}

absl::Status LoopState::Stack(const TensorView& slice, OwnedTensor& stack) const {
  if (!HasIterated()) stack.shape.insert(stack.shape.end(), slice.shape.begin(), slice.shape.end());
  const auto expected = std::span(stack.shape).subspan(1);
  if (!std::equal(expected.begin(), expected.end(), slice.shape.begin(), slice.shape.end())) {
    return Invalid("a scan output has shape ", ToString(slice.shape), " in iteration ", iteration_,
                   ", expected ", ToString(expected));
  }
  const size_t kept = ByteSize(stack.type, stack.shape);
  ++stack.shape[0];
  NNMUX_RETURN_IF_ERROR(stack.Reserve(kept));
  std::copy_n(slice.data, slice.byte_size(), stack.memory.data() + kept);
  return absl::OkStatus();
}

void LoopState::SetEmptyScanShapes(std::span<const std::optional<Shape>> body_shapes) {
  for (size_t index = 0; index < scans_.size(); ++index) {
    const std::optional<Shape>& slice = body_shapes[1 + loop_->carried + index];
    if (!slice || slice->size() >= kMaxRank) continue;
    scans_[index].shape.insert(scans_[index].shape.end(), slice->begin(), slice->end());
  }
}

void LoopState::AppendOutputs(std::vector<TensorView>& outputs) const {
  for (size_t index = 0; index < loop_->output_count; ++index) {
    const size_t carried = loop_->carried;
    outputs.push_back(index < carried ? carried_[index].view() : scans_[index - carried].view());
  }
}

size_t LoopState::used_bytes() const {
  size_t bytes = 0;
  for (const OwnedTensor& tensor : carried_) bytes += 2 * tensor.view().byte_size();
  for (const OwnedTensor& tensor : scans_) bytes += tensor.view().byte_size();
  return bytes;
}

size_t LoopState::reserved_bytes() const {
  size_t bytes = 0;
  for (const auto* tensors : {&carried_, &next_carried_, &scans_}) {
    for (const OwnedTensor& tensor : *tensors) bytes += tensor.memory.size();
  }
  return bytes;
}

}  // namespace nnmux
