#include "backends/worker/program/daemon_link.h"

#include <poll.h>

#include <cstdio>

namespace nnmux::worker {
namespace {

template <typename T>
T ValueOrExit(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  std::fputs(Cat("the control channel: ", result.status().message(), "\n").c_str(), stderr);
  _exit(1);
}

void Await(int16_t event) {
  pollfd channel = {kControlFd, event};
  poll(&channel, 1, -1);
}

}  // namespace

void DaemonLink::Send(const Packet& packet) {
  while (!ValueOrExit(TrySend(kControlFd, packet))) Await(POLLOUT);
}

Packet DaemonLink::Receive() {
  while (true) {
    Await(POLLIN);
    std::optional<Packet> packet = ValueOrExit(TryReceive(kControlFd));
    if (!packet) continue;
    if (packet->message.kind != Kind::kReply) return *std::move(packet);
    const std::lock_guard lock(mutex_);
    replies_[packet->message.call] = std::move(packet->fd);
    replied_.notify_all();
  }
}

UniqueFd DaemonLink::Call(Message message, std::string_view payload) {
  if (payload.size() > kLargestCachePayload) return {};
  absl::StatusOr<UniqueFd> fd = MakePayload(payload);
  if (!fd.ok()) return {};
  std::unique_lock lock(mutex_);
  message.call = ++calls_;
  lock.unlock();
  Send({message, *std::move(fd)});
  lock.lock();
  replied_.wait(lock, [&] { return replies_.contains(message.call); });
  return std::move(replies_.extract(message.call).mapped());
}

std::optional<std::string> DaemonLink::Get(std::string_view key) {
  const absl::StatusOr<Mapping> entry =
      MapPayload(Call({.kind = Kind::kCacheGet}, key), kLargestCachePayload);
  if (!entry.ok()) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(entry->bytes().data()), entry->bytes().size());
}

void DaemonLink::Put(std::string_view key, std::string_view entry) {
  Call({.kind = Kind::kCachePut, .value = key.size()}, Cat(key, entry));
}

}  // namespace nnmux::worker
