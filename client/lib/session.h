#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>

#include "client/lib/control.h"
#include "shm/channel.h"
#include "shm/ring.h"

namespace nnmux::client {

using Clock = std::chrono::steady_clock;

// The pause between attempts to reconnect doubles from the first, which is about how long the
// daemon takes to start, to the second, at which a waiting client costs nothing to speak of.
inline constexpr Clock::duration kFirstPause = std::chrono::milliseconds(10);
inline constexpr Clock::duration kLongestPause = std::chrono::milliseconds(200);

// Waits for one of poll()'s `events` on `fd`, or a hang-up. False if `deadline` comes first.
bool AwaitFd(int fd, int16_t events, Clock::time_point deadline);

// One session with one daemon, over all three channels or, if it is remote, over gRPC alone.
// Handles are valid only in the session that gave them. Thread-safe.
class Session {
 public:
  // What came back on the fd channel.
  struct Response {
    channel::Reply reply;
    UniqueFd fd;
  };

  // Reads the answer to the Hello that was sent on `stream`. `address` is for messages.
  static absl::StatusOr<std::shared_ptr<Session>> Accept(UniqueFd stream, std::string address);
  // The result has no fd channel and no ring.
  static absl::StatusOr<std::shared_ptr<Session>> Dial(const Endpoint& endpoint,
                                                       Clock::time_point deadline);
  ~Session() { HangUp(); }

  // Above 0, and higher for each later session.
  uint64_t id() const { return id_; }

  // Calls a method of Control. The first call starts gRPC.
  template <typename Result, typename... Parameters, typename... Arguments>
  Result Call(Result (Control::*method)(Parameters...), const Arguments&... arguments) {
    if (lost_) return MarkLost();
    Result result = (control().*method)(arguments...);
    if (result.ok()) return result;
    if constexpr (std::is_same_v<Result, absl::Status>) {
      return Diagnose(result);
    } else {
      return Diagnose(result.status());
    }
  }

  absl::Status Call(const std::function<absl::Status(Control&)>& call);

  // Requests on the fd channel. `fd` goes with the request, unless it is negative.
  absl::StatusOr<Response> Exchange(const channel::Request& request, int fd = -1);
  absl::StatusOr<Handle> SendFd(channel::Kind kind, int fd);
  absl::StatusOr<UniqueFd> AskForFd(const channel::Request& request);
  // Readies the ring's realtime queue, the first time that a binding needs it.
  absl::Status OpenRealtimeQueue(Handle binding);

  ring::Producer& ring() { return *ring_; }

  // False once the session is known to be over, or its daemon to be stopping. It asks nobody.
  bool takes_work() const {
    return !lost_.load(std::memory_order_relaxed) && !stopping_.load(std::memory_order_relaxed);
  }
  // These two ask the kernel. For a remote session, neither waits.
  bool HasHungUp() const { return AwaitHangUp({}); }
  bool AwaitHangUp(Clock::time_point deadline) const;
  // Whether the daemon ended the session on purpose, and for another reason than its own end.
  bool WasDismissed() const;
  // Ends the session, though a forked child or an idle binding may keep the socket open.
  void HangUp();

  // Notes that the session is over, and returns the error that says so.
  absl::Status MarkLost();
  // Whether MarkLost() has been called.
  bool lost() const { return lost_; }
  // Replaces an error that is only a symptom of the session's end.
  absl::Status Diagnose(const absl::Status& status);

 private:
  explicit Session(std::string address);

  Control& control();
  bool is_remote() const { return ring_ == nullptr; }
  std::string Farewell() const { return is_remote() ? "" : ring_->Farewell(); }

  const uint64_t id_;
  const std::string address_;
  std::string token_;
  UniqueFd stream_;  // Until gRPC takes it.
  std::once_flag control_started_;
  std::unique_ptr<Control> control_;
  std::mutex channel_mutex_;
  UniqueFd channel_;
  std::unique_ptr<ring::Producer> ring_;
  std::mutex realtime_mutex_;
  std::atomic<bool> lost_ = false;
  std::atomic<bool> stopping_ = false;
};

}  // namespace nnmux::client
