// How calls fare while the daemon is going, gone or coming back.
#include <malloc.h>
#include <sys/socket.h>

#include <atomic>
#include <fstream>
#include <future>
#include <random>
#include <thread>

#include "shm/ring.h"
#include "shm/unix_socket.h"
#include "tests/client/restart_fixture.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Reconnecting = RestartTest;

TEST_F(Reconnecting, ACallWaitsForTheNextDaemon) {
  const Counter counter(Client(socket_, {60s}), 3);
  Stop();
  std::this_thread::sleep_for(2ms);
  auto run = std::async(std::launch::async, [&] { counter.binding.Run(); });
  EXPECT_EQ(run.wait_for(100ms), std::future_status::timeout);
  Start();
  run.get();
  EXPECT_EQ(counter.total(), 3);
}

TEST_F(Reconnecting, ARunThatWaitsCanBeCancelled) {
  const Counter counter(Client(socket_, {60s}), Counter::kEndless);
  Stop();
  std::this_thread::sleep_for(2ms);
  auto run = std::async(std::launch::async, nnmux_run, counter.binding.get());
  EXPECT_EQ(run.wait_for(100ms), std::future_status::timeout);
  counter.binding.Cancel();
  Start();
  EXPECT_EQ(run.get(), NNMUX_CANCELLED);
}

TEST_F(Reconnecting, WithNoDaemonEachCallFailsAfterItsTimeAndFreeingWorks) {
  const Client client = Impatient();
  auto doomed = std::make_unique<Counter>(client, 1);
  const Counter counter(client, 3);
  Stop(SIGTERM);
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "it has stopped: cannot reach", [&] { client.Status(); }));
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, socket_, [&] { counter.binding.Submit(); }));
    EXPECT_GE(std::chrono::steady_clock::now() - start, 60ms);
  }
  EXPECT_FALSE(IsReadable(counter.binding.fd()));
  doomed.reset();
  Start();
  EXPECT_TRUE(Eventually([&] { return nnmux_run(counter.binding.get()) == NNMUX_OK; }));
  EXPECT_EQ(counter.total(), 3);
}

// As under socket activation, while the service starts.
TEST_F(Reconnecting, ASocketThatDoesNotAnswerYetGetsOneConnection) {
  const Counter counter(Impatient(), 3);
  Stop(SIGTERM);
  {
    const UniqueFd listener = ListenUnix(socket_).value();
    for (int attempt = 0; attempt < 4; ++attempt) {
      EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "no answer", [&] { counter.binding.Run(); }));
    }
    EXPECT_TRUE(UniqueFd(accept(listener.get(), nullptr, nullptr)).valid());
    EXPECT_FALSE(IsReadable(listener.get()));
  }
  Start();
  process().Signal(SIGSTOP);
  EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "", [&] { counter.binding.Run(); }));
  process().Signal(SIGCONT);
  EXPECT_TRUE(Eventually([&] { return nnmux_run(counter.binding.get()) == NNMUX_OK; }));
}

TEST_F(Reconnecting, TheSuccessorWaitsUntilTheDrainIsOver) {
  const Client client = Impatient();
  const Counter endless(client, Counter::kEndless);
  const Counter late(client, 3);
  endless.binding.Submit();
  process().Signal(SIGTERM);
  ASSERT_TRUE(Eventually([&] { return nnmux_run(late.binding.get()) == NNMUX_UNAVAILABLE; }));
  const TestDaemon successor({}, socket_);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "stop", [&] { late.binding.Run(); }));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 30ms);
  Stop(SIGTERM);  // The second cuts the drain short.
  EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "it has stopped", [&] { endless.binding.Wait(); }));
  EXPECT_TRUE(Eventually([&] { return nnmux_run(late.binding.get()) == NNMUX_OK; }));
}

TEST_F(Reconnecting, CanBeTurnedOff) {
  const Client client(socket_, {.never_reconnect = true});
  const Counter counter(client, 1);
  Restart();
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "has gone", [&] { counter.binding.Run(); }));
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "has gone", [&] { client.Status(); }));
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "has gone", [&] { client.CreateBuffer(1); }));
  }
  EXPECT_TRUE(
      Fails(NNMUX_INVALID_ARGUMENT, "reconnect_timeout_ms", [&] { Client(socket_, {-1s}); }));
}

TEST_F(Reconnecting, FindsARelativeAddressFromAnotherFolder) {
  const fs::path before = fs::current_path();
  fs::current_path(folder_.path());
  const Client client("nnmux.sock");
  fs::current_path(before);
  Restart();
  EXPECT_EQ(NumberAt(client.Status(), "/pid"), process().pid());
}

TEST_F(Reconnecting, SendsNothingToAnotherUserWhoTookThePath) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as other users";
  const Counter counter{Client(socket_), 1};
  Stop(SIGTERM);
  fs::permissions(folder_.path(), fs::perms::all);
  ASSERT_EQ(seteuid(60001), 0);
  const absl::StatusOr<UniqueFd> listener = ListenUnix(socket_);
  ASSERT_EQ(seteuid(0), 0);
  EXPECT_TRUE(Fails(NNMUX_PERMISSION_DENIED, "uid 60001", [&] { counter.binding.Run(); }));
  char byte = 0;
  EXPECT_EQ(read(UniqueFd(accept(listener.value().get(), nullptr, nullptr)).get(), &byte, 1), 0);
}

