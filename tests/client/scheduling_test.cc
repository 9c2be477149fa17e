// Classes, deadlines, cancellation and times, through every way to run.
#include <thread>

#include "tests/daemon/visited_fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

constexpr nnmux_priority kClasses[] = {NNMUX_REALTIME, NNMUX_NORMAL, NNMUX_BACKGROUND};

// CountingModel(), bound with options.
struct Loop {
  Loop(const Client& client, int64_t trips, const CallOptions& options = {})
      : input(client.CreateBuffer(sizeof trips)),
        output(client.CreateBuffer(sizeof(float))),
        binding(Load(client, CountingModel()).Bind({Region(input)}, {Region(output)}, options)) {
    Set(trips);
  }
  void Set(int64_t trips) const { *input.data<int64_t>() = trips; }
  float total() const { return *output.data<float>(); }

  api::Buffer input;
  api::Buffer output;
  api::Binding binding;
};

std::vector<api::TensorView> Trips(const int64_t& trips) {
  return {{"", NNMUX_INT64, {}, &trips, sizeof trips}};
}

void ExpectConsistent(const nnmux_times& times, std::chrono::nanoseconds whole) {
  EXPECT_GT(times.compute_ns, 0);
  EXPECT_GE(times.device_ns, times.compute_ns);
  EXPECT_GE(times.queue_ns, 0);
  EXPECT_GT(times.overhead_ns, 0);
  EXPECT_EQ(times.queue_ns + times.compute_ns, times.finished_ns - times.submitted_ns);
  EXPECT_LE(times.queue_ns + times.compute_ns + times.overhead_ns, whole.count());
  EXPECT_EQ(times.missed, 0);
}

using Scheduling = VisitedDaemonTest;

TEST_F(Scheduling, EveryClassRunsEveryWayAndTellsItsTimes) {
  const api::Model model = Load(visitor_, CountingModel());
  for (const nnmux_priority priority : kClasses) {
    const Loop loop(visitor_, 7, {priority});
    const auto start = std::chrono::steady_clock::now();
    const auto whole = [&] { return std::chrono::steady_clock::now() - start; };
    loop.binding.Run();
    EXPECT_EQ(loop.total(), 7);
    ExpectConsistent(loop.binding.times(), whole());
    loop.binding.Submit();
    loop.binding.Wait();
    ExpectConsistent(loop.binding.times(), whole());
    for (const auto call : {&api::Model::Infer, &api::Model::InferInline}) {
      const Result result = (model.*call)(Trips(5), {priority});
      EXPECT_THAT(result[0].ToVector<float>(), ElementsAre(5));
      ExpectConsistent(result.times(), whole());
    }
  }
}

TEST_F(Scheduling, BadOptionsAreRefused) {
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "priority is 9", [&] { Loop(visitor_, 1, {9}); }));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "deadline_ns is -1",
                    [&] { Loop(visitor_, 1, {.deadline = -1ns}); }));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "deadline_ns is -1",
                    [&] { Loop(visitor_, 1).binding.Run(-1ns); }));
}

TEST_F(Scheduling, RealtimeWorkPassesAFullQueueOfEndlessWork) {
  std::vector<Loop> endless;
  for (int count = 0; count < 12; ++count)
    endless.emplace_back(visitor_, Counter::kEndless).binding.Submit();
  const Loop urgent(visitor_, 4, {NNMUX_REALTIME});
  for (int count = 0; count < 20; ++count) urgent.binding.Run();
  EXPECT_EQ(urgent.total(), 4);
}

TEST_F(Scheduling, ADeadlineStopsAnEndlessLoopInEveryClassAndWay) {
  const api::Model model = Load(visitor_, CountingModel());
  for (const nnmux_priority priority : kClasses) {
    const Loop loop(visitor_, Counter::kEndless, {priority, 20ms});
    EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, "deadline passed", [&] { loop.binding.Run(); }));
    const nnmux_times times = loop.binding.times();
    EXPECT_EQ(times.missed, 1);
    EXPECT_GE(times.finished_ns - times.submitted_ns, 20'000'000);
    for (const auto call : {&api::Model::Infer, &api::Model::InferInline}) {
      EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, "deadline passed", [&] {
        (model.*call)(Trips(Counter::kEndless), {priority, 20ms});
      }));
    }
    loop.Set(2);
    loop.binding.Run(std::chrono::nanoseconds::max());
    EXPECT_EQ(loop.total(), 2);
    EXPECT_EQ(loop.binding.times().missed, 0);
  }
}

