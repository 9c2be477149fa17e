#include "daemon/monitor/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/unique_fd.h"
#include "daemon/core/invocation.h"

namespace nnmux {

Source SourceOf(const Requester& requester, const CompiledModel& model) {
  Source source = {.tenant = requester.peer.tenant->name,
                   .model_id = ModelId(model),
                   .model = Printable(model.history->name),
                   .model_is_named = !model.history->name.empty(),
                   .device = model.device};
  if (requester.session == nullptr) return source;
  source.client = requester.session->id();
  source.pid = requester.session->peer().pid;
  source.process = requester.session->process_name();
  if (source.model_is_named) return source;
  for (const std::shared_ptr<const HeldModel>& held : requester.session->Models()) {
    if (held->model.get() == &model) source.model = held->label;
  }
  return source;
}

std::string ModelId(const CompiledModel& model) {
  const std::string& name = model.history->name;
  return name.empty() ? Cat("digest:", model.digest) : Cat("name:", Printable(name));
}

std::string ProcessName(pid_t pid, uid_t uid) {
  const UniqueFd process(open(Cat("/proc/", pid).c_str(), O_PATH | O_CLOEXEC));
  // The pid may have passed to another user's process since the client connected.
  if (struct stat owner = {}; fstat(process.get(), &owner) != 0 || owner.st_uid != uid) return "";
  const UniqueFd file(openat(process.get(), "comm", O_RDONLY | O_CLOEXEC));
  char line[64];
  const ssize_t size = read(file.get(), line, sizeof line);
  return size > 0 ? Printable(std::string_view(line, size - 1)) : "";
}

}  // namespace nnmux
