#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/lib/control.h"
#include "shm/channel.h"
#include "shm/ring.h"

namespace nnmux::client {

// True in a child of a process that had connected. It has none of its parent's threads, and shares
// its sockets, so it must touch nothing of the library's, not even to free it.
bool IsForkedChild();

// A session with the daemon, over all three channels. Thread-safe.
class Connection {
 public:
  // An empty address means the environment's, or the system's.
  static absl::StatusOr<std::shared_ptr<Connection>> Open(std::string address);
  ~Connection();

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

  // Requests on the fd channel.
  absl::StatusOr<Handle> SendFd(channel::Kind kind, int fd);
  absl::StatusOr<UniqueFd> OpenNotifier(Handle binding);
  absl::Status Cancel(Handle binding, uint32_t sequence);
  // Readies the ring's realtime queue, the first time that a binding needs it.
  absl::Status OpenRealtimeQueue(Handle binding);

  ring::Producer& ring() { return *ring_; }
  absl::StatusOr<uint16_t> TakeSlot();
  void ReturnSlot(uint16_t slot);

  // Whether the session is known to be over. HasHungUp() asks the kernel.
  bool lost() const { return lost_.load(std::memory_order_relaxed); }
  bool HasHungUp() const;
  // Notes that the session is over, and returns the error that says so.
  absl::Status MarkLost();

 private:
  Connection() = default;

  absl::Status Greet();
  Control& control();
  absl::StatusOr<std::vector<UniqueFd>> Exchange(const channel::Request& request,
                                                 std::span<const int> fds, channel::Reply& reply);
  absl::StatusOr<UniqueFd> AskForFd(channel::Kind kind, Handle binding);
  // Replaces an error that is only a symptom of the session's end.
  absl::Status Diagnose(const absl::Status& status);

  std::string address_;
  std::string token_;
  UniqueFd stream_;  // Until gRPC takes it.
  std::once_flag control_started_;
  std::unique_ptr<Control> control_;
  std::mutex channel_mutex_;
  UniqueFd channel_;
  std::unique_ptr<ring::Producer> ring_;
  std::mutex realtime_mutex_;
  std::mutex slot_mutex_;
  std::vector<uint16_t> free_slots_;
  std::atomic<bool> lost_ = false;
};

// Owns a handle in the daemon, and keeps the connection open.
class Remote {
 public:
  Remote(std::shared_ptr<Connection> connection, Handle handle)
      : connection_(std::move(connection)), handle_(handle) {}
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  ~Remote() { Release(); }

  void Release() {
    if (const Handle handle = std::exchange(handle_, 0)) {
      connection_->Call(&Control::Release, handle).IgnoreError();
    }
  }

  const std::shared_ptr<Connection>& connection() const { return connection_; }
  Handle handle() const { return handle_; }

 private:
  const std::shared_ptr<Connection> connection_;
  Handle handle_;
};

}  // namespace nnmux::client
