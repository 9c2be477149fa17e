#pragma once

#include <memory>

#include "client/lib/flight.h"
#include "client/lib/remote_model.h"
#include "client/lib/state_claim.h"

namespace nnmux::client {

// A stream in the daemon.
class RemoteStream final : public Remote {
 public:
  // `reset` is as for StateClaim.
  static absl::StatusOr<std::shared_ptr<RemoteStream>> Open(std::shared_ptr<RemoteModel> model,
                                                            StreamSpec spec, const char* reset);

  // Null if the stream has no state to lose.
  StateClaim* state() { return model_->stateful() || !spec_.feedback.empty() ? &state_ : nullptr; }
  absl::Status Reset();
  absl::StatusOr<nnmux_stream_stats> Stats();
  // For the runs of an InlineBinding.
  absl::StatusOr<std::vector<std::shared_ptr<Flight>>> Join(std::shared_ptr<Flight> flight) {
    return flights_.Join(std::move(flight), spec_);
  }

 private:
  RemoteStream(std::shared_ptr<RemoteModel> model, StreamSpec spec, const char* reset)
      : Remote(model->connection(), "stream"),
        model_(std::move(model)),
        spec_(std::move(spec)),
        state_(reset) {}

  absl::StatusOr<Handle> Create(const std::shared_ptr<Session>& session) override;

  const std::shared_ptr<RemoteModel> model_;
  const StreamSpec spec_;
  StateClaim state_;
  FlightQueue flights_;
};

// The handles that a call on a model needs, all of one session.
struct Destination {
  // `stream` may be null.
  static absl::StatusOr<Destination> Of(RemoteModel& model, RemoteStream* stream);
  static absl::StatusOr<Destination> In(std::shared_ptr<Session> session, RemoteModel& model,
                                        RemoteStream* stream);

  std::shared_ptr<Session> session;
  Handle model = 0;
  Handle stream = 0;
};

// Calls with no buffers. `stream` may be null. Where a remote node fails one that has no state to
// lose, another node takes it.
absl::StatusOr<Planned> PlanInline(RemoteModel& model, RemoteStream* stream,
                                   std::span<const TensorSpec> inputs);
absl::StatusOr<Answer> InferInline(RemoteModel& model, RemoteStream* stream, const Inputs& inputs,
                                   nnmux_priority priority, int64_t deadline_ns,
                                   Interruption* interruption = nullptr);
absl::StatusOr<std::string> ExplainInline(RemoteModel& model, const Inputs& inputs, uint32_t runs);

}  // namespace nnmux::client
