// Reads the parameters of a request or a tensor. Clients send keys that are meant for other
// servers, so unknown ones are no mistake.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/status.h"
#include "inference/inference.pb.h"

namespace nnmux::oip {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// Null if it is absent.
const inference::InferParameter* FindParameter(const Parameters& parameters, const char* key);

absl::StatusOr<bool> Flag(const Parameters& parameters, const char* key, bool otherwise = false);
// An integer of either sign's type, but not below 0. It is 0 if absent.
absl::StatusOr<uint64_t> Count(const Parameters& parameters, const char* key);

}  // namespace nnmux::oip
