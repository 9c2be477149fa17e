#pragma once

#include <string>
#include <vector>

#include "shm/memfd.h"
#include "tests/daemon/process.h"
#include "tests/stress/inject/control.h"

namespace nnmux::testing {

// Adds to `environment`, whose entries are NAME=value, what makes a program preload `library`.
void Preload(const std::string& library, std::vector<std::string>& environment);

// Makes system calls fail in the processes that are started with its environment(), which all add
// to one count.
class Injector {
 public:
  Injector();

  // The one for the soak's daemon.
  static Injector& ForSoak();

  // Entries NAME=value.
  std::vector<std::string> environment() const;

  // Calls on files count only below `folder`.
  void WatchFolder(const std::string& folder);
  // recvmsg() does not count on the fds that `process` has now, such as a bystander's.
  void SpareFdsOf(const Process& process);

  void Arm(const inject::Fault& fault);
  // Returns whether the fault struck.
  bool Disarm();

 private:
  const TempFolder folder_;
  const std::string file_;
  const Mapping mapping_;
  inject::Control& control_;
};

}  // namespace nnmux::testing
