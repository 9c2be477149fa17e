#include "client/lib/remote_stream.h"

namespace nnmux::client {
namespace {

// Nodes in a row that may fail one call, as in a rolling update.
constexpr int kMostSessions = 3;

// `call` takes a Control, the model and the stream's handle, and gives a StatusOr<Result>.
// `state` is null unless it changes that.
template <typename Result, typename Call>
absl::StatusOr<Result> OnModel(RemoteModel& model, RemoteStream* stream, StateClaim* state,
                               const Call& call) {
  Connection& connection = *model.connection();
  absl::StatusOr<Result> result;
  if (stream == nullptr && !model.balanced_name().empty()) {
    NNMUX_RETURN_IF_ERROR(connection.balancer().Call([&](Control& control) {
      result = call(control, ModelKey(model.balanced_name()), 0);
      return result.status();
    }));
    return result;
  }
  const bool may_repeat = connection.is_remote() && connection.reconnects() && state == nullptr;
  for (int attempt = 1;; ++attempt) {
    NNMUX_ASSIGN_OR_RETURN(const auto session, connection.Live());
    const auto in_session = [&]() -> absl::Status {
      NNMUX_ASSIGN_OR_RETURN(const Destination to, Destination::In(session, model, stream));
      if (state != nullptr) NNMUX_RETURN_IF_ERROR(state->Check(session->id()));
      return session->Call([&](Control& control) {
        result = call(control, to.model, to.stream);
        return result.status();
      });
    };
    const absl::Status status = in_session();
    if (status.ok()) return result;
    if (!may_repeat || session->takes_work() || attempt == kMostSessions) return status;
  }
}

}  // namespace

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

absl::StatusOr<nnmux_stream_stats> RemoteStream::Stats() {
  NNMUX_ASSIGN_OR_RETURN(nnmux_stream_stats stats, Call(&Control::GetStream));
  flights_.AddTo(stats);
  return stats;
}

absl::StatusOr<Handle> RemoteStream::Create(const std::shared_ptr<Session>& session) {
  NNMUX_ASSIGN_OR_RETURN(const Handle model, model_->In(session));
  return session->Call(&Control::OpenStream, model, spec_);
}

absl::StatusOr<Destination> Destination::Of(RemoteModel& model, RemoteStream* stream) {
  NNMUX_ASSIGN_OR_RETURN(auto session, model.connection()->Live());
  return In(std::move(session), model, stream);
}

absl::StatusOr<Destination> Destination::In(std::shared_ptr<Session> session, RemoteModel& model,
                                            RemoteStream* stream) {
  Destination to = {std::move(session)};
  NNMUX_ASSIGN_OR_RETURN(to.model, model.In(to.session));
  if (stream == nullptr) return to;
  NNMUX_ASSIGN_OR_RETURN(to.stream, stream->In(to.session));
  return to;
}

absl::StatusOr<Planned> PlanInline(RemoteModel& model, RemoteStream* stream,
                                   std::span<const TensorSpec> inputs) {
  return OnModel<Planned>(model, stream, nullptr,
                          [&](Control& control, const ModelKey& key, Handle in) {
                            return control.Plan(key, inputs, in);
                          });
}

absl::StatusOr<Answer> InferInline(RemoteModel& model, RemoteStream* stream, const Inputs& inputs,
                                   nnmux_priority priority, int64_t deadline_ns,
                                   Interruption* interruption) {
  return OnModel<Answer>(
      model, stream, stream != nullptr ? stream->state() : nullptr,
      [&](Control& control, const ModelKey& key, Handle in) {
        return control.Infer(key, inputs, {in, priority}, deadline_ns, interruption);
      });
}

absl::StatusOr<std::string> ExplainInline(RemoteModel& model, const Inputs& inputs, uint32_t runs) {
  return OnModel<std::string>(model, nullptr, nullptr,
                              [&](Control& control, const ModelKey& key, Handle) {
                                return control.Explain(key, inputs, runs);
                              });
}

}  // namespace nnmux::client
