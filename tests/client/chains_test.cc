// Runs that wait for other runs, and what else of docs/buffers.md needs no device.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <deque>

#include "base/status.h"
#include "tests/daemon/fixture.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

// Stage i computes values[i + 1] = values[i] - (-1, -1, -1), so its result counts the stages that
// ran before it, in order.
class Chain : public DaemonTest {
 protected:
  static constexpr size_t kRow = 3 * sizeof(float);
  static constexpr size_t kMostStages = 300;

  // Members would still be held when TearDown() looks for leaks.
  struct Stages {
    explicit Stages(const Client& client)
        : model(Load(client, SubtractModel())),
          values(client.CreateBuffer((kMostStages + 2) * kRow)) {
      std::fill_n(values.data<float>(), 3, -1.0f);
    }

    const api::Binding& Add(const CallOptions& options = {}) {
      const size_t at = (bindings.size() + 1) * kRow;
      return bindings.emplace_back(
          model.Bind({Region(values, at, kRow, {1, 3}), Region(values, 0, kRow, {1, 3})},
                     {Region(values, at + kRow, kRow)}, options));
    }
    float& value(size_t index) const { return values.data<float>()[(index + 1) * 3]; }

    api::Model model;
    api::Buffer values;
    std::deque<api::Binding> bindings;
  };
};

TEST_F(Chain, RunsInOrderAcrossClassesWithOneWaitAtTheEnd) {
  const Client client(daemon_.socket());  // Its realtime doorbell lasts as long as it does.
  Stages stages(client);
  constexpr nnmux_priority kClasses[] = {NNMUX_NORMAL, NNMUX_REALTIME, NNMUX_REALTIME, NNMUX_NORMAL,
                                         NNMUX_NORMAL};
  for (const nnmux_priority priority : kClasses) stages.Add({.priority = priority});
  for (int round = 0; round < 300; ++round) {
    stages.value(0) = static_cast<float>(10 * round);
    const api::Binding* leader = nullptr;
    for (const api::Binding& binding : stages.bindings) {
      binding.SubmitWith({.after = std::exchange(leader, &binding)});
    }
    pollfd done = {.fd = leader->fd(), .events = POLLIN};
    ASSERT_EQ(poll(&done, 1, 20'000), 1);
    ASSERT_EQ(stages.value(5), 10 * round + 5);
    for (const api::Binding& binding : stages.bindings) ASSERT_TRUE(binding.Wait(20'000));
  }
}

TEST_F(Chain, AFailureGoesDownALongChainAndNothingRuns) {
  const Counter leader(client_, Counter::kEndless);
  Stages stages(client_);
  leader.binding.Submit();
  const api::Binding* last = &leader.binding;
  for (size_t index = 0; index < kMostStages; ++index) {
    const api::Binding& binding = stages.Add();
    binding.SubmitWith({.after = std::exchange(last, &binding)});
  }
  EXPECT_FALSE(last->Wait(20));
  leader.binding.Cancel();
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "follows failed", [&] { last->Wait(); }));
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "CANCELLED", [&] { stages.bindings[0].Wait(); }));
  EXPECT_EQ(stages.value(1), 0);
  // The same once the leader has ended.
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "CANCELLED",
                    [&] { last->RunWith({.after = &leader.binding}); }));
  last->Run();
  EXPECT_EQ(stages.value(kMostStages), 1);
}

TEST_F(Chain, AFollowerCanExpireOrBeCancelledOrUnboundByItself) {
  const Counter leader(client_, Counter::kEndless);
  leader.binding.Submit();
  const Counter follower(client_, 2);
  EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, "follows", [&] {
    follower.binding.RunWith({.deadline = 10ms, .after = &leader.binding});
  }));
  follower.binding.SubmitWith({.after = &leader.binding});
  follower.binding.Cancel();
  EXPECT_TRUE(Fails(NNMUX_CANCELLED, "", [&] { follower.binding.Wait(); }));
  follower.binding.SubmitWith({.deadline = 1h, .after = &leader.binding});
  EXPECT_FALSE(leader.binding.Poll());
  EXPECT_EQ(follower.total(), 0);
}

