#include "backends/worker/program/last_words.h"

#include <sys/socket.h>

#include <csignal>

#include "backends/worker/protocol.h"

namespace nnmux::worker {
namespace {

thread_local uint64_t served_call = 0;
thread_local uint64_t served_lane = 0;

void Speak() {
  const Message words{.kind = Kind::kLastWords, .call = served_call, .object = served_lane};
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

void ThreadServesCall(uint64_t call) { served_call = call; }

void ThreadServesLane(Priority lane) { served_lane = static_cast<uint64_t>(lane) + 1; }

}  // namespace nnmux::worker
