// The module `ops`, and its host of native plugins. tests/e2e has the faults that end a worker.
#include <dlfcn.h>
#include <elf.h>
#include <gmock/gmock.h>
#include <sched.h>

#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "backends/ops/parallel_for.h"
#include "exec/thread_priority.h"
#include "tests/ops/fixture.h"

namespace nnmux::testing {
namespace {

using ::testing::HasSubstr;
using Floats = std::vector<float>;

constexpr char kProbes[] = NNMUX_TEST_PLUGINS "/libprobes.so";

Tensor Vector(const Floats& values) { return Tensor::Vector(values); }

PluginCall Faulty(const std::string& where, const std::string& what) {
  return {"Faulty", {{"where", where}, {"what", what}}, {Vector({1, 2})}};
}

int LiveInstances() {
  return *static_cast<int*>(dlsym(dlopen(kProbes, RTLD_NOW), "live_instances"));
}

// Of one input and one output.
struct DirectRequest final : Request {
  DirectRequest() {
    inputs = {reinterpret_cast<std::byte*>(input.data())};
    outputs = {{reinterpret_cast<std::byte*>(output.data()), output.size() * sizeof(float)}};
  }
  void MakeWay() override { cancelled = ++gaps == cancelled_at_gap; }
  void Complete(absl::Status result) override { status = std::move(result); }

  Floats input = {1, 2};
  Floats output = {0, 0};
  int gaps = 0;
  int cancelled_at_gap = -1;
  absl::Status status;
};

class Native : public ::testing::Test {
 protected:
  std::shared_ptr<const Plan> PlanChain(const PluginCall& call, int length) const {
    Graph graph;
    Value* value = graph.AddInput("x", ElementType::kFloat32);
    for (int node = 0; node < length; ++node) {
      value = AddPluginNode(graph, call, {value}, Cat("n", node))[0];
    }
    graph.AddOutput(value);
    const std::vector<Shape> shapes = {{2}};
    return probes_.backend().Compile(std::move(graph)).value()->Specialize(shapes).value();
  }

