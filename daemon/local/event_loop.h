// libuv's loop and handles, with owners. Everything here belongs to one thread. A callback may
// destroy the handle that called it.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "base/status.h"

struct uv_loop_s;

namespace nnmux {

class EventLoop {
 public:
  using Callback = std::function<void()>;

  // Calls back for as long as it lives.
  struct Source;
  struct Closer {
    void operator()(Source* source) const;
  };
  using Watch = std::unique_ptr<Source, Closer>;

  static absl::StatusOr<std::unique_ptr<EventLoop>> Create();
  // Every watch must have gone.
  ~EventLoop();

  // While `fd` is readable or has hung up. Makes it non-blocking. Close it only after the watch.
  absl::StatusOr<Watch> OnReadable(int fd, Callback callback);
  Watch Every(std::chrono::milliseconds period, Callback callback);
  Watch OnSignal(int signal, Callback callback);

  // Runs until a callback calls Stop().
  void Run();
  void Stop();

 private:
  explicit EventLoop(std::unique_ptr<uv_loop_s> loop);

  std::unique_ptr<uv_loop_s> loop_;
};

}  // namespace nnmux
