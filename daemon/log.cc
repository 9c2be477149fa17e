#include "daemon/log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace nnmux {
namespace {

// The variable alone proves nothing: a shell that a service started passes it on.
bool LogsToJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file = {};
  return stream != nullptr && fstat(STDERR_FILENO, &file) == 0 &&
         Cat(file.st_dev, ":", file.st_ino) == stream;
}

}  // namespace

void Log(Severity severity, std::string_view message) {
  static const bool to_journal = LogsToJournal();
  const std::string prefix = to_journal ? Cat("<", static_cast<int>(severity), ">") : "nnmuxd: ";
  std::string text = Cat(prefix, message);
  // The journal makes an entry of each line.
  if (to_journal) absl::StrReplaceAll({{"\n", Cat("\n", prefix)}}, &text);
  std::fputs(Cat(text, "\n").c_str(), stderr);
}

}  // namespace nnmux
