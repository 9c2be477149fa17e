#include "shm/buffer.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include "shm/memfd.h"
#include "shm/unix_socket.h"

namespace nnmux {
namespace {

using ::testing::HasSubstr;

UniqueFd Memfd(off_t size, int seals) {
  UniqueFd fd = CreateMemfd("test").value();
  EXPECT_EQ(ftruncate(fd.get(), size), 0);
  EXPECT_EQ(fcntl(fd.get(), F_ADD_SEALS, seals), 0);
  return fd;
}

std::string Refusal(UniqueFd fd) {
  const int number = fd.get();
  const absl::Status status = ImportBuffer(std::move(fd)).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  EXPECT_EQ(fcntl(number, F_GETFD), -1) << "a refused fd must be closed";
  return std::string(status.message());
}

TEST(Buffer, ImportSharesMemoryAndIdentity) {
  const auto first = CreateBuffer(5000).value();
  const auto second = ImportBuffer(UniqueFd(dup(first->fd()))).value();
  ASSERT_EQ(second->bytes().size(), 5000);
  EXPECT_EQ(second->bytes()[4999], std::byte{0});
  first->bytes()[4999] = std::byte{7};
  EXPECT_EQ(second->bytes()[4999], std::byte{7});
  EXPECT_EQ(first->identity(), second->identity());
  EXPECT_NE(first->identity(), CreateBuffer(5000).value()->identity());
}

TEST(Buffer, CannotBeResizedAndSurvivesAHole) {
  const auto buffer = CreateBuffer(8192).value();
  EXPECT_NE(ftruncate(buffer->fd(), 0), 0);
  EXPECT_NE(ftruncate(buffer->fd(), 16384), 0);
  buffer->bytes()[5000] = std::byte{1};
  ASSERT_EQ(fallocate(buffer->fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 8192), 0);
  EXPECT_EQ(buffer->bytes()[5000], std::byte{0});
}

TEST(Buffer, RefusesEveryWrongKindOfFd) {
  EXPECT_THAT(Refusal(Memfd(4096, 0)), HasSubstr("not sealed"));
  EXPECT_THAT(Refusal(Memfd(4096, F_SEAL_GROW)), HasSubstr("F_SEAL_SHRINK"));
  EXPECT_THAT(Refusal(Memfd(0, F_SEAL_SHRINK)), HasSubstr("empty"));
  const UniqueFd good = Memfd(4096, F_SEAL_SHRINK);
  EXPECT_THAT(Refusal(UniqueFd(open(Cat("/proc/self/fd/", good.get()).c_str(), O_WRONLY))),
              HasSubstr("not open for reading"));
  EXPECT_THAT(Refusal(SocketPair::Create().value().ours), HasSubstr("not a memfd"));
  EXPECT_THAT(Refusal(UniqueFd(open("/proc/self/exe", O_RDONLY))), HasSubstr("expected"));
  int pipe_fds[2];
  ASSERT_EQ(pipe(pipe_fds), 0);
  for (const int fd : pipe_fds) EXPECT_THAT(Refusal(UniqueFd(fd)), HasSubstr("not a memfd"));
}

TEST(Buffer, AReadOnlyMemfdSaysSoAndSeesLaterWrites) {
  const auto original = CreateBuffer(4096).value();
  EXPECT_TRUE(original->writable());
  EXPECT_FALSE(original->is_dma_buf());
  const std::string path = Cat("/proc/self/fd/", original->fd());
  const auto reader = ImportBuffer(UniqueFd(open(path.c_str(), O_RDONLY))).value();
  EXPECT_FALSE(reader->writable());
  EXPECT_EQ(reader->identity(), original->identity());
  EXPECT_EQ(reader->bytes()[9], std::byte{0});
  original->bytes()[9] = std::byte{3};
  EXPECT_EQ(reader->bytes()[9], std::byte{3});
  for (const int seal : {F_SEAL_WRITE, F_SEAL_FUTURE_WRITE}) {
    EXPECT_FALSE(ImportBuffer(Memfd(4096, F_SEAL_SHRINK | seal)).value()->writable());
  }
}

TEST(Buffer, AsksBeforeMapping) {
  const auto refuse = [](size_t size) { return OverLimit(size, " is too much"); };
  EXPECT_EQ(ImportBuffer(Memfd(123, F_SEAL_SHRINK), refuse).status(), OverLimit("123 is too much"));
  EXPECT_TRUE(absl::IsResourceExhausted(CreateBuffer(SIZE_MAX).status()));
}

}  // namespace
}  // namespace nnmux
