#include "client/cli/op_new.h"

#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "client/cli/data/files.h"
#include "client/cli/print.h"

namespace nnmux::cli {
namespace {

// What the template calls the operator.
constexpr char kPlaceholder[] = "MyOp";
constexpr size_t kLongestName = 64;

struct TemplateFile {
  const char* path;
  const char* text;
};

constexpr TemplateFile kFiles[] = {
#include "op_template.inc"
};

absl::Status CheckName(const std::string& name) {
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (name.size() > kLongestName || !absl::ascii_isalpha(name[0]) ||
      !std::ranges::all_of(name, is_allowed)) {
    return Invalid("the name is ", Quoted(name), ", expected up to ", kLongestName,
                   " letters, digits and underscores that begin with a letter");
  }
  return name == "test" ? Invalid("the name 'test' is that of the project's own test")
                        : absl::OkStatus();
}

}  // namespace

absl::Status WriteOperatorProject(const std::string& name) {
  NNMUX_RETURN_IF_ERROR(CheckName(name));
  // Whatever the umask, as `op add` refuses what others can write.
  constexpr mode_t kMode = 0755;
  for (const std::string& folder : {name, name + "/nnmux"}) {
    if (mkdir(folder.c_str(), kMode) != 0) return ErrnoStatus(Cat("creating ", Quoted(folder)));
  }
  const auto named = [&](const char* text) {
    return absl::StrReplaceAll(text, {{kPlaceholder, name}});
  };
  for (const TemplateFile& file : kFiles) {
    NNMUX_RETURN_IF_ERROR(WriteFile(Cat(name, "/", named(file.path)), named(file.text)));
  }
  PrintLine(Cat("wrote ", name, "/; the operator is in ", name, "/", name, ".c"));
  PrintLine(Cat("build and test it:  make -C ", name, " test"));
  PrintLine(Cat("install it:         sudo nnmux op add ", name, "/", name, ".so"));
  return absl::OkStatus();
}

}  // namespace nnmux::cli
