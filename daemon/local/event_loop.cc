#include "daemon/local/event_loop.h"

#include <uv.h>

namespace nnmux {

// libuv uses a handle until its close callback, a turn of the loop after its owner has let go.
struct EventLoop::Source {
  explicit Source(Callback function) : callback(std::move(function)) { any.handle.data = this; }

  template <typename Handle, typename... Details>
  static void Call(Handle* handle, Details... /*details*/) {
    static_cast<Source*>(handle->data)->callback();
  }

  uv_any_handle any = {};
  Callback callback;
};

void EventLoop::Closer::operator()(Source* source) const {
  uv_close(&source->any.handle,
           [](uv_handle_t* handle) { delete static_cast<Source*>(handle->data); });
}

absl::StatusOr<std::unique_ptr<EventLoop>> EventLoop::Create() {
  auto loop = std::make_unique<uv_loop_t>();
  if (const int error = uv_loop_init(loop.get())) {
    return absl::ErrnoToStatus(-error, "creating the event loop");
  }
  return std::unique_ptr<EventLoop>(new EventLoop(std::move(loop)));
}

EventLoop::EventLoop(std::unique_ptr<uv_loop_t> loop) : loop_(std::move(loop)) {}

EventLoop::~EventLoop() {
  uv_run(loop_.get(), UV_RUN_DEFAULT);
  uv_loop_close(loop_.get());
}

absl::StatusOr<EventLoop::Watch> EventLoop::OnReadable(int fd, Callback callback) {
  auto source = std::make_unique<Source>(std::move(callback));
  if (const int error = uv_poll_init(loop_.get(), &source->any.poll, fd)) {
    return absl::ErrnoToStatus(-error, "watching an fd");
  }
  uv_poll_start(&source->any.poll, UV_READABLE, Source::Call<uv_poll_t, int, int>);
  return Watch(source.release());
}

EventLoop::Watch EventLoop::Every(std::chrono::milliseconds period, Callback callback) {
  Watch watch(new Source(std::move(callback)));
  uv_timer_init(loop_.get(), &watch->any.timer);
  uv_timer_start(&watch->any.timer, Source::Call<uv_timer_t>, period.count(), period.count());
  return watch;
}

EventLoop::Watch EventLoop::OnSignal(int signal, Callback callback) {
  Watch watch(new Source(std::move(callback)));
  uv_signal_init(loop_.get(), &watch->any.signal);
  uv_signal_start(&watch->any.signal, Source::Call<uv_signal_t, int>, signal);
  return watch;
}

void EventLoop::Run() { uv_run(loop_.get(), UV_RUN_DEFAULT); }

void EventLoop::Stop() { uv_stop(loop_.get()); }

}  // namespace nnmux
