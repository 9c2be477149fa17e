#include "daemon/oip/rest/http_server.h"

#include <pthread.h>
#include <sys/socket.h>

#include "daemon/oip/rest/http_connection.h"

namespace nnmux::oip {

HttpServer::~HttpServer() {
  std::unique_lock lock(mutex_);
  for (const auto& [fd, thread] : threads_) shutdown(fd, SHUT_RDWR);
  ended_.wait(lock, [this] { return threads_.empty(); });
  lock.unlock();
  if (last_ended_.joinable()) last_ended_.join();
}

void HttpServer::Serve(UniqueFd socket) try {
  const int fd = socket.get();
  std::shared_ptr<TcpConnection> connection = connections_.Find(fd);
  if (connection == nullptr) return;
  const std::lock_guard lock(mutex_);
  threads_.emplace(fd,
                   std::thread(&HttpServer::Run, this, std::move(socket), std::move(connection)));
} catch (const std::system_error&) {
  // There is no thread to be had: the client sees its connection close.
}

void HttpServer::Run(UniqueFd socket, std::shared_ptr<TcpConnection> connection) {
  pthread_setname_np(pthread_self(), "nnmux-rest");
  {
    // This thread keeps the time limits itself, so a sweep has nothing to cut off.
    const TcpConnection::Use use(connection, TcpConnection::Use::kWork);
    ServeHttp(protocol_, limits_, socket.get(), *connection);
  }
  connection.reset();
  std::unique_lock lock(mutex_);
  std::thread earlier =
      std::exchange(last_ended_, std::move(threads_.extract(socket.get()).mapped()));
  socket.Reset();
  ended_.notify_one();
  lock.unlock();
  if (earlier.joinable()) earlier.join();
}

}  // namespace nnmux::oip
