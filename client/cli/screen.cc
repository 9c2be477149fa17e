#include "client/cli/screen.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>

#include "base/status.h"

// Its function-like macros have names such as move and erase.
#define NCURSES_NOMACROS
#include <curses.h>

namespace nnmux::cli {
namespace {

// A resize whose signal does not interrupt getch() is only noticed once that returns.
constexpr int kLongestKeyWaitMs = 250;

bool HasHungUp() {
  pollfd input = {STDIN_FILENO, 0, 0};
  return poll(&input, 1, 0) > 0;
}

}  // namespace

std::unique_ptr<Screen> Screen::Open() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return nullptr;
  std::setlocale(LC_CTYPE, "");
  SCREEN* terminal = newterm(nullptr, stdout, stdin);
  if (terminal == nullptr) return nullptr;
  std::unique_ptr<Screen> screen(new Screen(terminal));
  if (tigetstr("cup") == nullptr) return nullptr;
  cbreak();
  noecho();
  curs_set(0);
  return screen;
}

Screen::~Screen() {
  endwin();
  delscreen(terminal_);
}

size_t Screen::width() const { return getmaxx(stdscr); }
size_t Screen::height() const { return getmaxy(stdscr); }

void Screen::Show(const std::vector<std::string>& lines) {
  erase();
  for (size_t row = 0; row < lines.size() && row < height(); ++row) {
    mvaddstr(static_cast<int>(row), 0, Printable(lines[row]).c_str());
    // What has run on into the next row.
    if (move(static_cast<int>(row) + 1, 0) == OK) clrtobot();
  }
  refresh();
}

Screen::Event Screen::Wait(std::chrono::steady_clock::time_point until) {
  while (true) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(until - std::chrono::steady_clock::now());
    timeout(std::clamp(static_cast<int>(left.count()), 0, kLongestKeyWaitMs));
    const int key = getch();
    if (key == 'q' || key == 'Q' || HasHungUp()) return Event::kQuit;
    if (key == KEY_RESIZE) return Event::kResized;
    if (left.count() <= 0) return Event::kTimeUp;
  }
}

}  // namespace nnmux::cli
