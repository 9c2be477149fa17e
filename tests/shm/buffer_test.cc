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
  EXPECT_THAT(Refusal(Memfd(4096, F_SEAL_SHRINK | F_SEAL_WRITE)), HasSubstr("writable"));
  const UniqueFd good = Memfd(4096, F_SEAL_SHRINK);
  EXPECT_THAT(Refusal(UniqueFd(open(Cat("/proc/self/fd/", good.get()).c_str(), O_RDONLY))),
              HasSubstr("writable"));
  EXPECT_THAT(Refusal(SocketPair::Create().value().ours), HasSubstr("not a memfd"));
  EXPECT_THAT(Refusal(UniqueFd(open("/proc/self/exe", O_RDONLY))), HasSubstr("expected"));
  int pipe_fds[2];
  ASSERT_EQ(pipe(pipe_fds), 0);
  for (const int fd : pipe_fds) EXPECT_THAT(Refusal(UniqueFd(fd)), HasSubstr("not a memfd"));
}

TEST(Buffer, AsksBeforeMapping) {
  const auto refuse = [](size_t size) { return OverLimit(size, " is too much"); };
  EXPECT_EQ(ImportBuffer(Memfd(123, F_SEAL_SHRINK), refuse).status(), OverLimit("123 is too much"));
  EXPECT_TRUE(absl::IsResourceExhausted(CreateBuffer(SIZE_MAX).status()));
}

}  // namespace
}  // namespace nnmux
