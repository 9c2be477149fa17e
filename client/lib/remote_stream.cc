#include "client/lib/remote_stream.h"

namespace nnmux::client {

absl::StatusOr<std::shared_ptr<RemoteStream>> RemoteStream::Open(std::shared_ptr<RemoteModel> model,
                                                                 StreamSpec spec,
                                                                 const char* reset) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, model->connection()->Live());
  std::shared_ptr<RemoteStream> stream(new RemoteStream(std::move(model), std::move(spec), reset));
  NNMUX_RETURN_IF_ERROR(stream->In(session).status());
  return stream;
}

absl::Status RemoteStream::Reset() {
  NNMUX_ASSIGN_OR_RETURN(const Destination to, Destination::Of(*model_, this));
  NNMUX_RETURN_IF_ERROR(to.session->Call(&Control::ResetStream, to.stream));
  state_.Renew(to.session->id());
  return absl::OkStatus();
}

absl::StatusOr<Handle> RemoteStream::Create(const std::shared_ptr<Session>& session) {
  NNMUX_ASSIGN_OR_RETURN(const Handle model, model_->In(session));
  return session->Call(&Control::OpenStream, model, spec_);
}

absl::StatusOr<Destination> Destination::Of(RemoteModel& model, RemoteStream* stream) {
  Destination to;
  NNMUX_ASSIGN_OR_RETURN(to.session, model.connection()->Live());
  NNMUX_ASSIGN_OR_RETURN(to.model, model.In(to.session));
  if (stream == nullptr) return to;
  NNMUX_ASSIGN_OR_RETURN(to.stream, stream->In(to.session));
  return to;
}

}  // namespace nnmux::client
