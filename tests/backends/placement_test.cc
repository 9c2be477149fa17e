// Partitioning and pipelines, on pretend devices that compute with the built-in kernels.
#include "backends/placement.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <set>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/optimize.h"
#include "backends/pipeline.h"
#include "graph/partition.h"
#include "shm/buffer.h"
#include "tests/support/arrival_order_policy.h"
#include "tests/support/random_graph.h"
#include "tests/support/run_node.h"

namespace nnmux::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class PretendDevice final : public Backend {
 public:
  using Takes = std::function<bool(const Node&)>;

  PretendDevice(std::string name, const Backend& cpu, Takes takes)
      : name_(std::move(name)), cpu_(cpu), takes_(std::move(takes)) {}

  std::string_view name() const override { return name_; }
  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    std::vector<absl::Status> verdicts;
    for (const Node* node : graph.Nodes()) {
      verdicts.push_back(takes_(*node) ? absl::OkStatus() : Unsupported("it has no ", node->op));
    }
    return verdicts;
  }
  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    NNMUX_RETURN_IF_ERROR(compile_failure);
    for (const Node* node : graph.Nodes()) EXPECT_TRUE(takes_(*node)) << node->Label();
    return cpu_.Compile(std::move(graph));
  }
  void Review() const override {}

  absl::Status compile_failure;

 private:
  std::string name_;
  const Backend& cpu_;
  Takes takes_;
};

PretendDevice::Takes AllBut(std::set<std::string> ops) {
  return [ops = std::move(ops)](const Node& node) { return !ops.contains(node.op); };
}

void OnNewThread(Request& /*request*/, std::function<void()> plan) {
  std::thread(std::move(plan)).detach();
}

class PlacementTest : public ::testing::Test {
 protected:
  absl::StatusOr<PlacedExecutable> PlaceOn(const std::vector<const Backend*>& backends) {
    NNMUX_RETURN_IF_ERROR(builder_.status());
    NNMUX_RETURN_IF_ERROR(RewriteForAnyBackend(graph_));
    return Place(graph_, backends, OnNewThread);
  }

  Value* Matrix(int64_t size) {
    return graph_.AddInput("x", ElementType::kFloat32, Shape{size, size});
  }
  Value* Product(Value* input, int64_t size) {
    const Tensor weights = RandomTensor(random_, ElementType::kFloat32, {size, size});
    return builder_.Op("MatMul", {input, builder_.Constant(weights)});
  }

  static std::vector<std::string> Order(const Placement& placement) {
    std::vector<std::string> order;
    order.reserve(placement.nodes.size());
    for (const auto& node : placement.nodes) order.push_back(Cat(node.op, "@", node.device));
    return order;
  }

  std::mt19937 random_{1};
  const std::unique_ptr<Pool> pool_ = MakePool(1);
  const std::unique_ptr<Backend> cpu_ = MakeCpuBackend(*pool_);
  PretendDevice npu_{"npu", *cpu_, AllBut({"Sin"})};
  Graph graph_;
  Builder builder_{graph_};
};

TEST_F(PlacementTest, ADeviceThatTakesEveryNodeGetsTheModelHoweverSmall) {
  graph_.AddOutput(Product(Matrix(2), 2));
  const Placement placement = PlaceOn({&npu_, cpu_.get()}).value().placement;
  EXPECT_EQ(placement.DeviceList(), "npu");
  EXPECT_EQ(placement.partitions, 1);
}

TEST_F(PlacementTest, InterleavedBranchesMakeThreePartitionsAndNotSix) {
  Value* input = Matrix(256);
  for (int branch = 0; branch < 3; ++branch) {
    graph_.AddOutput(Product(builder_.Op("Sin", {Product(input, 256)}), 256));
  }
  const Placement placement = PlaceOn({&npu_, cpu_.get()}).value().placement;
  EXPECT_EQ(placement.partitions, 3);
  EXPECT_EQ(placement.DeviceList(), "npu,cpu");
  EXPECT_EQ(placement.nodes[3].reason, "npu: it has no Sin");
}

TEST_F(PlacementTest, AnIslandThatCannotRepayTheTransferIsLeftOut) {
  Value* large = builder_.Op("Sin", {Product(Matrix(256), 256)});
  graph_.AddOutput(builder_.Op("Sin", {builder_.Op("Abs", {large})}));
  const Placement placement = PlaceOn({&npu_, cpu_.get()}).value().placement;
  EXPECT_THAT(Order(placement), ElementsAre("MatMul@npu", "Sin@cpu", "Abs@cpu", "Sin@cpu"));
  EXPECT_THAT(placement.nodes[2].reason, HasSubstr("too small"));
}

