#include "base/files.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace nnmux {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "files-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override { fs::remove_all(folder_); }

  fs::path folder_;
};

TEST_F(Files, AreReadWholeUpToTheLimit) {
  const std::string contents(100'000, 'x');
  ASSERT_TRUE(WriteFile(folder_ / "a", contents).ok());
  EXPECT_EQ(ReadFile(folder_ / "a", contents.size()).value(), contents);
  EXPECT_TRUE(absl::IsOutOfRange(ReadFile(folder_ / "a", contents.size() - 1).status()));
  EXPECT_TRUE(absl::IsOutOfRange(ReadFile("/dev/zero", contents.size()).status()));
}

TEST_F(Files, FailWithTheCauseAndNotThePath) {
  EXPECT_EQ(ReadFile(folder_ / "a").status(), absl::NotFoundError("No such file or directory"));
  EXPECT_EQ(ReadFile(folder_).status().message(), "Is a directory");
  EXPECT_EQ(WriteFile("/dev/full", "x").message(), "No space left on device");
  EXPECT_TRUE(absl::IsNotFound(ListFolder(folder_ / "a").status()));
}

TEST_F(Files, AreListedInOrderWithoutHiddenOnes) {
  for (const char* name : {"b", ".c", "a"}) ASSERT_TRUE(WriteFile(folder_ / name, "").ok());
  EXPECT_EQ(ListFolder(folder_).value(), (std::vector{folder_ / "a", folder_ / "b"}));
}

TEST_F(Files, HaveAnotherStampOnceChanged) {
  EXPECT_EQ(StampOf(folder_ / "a"), FileStamp{});
  ASSERT_TRUE(WriteFile(folder_ / "a", "x").ok());
  const FileStamp before = StampOf(folder_ / "a");
  EXPECT_EQ(StampOf(folder_ / "a"), before);
  ASSERT_TRUE(WriteFile(folder_ / "a", "xy").ok());
  EXPECT_NE(StampOf(folder_ / "a"), before);
}

}  // namespace
}  // namespace nnmux
