#include "daemon/oip/rest/timed_socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "daemon/remote/certificates.h"

namespace nnmux::oip {
namespace {

int AsInt(size_t size) { return static_cast<int>(std::min<size_t>(size, INT_MAX)); }

}  // namespace

void TimedSocket::FreeTls::operator()(SSL* tls) const { SSL_free(tls); }

bool TimedSocket::Await(int16_t events) const {
  pollfd watched = {fd_, events, 0};
  const int64_t left =
      std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
  return left > 0 && TEMP_FAILURE_RETRY(poll(&watched, 1, AsInt(left))) > 0;
}

bool TimedSocket::AwaitRetry(ssize_t result, int16_t events) const {
  if (!tls_) return result < 0 && (errno == EAGAIN || errno == EINTR) && Await(events);
  const int cause = SSL_get_error(tls_.get(), static_cast<int>(result));
  ERR_clear_error();
  if (cause == SSL_ERROR_WANT_READ) return Await(POLLIN);
  return cause == SSL_ERROR_WANT_WRITE && Await(POLLOUT);
}

bool TimedSocket::StartTls(SSL_CTX* context) {
  tls_.reset(SSL_new(context));
  if (!tls_ || SSL_set_fd(tls_.get(), fd_) != 1) return false;
  // So that OpenSSL comes back after each record, and the deadline is looked at.
  SSL_clear_mode(tls_.get(), SSL_MODE_AUTO_RETRY);
  while (true) {
    const int result = SSL_accept(tls_.get());
    if (result == 1) return true;
    if (!AwaitRetry(result, POLLIN)) return false;
  }
}

std::vector<std::string> TimedSocket::CertificateNames() const {
  return NamesOf(tls_ ? SSL_get0_peer_certificate(tls_.get()) : nullptr);
}

ssize_t TimedSocket::Receive(std::span<char> space) {
  while (Clock::now() < deadline_) {
    const ssize_t count = tls_ ? SSL_read(tls_.get(), space.data(), AsInt(space.size()))
                               : recv(fd_, space.data(), space.size(), 0);
    if (count > 0 || !AwaitRetry(count, POLLIN)) return count;
  }
  return -1;
}

bool TimedSocket::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = tls_ ? SSL_write(tls_.get(), bytes.data(), AsInt(bytes.size()))
                               : send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count > 0) {
      bytes.remove_prefix(count);
    } else if (!AwaitRetry(count, POLLOUT)) {
      return false;
    }
  }
  return true;
}

bool TimedSocket::HasGone() const {
  pollfd watched = {fd_, POLLRDHUP, 0};
  return poll(&watched, 1, 0) > 0;
}

void TimedSocket::Finish() {
  if (tls_) SSL_shutdown(tls_.get());
  tls_.reset();
  shutdown(fd_, SHUT_WR);
  char ignored[16 << 10];
  while (Receive(ignored) > 0) {
  }
}

}  // namespace nnmux::oip