TEST_F(PlacementTest, ADeviceWhoseCompileFailsIsLeftOut) {
  graph_.AddOutput(Product(Matrix(256), 256));
  npu_.compile_failure = absl::InternalError("the driver gave up");
  const Placement placement = PlaceOn({&npu_, cpu_.get()}).value().placement;
  EXPECT_EQ(placement.DeviceList(), "cpu");
  EXPECT_THAT(placement.notes, ElementsAre("npu was left out: the driver gave up"));
  EXPECT_EQ(PlaceOn({&npu_}).status(), npu_.compile_failure);
}

TEST_F(PlacementTest, ANodeThatNoDeviceTakesIsNamedWithEachReason) {
  builder_.set_name("wave");
  graph_.AddOutput(builder_.Op("Sin", {Matrix(2)}));
  const PretendDevice gpu("gpu", *cpu_, AllBut({"Sin"}));
  EXPECT_EQ(PlaceOn({&npu_, &gpu}).status(),
            Unsupported("node 'wave' (Sin): npu: it has no Sin; gpu: it has no Sin"));
}

TEST_F(PlacementTest, TheCpuDeclinesUnknownOperatorsAndTypesWithoutAKernel) {
  Value* unknown = builder_.Op("example::Mystery", {Matrix(2)});
  unknown->type = ElementType::kFloat32;
  graph_.AddOutput(builder_.Op("Abs", {unknown}));
  Value* image = graph_.AddInput("", ElementType::kFloat64, Shape{1, 1, 4, 4});
  graph_.AddOutput(builder_.Op("Conv", {image, image}));
  ASSERT_TRUE(builder_.ok()) << builder_.status();
  const std::vector<absl::Status> verdicts = cpu_->Supports(graph_).value();
  EXPECT_TRUE(absl::IsUnimplemented(verdicts[0]));
  EXPECT_TRUE(verdicts[1].ok());
  EXPECT_THAT(std::string(verdicts[2].message()), HasSubstr("float64"));
}

struct FixedRoomRequest final : Request {
  static constexpr size_t kMostWorkingBytes = size_t{16} << 20;

  absl::Status ReserveWorkingMemory(size_t bytes) override {
    return bytes <= kMostWorkingBytes ? absl::OkStatus() : OverLimit("too much");
  }
  void Complete(absl::Status status) override { std::exchange(done, {}).set_value(status); }
  absl::Status Run(Execution& execution) {
    std::future<absl::Status> result = done.get_future();
    execution.Start(*this);
    return result.get();
  }
  std::promise<absl::Status> done;
};

TEST_F(PlacementTest, ShapesThatDependOnTheDataCrossPartsAndAllAreToldWhenOneDoesNotFit) {
  const PretendDevice finder("finder", *cpu_, AllBut({"Neg"}));
  const PretendDevice rest("rest", *cpu_, [](const Node& node) { return node.op == "Neg"; });
  Value* found = builder_.Op("NonZero", {graph_.AddInput("", ElementType::kFloat32, Shape{4})});
  graph_.AddOutput(found);
  graph_.AddOutput(builder_.Op("Neg", {found}));
  const PlacedExecutable placed = PlaceOn({&finder, &rest}).value();
  ASSERT_EQ(placed.placement.partitions, 2);
  const auto plan = placed.executable->Specialize(std::vector<Shape>{{4}}).value();
  const std::unique_ptr<Execution> execution = plan->NewExecution();

  std::array<float, 4> input = {};
  std::array<int64_t, 2> places = {};
  std::array<int64_t, 2> negated = {};
  FixedRoomRequest request;
  request.inputs = {reinterpret_cast<const std::byte*>(input.data())};
  request.outputs = {{reinterpret_cast<std::byte*>(places.data()), sizeof places},
                     {reinterpret_cast<std::byte*>(negated.data()), sizeof negated}};
  const auto shapes = [&] {
    return std::vector{request.outputs[0].shape, request.outputs[1].shape};
  };

  EXPECT_TRUE(request.Run(*execution).ok());
  EXPECT_THAT(shapes(), ElementsAre(Shape{1, 0}, Shape{1, 0}));
  input = {1, 1, 0, 1};
  EXPECT_TRUE(absl::IsOutOfRange(request.Run(*execution)));
  EXPECT_THAT(shapes(), ElementsAre(Shape{1, 3}, Shape{1, 3}));
  input = {0, 1, 0, 1};
  EXPECT_TRUE(request.Run(*execution).ok());
  EXPECT_THAT(places, ElementsAre(1, 3));
  EXPECT_THAT(negated, ElementsAre(-1, -3));
  request.cancelled = true;
  EXPECT_TRUE(absl::IsCancelled(request.Run(*execution)));
}

