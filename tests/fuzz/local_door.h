// The daemon's core and its fd channel in this process, with clients that the caller plays.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/core/target.h"
#include "daemon/local/local_client.h"

namespace nnmux::fuzz {

// It has one pool thread. The caller's thread stands in for the event loop's.
class LocalDoor {
 public:
  // Of each tenant.
  static constexpr uint64_t kMostBufferBytes = 1 << 20;

  LocalDoor();
  ~LocalDoor();

  Core& core() const { return *core_; }
  EventLoop& loop() const { return *loop_; }
  // A tenant that may use every class.
  const Peer& peer() const { return peer_; }
  const std::shared_ptr<const CompiledModel>& relu() const { return relu_; }
  std::shared_ptr<const CompiledModel> Load(const std::string& model) const;
  // Of a binding of another tenant's.
  Handle foreign_binding() const { return foreign_binding_; }

  // Serves what is ready, and does not wait.
  void Turn() const;
  // Once the clients have gone, checks that they have left nothing behind and hurt nobody.
  void RequireRecovery();

 private:
  Peer PeerOf(const std::string& tenant) const;

  const std::unique_ptr<Core> core_;
  const std::unique_ptr<EventLoop> loop_;
  const UniqueFd always_ready_;
  const EventLoop::Watch stopper_;
  Peer peer_;
  TenantWaiters waiters_;  // Spares each input the start of their threads.
  std::shared_ptr<const CompiledModel> relu_;
  std::unique_ptr<class Visitor> bystander_;
  Handle foreign_binding_ = 0;
  int64_t fds_ = 0;
};

// Both ends of one session. What a client would ask over gRPC is done directly.
class Visitor {
 public:
  // Each binding reads kInput, which starts the buffer, and has a region of its own after that.
  static constexpr float kInput[] = {-1, 2, 0, 4};
  static constexpr float kRelu[] = {0, 2, 0, 4};
  static constexpr size_t kRegionBytes = 64;
  static constexpr size_t kBufferBytes = 1024;

  // If the greeting is refused, it is not connected and good for nothing.
  Visitor(LocalDoor& door, const Peer& peer, const channel::Hello& hello = {});
  ~Visitor();

  bool is_connected() const { return daemons_end_ != nullptr; }
  Session& session() const { return *session_; }
  int channel_fd() const { return channel_.get(); }
  const Buffer& ring_memory() const { return *ring_memory_; }
  ring::Layout& layout() const {
    return *reinterpret_cast<ring::Layout*>(ring_memory_->bytes().data());
  }
  ring::Producer& ring() const { return *ring_; }
  Handle buffer_handle() const { return buffer_handle_; }
  std::span<std::byte> buffer() const { return buffer_->bytes(); }

  // The output goes to the start of the next region, the first being number 1.
  Handle Bind(Target target, size_t room = sizeof kRelu);
  bool HasRelu(size_t region) const;

  // Serves the channel until a reply comes, and returns its fd, if it has one. Nothing if the
  // session ends instead.
  std::optional<UniqueFd> AwaitReply(channel::Reply& reply);
  // For a request that must succeed.
  UniqueFd Open(channel::Kind kind, Handle binding);

 private:
  LocalDoor& door_;
  std::unique_ptr<LocalClient> daemons_end_;
  std::shared_ptr<Session> session_;
  UniqueFd channel_;
  std::unique_ptr<Buffer> ring_memory_;
  std::unique_ptr<ring::Producer> ring_;
  std::unique_ptr<Buffer> buffer_;
  Handle buffer_handle_ = 0;
  size_t regions_ = 0;
};

UniqueFd CopyOf(int fd);

}  // namespace nnmux::fuzz
