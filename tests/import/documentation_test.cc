#include <gtest/gtest.h>

#include <fstream>
#include <set>

#include "absl/strings/str_split.h"
#include "graph/operator.h"

namespace nnmux {
namespace {

// The names in backquotes in the table under `heading`.
std::set<std::string> Listed(std::string_view heading) {
  std::ifstream page(NNMUX_OPERATORS_PAGE);
  std::set<std::string> names;
  bool inside = false;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("#")) inside = line == heading;
    if (!inside || !line.starts_with("|")) continue;
    const std::vector<std::string> pieces = absl::StrSplit(line, '`');
    for (size_t index = 1; index < pieces.size(); index += 2) names.insert(pieces[index]);
  }
  return names;
}

TEST(Documentation, ListsExactlyTheOnnxOperators) {
  std::set<std::string> listed = Listed("## ONNX operators");
  for (const char* name : {"Constant", "Scan"})
    EXPECT_EQ(listed.erase(name), 1);  // The importer's.
  for (const Operator& op : AllOperators()) {
    if (op.name.starts_with("nnmux::")) continue;
    EXPECT_EQ(listed.erase(std::string(op.name)), 1) << "docs/operators.md lacks " << op.name;
  }
  EXPECT_EQ(listed, std::set<std::string>())
      << "docs/operators.md lists operators that do not exist";
}

}  // namespace
}  // namespace nnmux
