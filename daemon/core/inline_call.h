// The steps that every front door takes for a call whose tensors travel inside its messages.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "daemon/core/inline_run.h"

namespace nnmux {

class NamedModel;

// A name that `peer` may not see is one that does not exist.
absl::StatusOr<std::shared_ptr<NamedModel>> FindNamedModel(Core& core, const Peer& peer,
                                                           const std::string& name);

// The earlier of a call's own deadline and, if that is above 0, `relative_ns` from now. It is on
// the steady clock, and may be kNever.
int64_t DeadlineOf(std::chrono::system_clock::time_point call, int64_t relative_ns);

// Adds `bytes` of a message to `charge`, and has the heap trimmed after a large one.
absl::Status ChargeForMessage(Core& core, Charge& charge, size_t bytes);

// A run that is ready to start. `charge` is for `data`, which must outlive it.
absl::StatusOr<std::unique_ptr<InlineRun>> PrepareInline(Core& core, const Requester& requester,
                                                         Target target, Charge charge,
                                                         std::span<const Argument> arguments,
                                                         std::span<const std::string_view> data,
                                                         int64_t deadline);

// InlineRun::TakeOutput(), which has the heap trimmed after a large one.
std::string TakeOutput(Core& core, InlineRun& run, size_t index);

}  // namespace nnmux
