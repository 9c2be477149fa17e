#include "tests/daemon/process.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;

std::string ProcPath(pid_t pid, const char* name) {
  return "/proc/" + std::to_string(pid) + "/" + name;
}

}  // namespace

bool Eventually(const std::function<bool()>& condition, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

TempFolder::TempFolder() {
  std::string name = fs::temp_directory_path() / "nnmux-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempFolder::Write(const std::string& name, std::string_view contents) const {
  const fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

Process::Process(const std::vector<std::string>& arguments)
    : output_(memfd_create("output", MFD_CLOEXEC)) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) {
    pidfd_.Reset(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
    if (pidfd_.valid()) return;
    kill(pid_, SIGKILL);  // The number stays ours until the child is reaped.
    Wait();
    throw std::runtime_error("cannot open a pidfd");
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(output_.get(), STDOUT_FILENO);
  dup2(output_.get(), STDERR_FILENO);
  execvp(argv[0], argv.data());
  _exit(127);
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
}

void Process::Signal(int signal) const {
  syscall(SYS_pidfd_send_signal, pidfd_.get(), signal, nullptr, 0);
}

bool Process::IsRunning() {
  siginfo_t info = {};
  return !status_ && waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid == 0;
}

int Process::Wait() {
  if (!status_) {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return *status_;
}

std::string Process::Output() const {
  std::ostringstream text;
  text << std::ifstream("/proc/self/fd/" + std::to_string(output_.get())).rdbuf();
  return text.str();
}

// Not every kernel has /proc/PID/task/TID/children.
std::vector<pid_t> Process::Children() const {
  std::vector<pid_t> children;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    std::string line;
    if (pid == 0 || !std::getline(std::ifstream(entry.path() / "stat"), line)) continue;
    char state = 0;
    pid_t parent = 0;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
    if (parent == pid_) children.push_back(pid);
  }
  return children;
}

size_t Process::CountFds() const {
  return std::distance(fs::directory_iterator(ProcPath(pid_, "fd")), fs::directory_iterator());
}

size_t Process::CountThreads() const {
  return std::distance(fs::directory_iterator(ProcPath(pid_, "task")), fs::directory_iterator());
}

std::map<std::string, size_t> Process::CountThreadsByName() const {
  std::map<std::string, size_t> counts;
  for (const fs::directory_entry& task : fs::directory_iterator(ProcPath(pid_, "task"))) {
    std::string name;
    if (std::getline(std::ifstream(task.path() / "comm"), name)) ++counts[name];
  }
  return counts;
}

size_t Process::CountMappings(const std::string& part) const {
  std::ifstream maps(ProcPath(pid_, "maps"));
  size_t count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find(part) != std::string::npos;
  return count;
}

size_t Process::ResidentBytes() const {
  size_t total = 0;
  size_t resident = 0;
  std::ifstream(ProcPath(pid_, "statm")) >> total >> resident;
  return resident * getpagesize();
}

std::chrono::nanoseconds Process::CpuTime() const {
  clockid_t clock = 0;
  timespec time = {};
  if (clock_getcpuclockid(pid_, &clock) != 0 || clock_gettime(clock, &time) != 0) {
    throw std::runtime_error("the process has gone");
  }
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace nnmux::testing
