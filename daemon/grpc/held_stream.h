// Calls that send a message now and then, and otherwise only stay open. They use gRPC's
// asynchronous API, so that an open one costs no thread and no polling.
#pragma once

#include <grpcpp/support/async_stream.h>

#include <functional>
#include <optional>

#include "daemon/grpc/entrance.h"

namespace nnmux {

// Every tag on the streams' completion queue points at one of these, which its one thread calls.
using QueueEvent = std::function<void(bool ok)>;

// One call, from before it arrives to its end, when it deletes itself. Only the queue's thread
// touches it once it awaits its call. `Io` is gRPC's ServerAsyncWriter or
// ServerAsyncReaderWriter.
template <typename Io, typename Answer>
class HeldStream {
 public:
  virtual ~HeldStream() = default;

 protected:
  explicit HeldStream(Entrance& entrance) : entrance_(entrance) {
    context_.AsyncNotifyWhenDone(&on_done_);
  }

  // Called when a call arrives: a new stream must wait for the next.
  virtual void AwaitNext() = 0;
  // An error ends the call.
  virtual absl::Status Begin(const absl::StatusOr<Peer>& peer) = 0;

  // If a message is still on its way, only the latest follows it.
  void Send(Answer answer) {
    if (done_) return;
    if (busy_) {
      queued_ = std::move(answer);
      return;
    }
    busy_ = true;
    io_.Write(answer, &on_step_);
  }

  // These three need nothing to be on its way.
  void Fail(const absl::Status& status) {
    if (done_) return;
    busy_ = true;
    io_.Finish(ToGrpc(status), &on_step_);
  }
  void SendLast(const Answer& answer) {
    if (done_) return;
    busy_ = true;
    io_.WriteAndFinish(answer, {}, grpc::Status::OK, &on_step_);
  }
  // Calls `then` once the question has come, or cannot.
  template <typename Question>
  void Receive(Question& question, std::function<void()> then) {
    if (done_) return;
    busy_ = true;
    then_ = std::move(then);
    io_.Read(&question, &on_step_);
  }

  // For the service's Request... method.
  grpc::ServerContext context_;
  Io io_{&context_};
  QueueEvent on_arrival_ = [this](bool ok) { OnArrival(ok); };

 private:
  void OnArrival(bool ok) {
    if (!ok) {
      delete this;
      return;
    }
    arrived_ = true;
    AwaitNext();
    // A call whose connection has closed may be taken for the next connection's, but its answer
    // reaches nobody and its end is already in the queue.
    const absl::StatusOr<Origin> origin = entrance_.Identify(context_);
    if (origin.ok() && origin->connection) {
      use_.emplace(origin->connection, TcpConnection::Use::kOpenStream);
    }
    const absl::Status status = origin.ok() ? Begin(origin->peer) : Begin(origin.status());
    if (!status.ok()) Fail(status);
    DeleteIfOver();
  }

  void OnStep() {
    busy_ = false;
    if (then_) std::exchange(then_, nullptr)();
    if (queued_ && !busy_) Send(*std::exchange(queued_, std::nullopt));
    DeleteIfOver();
  }

  void DeleteIfOver() {
    if (arrived_ && done_ && !busy_) delete this;
  }

  Entrance& entrance_;
  std::optional<TcpConnection::Use> use_;
  std::optional<Answer> queued_;
  std::function<void()> then_;
  bool arrived_ = false;
  bool busy_ = false;
  bool done_ = false;
  QueueEvent on_step_ = [this](bool) { OnStep(); };
  QueueEvent on_done_ = [this](bool) {
    done_ = true;
    DeleteIfOver();
  };
};

}  // namespace nnmux
