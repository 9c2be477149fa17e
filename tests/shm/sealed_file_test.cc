#include "shm/sealed_file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "shm/buffer.h"
#include "tests/daemon/process.h"

namespace nnmux {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

// The contents, or the error's message.
std::string TextOf(const absl::StatusOr<SealedFile>& file) {
  if (!file.ok()) return std::string(file.status().message());
  const Mapping mapping = file->Map().value();
  return {reinterpret_cast<const char*>(mapping.bytes().data()), mapping.bytes().size()};
}

TEST(SealedFile, CannotBeChanged) {
  const auto file = SealedFile::CopyBytes(std::as_bytes(std::span("abc", 3)));
  EXPECT_EQ(pwrite(file->fd(), "x", 1, 0), -1);
  EXPECT_NE(fallocate(file->fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 3), 0);
  EXPECT_EQ(TextOf(SealedFile::Adopt(UniqueFd(dup(file->fd())))), "abc");
  EXPECT_EQ(TextOf(SealedFile::CopyBytes({})), "");
}

TEST(SealedFile, DoesNotAdoptWritableMemory) {
  EXPECT_THAT(TextOf(SealedFile::Adopt(UniqueFd(dup(CreateBuffer(8).value()->fd())))),
              HasSubstr("F_SEAL_WRITE"));
}

TEST(SealedFile, DoesNotAdoptAnFdThatCannotBeRead) {
  const auto file = SealedFile::CopyBytes(std::as_bytes(std::span("abc", 3)));
  UniqueFd write_only(open(Cat("/proc/self/fd/", file->fd()).c_str(), O_WRONLY));
  EXPECT_EQ(SealedFile::Adopt(std::move(write_only)).status(),
            Invalid("the fd is not open for reading"));
}

TEST(SealedFile, CopiesOnlyRegularFiles) {
  const testing::TempFolder folder;
  const std::string contents(200'000, 'm');
  EXPECT_EQ(TextOf(SealedFile::CopyFile(folder.Write("model", contents))), contents);
  ASSERT_EQ(mkfifo((folder / "fifo").c_str(), 0600), 0);
  EXPECT_THAT(TextOf(SealedFile::CopyFile(folder / "fifo")), HasSubstr("not a regular file"));
  EXPECT_THAT(TextOf(SealedFile::CopyFile(folder.path())), HasSubstr("not a regular file"));
  EXPECT_THAT(TextOf(SealedFile::CopyFile(folder / "absent")), HasSubstr("absent': No such file"));
}

TEST(SealedFile, ExternalFilesComeOnlyFromTheModelsFolder) {
  const testing::TempFolder folder;
  const std::string secret = folder.Write("models-other/secret", "secret");
  const std::string weights = folder.Write("models/data/weights", "weights");
  fs::create_symlink("data/weights", folder / "models/relative");
  fs::create_symlink(weights, folder / "models/absolute");
  fs::create_symlink(secret, folder / "models/escape");
  fs::create_symlink("../models-other", folder / "models/door");
  fs::create_symlink("models", folder / "alias");
  const auto read = [&](const std::string& location) {
    return TextOf(SealedFile::CopyExternalFile(folder / "alias/model.onnx", location));
  };

  for (const char* inside : {"data/weights", "./data/../data/weights", "relative", "absolute"}) {
    EXPECT_EQ(read(inside), "weights") << inside;
  }
  for (const std::string& outside : std::vector<std::string>{
           "../models-other/secret", secret, weights, "escape", "door/secret", "..", "",
           "data/../../absent", std::string("data/weights\0x", 14)}) {
    EXPECT_THAT(read(outside), HasSubstr("not inside the model's folder")) << outside;
  }
  EXPECT_THAT(read("absent"), HasSubstr("'absent' is missing"));
}

}  // namespace
}  // namespace nnmux
