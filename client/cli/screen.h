#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

struct screen;

namespace nnmux::cli {

// The whole terminal. It is put back as it was on destruction, on SIGINT and SIGTERM, and while the
// process is suspended.
class Screen {
 public:
  enum class Event { kTimeUp, kResized, kQuit };

  // Null unless standard input and output are a terminal that can place its cursor.
  static std::unique_ptr<Screen> Open();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  size_t width() const;
  size_t height() const;
  // Escapes the lines, and cuts off what does not fit.
  void Show(const std::vector<std::string>& lines);
  Event Wait(std::chrono::steady_clock::time_point until);

 private:
  explicit Screen(screen* terminal) : terminal_(terminal) {}

  screen* const terminal_;
};

}  // namespace nnmux::cli