TEST_F(Scheduling, ARunsOwnDeadlineReplacesTheBindingsAndIsNotATimeOut) {
  const Loop loop(visitor_, Counter::kEndless, {.deadline = 1ns});
  loop.binding.Submit(std::chrono::nanoseconds::max());
  EXPECT_EQ(nnmux_wait(loop.binding.get(), 30), NNMUX_TIMED_OUT);
  loop.binding.Cancel();
  EXPECT_EQ(nnmux_wait(loop.binding.get(), -1), NNMUX_CANCELLED);
  loop.binding.Submit();
  EXPECT_EQ(nnmux_wait(loop.binding.get(), 20'000), NNMUX_DEADLINE_MISSED);
}

TEST_F(Scheduling, QueuedWorkIsStoppedWithoutStarting) {
  // More than one tenant may have started at once.
  std::vector<Loop> endless;
  for (int count = 0; count < 12; ++count)
    endless.emplace_back(visitor_, Counter::kEndless).binding.Submit();
  const Loop last(visitor_, 1);
  EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, "queued", [&] { last.binding.Run(20ms); }));
  last.binding.Submit();
  last.binding.Cancel();
  EXPECT_EQ(nnmux_wait(last.binding.get(), -1), NNMUX_CANCELLED);
  EXPECT_EQ(last.binding.times().compute_ns, 0);
  // Unbinding does not wait for its turn either, and leaves nothing behind.
  Loop(visitor_, 1).binding.Submit();
  EXPECT_TRUE(Eventually([&] { return Status("/bindings") == endless.size() + 1; }));
}

TEST_F(Scheduling, ACancelledBindingRunsAgain) {
  for (const nnmux_priority priority : kClasses) {
    const Loop loop(visitor_, Counter::kEndless, {priority});
    loop.binding.Cancel();  // There is nothing to cancel yet.
    loop.binding.Submit();
    EXPECT_FALSE(loop.binding.Wait(10));
    loop.binding.Cancel();
    EXPECT_TRUE(Fails(NNMUX_CANCELLED, "cancelled", [&] { loop.binding.Wait(); }));
    loop.Set(6);
    loop.binding.Run();
    EXPECT_EQ(loop.total(), 6);
  }
}

TEST_F(Scheduling, AnotherThreadCancelsABlockingRun) {
  const Loop loop(visitor_, Counter::kEndless);
  std::atomic<nnmux_code> code = -1;
  std::thread runner([&] { code = nnmux_run(loop.binding.get()); });
  EXPECT_TRUE(Eventually([&] {
    loop.binding.Cancel();
    return code != -1;
  }));
  runner.join();
  EXPECT_EQ(code, NNMUX_CANCELLED);
}

TEST_F(Scheduling, RacingCancellationsNeverCostTheConnection) {
  const Loop loop(visitor_, Counter::kEndless);
  const auto keep_cancelling = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) nnmux_cancel(loop.binding.get());
  };
  const std::jthread cancellers[] = {std::jthread(keep_cancelling), std::jthread(keep_cancelling)};
  for (int round = 0; round < 100; ++round)
    ASSERT_EQ(nnmux_run(loop.binding.get()), NNMUX_CANCELLED);
}

TEST_F(Scheduling, ALateCancellationNeverHitsTheNextRun) {
  const Loop loop(visitor_, 0);
  for (int round = 0; round < 300; ++round) {
    loop.Set(round % 50);
    loop.binding.Submit();
    loop.binding.Cancel();
    ASSERT_THAT(nnmux_wait(loop.binding.get(), -1), ::testing::AnyOf(NNMUX_OK, NNMUX_CANCELLED));
    ASSERT_EQ(nnmux_run(loop.binding.get()), NNMUX_OK);
  }
}

