#include "daemon/workers/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "absl/strings/str_join.h"
#include "backends/worker/protocol.h"
#include "daemon/log.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// A worker may log a line a second, and this many at once: enough for a stack trace.
constexpr int64_t kLineCost = 1'000'000'000;
constexpr int64_t kBurstLines = 100;
constexpr size_t kLongestLine = 500;

// Nothing of the daemon's is passed on.
std::vector<std::string> EnvironmentOf(const ModuleSpec& spec, const std::string& scratch) {
  const BackendConfig& config = spec.config;
  std::map<std::string, std::string> variables = config.environment;
  variables.insert({{"PATH", "/usr/bin:/bin"}, {"HOME", scratch}, {"TMPDIR", scratch}});
  if (!config.library_path.empty())
    variables["LD_LIBRARY_PATH"] = absl::StrJoin(config.library_path, ":");
  if (spec.loads_from_scratch) {
    std::string& libraries = variables["LD_LIBRARY_PATH"];
    libraries += Cat(libraries.empty() ? "" : ":", scratch);
  }
  std::vector<std::string> lines;
  lines.reserve(variables.size());
  for (const auto& [name, value] : variables) lines.push_back(Cat(name, "=", value));
  return lines;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t index = 0; index < strings.size(); ++index) pointers[index] = strings[index].data();
  return pointers;
}

absl::StatusOr<pid_t> Execute(std::vector<std::string> arguments,
                              std::vector<std::string> environment, int control, int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, control, worker::kControlFd);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, worker::kControlFd + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, arguments[0].c_str(), &files, &attributes,
                                Pointers(arguments).data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return absl::ErrnoToStatus(error, arguments[0]);
  return pid;
}

}  // namespace

ChildProcess::ChildProcess(std::string name)
    : name_(std::move(name)), lines_(1, kBurstLines * kLineCost) {}

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Spawn(const ModuleSpec& spec,
                                                                  int control) {
  std::unique_ptr<ChildProcess> child(new ChildProcess(spec.name));
  NNMUX_RETURN_IF_ERROR(child->scratch_.Create());
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoStatus("creating a pipe");
  child->output_.Reset(ends[0]);
  const UniqueFd output(ends[1]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  // The name is for those who read `ps`.
  NNMUX_ASSIGN_OR_RETURN(
      child->pid_, Execute({spec.program, spec.name}, EnvironmentOf(spec, child->scratch_.path()),
                           control, output.get()));
  child->pid_fd_.Reset(static_cast<int>(syscall(SYS_pidfd_open, child->pid_, 0)));
  return child;
}

ChildProcess::~ChildProcess() {
  if (pid_ != 0) TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

bool ChildProcess::LogOutput() {
  char block[4096];
  const ssize_t count = read(output_.get(), block, sizeof block);
  if (count == 0) output_.Reset();
  for (const char letter : std::string_view(block, std::max<ssize_t>(count, 0))) {
    if (letter != '\n') unfinished_line_ += letter;
    if (letter == '\n' || unfinished_line_.size() == kLongestLine)
      LogLine(std::exchange(unfinished_line_, ""));
  }
  return count > 0;
}

void ChildProcess::LogLine(std::string_view line) {
  if (line.empty()) return;
  const int64_t now = SteadyNanoseconds();
  if (lines_.AvailableAt(now) > now) {
    ++lines_dropped_;
    return;
  }
  lines_.Spend(kLineCost, now);
  const int64_t dropped = std::exchange(lines_dropped_, 0);
  Log(Severity::kInfo, Cat("backend ", Quoted(name_), " [", pid_, "] says: ", Printable(line),
                           dropped > 0 ? Cat(" (after ", dropped, " lines not shown)") : ""));
}

std::string ChildProcess::Kill() {
  // Until it is reaped, its number is nobody else's.
  kill(-pid_, SIGKILL);
  siginfo_t end = {};
  const int64_t give_up = SteadyNanoseconds() + 1'000'000'000;
  int result = 0;
  while ((result = waitid(P_PID, pid_, &end, WEXITED | WNOHANG)) == 0 && end.si_pid == 0) {
    if (SteadyNanoseconds() > give_up) return "is stuck in the kernel";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  constexpr int kBlocksInAPipe = 16;
  for (int block = 0; block < kBlocksInAPipe && LogOutput(); ++block) {
  }
  LogLine(unfinished_line_);
  pid_ = 0;
  scratch_.Remove();
  if (result != 0) return "ended";  // Whoever started the daemon has left SIGCHLD ignored.
  if (end.si_code == CLD_EXITED) return Cat("exited with status ", end.si_status);
  const char* const signal = sigabbrev_np(end.si_status);
  return Cat("was ended by ",
             signal != nullptr ? Cat("SIG", signal) : Cat("signal ", end.si_status));
}

}  // namespace nnmux
