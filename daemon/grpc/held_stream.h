// Calls that send a message now and then, and otherwise only stay open. They use gRPC's
// asynchronous API, so that an open one costs no thread and no polling.
#pragma once

#include <grpcpp/support/async_stream.h>

#include <functional>
#include <optional>

#include "daemon/grpc/caller.h"

namespace nnmux {

// Every tag on the streams' completion queue points at one of these, which its one thread calls.
using QueueEvent = std::function<void(bool ok)>;

// One call, from before it arrives to its end, when it deletes itself. Only the queue's thread
// touches it once Await() has been called.
template <typename Question, typename Answer>
class HeldStream {
 public:
  virtual ~HeldStream() = default;

  // Waits for a call. `request` is the service's Request... method.
  template <typename Service, typename Method>
  void Await(Service& service, Method request, grpc::ServerCompletionQueue& queue) {
    context_.AsyncNotifyWhenDone(&on_done_);
    (service.*request)(&context_, &question_, &writer_, &queue, &queue, &on_arrival_);
  }

 protected:
  // Called when a call arrives: a new stream must wait for the next.
  virtual void AwaitNext() = 0;
  virtual Tenants& tenants() const = 0;
  // An error ends the call.
  virtual absl::Status Begin(const Peer& peer, const Question& question) = 0;

  // If a message is still on its way, only the latest follows it.
  void Send(Answer answer) {
    if (done_) return;
    if (writing_) {
      queued_ = std::move(answer);
      return;
    }
    writing_ = true;
    writer_.Write(answer, &on_written_);
  }

 private:
  void OnArrival(bool ok) {
    if (!ok) {
      delete this;
      return;
    }
    arrived_ = true;
    AwaitNext();
    const absl::StatusOr<Peer> peer = PeerOf(tenants(), context_);
    // A call whose connection has closed may be taken for the next connection's, but its answer
    // reaches nobody and its end is already in the queue.
    const absl::Status status = peer.ok() ? Begin(*peer, question_) : peer.status();
    if (!status.ok() && !done_) {
      writing_ = true;
      writer_.Finish(ToGrpc(status), &on_written_);
    }
    DeleteIfOver();
  }

  void OnWritten() {
    writing_ = false;
    if (queued_) Send(*std::exchange(queued_, std::nullopt));
    DeleteIfOver();
  }

  void DeleteIfOver() {
    if (arrived_ && done_ && !writing_) delete this;
  }

  grpc::ServerContext context_;
  Question question_;
  grpc::ServerAsyncWriter<Answer> writer_{&context_};
  std::optional<Answer> queued_;
  bool arrived_ = false;
  bool writing_ = false;
  bool done_ = false;
  QueueEvent on_arrival_ = [this](bool ok) { OnArrival(ok); };
  QueueEvent on_written_ = [this](bool) { OnWritten(); };
  QueueEvent on_done_ = [this](bool) {
    done_ = true;
    DeleteIfOver();
  };
};

}  // namespace nnmux
