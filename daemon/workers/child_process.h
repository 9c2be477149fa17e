#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "base/unique_fd.h"
#include "daemon/scheduler/budget.h"
#include "daemon/workers/catalogue.h"
#include "daemon/workers/scratch_folder.h"

namespace nnmux {

// A worker as the operating system sees it: a process group, a scratch folder and an output that
// goes to the log. For one thread, with whose end the kernel kills the worker.
class ChildProcess {
 public:
  // `control` becomes its end of the control channel.
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Spawn(const ModuleSpec& spec, int control);
  // After Kill(), waits for as long as the worker is stuck in a driver.
  ~ChildProcess();

  pid_t pid() const { return pid_; }
  const ScratchFolder& scratch() const { return scratch_; }
  // Readable once it has ended. -1 before Linux 5.3.
  int pid_fd() const { return pid_fd_.get(); }
  // -1 once it is at its end.
  int output_fd() const { return output_.get(); }
  // Returns whether there was any. Never waits for the worker.
  bool LogOutput();

  // Kills it and what it has started, waits a second at most, and says how it ended: "exited with
  // status 3".
  std::string Kill();

 private:
  explicit ChildProcess(std::string name);
  void LogLine(std::string_view line);

  const std::string name_;
  pid_t pid_ = 0;
  UniqueFd pid_fd_;
  ScratchFolder scratch_;
  UniqueFd output_;
  std::string unfinished_line_;
  Budget lines_;
  int64_t lines_dropped_ = 0;
};

}  // namespace nnmux
