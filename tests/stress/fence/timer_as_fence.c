/* Preloaded, it makes a timerfd pass for a sync_file, which signals when the timer expires. Only a
 * driver can make a real one. */
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <linux/sync_file.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t readlink(const char* path, char* link, size_t room) {
  static const char kTimer[] = "anon_inode:[timerfd]";
  static const char kFence[] = "anon_inode:sync_file";
  _Static_assert(sizeof kTimer == sizeof kFence, "one takes the other's place");
  const ssize_t size = syscall(SYS_readlinkat, AT_FDCWD, path, link, room);
  if (size == sizeof kTimer - 1 && memcmp(link, kTimer, size) == 0) memcpy(link, kFence, size);
  return size;
}

int ioctl(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void* const argument = va_arg(rest, void*);
  va_end(rest);
  if (request != SYNC_IOC_FILE_INFO) return (int)syscall(SYS_ioctl, fd, request, argument);
  struct pollfd timer = {.fd = fd, .events = POLLIN};
  ((struct sync_file_info*)argument)->status = poll(&timer, 1, 0) == 1;
  return 0;
}
