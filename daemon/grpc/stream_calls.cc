// The calls on streams.
#include "daemon/core/stream.h"
#include "daemon/grpc/calls.h"

namespace nnmux::calls {
namespace {

void Describe(const Stream& stream, v1::StreamStats& message) {
  message.set_frames(stream.frames());
  message.set_dropped(stream.dropped());
  message.set_missed(stream.missed());
  message.set_reserved_ns(stream.reserved_ns());
}

}  // namespace

absl::Status OpenStream(Core& core, const Caller& caller, const v1::OpenStreamRequest& request,
                        v1::OpenStreamResponse& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  NNMUX_ASSIGN_OR_RETURN(const std::optional<Priority> priority, ToPriority(request.priority()));
  StreamArguments arguments = {priority.value_or(caller.peer().default_priority()),
                               request.period_ns(), request.newest_wins(), request.queue_limit()};
  NNMUX_RETURN_IF_ERROR(caller.peer().CheckPriority(arguments.priority));
  for (const v1::Feedback& feedback : request.feedback()) {
    arguments.feedback.push_back({feedback.output(), feedback.input(),
                                  std::span(feedback.shape().data(), feedback.shape_size())});
  }
  NNMUX_ASSIGN_OR_RETURN(const auto held, FindModel(core, caller, request.model()));
  Charge charge = session->NewCharge();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kBindings));
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<Stream> stream,
                         Stream::Create(core, ModelOf(held), arguments, std::move(charge)));
  core.stream_timer.Watch(stream);
  NNMUX_ASSIGN_OR_RETURN(const Handle handle, session->Add(std::move(stream)));
  response.set_stream(handle);
  return absl::OkStatus();
}

absl::Status GetStream(Core& /*core*/, const Caller& caller, const v1::StreamReference& request,
                       v1::StreamStats& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto stream, FindStream(caller, request.stream()));
  Describe(*stream, response);
  return absl::OkStatus();
}

absl::Status ResetStream(Core& /*core*/, const Caller& caller, const v1::StreamReference& request,
                         v1::StreamStats& response) {
  NNMUX_ASSIGN_OR_RETURN(const auto stream, FindStream(caller, request.stream()));
  stream->ResetState();
  Describe(*stream, response);
  return absl::OkStatus();
}

}  // namespace nnmux::calls