// A part with two outputs of unknown shapes, whose runs do as `script` says and report success.
struct ScriptedPart final : Executable, Plan, std::enable_shared_from_this<ScriptedPart> {
  struct Run final : Execution {
    explicit Run(const ScriptedPart& owner) : part(owner) {}
    void Start(Request& request) override {
      part.script(request);
      for (Request::Output& output : request.outputs) output.shape = {0};
      request.Complete(absl::OkStatus());
    }
    const ScriptedPart& part;
  };

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(std::span<const Shape>) const override {
    return shared_from_this();
  }
  size_t weight_bytes() const override { return 0; }
  const std::vector<std::optional<Shape>>& output_shapes() const override { return shapes; }
  size_t arena_bytes() const override { return 0; }
  std::unique_ptr<Execution> NewExecution() const override { return std::make_unique<Run>(*this); }

  std::function<void(Request&)> script;
  const std::vector<std::optional<Shape>> shapes{2};
};

absl::Status RunAsPipeline(std::function<void(Request&)> script) {
  const auto part = std::make_shared<ScriptedPart>();
  part->script = std::move(script);
  const Pipeline pipeline{.types = {ElementType::kUint8, ElementType::kUint8},
                          .parts = {{.executable = part, .outputs = {0, 1}}}};
  const auto plan = MakePipeline(pipeline, nullptr)->Specialize({}).value();
  return FixedRoomRequest().Run(*plan->NewExecution());
}

TEST(PipelineTest, APartCannotHideThatItsOutputWasRefusedRoom) {
  const absl::Status status = RunAsPipeline([](Request& request) {
    EXPECT_TRUE(request.Grow(0, 100));
    EXPECT_FALSE(request.Grow(0, 2 * FixedRoomRequest::kMostWorkingBytes));
    EXPECT_EQ(request.outputs[0].capacity, 0);
    request.Grow(1, 100);
  });
  EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
}

TEST(PipelineTest, ALargeGrownTensorIsFreedEvenIfAWorkerStillMapsIt) {
  std::shared_ptr<const Buffer> lent;
  const absl::Status status = RunAsPipeline([&](Request& request) {
    ASSERT_TRUE(request.Grow(0, size_t{1} << 20));
    *request.outputs[0].data = std::byte{1};
    lent = request.BufferAt(request.outputs[0].data);
  });
  ASSERT_TRUE(status.ok()) << status;
  EXPECT_EQ(lent->bytes()[0], std::byte{0});
}

// Each node is on exactly one of three devices, so that no island can be absorbed.
void CheckScattered(Recipe (*generate)(uint32_t), uint32_t seeds, double tolerance) {
  size_t partitions = 0;
  for (uint32_t seed = 1; seed <= seeds; ++seed) {
    const auto scatter =
        [&](Graph graph, const Backend& cpu) -> absl::StatusOr<std::shared_ptr<const Executable>> {
      const auto device = [&](size_t index) {
        return PretendDevice(Cat("device", index), cpu, [=](const Node& node) {
          return (std::hash<std::string>()(node.op) / seed) % 3 == index;
        });
      };
      const std::array devices = {device(0), device(1), device(2)};
      const std::vector<const Backend*> backends = {devices.data(), &devices[1], &devices[2]};
      NNMUX_RETURN_IF_ERROR(RewriteForAnyBackend(graph));
      const std::vector<absl::Status> verdicts = cpu.Supports(graph).value();
      for (const absl::Status& verdict : verdicts) EXPECT_EQ(verdict, absl::OkStatus());
      NNMUX_ASSIGN_OR_RETURN(PlacedExecutable placed, Place(graph, backends, OnNewThread));
      partitions += placed.placement.partitions;
      return placed.executable;
    };
    const Recipe recipe = generate(seed);
    const auto outputs = RunGraph(recipe.Build(/*with_input_shapes=*/seed % 2 == 0).value(),
                                  recipe.Inputs(), {.repeats = 2, .compile = scatter});
    ASSERT_TRUE(Gives(outputs, recipe.ExpectedOutputs(), tolerance, tolerance))
        << "seed " << seed << "\n"
        << recipe.ToString();
  }
  EXPECT_GT(partitions, 2 * seeds);
}

TEST(ScatteredGraphTest, FloatGraphsAgreeWithTheReference) {
  CheckScattered(RandomGraph, 300, 1e-4);
}

TEST(ScatteredGraphTest, QuantizedGraphsEqualTheReference) {
  CheckScattered(RandomQuantizedGraph, 150, 0);
}

}  // namespace
}  // namespace nnmux::testing
