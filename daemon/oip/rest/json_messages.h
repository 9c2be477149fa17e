// Between REST's bodies and the protocol's messages.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "daemon/oip/protocol.h"

namespace nnmux::oip {

// JSON, and then perhaps the data of tensors.
struct Body {
  std::string bytes;
  // The header Inference-Header-Content-Length. Without it, all is JSON.
  std::optional<size_t> json_size;
};

// It takes hostile text. Memory that grows with it is added to `charge`.
absl::Status ReadInferRequest(Core& core, const Body& body, Charge& charge,
                              inference::ModelInferRequest& request);
// An empty text stands for "{}".
absl::Status ReadRequest(std::string_view json, inference::RepositoryIndexRequest& request);

// Each output is JSON or binary, as `request` asks.
absl::StatusOr<Body> WriteInferResponse(Core& core, const inference::ModelInferRequest& request,
                                        const inference::ModelInferResponse& response,
                                        Charge& charge);

// For a message with no tensors. Unlike protobuf's own, this writes 64-bit integers as numbers.
std::string ToJson(const google::protobuf::Message& message);
std::string ToJson(const inference::RepositoryIndexResponse& response);
std::string ToJson(const absl::Status& error);

}  // namespace nnmux::oip
