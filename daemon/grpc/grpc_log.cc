#include "daemon/grpc/grpc_log.h"

#include <grpc/support/log.h>

#include <chrono>
#include <mutex>

#include "base/status.h"
#include "daemon/log.h"

namespace nnmux {
namespace {

// Enough to show why a client cannot connect, and too few to fill a disk.
constexpr int kLinesInAMinute = 10;
constexpr size_t kLongestLine = 500;

// How many lines this minute has had, with the one that asks.
int64_t CountLine() {
  static std::mutex mutex;
  static std::chrono::steady_clock::time_point minute_ends;
  static int64_t lines = 0;
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex);
  if (now >= minute_ends) {
    minute_ends = now + std::chrono::minutes(1);
    lines = 0;
  }
  return ++lines;
}

void Write(gpr_log_func_args* entry) {
  const std::string_view message = entry->message;
  // That is no fault: every client that connects by IP address causes it.
  if (entry->severity != GPR_LOG_SEVERITY_ERROR ||
      message.starts_with("No match found for server name")) {
    return;
  }
  const int64_t count = CountLine();
  // gRPC says this just before it aborts.
  if (count > kLinesInAMinute && !message.starts_with("assertion failed")) return;
  Log(Severity::kWarning, Cat("gRPC: ", Printable(message.substr(0, kLongestLine)),
                              count == kLinesInAMinute ? " (no more are logged this minute)" : ""));
}

}  // namespace

void TakeOverGrpcLog() { gpr_set_log_function(Write); }

}  // namespace nnmux
