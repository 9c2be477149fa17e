#include <poll.h>

#include <deque>

#include "daemon/core/impatience.h"
#include "shm/dma_buf.h"
#include "tests/vm/devices.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Long enough for a run that is not waiting to finish, even under emulation.
constexpr int kWhileMs = 300;
constexpr char kOneThread[] = "cpu.threads = 1";

ReluRun OnHeap(const Client& client, const CallOptions& options = {}) {
  return {client, client.AllocateBuffer(12), client.AllocateBuffer(12), 0, options};
}

ReluRun Reading(const Client& client, const VgemBuffer& picture) {
  return {client, client.ImportBuffer(picture.Export().get()), client.AllocateBuffer(12)};
}

size_t CountThreads(const Process& process) {
  using Entries = std::filesystem::directory_iterator;
  return std::count_if(Entries(Cat("/proc/", process.pid(), "/task")), Entries(),
                       [](const auto& task) {
                         std::string name;
                         std::ifstream(task.path() / "comm") >> name;
                         return name == "nnmux-fences";
                       });
}

using Fence = DeviceTest;

TEST_F(Fence, ARunWaitsForASyncFileAndHoldsNoThread) {
  const Client client = StartAndConnect(kOneThread);
  for (const nnmux_priority priority : {NNMUX_NORMAL, NNMUX_REALTIME}) {
    const ReluRun run = OnHeap(client, {.priority = priority});
    const ReluRun other = OnHeap(client, {.priority = priority});
    VgemBuffer device;
    run.binding.SubmitWith({.deadline = 1min, .fence = device.AttachSyncFile().get()});
    pollfd done = {.fd = run.binding.fd(), .events = POLLIN};
    EXPECT_EQ(poll(&done, 1, kWhileMs), 0);
    other.binding.Run();
    run.Fill({1, -2, 3});
    device.Signal();
    ASSERT_EQ(poll(&done, 1, 20'000), 1);
    EXPECT_TRUE(run.binding.Poll());
    EXPECT_THAT(run.Result(), ElementsAre(1, 0, 3));
  }
}

TEST_F(Fence, ASyncFileCanGuardAMemfdAndMayHaveSignalled) {
  const Client client = StartAndConnect();
  const Counter counter(client, 0);
  VgemBuffer device;
  EXPECT_NE(ExporterOf(device.Export().get()), "");
  const UniqueFd fence = device.AttachSyncFile();
  counter.binding.SubmitWith({.fence = fence.get()});
  EXPECT_FALSE(counter.binding.Wait(kWhileMs));
  *counter.input.data<int64_t>() = 5;
  device.Signal();
  counter.binding.Wait();
  EXPECT_EQ(counter.total(), 5);
  *counter.input.data<int64_t>() = 6;
  counter.binding.RunWith({.fence = fence.get()});
  EXPECT_EQ(counter.total(), 6);
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "not a sync_file",
                    [&] { counter.binding.RunWith({.fence = device.Export().get()}); }));
}

TEST_F(Fence, AnInputWaitsForItsWritersButNotItsReaders) {
  const Client client = StartAndConnect(kOneThread);
  VgemBuffer picture;
  const ReluRun run = Reading(client, picture);
  picture.AttachFence(/*writes=*/true);
  run.binding.Submit();
  EXPECT_FALSE(run.binding.Wait(kWhileMs));
  run.Fill({7, 8, -9});
  picture.Signal();
  run.binding.Wait();
  EXPECT_THAT(run.Result(), ElementsAre(7, 8, 0));

  picture.AttachFence(/*writes=*/false);
  run.binding.Run();
  picture.Signal();
}

TEST_F(Fence, AnOutputWaitsForItsReaders) {
  const Client client = StartAndConnect();
  VgemBuffer screen;
  const ReluRun run(client, client.AllocateBuffer(12), client.ImportBuffer(screen.Export().get()));
  run.Fill({1, 2, 3});
  screen.AttachFence(/*writes=*/false);
  run.binding.Submit();
  EXPECT_FALSE(run.binding.Wait(kWhileMs));
  EXPECT_THAT(run.Result(), ElementsAre(0, 0, 0));
  screen.Signal();
  run.binding.Wait();
  EXPECT_THAT(run.Result(), ElementsAre(1, 2, 3));
}

