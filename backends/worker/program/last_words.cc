#include "backends/worker/program/last_words.h"

#include <sys/socket.h>

#include <csignal>

#include "backends/worker/protocol.h"

namespace nnmux::worker {
namespace {

thread_local Errand errand;

void Speak() {
  const Message words{.kind = Kind::kLastWords, .call = errand.call, .object = errand.lane};
  send(kControlFd, &words, sizeof words, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void OnFault(int signal) {
  Speak();
  raise(signal);
}

}  // namespace

void ReportLastWords() {
  struct sigaction action = {};
  action.sa_handler = OnFault;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    sigaction(signal, &action, nullptr);
  std::atexit(Speak);
}

}  // namespace nnmux::worker

nnmux::worker::Errand* NnmuxErrand() { return &nnmux::worker::errand; }
