// Counts the TCP connections that gRPC serves, and cuts off those that stall or flood. gRPC owns
// their sockets, and shows a request to nobody until all of it has come, so this goes by what the
// kernel has received and by which calls have reached the daemon.
#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/core/tenant.h"
#include "daemon/local/lent_socket.h"

namespace nnmux {

// Thread-safe.
class TcpConnection {
 public:
  using Clock = std::chrono::steady_clock;

  // Something that goes on in a connection, for as long as this lives.
  class Use {
   public:
    enum Kind {
      kOpenStream,  // It only stays open.
      kWork,        // The daemon is working on a call, or reading its stream.
      kWait,        // A thread waits for the client to send or take a message.
    };

    Use(std::shared_ptr<TcpConnection> connection, Kind kind);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    const std::shared_ptr<TcpConnection> connection_;
    std::list<std::pair<Kind, Clock::time_point>>::iterator entry_;
  };

  explicit TcpConnection(int fd) : socket_(fd) {}

  // Counts the connection among those of the first tenant that makes a call on it.
  absl::Status ChargeTo(const std::shared_ptr<Tenant>& tenant);
  void HangUp() const { socket_.HangUp(); }

 private:
  friend class TcpConnections;

  bool Misbehaves(const RemoteConfig& limits, Clock::time_point now);

  const LentSocket socket_;
  const Clock::time_point opened_ = Clock::now();
  std::atomic<bool> is_stranger_ = true;
  std::mutex mutex_;
  std::shared_ptr<Tenant> tenant_;  // A tenant that had gone would come back with nothing charged.
  std::optional<Charge> charge_;
  std::list<std::pair<Use::Kind, Clock::time_point>> uses_;  // Each with its start.
  bool has_progressed_ = false;                              // Since the last sweep.
  Clock::time_point last_used_ = opened_;
  // What had been received at some time since when no request has been completed.
  uint64_t mark_bytes_ = 0;
  Clock::time_point mark_time_ = opened_;
};

// Thread-safe.
class TcpConnections {
 public:
  explicit TcpConnections(RemoteConfig limits) : limits_(std::move(limits)) {}

  // Whether there is room for a socket that has just been accepted. To make room, it hangs up on
  // the oldest connection that has shown no credentials.
  bool Admit(int fd);
  // By gRPC's name for a call's peer. Null if the connection has closed.
  std::shared_ptr<TcpConnection> Find(std::string_view peer) const;
  // By its socket.
  std::shared_ptr<TcpConnection> Find(int fd) const;
  // To be called every sweep_period(). Returns whether any connections are left.
  bool Sweep();
  std::chrono::milliseconds sweep_period() const;

 private:
  void ForgetClosed();
  std::shared_ptr<TcpConnection> At(const std::string& address) const;

  const RemoteConfig limits_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<TcpConnection>> by_address_;
};

}  // namespace nnmux
