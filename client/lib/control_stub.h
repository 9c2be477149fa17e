// The gRPC side of a Control: signing calls, reading their ends, and holding a session open.
#pragma once

#include <atomic>
#include <future>
#include <thread>

#include "absl/strings/cord.h"
#include "client/lib/control.h"
#include "nnmux/v1/nnmux.grpc.pb.h"
#include "proto/protocol.h"
#include "proto/remote.h"

namespace nnmux::client {

using Service = v1::Inference::Stub;

struct Control::Stub {
  explicit Stub(Line given) : line(std::move(given)), service(line.channel) {}

  void Sign(grpc::ClientContext& context) const {
    if (!token.empty()) context.AddMetadata(kSessionKey, token);
    if (!line.authorization.empty()) context.AddMetadata(kAuthorizationKey, line.authorization);
  }

  absl::Status ToStatus(const grpc::Status& ended, const grpc::ClientContext& context) const {
    absl::Status status(static_cast<absl::StatusCode>(ended.error_code()), ended.error_message());
    if (status.ok() || !line.is_remote) return status;
    status = {status.code(), Printable(ended.error_message())};
    if (context.GetServerTrailingMetadata().count(kNoRetryKey) != 0) {
      status.SetPayload(kNoRetryKey, absl::Cord());
    } else if (absl::IsCancelled(status) || absl::IsInternal(status) || absl::IsUnknown(status)) {
      // What becomes of a call whose connection or stream breaks, here or in a proxy.
      return absl::UnavailableError(status.message());
    }
    return status;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Service::*method)(grpc::ClientContext*,
                                                                const Request&, Response*),
                                const Request& request, Interruption* interruption = nullptr) {
    grpc::ClientContext context;
    Sign(context);
    Response response;
    if (interruption != nullptr) interruption->Arm([&] { context.TryCancel(); });
    const grpc::Status ended = (service.*method)(&context, request, &response);
    if (interruption != nullptr) {
      interruption->Arm(nullptr);
      if (!ended.ok() && interruption->requested())
        return absl::CancelledError("the run was cancelled");
    }
    NNMUX_RETURN_IF_ERROR(ToStatus(ended, context));
    return response;
  }

  const Line line;
  Service service;
  std::string token;
};

// The call that keeps a remote session open. Its thread learns of the session's end as it happens,
// and keeps gRPC answering the daemon's pings.
class Control::HeldSession {
 public:
  explicit HeldSession(Stub& stub) {
    stub.Sign(context_);
    thread_ = std::thread([this, &stub] { Hold(stub); });
  }
  ~HeldSession() {
    context_.TryCancel();
    thread_.join();
  }

  absl::StatusOr<std::string> AwaitToken(std::chrono::steady_clock::time_point deadline) {
    if (opened_.wait_until(deadline) == std::future_status::ready) return opened_.get();
    return absl::UnavailableError("no answer in time");
  }
  bool has_ended() const { return has_ended_; }

 private:
  void Hold(Stub& stub) {
    const auto call = stub.service.OpenSession(&context_, {});
    v1::OpenSessionResponse answer;
    const bool is_open = call->Read(&answer);
    if (is_open) token_.set_value(answer.token());
    while (call->Read(&answer)) {
    }
    has_ended_ = true;
    absl::Status status = stub.ToStatus(call->Finish(), context_);
    status.Update(absl::UnavailableError("what listens there is not nnmuxd"));
    if (!is_open) token_.set_value(status);
  }

  grpc::ClientContext context_;
  std::promise<absl::StatusOr<std::string>> token_;
  std::future<absl::StatusOr<std::string>> opened_ = token_.get_future();
  std::atomic<bool> has_ended_ = false;
  std::thread thread_;
};

}  // namespace nnmux::client
