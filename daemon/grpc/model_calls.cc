#include "daemon/grpc/calls.h"

namespace nnmux::calls {

absl::Status ManageModels(Core& /*core*/, const Caller& /*caller*/,
                          const v1::ManageModelsRequest& /*request*/, v1::Report& /*response*/) {
  return Unsupported("models cannot be managed");
}

}  // namespace nnmux::calls
