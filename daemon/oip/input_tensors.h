#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/core/arguments.h"
#include "daemon/core/quota.h"
#include "inference/inference.pb.h"

namespace nnmux {
class Core;
}

namespace nnmux::oip {

// A request's inputs as InlineRun takes them, which checks them. They point into the request.
struct InputTensors {
  // Their memory is added to `charge`.
  static absl::StatusOr<InputTensors> Of(Core& core, const inference::ModelInferRequest& request,
                                         Charge& charge);

  std::vector<Argument> arguments;
  std::vector<std::string_view> data;
  std::vector<std::string> narrowed;  // The typed contents that the message holds in wider types.
};

}  // namespace nnmux::oip
