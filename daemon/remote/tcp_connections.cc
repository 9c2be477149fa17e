#include "daemon/remote/tcp_connections.h"

#include <arpa/inet.h>
#include <linux/tcp.h>

#include <algorithm>

#include "absl/strings/str_replace.h"

namespace nnmux {
namespace {

// Connections that have shown no credentials. Each costs about 100 KiB.
constexpr int kMostStrangers = 256;
// More than a handshake, pings and health checks amount to in one request_timeout.
constexpr uint64_t kChatterBytes = 256 << 10;

uint64_t BytesReceived(int fd) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_bytes_received;
}

// The client's "IP:PORT", with no brackets, and IPv4 never in IPv6's form. Empty if it has gone.
std::string AddressOf(int fd) {
  sockaddr_in6 six = {};
  socklen_t size = sizeof six;
  if (getpeername(fd, reinterpret_cast<sockaddr*>(&six), &size) != 0) return "";
  char text[INET6_ADDRSTRLEN] = "";
  if (six.sin6_family == AF_INET) {
    sockaddr_in four = {};
    std::memcpy(&four, &six, sizeof four);
    inet_ntop(AF_INET, &four.sin_addr, text, sizeof text);
  } else if (IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
    inet_ntop(AF_INET, &six.sin6_addr.s6_addr[12], text, sizeof text);
  } else {
    inet_ntop(AF_INET6, &six.sin6_addr, text, sizeof text);
  }
  return Cat(text, ":", ntohs(six.sin6_port));  // Both forms have the port in the same place.
}

// The same, from "ipv4:10.0.0.1:5" or "ipv6:%5Bfe80::1%252%5D:5".
std::string AddressIn(std::string_view peer) {
  const std::string_view address = peer.substr(peer.find(':') + 1);
  if (peer.starts_with("ipv4:")) return std::string(address);
  const std::string plain = absl::StrReplaceAll(ForAbseil(address), {{"%5B", ""}, {"[", ""}});
  return Cat(plain.substr(0, plain.find_first_of("%]")), ":", plain.substr(plain.rfind(':') + 1));
}

}  // namespace

TcpConnection::Use::Use(std::shared_ptr<TcpConnection> connection, Kind kind)
    : connection_(std::move(connection)) {
  const std::lock_guard lock(connection_->mutex_);
  entry_ = connection_->uses_.emplace(connection_->uses_.end(), kind, Clock::now());
}

TcpConnection::Use::~Use() {
  const std::lock_guard lock(connection_->mutex_);
  connection_->uses_.erase(entry_);
  connection_->has_progressed_ = true;
}

absl::Status TcpConnection::ChargeTo(const std::shared_ptr<Tenant>& tenant) {
  if (!is_stranger_) return absl::OkStatus();
  Charge charge(tenant->limits);
  const std::lock_guard lock(mutex_);
  if (!is_stranger_) return absl::OkStatus();
  NNMUX_RETURN_IF_ERROR(charge.Add(Resource::kConnections));
  tenant_ = tenant;
  charge_ = std::move(charge);
  is_stranger_ = false;
  return absl::OkStatus();
}

bool TcpConnection::Misbehaves(const RemoteConfig& limits, Clock::time_point now) {
  const uint64_t received = BytesReceived(socket_.fd());
  const std::lock_guard lock(mutex_);
  bool progresses = std::exchange(has_progressed_, false);
  if (progresses || !uses_.empty()) last_used_ = now;
  for (const auto& [kind, start] : uses_) {
    if (kind == Use::kWait && now - start > limits.request_timeout) return true;
    progresses |= kind == Use::kWork;
  }
  // gRPC asks an idle client to leave within about one timeout. One that is still here has begun a
  // request, which has had at least another.
  if (now - last_used_ > 2 * limits.request_timeout) return true;

  const uint64_t pending = progresses ? 0 : received - std::min(received, mark_bytes_);
  // Several requests may be on their way at once.
  if (pending > 4 * limits.message_size + kChatterBytes) return true;
  const bool is_due = now - mark_time_ > limits.request_timeout;
  if (pending > kChatterBytes) return is_due;
  mark_time_ = now;
  // Chatter is forgotten as it comes, and a request that outruns it starts the clock.
  mark_bytes_ = progresses ? received : std::min(received, mark_bytes_ + 1024);
  return false;
}

void TcpConnections::ForgetClosed() {
  std::erase_if(by_address_, [](const auto& entry) { return !entry.second->socket_.is_open(); });
}

bool TcpConnections::Admit(int fd) {
  const std::string address = AddressOf(fd);
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  if (address.empty() || by_address_.contains(address)) return false;
  int strangers = 0;
  auto oldest = by_address_.end();
  for (auto entry = by_address_.begin(); entry != by_address_.end(); ++entry) {
    if (!entry->second->is_stranger_) continue;
    if (strangers++ == 0 || entry->second->opened_ < oldest->second->opened_) oldest = entry;
  }
  if (strangers >= kMostStrangers || std::ssize(by_address_) >= limits_.connections) {
    if (strangers == 0) return false;
    oldest->second->HangUp();
    by_address_.erase(oldest);
  }
  by_address_[address] = std::make_shared<TcpConnection>(fd);
  return true;
}

std::shared_ptr<TcpConnection> TcpConnections::Find(std::string_view peer) const {
  return At(AddressIn(peer));
}

std::shared_ptr<TcpConnection> TcpConnections::Find(int fd) const { return At(AddressOf(fd)); }

std::shared_ptr<TcpConnection> TcpConnections::At(const std::string& address) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? nullptr : found->second;
}

bool TcpConnections::Sweep() {
  const auto now = TcpConnection::Clock::now();
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  for (const auto& [address, connection] : by_address_) {
    if (connection->Misbehaves(limits_, now)) connection->HangUp();
  }
  return !by_address_.empty();
}

std::chrono::milliseconds TcpConnections::sweep_period() const {
  return std::min<std::chrono::milliseconds>(limits_.request_timeout / 4, std::chrono::seconds(1));
}

}  // namespace nnmux
