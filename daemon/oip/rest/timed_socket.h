#pragma once

#include <openssl/types.h>
#include <sys/types.h>

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nnmux::oip {

// A connection, with or without TLS, on which everything fails once a deadline has passed. One
// thread uses it. shutdown() on its socket ends any wait.
class TimedSocket {
 public:
  // `fd` is non-blocking, and must outlive this.
  explicit TimedSocket(int fd) : fd_(fd) {}

  // For all that follows, together.
  void AllowTime(std::chrono::milliseconds time) { deadline_ = Clock::now() + time; }

  bool StartTls(SSL_CTX* context);
  // Those of the certificate that the client has shown, if it has.
  std::vector<std::string> CertificateNames() const;

  // Some bytes; 0 at the end, and -1 for a failure.
  ssize_t Receive(std::span<char> space);
  bool Send(std::string_view bytes);
  // Whether the client has hung up. It does not wait.
  bool HasGone() const;
  // Says that nothing more will come, and throws away what the client sends until it agrees. A
  // socket that is closed with bytes unread is reset, which can cost the client its last answer.
  void Finish();

 private:
  using Clock = std::chrono::steady_clock;
  struct FreeTls {
    void operator()(SSL* tls) const;
  };

  bool Await(int16_t events) const;
  // Whether a call that returned `result` should be made again. It waits until then.
  bool AwaitRetry(ssize_t result, int16_t events) const;

  const int fd_;
  std::unique_ptr<SSL, FreeTls> tls_;
  Clock::time_point deadline_;
};

}  // namespace nnmux::oip
