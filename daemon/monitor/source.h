#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace nnmux {

struct CompiledModel;
struct Requester;

// Whose requests they are, and for what.
struct Source {
  std::string tenant;
  uint64_t client = 0;  // Its session's id, or 0 for calls that have none.
  pid_t pid = 0;
  std::string process;  // Printable, and empty if unknown.

  std::string model_id;  // Tells models apart. A named model keeps it through reloads.
  std::string model;     // Its name, or else the label that the client gave it. Printable.
  bool model_is_named = false;
  std::string device;
};

Source SourceOf(const Requester& requester, const CompiledModel& model);
// As in Source.
std::string ModelId(const CompiledModel& model);
// Printable. Empty if `pid` is not a process of `uid`'s that the daemon can see.
std::string ProcessName(pid_t pid, uid_t uid);

}  // namespace nnmux
