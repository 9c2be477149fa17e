#include "daemon/core/inline_call.h"

#include "daemon/core/core.h"
#include "daemon/core/served_name.h"
#include "exec/spinner.h"
#include "proto/protocol.h"

namespace nnmux {
namespace {

// Room in a response for names and shapes.
constexpr size_t kInlineOutputLimit = kMaxMessageBytes - (1 << 20);
// Messages smaller than this leave too little on the heap to be worth a trim.
constexpr size_t kLargeMessage = size_t{256} << 10;

}  // namespace

absl::StatusOr<std::shared_ptr<NamedModel>> FindNamedModel(Core& core, const Peer& peer,
                                                           const std::string& name) {
  const std::string served = ServedName(name);
  if (!peer.SeesModel(served)) return NamedModels::Unknown(served);
  return core.named_models.Find(served);
}

int64_t DeadlineOf(std::chrono::system_clock::time_point call, int64_t relative_ns) {
  const std::chrono::nanoseconds left = call - std::chrono::system_clock::now();
  const int64_t within = std::min<int64_t>(left.count(), relative_ns > 0 ? relative_ns : kNever);
  // gRPC says that there is none by a time that is centuries away.
  return within > kNever / 4 ? kNever : SteadyNanoseconds() + within;
}

absl::Status ChargeForMessage(Core& core, Charge& charge, size_t bytes) {
  if (bytes > kLargeMessage) core.reaper.TrimSoon();
  return charge.Add(Resource::kBufferBytes, bytes);
}

absl::StatusOr<std::unique_ptr<InlineRun>> PrepareInline(Core& core, const Requester& requester,
                                                         Target target, Charge charge,
                                                         std::span<const Argument> arguments,
                                                         std::span<const std::string_view> data,
                                                         int64_t deadline) {
  auto run = std::make_unique<InlineRun>(core, requester, std::move(target), std::move(charge),
                                         kInlineOutputLimit);
  NNMUX_RETURN_IF_ERROR(run->Prepare(arguments, data));
  run->set_deadline(deadline);
  return run;
}

std::string TakeOutput(Core& core, InlineRun& run, size_t index) {
  std::string data = run.TakeOutput(index);
  if (data.size() > kLargeMessage) core.reaper.TrimSoon();
  return data;
}

}  // namespace nnmux
