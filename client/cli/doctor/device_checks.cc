#include <glob.h>
#include <unistd.h>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "client/cli/doctor/access.h"
#include "client/cli/doctor/checks.h"

namespace nnmux::cli {
namespace {

struct Family {
  const char* pattern;
  const char* what;
  // The daemon opens the others on its clients' behalf, and its own checks show whether it can.
  bool client_opens_it;
};

constexpr Family kFamilies[] = {{"/dev/dma_heap/*", "dma-heap", false},
                                {"/dev/udmabuf", "udmabuf device", false},
                                {"/dev/dri/{card,renderD}*", "GPU or display", false},
                                {"/dev/video[0-9]*", "camera or codec", true}};

std::vector<std::string> Glob(const char* pattern) {
  glob_t found = {};
  glob(pattern, GLOB_BRACE, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

// It opens none, as that can power a device up or take a display over.
Finding Check(const Family& family) {
  const std::vector<std::string> paths = Glob(family.pattern);
  if (paths.empty()) {
    return {"devices", Verdict::kNote, Cat("no ", family.what, " at ", family.pattern)};
  }
  const std::string list = absl::StrJoin(paths, ", ");
  for (const std::string& path : paths) {
    const std::optional<Denial> denial = FindDenial(path, R_OK | W_OK);
    if (!denial) continue;
    const std::string detail = Cat(list, ": ", denial->cause);
    if (family.client_opens_it) return {"devices", Verdict::kNote, detail, denial->fix};
    return {"devices", Verdict::kOk, Cat(detail, "; only the daemon needs access")};
  }
  return {"devices", Verdict::kOk, Cat(list, ": open to this user")};
}

}  // namespace

void CheckDevices(Findings& findings) {
  for (const Family& family : kFamilies) findings.push_back(Check(family));
}

}  // namespace nnmux::cli