TEST_F(Chain, AStreamsFramesDoNotOvertakeOneThatWaits) {
  const Counter leader(client_, Counter::kEndless);
  leader.binding.Submit();
  Stages stages(client_);
  const api::Stream stream = stages.model.OpenStream();
  const api::Binding& first = stages.Add({.stream = &stream});
  const api::Binding& second = stages.Add({.stream = &stream});
  first.SubmitWith({.after = &leader.binding});
  second.Submit();
  EXPECT_FALSE(second.Wait(50));
  first.Cancel();
  EXPECT_TRUE(second.Wait());
}

TEST_F(Chain, ANewerFrameDropsOneThatWaitsAndWhatFollowsIt) {
  const Counter leader(client_, Counter::kEndless);
  leader.binding.Submit();
  Stages stages(client_);
  const api::Stream stream = stages.model.OpenStream({.newest_wins = true});
  const api::Binding& older = stages.Add({.stream = &stream});
  const api::Binding& follower = stages.Add();
  older.SubmitWith({.after = &leader.binding});
  follower.SubmitWith({.after = &older});
  stages.Add({.stream = &stream}).Run();
  EXPECT_TRUE(Fails(NNMUX_DROPPED, "newer", [&] { older.Wait(); }));
  EXPECT_TRUE(Fails(NNMUX_DROPPED, "follows", [&] { follower.Wait(); }));
}

using Buffers = DaemonTest;

TEST_F(Buffers, AFenceMustBeASyncFile) {
  const Counter counter(client_, 2);
  const UniqueFd readable(eventfd(1, EFD_CLOEXEC));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "not a sync_file",
                    [&] { counter.binding.RunWith({.fence = readable.get()}); }));
  counter.binding.Run();
  EXPECT_EQ(counter.total(), 2);
}

TEST_F(Buffers, TheFencesOfRefusedRunsDoNotPileUp) {
  const api::Model model = Load(client_, CountingModel());
  const Counter memory(client_, Counter::kEndless);
  const api::Stream stream = model.OpenStream({.queue_limit = 1});
  const auto bind = [&] {
    return model.Bind({Region(memory.input)}, {Region(memory.output)}, {.stream = &stream});
  };
  const api::Binding bindings[] = {bind(), bind(), bind()};
  bindings[0].Submit();
  bindings[1].Submit();
  const UniqueFd fence(eventfd(1, EFD_CLOEXEC));
  for (int run = 0; run < 1000; ++run) {
    ASSERT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "queue is full",
                      [&] { bindings[2].RunWith({.fence = fence.get()}); }));
  }
}

TEST_F(Buffers, AReadOnlyBufferServesAsAnInputOnly) {
  const Counter counter(client_, 4);
  const UniqueFd fd(open(Cat("/proc/self/fd/", counter.input.fd()).c_str(), O_RDONLY | O_CLOEXEC));
  const api::Buffer reader = client_.ImportBuffer(fd.get());
  EXPECT_FALSE(reader.writable());
  const api::Model model = Load(client_, CountingModel());
  model.Bind({Region(reader)}, {Region(counter.output)}).Run();
  EXPECT_EQ(counter.total(), 4);
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "read-only",
                    [&] { model.Bind({Region(counter.input)}, {Region(reader)}); }));
}

TEST_F(Buffers, TheDaemonAllocatesWithinTheQuota) {
  const api::Buffer buffer = client_.AllocateBuffer(5000);
  EXPECT_GE(buffer.size(), 5000);
  EXPECT_EQ(Status("/buffer_bytes"), buffer.size());
  EXPECT_EQ(Status("/allocators"), 4);
  EXPECT_FALSE(client_.AllocateBuffer(1, NNMUX_MEMFD).is_dma_buf());
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "mapped_memory",
                    [&] { client_.AllocateBuffer(size_t{1} << 60); }));
}

}  // namespace
}  // namespace nnmux::testing
