#include "backends/worker/program/sandbox.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>

namespace nnmux::worker {
namespace {

// Programs and libraries, and what runtimes read to size their threads and memory.
const std::vector<std::string> kAlwaysReadable = {"/usr",
                                                  "/lib",
                                                  "/lib64",
                                                  "/bin",
                                                  "/etc/alternatives",
                                                  "/etc/ld.so.cache",
                                                  "/etc/localtime",
                                                  "/dev/random",
                                                  "/dev/urandom",
                                                  "/proc/cpuinfo",
                                                  "/proc/meminfo",
                                                  "/proc/stat",
                                                  "/proc/sys/vm/overcommit_memory",
                                                  "/proc/sys/vm/mmap_min_addr",
                                                  "/sys/devices/system/cpu",
                                                  "/sys/devices/system/node",
                                                  "/sys/kernel/mm"};
const std::vector<std::string> kAlwaysWritable = {"/dev/null", "/dev/zero"};

// The daemon demotes a realtime thread whose run is long. This ends one that spins outside a run.
constexpr rlim_t kLongestRealtimeSpinMicroseconds = 1'000'000;

void AppendMatches(const std::vector<std::string>& patterns, std::vector<std::string>& paths) {
  for (const std::string& pattern : patterns) {
    glob_t found = {};
    glob(pattern.c_str(), 0, nullptr, &found);
    for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
      if (access(path, F_OK) == 0) paths.emplace_back(path);
    }
    globfree(&found);
  }
}

absl::Status Lower(int resource, rlim_t most) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, most);
  return setrlimit(resource, &limit) == 0 ? absl::OkStatus() : ErrnoStatus("setrlimit");
}

absl::Status DropCapabilities() {
  __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  return syscall(SYS_capset, &header, none) == 0 ? absl::OkStatus() : ErrnoStatus("capset");
}

absl::StatusOr<std::string> HideFiles(const SandboxRules& rules) {
  VisibleFiles files{.readable = {Cat("/proc/", getpid())}, .scratch = rules.scratch};
  AppendMatches(kAlwaysReadable, files.readable);
  AppendMatches(rules.readable, files.readable);
  AppendMatches(kAlwaysWritable, files.writable);
  AppendMatches(rules.writable, files.writable);
  std::string missing;
  for (const std::string& kind : rules.kinds) {
    if (kind == "none") return kind;
    const absl::Status status =
        kind == "landlock" ? RestrictWithLandlock(files) : RestrictWithMountNamespace(files);
    if (status.ok()) return kind;
    if (!absl::IsUnimplemented(status)) return status;
    missing += Cat(status.message(), "; ");
  }
  return absl::UnavailableError(
      Cat(missing, "workers are off, unless the configuration has workers.sandbox = \"none\""));
}

}  // namespace

absl::Status WriteSetting(const char* path, std::string_view text) {
  const UniqueFd fd(open(path, O_WRONLY | O_CLOEXEC));
  if (fd.valid() && write(fd.get(), text.data(), text.size()) >= 0) return absl::OkStatus();
  return ErrnoStatus(path);
}

absl::StatusOr<std::string> EnterSandbox(const SandboxRules& rules) {
  // When memory runs out, the kernel should end a worker and not the daemon.
  WriteSetting("/proc/self/oom_score_adj", "500").IgnoreError();
  NNMUX_RETURN_IF_ERROR(Lower(RLIMIT_CORE, 0));
  NNMUX_RETURN_IF_ERROR(Lower(RLIMIT_RTTIME, kLongestRealtimeSpinMicroseconds));
  if (rules.memory > 0) NNMUX_RETURN_IF_ERROR(Lower(RLIMIT_DATA, rules.memory));
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return ErrnoStatus("no_new_privs");
  NNMUX_ASSIGN_OR_RETURN(std::string kind, HideFiles(rules));
  if (chdir(rules.scratch.c_str()) != 0) return ErrnoStatus(Quoted(rules.scratch));
  NNMUX_RETURN_IF_ERROR(DropCapabilities());
  const absl::Status filtered = FilterSystemCalls();
  // Whoever has asked for no sandbox may have a kernel without seccomp.
  if (kind != "none") NNMUX_RETURN_IF_ERROR(filtered);
  return kind;
}

}  // namespace nnmux::worker
