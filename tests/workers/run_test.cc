// Models and runs in a worker that behaves.
#include "backends/worker/graph_file.h"
#include "daemon/workers/digest.h"
#include "exec/spinner.h"
#include "graph/operator.h"
#include "tests/support/random_graph.h"
#include "tests/support/run_node.h"
#include "tests/workers/fixture.h"

namespace nnmux::testing {
namespace {

using enum absl::StatusCode;
using enum ElementType;
using enum Priority;

class RunTest : public WorkersTest {
 protected:
  RunOptions InCpuWorker() {
    return {
        .repeats = 2,
        .compile = [backend = workers_.Open("cpu-worker", {}).value()](
                       Graph graph, const Backend&) { return backend->Compile(std::move(graph)); }};
  }

  // Whether the client's run of "slices" goes on.
  static bool Advances(const Client& client) {
    const float before = client.output();
    return Eventually([&] { return client.output() > before + 20; });
  }
};

TEST_F(RunTest, RandomGraphsAgreeWithTheReference) {
  for (uint32_t seed = 1; seed <= 60; ++seed) {
    const Recipe recipe = seed % 3 == 0 ? RandomQuantizedGraph(seed) : RandomGraph(seed);
    EXPECT_TRUE(Gives(RunGraph(recipe.Build(seed % 2 == 0).value(), recipe.Inputs(), InCpuWorker()),
                      recipe.ExpectedOutputs(), 1e-4, 1e-4))
        << "seed " << seed;
  }
}

TEST_F(RunTest, OutputsGrowToTheDataAndProfilesComeBack) {
  std::vector<StepReport> profile;
  RunOptions options = InCpuWorker();
  options.profile = &profile;
  EXPECT_TRUE(Gives(RunNode({"NonZero"}, {Tensor::Vector<float>({0, 5, 0, 6})}, 1, {}, options),
                    {Tensor::Of<int64_t>({1, 2}, {1, 3})}));
  ASSERT_FALSE(profile.empty());
  EXPECT_EQ(profile[0].input_shapes, std::vector<Shape>{{4}});
  EXPECT_GT(profile[0].nanoseconds, 0);
}

TEST_F(RunTest, AGraphFileKeepsEverythingAndMapsLargeWeights) {
  std::mt19937 random(1);
  const Tensor large = RandomTensor(random, kFloat32, {300, 1001});
  const auto branch = std::make_shared<Graph>();
  branch->AddOutput(Builder(*branch).Op("Neg", {branch->AddConstant(large.Reshaped({1001, 300}))}));
  Graph graph;
  const Values outputs = {graph.AddValue(kInt8), graph.AddValue(kBool)};
  graph.Insert({"vendor::Op",
                {{"i", 1},
                 {"f", 0.5f},
                 {"s", "text"},
                 {"is", Ints{1, 2}},
                 {"fs", std::vector<float>{3}},
                 {"ss", std::vector<std::string>{"a", ""}},
                 {"t", Tensor::Vector<int32_t>({})},
                 {"g", branch},
                 {"same", branch}},
                "name",
                7},
               {graph.AddInput("x", kFloat16, Shape{2}), nullptr, graph.AddConstant(large)},
               outputs);
  for (Value* output : {outputs[1], outputs[1], graph.inputs()[0]}) graph.AddOutput(output);

  const SealedFile file = worker::WriteGraph(graph).value();
  EXPECT_LT(file.size(), large.byte_size() + 100'000);
  const Graph copy = worker::ReadGraph(file).value();
  const Node& node = *copy.first();
  EXPECT_EQ(node.version, 7);
  EXPECT_EQ(node.definition, nullptr);
  EXPECT_EQ(node.input(1), nullptr);
  EXPECT_EQ(*node.constant(2), large);
  EXPECT_EQ(node.attributes.StringList("ss"), (std::vector<std::string>{"a", ""}));
  EXPECT_EQ(node.attributes.FindGraph("g")->first()->definition, FindOperator("Neg"));
  EXPECT_EQ(node.attributes.FindGraph("g"), node.attributes.FindGraph("same"));
#ifndef __SANITIZE_ADDRESS__  // There, tensors lie on the heap.
  EXPECT_EQ(CountMappings("self", "nnmux-model"), 1);
#endif
  EXPECT_TRUE(AsText(worker::WriteGraph(copy)->Map()->bytes()) == AsText(file.Map()->bytes()));
}

TEST_F(RunTest, NodesThatNameAFileOrHoldAContextAreRefused) {
  EXPECT_THAT(Compile({{"model_path", "a.bin"}}).status(), Fails(kUnimplemented, "names a file"));
  const Attributes nested = {
      {"body", std::make_shared<Graph>(ModelOf({{"ep_cache_context", ""}}))}};
  EXPECT_THAT(Open()->Supports(ModelOf(nested)).status(),
              Fails(kUnimplemented, "compiled context"));
  EXPECT_TRUE(Compile({{"direction", "forward"}, {"profile", "fast"}}).ok());
}

TEST_F(RunTest, TensorsCrossWithNoCopyAndAreUnmappedAfterwards) {
  auto client = Bind({{"run", "identify"}});
  EXPECT_THAT(client->Run(-1), Fails(kUnknown, Cat(client->buffers[0]->identity(), " ",
                                                   client->buffers[1]->identity())));
  const std::string pid = Ask("pid");
  EXPECT_EQ(CountMappings(pid, "memfd:test-"), 2);
  client.reset();
  EXPECT_TRUE(Eventually([&] { return CountMappings(pid, "memfd:test-") == 0; }));
}

TEST_F(RunTest, InputsAreReadOnly) {
  const auto client = Bind({{"run", "unprotect"}});
  EXPECT_TRUE(client->Run(-1).ok());
  EXPECT_EQ(float{client->input()}, -1);
}

TEST_F(RunTest, WorkingMemoryIsCharged) {
  const auto client = Bind({{"run", "reserve"}});
  EXPECT_TRUE(client->Run(-1).ok());
  client->most_working_bytes = 2000;
  EXPECT_THAT(client->Run(-1), Fails(kResourceExhausted, "the test's quota"));
  EXPECT_TRUE(client->RunWell().ok());
  client->most_working_bytes = 999;
  EXPECT_THAT(client->RunWell(), Fails(kResourceExhausted, "the test's quota"));
}

TEST_F(RunTest, CancellationsAndDeadlinesStopRunningAndQueuedRuns) {
  for (const char* action : {"slices", "poll"}) {
    const auto running = Bind({{"run", action}});
    running->ticket.deadline = SteadyNanoseconds() + 100'000'000;
    EXPECT_THAT(running->Run(-1), Fails(kDeadlineExceeded, ""));
    running->ticket.deadline = kNever;
    running->Start(-1);

    const auto queued = Bind({});
    queued->ticket.deadline = SteadyNanoseconds() + 20'000'000;
    EXPECT_THAT(queued->Run(1), Fails(kDeadlineExceeded, "queued"));
    queued->ticket.deadline = kNever;
    queued->Start(1);
    queued->Cancel();
    EXPECT_THAT(queued->Wait(), Fails(kCancelled, ""));

    running->Cancel();
    EXPECT_THAT(running->Wait(), Fails(kCancelled, ""));
    EXPECT_TRUE(running->RunWell().ok());
  }
  EXPECT_EQ(Report().restarts, 0);
}

TEST_F(RunTest, UrgentWorkHoldsAnotherWorkersRunBetweenSlices) {
  const auto normal = Bind({{"run", "slices"}}, "alice");
  const auto urgent = Bind({{"run", "sleep 40"}}, "bob", kRealtime);
  ASSERT_TRUE(urgent->RunWell().ok());
  normal->Start(-1);
  ASSERT_TRUE(Advances(*normal));
  urgent->Start(-1);
  const float before = normal->output();
  std::this_thread::sleep_for(30ms);
  const float after = normal->output();
  // On a busy machine the sleep can outlast the urgent run.
  if (!urgent->IsDone()) {
    EXPECT_LE(after, before + 1);
  }
  EXPECT_TRUE(urgent->Wait().ok());
  EXPECT_TRUE(Advances(*normal));
}

TEST_F(RunTest, TenantsShareTheDeviceEquallyAndPayForIt) {
  const std::unique_ptr<Client> clients[] = {Bind({{"run", "slices"}}, "alice"),
                                             Bind({{"run", "slices"}}, "bob")};
  const int64_t began = SteadyNanoseconds();
  for (const auto& client : clients) client->Start(-1);
  for (int turn = 0; turn < 20; ++turn) ASSERT_TRUE(Advances(*clients[turn % 2]));
  std::this_thread::sleep_for(500ms);
  for (const auto& client : clients) client->input() = 0;
  for (const auto& client : clients) EXPECT_TRUE(client->Wait().ok());
  const int64_t busy = clients[0]->ticket.busy + clients[1]->ticket.busy;
  EXPECT_LE(busy, SteadyNanoseconds() - began);
  EXPECT_GE(busy, 500'000'000);
  for (const auto& client : clients) EXPECT_GT(client->ticket.busy, busy / 3);
}

TEST_F(RunTest, EachClassHasItsPolicyAndASpinningLibraryLosesFifo) {
  const auto policy = [&](Priority priority) {
    return std::stoi(std::string(Bind({{"run", "policy"}}, "alice", priority)->Run(-1).message()));
  };
  EXPECT_EQ(policy(kNormal), SCHED_OTHER);
  EXPECT_EQ(policy(kBackground), SCHED_IDLE);
  if (policy(kRealtime) != SCHED_FIFO) GTEST_SKIP() << "this user may not use SCHED_FIFO";
  EXPECT_TRUE(Bind({{"run", "spin-under-fifo"}}, "alice", kRealtime)->Run(-1).ok());
  EXPECT_EQ(policy(kRealtime), SCHED_FIFO);
}

TEST_F(RunTest, WorkersStartOnDemandAreNotSharedAndEndWhenIdle) {
  config_.idle_timeout = 50ms;
  config_.most = 2;
  config_.spare = 0;
  Configure();
  EXPECT_THAT(Report().device.status(), Fails(kUnknown, ""));
  EXPECT_EQ(workers_.Probe("faulty")->name, "faulty\\x0a");
  EXPECT_EQ(Open(), Open());
  EXPECT_EQ(Report().workers, 0);

  auto alices = Bind({}, "alice");
  auto bobs = Bind({}, "bob");
  EXPECT_NE(Ask("pid", "alice"), Ask("pid", "bob"));
  EXPECT_THAT(Compile({}, "carol").status(), Fails(kResourceExhausted, "workers.most"));
  EXPECT_TRUE(Compile({}, "").ok());
  bobs.reset();
  EXPECT_TRUE(Compile({}, "carol").ok());
  EXPECT_TRUE(Eventually([&] { return Report().workers == 1; }));
  EXPECT_TRUE(alices->RunWell().ok());
  alices.reset();
  EXPECT_TRUE(Eventually([&] { return Report().workers == 0; }));
  EXPECT_EQ(Report().restarts, 0);
}

TEST_F(RunTest, AnAbsentBackendSaysWhy) {
  EXPECT_THAT(workers_.Probe("../faulty").status(), Fails(kUnavailable, "module_folders"));
  folder_.Write("modules/npu.so", "");
  folder_.Write("modules/npu.toml", Cat("needs = ['", folder_ / "npu*']\nhint = 'plug it in'\n",
                                        "devices = ['", folder_ / "npu*']"));
  config_.module_folders.push_back(folder_ / "modules");
  faulty().enabled = false;
  Configure();
  EXPECT_THAT(workers_.Probe("faulty").status(), Fails(kUnavailable, "enabled is false"));
  EXPECT_THAT(workers_.Probe("npu").status(), Fails(kUnavailable, "plug it in"));
  EXPECT_FALSE(workers_.MayHaveAccelerator("npu"));
  folder_.Write("npu0", "");
  EXPECT_TRUE(workers_.MayHaveAccelerator("npu"));
  EXPECT_FALSE(workers_.MayHaveAccelerator("cpu-worker"));
  EXPECT_THAT(workers_.Probe("npu").status(), Fails(kUnavailable, "npu.so: file too short"));
}

}  // namespace
}  // namespace nnmux::testing
