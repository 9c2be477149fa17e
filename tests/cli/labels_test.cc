#include "base/labels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/cli/arrays.h"

namespace nnmux::cli {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<std::vector<std::string>> Labels(std::string_view file, size_t class_count) {
  NNMUX_ASSIGN_OR_RETURN(const auto lines, ParseLabels(file));
  NNMUX_ASSIGN_OR_RETURN(const auto labels, FitLabels(lines, class_count));
  return std::vector<std::string>(labels.begin(), labels.end());
}

TEST(LabelsTest, ReadsFilesAsEditorsSaveThem) {
  for (const char* file :
       {"cat\nold dog", "cat\r\nold dog\r\n", "cat\rold dog\r", "\357\273\277cat\nold dog\n",
        " cat\t\nold dog \n\n\n", "\ncat\n\nold dog\n", "cat\r\r\nold dog\r\r\n"}) {
    EXPECT_THAT(Labels(file, 2).value(), ElementsAre("cat", "old dog")) << file;
  }
}

TEST(LabelsTest, BlankLinesAreClassesIfTheCountSaysSo) {
  EXPECT_THAT(Labels("\ncat\n\ndog\n", 4).value(), ElementsAre("", "cat", "", "dog"));
}

TEST(LabelsTest, BackgroundIsAClassIfTheCountSaysSo) {
  EXPECT_THAT(Labels("background\na\nb", 3).value(), ElementsAre("background", "a", "b"));
  EXPECT_THAT(Labels("background\na\nb", 2).value(), ElementsAre("a", "b"));
}

TEST(LabelsTest, RefusesToGuess) {
  EXPECT_THAT(Refusal(Labels("title\na\nb", 2)), HasSubstr("3 labels; expected one line"));
  EXPECT_THAT(Refusal(Labels("a\nb", 3)), HasSubstr("each of 3 classes"));
  EXPECT_THAT(Refusal(Labels("a\n\n\nb", 3)), HasSubstr("2 blank lines from line 2"));
  EXPECT_THAT(Refusal(Labels("\377\376a\0\n\0"s, 1)), HasSubstr("UTF-16"));
}

}  // namespace
}  // namespace nnmux::cli
