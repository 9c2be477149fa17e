#include "client/cli/data/labels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/cli/arrays.h"

namespace nnmux::cli {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(LabelsTest, ReadsFilesAsEditorsSaveThem) {
  for (const char* file :
       {"cat\nold dog", "cat\r\nold dog\r\n", "cat\rold dog\r", "\357\273\277cat\nold dog\n",
        " cat\t\nold dog \n\n\n", "\ncat\n\nold dog\n", "cat\r\r\nold dog\r\r\n"}) {
    EXPECT_THAT(ParseLabels(file, 2).value(), ElementsAre("cat", "old dog")) << file;
  }
}

TEST(LabelsTest, BlankLinesAreClassesIfTheCountSaysSo) {
  EXPECT_THAT(ParseLabels("\ncat\n\ndog\n", 4).value(), ElementsAre("", "cat", "", "dog"));
}

TEST(LabelsTest, BackgroundIsAClassIfTheCountSaysSo) {
  EXPECT_THAT(ParseLabels("background\na\nb", 3).value(), ElementsAre("background", "a", "b"));
  EXPECT_THAT(ParseLabels("background\na\nb", 2).value(), ElementsAre("a", "b"));
}

TEST(LabelsTest, RefusesToGuess) {
  EXPECT_THAT(Refusal(ParseLabels("title\na\nb", 2)), HasSubstr("3 labels; expected one line"));
  EXPECT_THAT(Refusal(ParseLabels("a\nb", 3)), HasSubstr("each of 3 classes"));
  EXPECT_THAT(Refusal(ParseLabels("a\n\n\nb", 3)), HasSubstr("2 blank lines from line 2"));
  EXPECT_THAT(Refusal(ParseLabels("\377\376a\0\n\0"s, 1)), HasSubstr("UTF-16"));
}

}  // namespace
}  // namespace nnmux::cli
