// Preloaded, it makes libc's calls fail as control.h says.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "tests/stress/inject/control.h"

#define NNMUX_NEXT(function)                                                                       \
  [] {                                                                                             \
    static const auto next = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function)); \
    return next;                                                                                   \
  }()

namespace {

using namespace nnmux::testing::inject;

Control* control = nullptr;

[[gnu::constructor]] void MapControl() {
  const char* const path = std::getenv(kControlVariable);
  const int fd = path != nullptr ? open(path, O_RDWR) : -1;
  void* const memory = mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) std::abort();
  close(fd);
  control = static_cast<Control*>(memory);
}

bool Watches(Call call) {
  return control != nullptr && control->armed && (control->fault.calls & call) != 0;
}

// Counts the call, and sets errno if it is struck.
bool Strikes(Call call) {
  if (!Watches(call)) return false;
  const Fault fault = control->fault;
  const int64_t count = ++control->count;
  if (fault.lasts ? count < fault.nth : count != fault.nth) return false;
  if (fault.effect == Effect::kKill) kill(getpid(), SIGKILL);
  errno = fault.error;
  return true;
}

bool StrikesPath(Call call, std::string_view path) {
  return Watches(call) && path.starts_with(control->folder) && Strikes(call);
}

bool StrikesFile(Call call, int fd) {
  if (!Watches(call)) return false;
  char link[32];
  char path[PATH_MAX] = {};
  std::snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return readlink(link, path, sizeof path - 1) > 0 && StrikesPath(call, path);
}

bool StrikesSocket(Call call, size_t fd) {
  return Watches(call) && (fd >= control->spared_fds.size() || !control->spared_fds[fd]) &&
         Strikes(call);
}

}  // namespace

extern "C" {

void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  if (Strikes(kMmap)) return MAP_FAILED;
  return NNMUX_NEXT(mmap)(address, size, protection, flags, fd, offset);
}

int memfd_create(const char* name, unsigned flags) noexcept {
  return Strikes(kMemfd) ? -1 : NNMUX_NEXT(memfd_create)(name, flags);
}

ssize_t recvmsg(int fd, msghdr* message, int flags) {
  return StrikesSocket(kRecvmsg, fd) ? -1 : NNMUX_NEXT(recvmsg)(fd, message, flags);
}

int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* files,
                const posix_spawnattr_t* attributes, char* const arguments[],
                char* const environment[]) {
  if (Strikes(kSpawn)) return errno;
  return NNMUX_NEXT(posix_spawn)(pid, path, files, attributes, arguments, environment);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) noexcept {
  if (attributes == nullptr && Strikes(kThread)) return errno;
  return NNMUX_NEXT(pthread_create)(thread, attributes, body, argument);
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return StrikesPath(kOpen, path) ? -1 : NNMUX_NEXT(open)(path, flags, mode);
}

int mkostemp(char* path, int flags) {
  return StrikesPath(kOpen, path) ? -1 : NNMUX_NEXT(mkostemp)(path, flags);
}

ssize_t read(int fd, void* bytes, size_t size) {
  return StrikesFile(kRead, fd) ? -1 : NNMUX_NEXT(read)(fd, bytes, size);
}

ssize_t write(int fd, const void* bytes, size_t size) {
  if (!StrikesFile(kWrite, fd)) return NNMUX_NEXT(write)(fd, bytes, size);
  return control->fault.effect == Effect::kShortWrite ? NNMUX_NEXT(write)(fd, bytes, size / 2) : -1;
}

int fsync(int fd) { return StrikesFile(kFsync, fd) ? -1 : NNMUX_NEXT(fsync)(fd); }

int rename(const char* from, const char* to) noexcept {
  return StrikesPath(kRename, to) ? -1 : NNMUX_NEXT(rename)(from, to);
}

// Only UBSan calls this, to see whether an address is valid, and takes a failure for a no. So it
// may go past a limit on fds.
int pipe(int ends[2]) noexcept {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (pipe2(ends, O_CLOEXEC) == 0) return 0;
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit lifted = {limit.rlim_max, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &lifted);
  const int result = pipe2(ends, O_CLOEXEC);
  setrlimit(RLIMIT_NOFILE, &limit);
  return result;
}

}  // extern "C"
