#include "daemon/grpc/calls.h"

#include "daemon/core/inline_call.h"
#include "daemon/core/stream.h"
#include "daemon/models/named_model.h"

namespace nnmux::calls {

absl::Status CheckNotAnonymous(const Peer& peer, std::string_view purpose) {
  if (!peer.is_anonymous()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      Cat("an anonymous client may use only the daemon's named models; to ", purpose,
          ", connect with a token or a client certificate"));
}

absl::StatusOr<std::shared_ptr<const HeldModel>> FindModel(Core& core, const Caller& caller,
                                                           const v1::ModelReference& reference) {
  if (reference.has_name()) {
    NNMUX_ASSIGN_OR_RETURN(const auto named, FindNamedModel(core, caller.peer(), reference.name()));
    NNMUX_ASSIGN_OR_RETURN(auto model, named->Get(caller.requester().cpu_time()));
    return std::make_shared<HeldModel>(HeldModel{caller.NewCharge(), std::move(model)});
  }
  if (!reference.has_handle()) return Invalid("model is not set; expected a handle or a name");
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  return session->Find<HeldModel>(reference.handle());
}

std::shared_ptr<const CompiledModel> ModelOf(const std::shared_ptr<const HeldModel>& held) {
  return {held, held->model.get()};
}

absl::StatusOr<std::shared_ptr<Stream>> FindStream(const Caller& caller, Handle handle) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  return session->Find<Stream>(handle);
}

// The schema's numbers are one above Priority's.
absl::StatusOr<std::optional<Priority>> ToPriority(v1::Priority number) {
  if (number == v1::PRIORITY_UNSPECIFIED) return std::nullopt;
  if (v1::Priority_IsValid(number)) return kPriorities[number - 1];
  return Invalid("the priority is ", number, ", expected 0 to ", kPriorities.size());
}

absl::Status Release(Core& core, const Caller& caller, const v1::ReleaseRequest& request,
                     v1::ReleaseResponse& /*response*/) {
  NNMUX_ASSIGN_OR_RETURN(const auto session, caller.session());
  NNMUX_RETURN_IF_ERROR(session->Release(request.handle()));
  // The client may ask for the same again at once, so its charge must have gone.
  core.reaper.Flush();
  core.reaper.TrimSoon();
  return absl::OkStatus();
}

}  // namespace nnmux::calls