  const OpenedPlugin probes_{kProbes, {{"prefer", "cpu"}}, 4};
};

TEST_F(Native, ListsEachOperatorOnceForEachTarget) {
  ASSERT_EQ(probes_.status(), absl::OkStatus());
  std::string list;
  for (const PluginOperator& op : probes_.operators()) {
    EXPECT_EQ(Cat(op.package, op.interface, op.version, op.problem), "testnative2.5");
    list += Cat(op.name, ":", op.target, op.infers_shapes != 0 ? " " : "? ");
  }
  EXPECT_EQ(list,
            "Total:cpu CopiedTotal:cpu Attributes:cpu? Visits:cpu Either:cpu Faulty:cpu Either:gpu "
            "Misspelt:gpu ");
}

TEST_F(Native, GivesAttributesOfEachKindAndTakesDeclaredShapes) {
  PluginCall call{"Attributes",
                  {{"int", 3},
                   {"float", 0.5F},
                   {"string", "AB"},
                   {"ints", Ints{4, 5}},
                   {"empty", Floats{}},
                   {"strings", std::vector<std::string>{"a", "four"}},
                   {"tensor", Vector({9})}}};
  EXPECT_TRUE(IsRefused(probes_.Run(call), "[shapes]"));
  call.declared_shapes = {Shape{12}};
  EXPECT_TRUE(Gives(probes_.Run(call), {Vector({3, 3, 0.5, 'A', 'B', 4, 5, 4, 5, -1, 4, 9})}));
  call.attributes.Set("int", 1.5F);
  EXPECT_TRUE(IsRefused(probes_.Run(call), "attribute 'int' is a float, expected an integer"));
}

TEST_F(Native, RandomGraphsOfSumsAreRight) {
  std::mt19937 random(7);
  for (int round = 0; round < 300; ++round) {
    Graph graph;
    const Shape shape = {static_cast<int64_t>(random() % 40)};
    Tensors known;
    for (int index = 0; index < 3; ++index) {
      known.push_back(RandomTensor(random, ElementType::kFloat32, shape));
    }
    Values values = {graph.AddInput("a", ElementType::kFloat32),
                     graph.AddInput("b", ElementType::kFloat32), graph.AddConstant(known[2])};
    for (size_t left = random() % 8; left > 0; --left) {
      const size_t first = random() % values.size();
      const size_t second = random() % values.size();
      const PluginCall call{random() % 2 == 0 ? "Total" : "CopiedTotal"};
      values.push_back(AddPluginNode(graph, call, {values[first], nullptr, values[second]})[0]);
      Floats sum = known[first].ToFloats();
      for (size_t at = 0; at < sum.size(); ++at) sum[at] += known[second].data<float>()[at];
      known.push_back(Vector(sum));
    }
    Tensors expected;
    for (size_t left = 1 + random() % 3; left > 0; --left) {
      const size_t output = random() % values.size();
      graph.AddOutput(values[output]);
      expected.push_back(known[output]);
    }
    ASSERT_TRUE(
        Gives(RunGraph(std::move(graph), {known[0], known[1]}, probes_.Options(2)), expected))
        << "round " << round;
  }
}

TEST_F(Native, ReportsEachNodeAndStopsBetweenThem) {
  const auto execution = PlanChain({"Total"}, 3)->NewExecution();
  std::vector<StepReport> steps;
  DirectRequest request;
  request.profile = &steps;
  execution->Start(request);
  EXPECT_EQ(request.output, request.input);
  ASSERT_EQ(steps.size(), 3);
  EXPECT_EQ(Cat(steps[2].name, " ", steps[2].op, ToString(steps[2].output_shapes[0])),
            "n2 Total[2]");

  steps.clear();
  request.cancelled_at_gap = request.gaps + 2;
  execution->Start(request);
  EXPECT_TRUE(absl::IsCancelled(request.status));
  EXPECT_EQ(steps.size(), 2);
}

TEST_F(Native, AnOperatorThatWritesToItsInputHasACopy) {
  DirectRequest request;
  PlanChain(Faulty("compute", "scribble"), 1)->NewExecution()->Start(request);
  EXPECT_EQ(request.input, (Floats{1, 2}));
  EXPECT_EQ(request.output, (Floats{1, 2}));
  EXPECT_EQ(PlanChain({"Total"}, 1)->kept_bytes(), 0);
}

TEST_F(Native, EachExecutionHasItsOwnInstances) {
  {
    const auto plan = PlanChain(Faulty("", ""), 2);
    const std::array executions = {plan->NewExecution(), plan->NewExecution()};
    DirectRequest request;
    for (const auto& execution : executions) execution->Start(request);
    EXPECT_EQ(LiveInstances(), 4);
  }
  EXPECT_EQ(LiveInstances(), 0);
}

TEST_F(Native, ErrorsNameThePluginTheNodeAndTheCallback) {
  for (const char* where : {"validate", "infer_shapes", "init", "prepare", "compute"}) {
    const auto error = [&](const char* what) { return probes_.Run(Faulty(where, what)).status(); };
    const std::string names = Cat("plugin 'test', node 'node' (Faulty): ", where, ": ");
    EXPECT_EQ(error("fail"), absl::InternalError(names + Printable("as asked\x1b")));
    EXPECT_EQ(error("decline"), Unsupported(names, "not this one"));
    EXPECT_EQ(error("code"), absl::InternalError(names + "it returned 11"));
    EXPECT_EQ(error("throw"), absl::InternalError(names + "it threw an exception: 'as asked'"));
    EXPECT_EQ(error("kind"), Invalid(names, "attribute 'what' is a string, expected an integer"));
    EXPECT_EQ(LiveInstances(), 0) << where;
  }
  EXPECT_TRUE(Gives(probes_.Run(Faulty("destroy", "throw")), {Vector({1, 2})}));
}

TEST_F(Native, RefusesImpossibleSizes) {
  EXPECT_TRUE(IsRefused(probes_.Run(Faulty("infer_shapes", "huge")), "over the limit of 4 GiB"));
  EXPECT_TRUE(IsRefused(probes_.Run(Faulty("infer_shapes", "negative")), "negative extent"));
  EXPECT_TRUE(IsRefused(probes_.Run(Faulty("infer_shapes", "rank")), "has rank 1000"));
  EXPECT_TRUE(IsRefused(probes_.Run(Faulty("prepare", "scratch")), "scratch_bytes is 1844"));
}

TEST_F(Native, ParallelForVisitsEachItemOnce) {
  for (const size_t count : {0, 1, 2, 15, 16, 17, 1000}) {
    for (const int grain : {0, 1, 7, 2000}) {
      const PluginCall call{"Visits", {{"grain", grain}}, {Vector(Floats(count))}};
      EXPECT_TRUE(Gives(probes_.Run(call, 3), {Vector(Floats(count, 1))}));
    }
  }
}

TEST(ParallelFor, HelpersRunAtOnceAndHaveTheClassOfTheRun) {
  std::thread([] {
    ASSERT_EQ(SetThreadPriority(Priority::kBackground, 0), absl::OkStatus());
    std::latch all_there(3);
    ops::ParallelFor(Priority::kBackground, 3, 3, [&](int64_t /*index*/, int /*thread*/) {
      EXPECT_EQ(sched_getscheduler(0), SCHED_IDLE);
      all_there.arrive_and_wait();
    });
  }).join();
}

TEST_F(Native, ChoosesAmongTargets) {
  const OpenedPlugin gpu_first(kProbes, {{"prefer", "gpu"}});
  const auto either = [](Attributes attributes) {
    return PluginCall{"Either", std::move(attributes), {Vector({1, 2, 3, 4})}};
  };
  const Tensor from_cpu = Vector({0, 0, 0, 0});
  const Tensor from_gpu = Vector({9, 8, 11, 10});
  EXPECT_TRUE(Gives(probes_.Run(either({})), {from_cpu}));
  EXPECT_TRUE(Gives(probes_.Run(either({{"declined_target", 0}})), {from_gpu}));
  EXPECT_TRUE(Gives(gpu_first.Run(either({}), 2), {from_gpu}));
  EXPECT_TRUE(Gives(gpu_first.Run(either({{"declined_target", 1}})), {from_cpu}));
  PluginCall constant = either({});
  constant.constants = {0};
  EXPECT_TRUE(Gives(gpu_first.Run(constant), {from_gpu}));

  EXPECT_TRUE(IsRefused(gpu_first.Run(either({{"global", 3}})), "local_size[0] is 2"));
  EXPECT_TRUE(IsRefused(gpu_first.Run(either({{"global", -2}})), "global_size is over"));
  EXPECT_TRUE(IsRefused(gpu_first.Run(either({{"arguments", 2}})), "takes 4 arguments"));
  EXPECT_TRUE(IsRefused(gpu_first.Run({"Misspelt", {}, {from_cpu}}), "undeclared"));
}

TEST(Opening, SaysWhatIsWrongWithALibrary) {
  const auto error = [](const std::string& path) { return OpenedPlugin(path).status().ToString(); };
  const auto flawed = [&](const char* flaw) {
    return error(Cat(NNMUX_TEST_PLUGINS "/lib", flaw, ".so"));
  };
  EXPECT_THAT(flawed("missing_symbol"),
              HasSubstr("plugin 'test': cannot load libmissing_symbol.so: undefined symbol: "
                        "defined_nowhere"));
  EXPECT_THAT(flawed("no_entry"), HasSubstr("exports none of nnmux_get_op_plugin"));
  EXPECT_THAT(flawed("no_compute"), HasSubstr("'Flawed' has neither compute nor opencl_source"));
  EXPECT_THAT(flawed("newer_version"), HasSubstr("api_version is 2, expected 1"));

  std::ifstream file(kProbes, std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  const std::string path = Cat(::testing::TempDir(), "nnmux-plugin-", getpid(), ".so");
  const auto written = [&](const std::string& contents) {
    std::ofstream(path, std::ios::binary) << contents;
    std::string message = error(path);
    std::filesystem::remove(path);
    return message;
  };
  EXPECT_THAT(written("text"), HasSubstr("is not a shared library"));
  for (const size_t size : {64, 700, 5000}) {
    EXPECT_THAT(written(bytes.substr(0, size)), HasSubstr("is damaged or cut short"));
  }
  bytes[EI_CLASS] = ELFCLASS32;
  bytes[offsetof(Elf32_Ehdr, e_machine)] = static_cast<char>(EM_QDSP6);
  EXPECT_THAT(written(bytes), HasSubstr("was built for Hexagon (32-bit), and this machine is"));
}

TEST(Opening, RefusesUnknownSettings) {
  EXPECT_THAT(OpenedPlugin(kProbes, {{"prefer", "npu"}}).status().ToString(), HasSubstr("'npu'"));
  EXPECT_THAT(OpenedPlugin(kProbes, {{"colour", "red"}}).status().ToString(),
              HasSubstr("'colour'"));
}

}  // namespace
}  // namespace nnmux::testing
