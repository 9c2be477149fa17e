// Between the plain types of control.h and the messages of nnmux.v1.
#pragma once

#include <algorithm>

#include "client/lib/control.h"
#include "nnmux/v1/nnmux.pb.h"
#include "proto/protocol.h"

namespace nnmux::client {

void Fill(const ModelKey& model, v1::ModelReference& reference);
void Fill(const TensorSpec& spec, v1::Tensor& tensor);
void Fill(std::span<const RegionSpec> specs,
          google::protobuf::RepeatedPtrField<v1::Region>& regions);

template <typename Request>
void Fill(Route route, Request& request) {
  request.set_stream(route.stream);
  request.set_priority(static_cast<v1::Priority>(route.priority));
}

template <typename Request>
absl::Status FillInline(const ModelKey& model, const Inputs& inputs, Request& request) {
  Fill(model, *request.mutable_model());
  for (const TensorSpec& spec : inputs.specs) Fill(spec, *request.add_inputs());
  // Each tensor's data adds a tag and a length, and lengthens the tensor's own length.
  constexpr size_t kFraming = 10;
  size_t bytes = request.ByteSizeLong();
  for (size_t index = 0; index < inputs.data.size(); ++index) {
    const std::span<const std::byte> data = inputs.data[index];
    bytes += std::min<size_t>(data.size(), kMaxMessageBytes) + kFraming;
    if (bytes > kMaxMessageBytes) {
      return OverLimit("inline inputs may total only ", kMaxMessageBytes,
                       " bytes, names and shapes included; use shared memory");
    }
    request.mutable_inputs(static_cast<int>(index))->set_data(data.data(), data.size());
  }
  return absl::OkStatus();
}

std::vector<PlannedOutput> ToOutputs(
    const google::protobuf::RepeatedPtrField<v1::PlannedOutput>& messages);
std::vector<FrameMapping> ToMappings(
    const google::protobuf::RepeatedPtrField<v1::FrameMapping>& messages);
Loaded ToLoaded(const v1::ModelDescription& message);
// Moves the outputs' data out of `response`, and refuses one that has not the size of its shape.
absl::StatusOr<Answer> TakeAnswer(v1::InferResponse& response);

}  // namespace nnmux::client
