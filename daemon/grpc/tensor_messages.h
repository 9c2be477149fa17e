// Between the protocol's tensors and frames and the daemon's.
#pragma once

#include <vector>

#include "daemon/core/conversions.h"
#include "nnmux/v1/nnmux.pb.h"

namespace nnmux::calls {

using FrameMappings = google::protobuf::RepeatedPtrField<v1::FrameMapping>;

// The results point into the messages. A tensor's region has no buffer, and the size of its data.
std::vector<LaidOutArgument> ToArguments(
    const google::protobuf::RepeatedPtrField<v1::Tensor>& tensors);
std::vector<LaidOutArgument> ToArguments(
    const google::protobuf::RepeatedPtrField<v1::Region>& regions);

void DescribeFrames(const DenseRequest& request, FrameMappings& mappings);

}  // namespace nnmux::calls
