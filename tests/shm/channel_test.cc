#include "shm/channel.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "shm/unix_socket.h"

namespace nnmux::channel {
namespace {

class Channel : public ::testing::Test {
 protected:
  SocketPair pair_ = SocketPair::Create().value();
  const int near_ = pair_.ours.get();
  const int far_ = pair_.theirs.get();
  Request request_ = {};
};

TEST_F(Channel, CarriesAMessageAndItsFds) {
  const int fds[] = {STDERR_FILENO};
  ASSERT_TRUE(Send(near_, Request{.kind = Kind::kAddFile, .handle = 9}, fds).ok());
  const std::vector<UniqueFd> received = Receive(far_, request_, 1).value();
  EXPECT_EQ(request_.kind, Kind::kAddFile);
  EXPECT_EQ(request_.handle, 9);
  ASSERT_EQ(received.size(), 1);
  EXPECT_EQ(fcntl(received[0].get(), F_GETFD), FD_CLOEXEC);
}

TEST_F(Channel, RefusesWrongSizes) {
  ASSERT_TRUE(Send(near_, uint32_t{1}).ok());
  ASSERT_TRUE(Send(near_, Reply()).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(Receive(far_, request_, 1).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(Receive(far_, request_, 1).status()));
}

TEST_F(Channel, ClosesFdsThatItRefuses) {
  SocketPair extra = SocketPair::Create().value();
  const int fds[] = {extra.theirs.get(), extra.theirs.get()};
  ASSERT_TRUE(Send(near_, request_, fds).ok());
  extra.theirs.Reset();
  EXPECT_TRUE(absl::IsInvalidArgument(Receive(far_, request_, 1).status()));
  EXPECT_TRUE(absl::IsUnavailable(Send(extra.ours.get(), request_)));
}

TEST_F(Channel, NeverBlocksOnAPeerThatDoesNotRead) {
  int sent = 0;
  while (Send(near_, Reply()).ok()) ++sent;
  EXPECT_GT(sent, 0);
}

TEST_F(Channel, ReportsAHangUp) {
  pair_.ours.Reset();
  EXPECT_TRUE(absl::IsUnavailable(Receive(far_, request_, 0).status()));
}

TEST_F(Channel, DeliversTheLastMessageOfAPeerThatLeftOneUnread) {
  ASSERT_TRUE(Send(far_, Reply()).ok());
  ASSERT_TRUE(Send(near_, Request{.handle = 9}).ok());
  pair_.ours.Reset();
  ASSERT_EQ(Receive(far_, request_, 0).status(), absl::OkStatus());
  EXPECT_EQ(request_.handle, 9);
  EXPECT_TRUE(absl::IsUnavailable(Receive(far_, request_, 0).status()));
}

TEST(Reply, KeepsTheCodeAndCutsALongMessage) {
  const absl::Status status = Reply::Failure(OverLimit(std::string(1000, 'x'))).ToStatus();
  EXPECT_EQ(status, OverLimit(std::string(sizeof(Reply::text) - 1, 'x')));
  EXPECT_TRUE(Reply().ToStatus().ok());
}

}  // namespace
}  // namespace nnmux::channel
