#include "daemon/monitor/metrics_server.h"

#include <httplib.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <chrono>
#include <thread>
#include <vector>

#include "base/unique_fd.h"
#include "shm/addresses.h"

namespace nnmux {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Two scrapers and a person with curl, beside one that has stalled.
constexpr int kThreads = 4;
constexpr int kBacklog = 64;
// A scraper sends a few hundred bytes at once, and by default gives up after 10 s.
constexpr size_t kLongestRequest = 4096;
constexpr auto kTimeToAsk = 2s;
constexpr auto kTimeToFinish = 10s;
// After accept() has failed for want of fds or memory.
constexpr auto kAcceptPause = 100ms;

// Whether `fd` became ready before the deadline, and before `stop` was written to.
bool Await(int fd, int16_t events, int stop, Clock::time_point deadline) {
  pollfd watched[] = {{fd, events, 0}, {stop, POLLIN, 0}};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  const int timeout = deadline == Clock::time_point::max() ? -1 : static_cast<int>(left.count());
  return left > 0ms && TEMP_FAILURE_RETRY(poll(watched, 2, timeout)) > 0 && watched[1].revents == 0;
}

// The library's own time-outs start anew with each byte, and it does not limit a request's size.
class BoundedStream final : public httplib::Stream {
 public:
  BoundedStream(int fd, int stop) : fd_(fd), stop_(stop) {}

  bool is_readable() const override { return Await(fd_, POLLIN, stop_, opened_ + kTimeToAsk); }
  bool is_writable() const override { return Await(fd_, POLLOUT, stop_, opened_ + kTimeToFinish); }
  ssize_t read(char* data, size_t size) override {
    if (allowance_ == 0 || !is_readable()) return -1;
    const ssize_t count = recv(fd_, data, std::min(size, allowance_), 0);
    if (count > 0) allowance_ -= count;
    return count;
  }
  ssize_t write(const char* data, size_t size) override {
    for (size_t sent = 0; sent < size;) {
      const ssize_t count = is_writable() ? send(fd_, data + sent, size - sent, MSG_NOSIGNAL) : -1;
      if (count < 0) return -1;
      sent += count;
    }
    return static_cast<ssize_t>(size);
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return fd_; }

 private:
  const int fd_;
  const int stop_;
  const Clock::time_point opened_ = Clock::now();
  size_t allowance_ = kLongestRequest;
};

// The library speaks HTTP. Its accept loop is not used, since that queues connections without end.
class Server final : public MetricsServer, private httplib::Server {
 public:
  explicit Server(std::function<std::string()> metrics) : metrics_(std::move(metrics)) {}
  ~Server() override {
    eventfd_write(stop_.get(), 1);
    for (std::thread& thread : threads_) thread.join();
  }

  absl::Status Listen(const std::string& host, int port) {
    if (stop_.get() < 0) return ErrnoStatus("making an eventfd");
    // The library's default lets a second daemon share the port.
    set_socket_options([](int fd) {
      const int yes = 1;
      setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    // Before routing, so that no request's body is read.
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      Answer(request, response);
      return HandlerResponse::Handled;
    });
    errno = EADDRNOTAVAIL;  // For a host that does not resolve.
    if (!bind_to_port(host, port)) return ErrnoStatus("binding");
    listener_ = UniqueFd(svr_sock_);
    if (fcntl(listener_.get(), F_SETFL, O_NONBLOCK) != 0 ||
        ::listen(listener_.get(), kBacklog) != 0) {
      return ErrnoStatus("listening");
    }
    for (int index = 0; index < kThreads; ++index) threads_.emplace_back([this] { Serve(); });
    return absl::OkStatus();
  }

 private:
  void Answer(const httplib::Request& request, httplib::Response& response) const {
    if (request.path != "/metrics") {
      response.status = 404;
    } else if (request.method != "GET" && request.method != "HEAD") {
      response.status = 405;
    } else {
      response.status = 200;
      response.set_content(metrics_(), "text/plain; version=0.0.4; charset=utf-8");
    }
  }

  void Serve() {
    pthread_setname_np(pthread_self(), "nnmux-metrics");
    while (Await(listener_.get(), POLLIN, stop_.get(), Clock::time_point::max())) {
      const UniqueFd connection(
          accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (connection.get() >= 0) {
        ServeOne(connection.get());
      } else if (errno != EAGAIN) {
        std::this_thread::sleep_for(kAcceptPause);
      }
    }
  }

  void ServeOne(int fd) try {
    BoundedStream stream(fd, stop_.get());
    bool closed = false;
    process_request(stream, /*close_connection=*/true, closed, [](httplib::Request& request) {
      // Either would let a short request cost much memory or time.
      request.ranges.clear();
      request.headers.erase("Accept-Encoding");
    });
  } catch (const std::exception&) {
    // Out of memory: the scraper sees its connection close.
  }

  const std::function<std::string()> metrics_;
  const UniqueFd stop_{eventfd(0, EFD_CLOEXEC)};
  UniqueFd listener_;
  std::vector<std::thread> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(
    const std::string& address, std::function<std::string()> metrics) {
  const std::optional<HostAndPort> parsed = ParseAddress(address);
  if (!parsed || parsed->port == 0) {
    return Invalid("the metrics address is ", Quoted(address), ", expected HOST:PORT");
  }
  auto server = std::make_unique<Server>(std::move(metrics));
  NNMUX_RETURN_IF_ERROR(WithContext(server->Listen(parsed->host, parsed->port),
                                    Cat("cannot serve metrics on ", Quoted(address))));
  return server;
}

}  // namespace nnmux