// The one ring that this process has mapped.
ring::Layout& FindRing() {
  std::ifstream maps("/proc/self/maps");
  std::string line;
  while (std::getline(maps, line) && line.find("memfd:nnmux-ring") == std::string::npos) {
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return *reinterpret_cast<ring::Layout*>(std::stoull(line, nullptr, 16));
}

TEST_F(Reconnecting, AClientThatWasDismissedStaysAway) {
  const Client client(socket_);
  const Counter counter(client, 1);
  FindRing().entries[1].lap = 77;  // As a stray write would.
  EXPECT_TRUE(Eventually([&] {
    return Fails(NNMUX_UNAVAILABLE, "the ring is damaged", [&] { client.Status(); }) ||
           nnmux_run(counter.binding.get()) == NNMUX_UNAVAILABLE;
  }));
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "connect again", [&] { counter.binding.Run(); }));
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "damaged", [&] { client.Status(); }));
  EXPECT_EQ(NumberAt(Client(socket_).Status(), "/clients"), 1);
}

// Every way to call, from many threads, with daemons that end at random moments: while they greet,
// load, bind and run. Each call must give the right answer or the retryable error.
TEST_F(Reconnecting, ManyThreadsCarryOnThroughEveryKindOfEnd) {
  const Client client(socket_, {100ms});
  const std::string relu = ReluModel();
  const api::Model model = Load(client, relu);
  const Counter counters[] = {Counter(client, 300), Counter(client, 300)};
  const auto count = [](const Counter& counter, const std::function<void()>& run) {
    *counter.output.data<float>() = 0;
    run();
    EXPECT_EQ(counter.total(), 300);
  };
  const Floats x = {-1, 2};
  const std::function<void()> calls[] = {
      [&] { count(counters[0], [&] { counters[0].binding.Run(); }); },
      [&] {
        count(counters[1], [&] {
          counters[1].binding.Submit();
          EXPECT_TRUE(IsReadable(counters[1].binding.fd(), 60'000));
          counters[1].binding.Wait();
        });
      },
      [&] { EXPECT_THAT(Infer(model, x), ElementsAre(0, 2)); },
      [&] { EXPECT_THAT(Infer(model, {5}, {NNMUX_REALTIME}), ElementsAre(5)); },
      [&] {
        EXPECT_EQ(model.InferInline({api::TensorView::Of(x, {2})})[0].ToVector<float>()[1], 2);
      },
      [&] { EXPECT_THAT(Infer(Load(client, relu), x), ElementsAre(0, 2)); },
      [&] {
        const Stream stream = model.OpenStream();
        EXPECT_THAT(Infer(model, x, {.stream = &stream}), ElementsAre(0, 2));
      },
      [&] { client.Status(); }};

  std::atomic<int> successes[std::size(calls)] = {};
  std::atomic<int> failures = 0;
  std::vector<std::jthread> threads;
  threads.reserve(std::size(calls));
  for (size_t index = 0; index < std::size(calls); ++index) {
    threads.emplace_back([&, index](const std::stop_token& stop) {
      while (!stop.stop_requested()) try {
          calls[index]();
          ++successes[index];
        } catch (const Error& error) {
          ASSERT_EQ(error.code(), NNMUX_UNAVAILABLE) << "call " << index << ": " << error.what();
          ++failures;
        }
    });
  }

  std::mt19937 random(1);
  for (int round = 0; round < 18; ++round) {
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 60'000));
    if (round % 3 == 2) {
      process().Signal(SIGSTOP);
      std::this_thread::sleep_for(20ms);
    }
    Restart(round % 3 == 1 ? SIGTERM : SIGKILL);
    if (round % 6 != 5) continue;
    for (std::atomic<int>& done : successes) done = 0;
    for (const std::atomic<int>& done : successes)
      ASSERT_TRUE(Eventually([&] { return done > 1; }));
  }
  EXPECT_GT(failures, 0);
}

TEST_F(Reconnecting, ManyRestartsLeaveNothingBehind) {
  const Client client(socket_);
  const api::Model model = Load(client, ReluModel());
  const Counter counter(client, 1);
  counter.binding.fd();
  const auto restart = [&](int times) {
    for (int round = 0; round < times; ++round) {
      Restart();
      counter.binding.Submit();
      counter.binding.Wait();
      Infer(model, {1}, {NNMUX_REALTIME});
    }
  };
  const auto count_fds = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto count_mappings = [] {
    std::ifstream maps("/proc/self/maps");
    int count = 0;
    for (std::string line; std::getline(maps, line);) count += line.find("memfd:") != line.npos;
    return count;
  };
  restart(5);
  const auto fds = count_fds();
  const int mappings = count_mappings();
  const size_t heap = mallinfo2().uordblks;
  restart(40);
  EXPECT_TRUE(Eventually([&] { return count_fds() <= fds; })) << count_fds() - fds;
  EXPECT_EQ(count_mappings(), mappings);
  // One gRPC channel that was kept for each would be several times this.
  EXPECT_LT(mallinfo2().uordblks, heap + (128 << 10));
}

}  // namespace
}  // namespace nnmux::testing