TEST_F(Scheduling, ManyClientsAreHeardWhetherTheDaemonSleepsOrNot) {
  // Three times as many as have their rings polled.
  std::vector<Loop> loops;
  loops.reserve(48);
  for (int index = 0; index < 48; ++index) loops.emplace_back(Client(daemon_.socket()), index);
  const auto run_all = [&] {
    for (const Loop& loop : loops) loop.binding.Run();
    for (const Loop& loop : loops) loop.binding.Submit();
    for (size_t index = 0; index < loops.size(); ++index) {
      ASSERT_TRUE(loops[index].binding.Wait(20'000));
      EXPECT_EQ(loops[index].total(), index);
    }
  };
  for (int round = 0; round < 5; ++round) run_all();
  const Loop busy[] = {{visitor_, Counter::kEndless}, {visitor_, Counter::kEndless}};
  for (const Loop& loop : busy) loop.binding.Submit();
  for (int round = 0; round < 3; ++round) run_all();
}

TEST_F(Scheduling, AFloodedRingDoesNotQueueAnotherClientBehindIt) {
  constexpr size_t kFlood = 200;
  const api::Model model = Load(visitor_, CountingModel());
  const api::Buffer buffer = visitor_.CreateBuffer(8 + 4 * kFlood);
  *buffer.data<int64_t>() = Counter::kEndless;
  std::vector<api::Binding> flood;
  for (size_t index = 0; index < kFlood; ++index) {
    flood.push_back(model.Bind({Region(buffer, 0, 8)}, {Region(buffer, 8 + 4 * index, 4)}));
    flood.back().fd();
  }
  const Loop other(client_, 3);
  for (const api::Binding& binding : flood) binding.Submit();
  for (int round = 0; round < 10; ++round) other.binding.Run(20s);
  EXPECT_EQ(other.total(), 3);
}

TEST_F(Scheduling, ABurstLargerThanABatchIsAllRun) {
  const api::Model model = Load(visitor_, CountingModel());
  const api::Buffer buffer = visitor_.CreateBuffer(1024);
  std::vector<api::Binding> bindings;
  for (size_t index = 0; index < 60; ++index) {
    bindings.push_back(model.Bind({Region(buffer, 0, 8)}, {Region(buffer, 8 + 4 * index, 4)},
                                  {kClasses[index % 3]}));
    bindings.back().fd();
  }
  for (const api::Binding& binding : bindings) binding.Submit();
  for (const api::Binding& binding : bindings) EXPECT_TRUE(binding.Wait(60'000));
}

class LimitedClient : public ::testing::Test {
 protected:
  // Its arena holds the [n,n] float32 product between the two nodes.
  api::Binding BindSquare(int64_t n, nnmux_priority priority) const {
    constexpr ElementType kFloat = ElementType::kFloat32;
    const api::Model model = Load(
        client_, OnnxModel(OnnxInput("column", kFloat, "n,1") + OnnxInput("row", kFloat, "1,n") +
                           OnnxNode("MatMul", {"column", "row"}, {"square"}) +
                           OnnxNode("MatMul", {"square", "column"}, {"y"}) + OnnxOutput("y")));
    const api::Buffer input = client_.CreateBuffer(4 * n);
    const api::Buffer output = client_.CreateBuffer(4 * n);
    return model.Bind({Region(input, {n, 1}), Region(input, {1, n})}, {Region(output)}, {priority});
  }

  const TempFolder folder_;
  TestDaemon daemon_{
      {"--threads", "2", "--config",
       folder_.Write("nnmux.toml",
                     Cat("[limits]\nworking_memory = '7 MiB'\n[tenants.guest]\nsocket = '",
                         folder_ / "guest.sock",
                         "'\npriority = 'background'\nhighest_priority = 'normal'\n"))}};
  const Client client_{daemon_.socket()};
};

TEST_F(LimitedClient, MayNotAskForAHigherClassThanItsTenants) {
  const Client guest(folder_ / "guest.sock");
  const api::Model model = Load(guest, CountingModel());
  const auto is_denied = [](const std::function<void()>& call) {
    return Fails(NNMUX_PERMISSION_DENIED, "realtime", call);
  };
  EXPECT_TRUE(is_denied([&] { Loop(guest, 1, {NNMUX_REALTIME}); }));
  EXPECT_TRUE(is_denied([&] { model.Infer(Trips(1), {NNMUX_REALTIME}); }));
  EXPECT_TRUE(is_denied([&] { model.InferInline(Trips(1), {NNMUX_REALTIME}); }));
  EXPECT_TRUE(is_denied([&] { model.OpenStream({NNMUX_REALTIME}); }));
  EXPECT_THAT(model.Infer(Trips(3), {NNMUX_NORMAL})[0].ToVector<float>(), ElementsAre(3));
  // A periodic stream names its class when a binding disagrees.
  const Stream by_default = model.OpenStream({.period = 1s});
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "stream, background", [&] {
    model.Infer(Trips(1), {NNMUX_NORMAL, {}, &by_default});
  }));
}

TEST_F(LimitedClient, CannotBindWhatCouldNeverRun) {
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "arena", [&] { BindSquare(2048, NNMUX_NORMAL); }));
}

TEST_F(LimitedClient, PaysForARealtimeArenaUntilItUnbinds) {
  const api::Binding normal = BindSquare(1024, NNMUX_NORMAL);
  normal.Run();
  {
    const api::Binding realtime = BindSquare(1024, NNMUX_REALTIME);
    realtime.Run();
    EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "working memory", [&] { normal.Run(); }));
    realtime.Run();
  }
  EXPECT_TRUE(Eventually([&] { return nnmux_run(normal.get()) == NNMUX_OK; }));
}

}  // namespace
}  // namespace nnmux::testing
