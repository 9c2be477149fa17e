#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <sstream>

#include "backends/worker/program/sandbox.h"

namespace nnmux::worker {
namespace {

// By name, as each architecture has only some. Left out is all that Landlock does not see: changing
// a file's owner, mode, times or attributes, truncating it by name, and connecting to a socket.
constexpr char kAllowed[] = R"(
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile
    copy_file_range open openat creat close close_range dup dup2 dup3 pipe pipe2 fcntl flock ioctl
    fsync fdatasync ftruncate fallocate fadvise64 readahead stat lstat fstat newfstatat statx statfs
    fstatfs access faccessat faccessat2 readlink readlinkat getdents getdents64 getcwd chdir fchdir
    umask mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat

    brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock memfd_create
    membarrier mbind get_mempolicy set_mempolicy

    futex futex_waitv set_robust_list set_tid_address rseq sched_yield sched_getaffinity
    sched_getparam sched_getscheduler sched_getattr sched_get_priority_min sched_get_priority_max
    getpriority getcpu arch_prctl prctl fork vfork execve wait4 waitid exit exit_group

    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd eventfd2 signalfd4 timerfd_create timerfd_settime timerfd_gettime
    timer_create timer_settime timer_gettime timer_delete setitimer alarm pause nanosleep
    clock_nanosleep clock_gettime clock_getres gettimeofday time times

    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigpending
    sigaltstack restart_syscall

    sendmsg recvmsg sendto recvfrom shutdown getsockopt setsockopt getsockname bind listen

    getpid getppid gettid getpgrp getuid geteuid getgid getegid getresuid getresgid getgroups
    capget getrlimit setrlimit getrusage uname sysinfo getrandom)";

scmp_arg_cmp Is(unsigned argument, uint64_t value) { return {argument, SCMP_CMP_EQ, value}; }
scmp_arg_cmp Masked(unsigned argument, uint64_t mask, uint64_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}
// The kernel ignores the upper half of an int.
scmp_arg_cmp IsInt(unsigned argument, uint64_t value) {
  return Masked(argument, UINT32_MAX, value);
}

// Takes one action on the calls that it lists, and another on the rest.
class Filter {
 public:
  Filter(uint32_t listed, uint32_t otherwise)
      : listed_(listed), context_(seccomp_init(otherwise), seccomp_release) {}

  void List(const char* name, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    const int call = seccomp_syscall_resolve_name(name);
    if (call < 0 || error_ != 0) return;
    error_ = seccomp_rule_add_array(context_.get(), listed_, call, conditions.size(),
                                    conditions.begin());
  }

  absl::Status Load() {
    if (error_ == 0) error_ = seccomp_load(context_.get());
    return absl::ErrnoToStatus(-error_, "filtering system calls with seccomp");
  }

 private:
  const uint32_t listed_;
  const std::unique_ptr<void, void (*)(void*)> context_;
  int error_ = 0;
};

// Harmful uses of calls that are allowed.
absl::Status RefuseExceptions() {
  Filter refused(SCMP_ACT_ERRNO(EPERM), SCMP_ACT_ALLOW);
  // These have the kernel signal another process.
  for (const int command : {F_SETOWN, F_SETOWN_EX, F_SETLEASE})
    refused.List("fcntl", {IsInt(1, command)});
  for (const int request : {FIOSETOWN, SIOCSPGRP, TIOCSTI})
    refused.List("ioctl", {IsInt(1, request)});
  refused.List("prctl", {IsInt(0, PR_SET_PDEATHSIG)});
  // Before its third version, Landlock lets this empty a file that may only be read.
  refused.List("open", {Masked(1, O_ACCMODE | O_TRUNC, O_TRUNC)});
  refused.List("openat", {Masked(2, O_ACCMODE | O_TRUNC, O_TRUNC)});
  // With both access bits set, a file is open for neither reading nor writing, and it checks
  // nothing.
  refused.List("open", {Masked(1, O_ACCMODE, O_ACCMODE)});
  refused.List("openat", {Masked(2, O_ACCMODE, O_ACCMODE)});
  return refused.Load();
}

}  // namespace

absl::Status FilterSystemCalls() {
  NNMUX_RETURN_IF_ERROR(RefuseExceptions());
  // With ENOSYS the C library falls back to older calls, as from clone3, whose flags are hidden.
  Filter allowed(SCMP_ACT_ALLOW, SCMP_ACT_ERRNO(ENOSYS));
  std::istringstream names(kAllowed);
  for (std::string name; names >> name;) allowed.List(name.c_str());

  constexpr uint64_t kEscapes = CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET |
                                CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP | CLONE_PARENT;
  allowed.List("clone", {Masked(0, kEscapes, 0)});
  for (const char* name : {"kill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"})
    allowed.List(name, {Is(0, getpid())});
  // Only on the caller, and never to a real-time policy.
  allowed.List("prlimit64", {Is(0, 0)});
  allowed.List("sched_setaffinity", {Is(0, 0)});
  allowed.List("setpriority", {Is(0, 0), Is(1, 0)});
  for (const int policy : {SCHED_OTHER, SCHED_BATCH, SCHED_IDLE})
    allowed.List("sched_setscheduler", {Is(0, 0), Is(1, policy)});
  // Without connect and accept these reach nobody, as a datagram socket could.
  constexpr uint64_t kTypeBits = 0xf;
  for (const char* name : {"socket", "socketpair"}) {
    for (const int type : {SOCK_STREAM, SOCK_SEQPACKET})
      allowed.List(name, {Is(0, AF_UNIX), Masked(1, kTypeBits, type)});
  }
  return allowed.Load();
}

}  // namespace nnmux::worker