TEST_F(Fence, OneThatNeverSignalsFailsAtTheDeadlineOrTheLimit) {
  const Client client = StartAndConnect();
  VgemBuffer picture;
  const ReluRun implicit = Reading(client, picture);
  const ReluRun fenced = OnHeap(client);
  const UniqueFd fence = picture.AttachSyncFile();
  const Clock::time_point begin = Clock::now();
  implicit.binding.Submit();
  EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, "before the run's fence",
                    [&] { fenced.binding.RunWith({.deadline = 200ms, .fence = fence.get()}); }));
  EXPECT_GE(Clock::now() - begin, 200ms);
  EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, "implicit fence did not signal within 5 s",
                    [&] { implicit.binding.Wait(); }));
  picture.Signal();
  implicit.binding.Run();
  fenced.binding.Run();
}

TEST_F(Fence, ManyWaitOnOneThreadUntilCancelledOrDisconnected) {
  Start("");
  VgemBuffer picture;
  {
    const Client client(socket());
    const ReluRun run = Reading(client, picture);
    const size_t threads = CountThreads(process());
    const api::Model model = Load(client, ReluModel());
    std::deque<api::Binding> bindings;
    for (int index = 0; index < 30; ++index) {
      bindings.push_back(model.Bind({Region(run.input, {3})}, {Region(run.output)}));
    }
    picture.AttachFence();
    for (const api::Binding& binding : bindings) binding.Submit(1min);
    EXPECT_FALSE(bindings.back().Wait(kWhileMs));
    EXPECT_EQ(CountThreads(process()), threads);
    bindings[0].Cancel();
    EXPECT_TRUE(Fails(NNMUX_CANCELLED, "", [&] { bindings[0].Wait(); }));
  }
  EXPECT_TRUE(Eventually([&] { return process().CountMappings("dmabuf") == 0; }));
  EXPECT_TRUE(Eventually([&] { return CountThreads(process()) == 0; }));
  picture.Signal();  // It would throw if the fence had timed out, and so ended the runs.
}

TEST_F(Fence, AChainStartsAtAFenceAndPassesOnItsFailure) {
  const Client client = StartAndConnect();
  const ReluRun first = OnHeap(client);
  const ReluRun second(client, client.ImportBuffer(first.output.fd()),
                       client.AllocateBuffer(12, NNMUX_UDMABUF));
  VgemBuffer device;
  const UniqueFd fence = device.AttachSyncFile();
  first.binding.SubmitWith({.deadline = 100ms, .fence = fence.get()});
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "DEADLINE_EXCEEDED",
                    [&] { second.binding.RunWith({.after = &first.binding}); }));
  EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, "fence", [&] { first.binding.Wait(); }));

  first.binding.SubmitWith({.fence = fence.get()});
  second.binding.SubmitWith({.after = &first.binding});
  EXPECT_FALSE(second.binding.Wait(kWhileMs));
  first.Fill({-1, 2, 3});
  device.Signal();
  second.binding.Wait();
  EXPECT_THAT(second.Result(), ElementsAre(0, 2, 3));
}

// What the daemon relies on when a fence is attached between its look at a buffer and the ioctl.
TEST_F(Fence, TheSyncIoctlSleepsOnAFenceUntilItIsInterrupted) {
  VgemBuffer picture;
  const UniqueFd fd = picture.Export();
  EXPECT_NE(ExporterOf(fd.get()), "");
  const auto begins = [&] {
    const Impatience impatience(Impatience::Effect::kFail, 20'000'000);
    return TryBeginCpuAccess(fd.get(), CpuAccess::kRead).value();
  };
  picture.AttachFence();
  EXPECT_FALSE(begins());
  picture.Signal();
  EXPECT_TRUE(begins());
}

}  // namespace
}  // namespace nnmux::testing
