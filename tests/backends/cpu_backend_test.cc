#include "backends/cpu/cpu_backend.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "tests/allocations/count.h"
#include "tests/support/arrival_order_policy.h"
#include "tests/support/run_graph.h"

namespace nnmux::testing {
namespace {

using enum ElementType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Build = std::function<Values(Builder&, const Values&)>;

// A model, bound to inputs and to outputs of a fixed capacity.
class Binding final : public Request {
 public:
  Binding(const Build& build, Tensors values, size_t capacity) : values_(std::move(values)) {
    Graph graph;
    std::vector<Shape> shapes;
    for (const Tensor& value : values_) {
      graph.AddInput("", value.type());
      shapes.push_back(value.shape());
      inputs.push_back(value.data());
    }
    Builder builder(graph);
    for (Value* output : build(builder, graph.inputs())) {
      graph.AddOutput(output);
      outputs.push_back({memory_.emplace_back(capacity).data(), capacity});
    }
    executable = backend_->Compile(std::move(graph)).value();
    plan = executable->Specialize(shapes).value();
    execution_ = plan->NewExecution();
  }

  void Start() {
    done_ = false;
    execution_->Start(*this);
  }
  absl::Status Wait() const {
    while (!done_) std::this_thread::yield();
    return status_;
  }
  absl::Status Run() {
    Start();
    return Wait();
  }
  void Complete(absl::Status status) override {
    status_ = std::move(status);
    done_ = true;
  }
  absl::Status ReserveWorkingMemory(size_t bytes) override {
    most_working_bytes = std::max(most_working_bytes, bytes);
    return absl::OkStatus();
  }

 private:
  std::unique_ptr<Pool> pool_ = MakePool(1);
  std::unique_ptr<Backend> backend_ = MakeCpuBackend(*pool_);
  Tensors values_;
  std::vector<std::vector<std::byte>> memory_;
  std::unique_ptr<Execution> execution_;
  absl::Status status_;
  std::atomic<bool> done_ = false;

 public:
  std::shared_ptr<const Executable> executable;
  std::shared_ptr<const Plan> plan;
  size_t most_working_bytes = 0;
};

std::vector<std::string> OperatorsRun(const Build& build, const Tensors& inputs) {
  std::vector<StepReport> profile;
  EXPECT_TRUE(RunBuilt(build, inputs, {.profile = &profile}).ok());
  std::vector<std::string> names;
  names.reserve(profile.size());
  for (const StepReport& step : profile) names.push_back(step.op);
  return names;
}

class CpuBackendTest : public ::testing::Test {
 protected:
  Tensor Floats(Shape shape) { return RandomTensor(random_, kFloat32, std::move(shape)); }

  Value* Conv(Builder& builder, Value* input, int64_t channels) {
    return builder.Op("Conv", {input, builder.Constant(Floats({channels, channels, 3, 3}))},
                      {{"pads", Ints{1, 1, 1, 1}}});
  }

  std::mt19937 random_{1};
};

TEST_F(CpuBackendTest, ASteadyRunAllocatesNothing) {
  const auto build = [&](Builder& b, const Values& in) {
    Value* x = b.Op("Relu", {Conv(b, in[0], 8)});
    x = b.Op("MaxPool", {b.Op("Add", {Conv(b, x, 8), x})}, {{"kernel_shape", Ints{2, 2}}});
    x = b.Op("Softmax", {b.Op("Reshape", {x, in[1]})});  // A second stage.
    return b.Add({"TopK"}, {b.Op("MatMul", {x, b.Op("Transpose", {x})}), b.Int64s({2})}, 2);
  };
  Binding binding(build, {Floats({1, 8, 20, 20}), Tensor::Vector(Ints{8, -1})}, 1024);
  ASSERT_TRUE(binding.Run().ok());
  const int64_t before = AllocationCount();
  for (int run = 0; run < 10; ++run) ASSERT_TRUE(binding.Run().ok());
  EXPECT_EQ(AllocationCount(), before);
}

TEST_F(CpuBackendTest, ALongChainNeedsRoomForOnlyItsWidestPoint) {
  const auto build = [](Builder& b, const Values& in) {
    Value* x = in[0];
    for (int layer = 0; layer < 50; ++layer) x = b.Op("Softmax", {x});
    return Values{x};
  };
  EXPECT_LE(Binding(build, {Floats({64, 64})}, 0).plan->arena_bytes(), 3 * 64 * 64 * sizeof(float));
}

TEST_F(CpuBackendTest, PacksWeightsOnceAndDropsTheOriginals) {
  const auto build = [&](Builder& b, const Values& in) {
    return Values{b.Op("MatMul", {in[0], b.Constant(Floats({256, 256}))})};
  };
  const Binding binding(build, {Floats({1, 256})}, 0);
  EXPECT_NEAR(binding.executable->weight_bytes(), 256 * 256 * sizeof(float), 4096);
}

TEST_F(CpuBackendTest, StreamingKernelsUseTheRequestsMemory) {
  const auto relu = [](Builder& b, const Values& in) {
    return Values{b.Reshape(b.Op("Relu", in), {6})};
  };
  EXPECT_EQ(OperatorsRun(relu, {Floats({2, 3})}).size(), 1);
}

TEST_F(CpuBackendTest, NeverReadsBackFromAnOutput) {
  const auto build = [](Builder& b, const Values& in) {
    Value* first = b.Op("Relu", in);
    return Values{first, b.Op("Softmax", {first})};
  };
  EXPECT_THAT(OperatorsRun(build, {Floats({4})}), ::testing::Contains("nnmux::CopyOutput"));
}

TEST_F(CpuBackendTest, SortsOnlyPrivateCopies) {
  const auto build = [](Builder& b, const Values& in) { return b.Add({"Unique"}, in, 1); };
  EXPECT_EQ(OperatorsRun(build, {Floats({40})}).front(), "nnmux::CopyInput");
}

TEST_F(CpuBackendTest, OutputsMayBeInputsConstantsOrRepeated) {
  const Tensor input = Floats({3});
  const Tensors outputs = RunBuilt(
                              [&](Builder& b, const Values& in) {
                                Value* negated = b.Op("Neg", {b.Op("Neg", in)});
                                return Values{in[0], b.Constant(input), negated, negated};
                              },
                              {input})
                              .value();
  EXPECT_THAT(outputs, ElementsAre(input, input, input, input));
}

TEST_F(CpuBackendTest, ReportsTheShapeOfAnOutputThatDoesNotFit) {
  const auto build = [](Builder& b, const Values& in) { return Values{b.Op("NonZero", in)}; };
  Binding binding(build, {Tensor::Vector<float>({1, 0, 1, 1})}, 16);
  EXPECT_EQ(binding.plan->output_shapes()[0], std::nullopt);
  EXPECT_EQ(binding.Run(),
            absl::OutOfRangeError("output 0 is int64[1,3] and needs 24 bytes, but has 16"));
  EXPECT_EQ(binding.outputs[0].shape, (Shape{1, 3}));
}

TEST_F(CpuBackendTest, AFailedTaskNamesItsNodeAndLeavesTheBindingUsable) {
  const auto build = [](Builder& b, const Values& in) {
    return b.Add({"Gather", {}, "lookup"}, in, 1);
  };
  Tensor indices = Tensor::Vector(Ints{0, 9});
  Binding binding(build, {Floats({3}), indices}, 8);
  EXPECT_THAT(std::string(binding.Run().message()), HasSubstr("node 'lookup'"));
  indices.mutable_data<int64_t>()[1] = 2;
  EXPECT_TRUE(binding.Run().ok());
}

TEST_F(CpuBackendTest, CancelsALoopThatNeverEnds) {
  const auto build = [](Builder& b, const Values& in) {
    auto body = std::make_shared<Graph>();
    body->AddInput("", kInt64);
    body->AddOutput(body->AddInput("", kBool));
    body->AddOutput(body->AddInput("", kFloat32));
    return Values{b.Op("Loop", {b.Scalar(kInt64, 1e30), b.Scalar(kBool, 1), in[0]},
                       {{"body", body}, {"carried", 1}})};
  };
  Binding binding(build, {Floats({1})}, 4);
  binding.Start();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  binding.cancelled = true;
  EXPECT_TRUE(absl::IsCancelled(binding.Wait()));
}

TEST_F(CpuBackendTest, ComputesHalfFloatsInFloat32) {
  const auto build = [](Builder& b, const Values& in) {
    return Values{b.Op("Mul", {in[0], in[0]})};
  };
  EXPECT_EQ(RunBuilt(build, {Tensor::Scalar(kFloat16, 1.5)}).value()[0],
            Tensor::Scalar(kFloat16, 2.25));
}

TEST_F(CpuBackendTest, RefusesHugeConstantsWithoutMakingThem) {
  const auto build = [](Builder& b, const Values& /*in*/) {
    Values huge;
    for (int index = 0; index < 4; ++index)
      huge.push_back(b.Op("ConstantOfShape", {b.Int64s({(1 << 30) - index})}));
    for (Value*& value : huge) value = b.Op("ReduceSum", {value});
    return huge;
  };
  EXPECT_THAT(std::string(RunBuilt(build, {}).status().message()),
              HasSubstr("over the limit of 8 GiB"));
}

TEST_F(CpuBackendTest, NamesAnUnknownOperator) {
  const auto build = [](Builder& b, const Values& in) {
    return b.Add({"acme::Warp", {}, "w"}, in, 1);
  };
  EXPECT_EQ(RunBuilt(build, {Floats({1})}).status(),
            absl::UnimplementedError("node 'w' (acme::Warp): the operator is not supported"));
}

// Repeats `x` by a count that only a run can tell, then negates it many times.
Value* GrowAndNegate(Builder& b, Value* x, Value* times) {
  constexpr int kNegations = 150;
  x = b.Op("Tile", {x, b.Op("Min", {times, b.Op("Cast", {b.Op("ReduceMax", {x})}, {{"to", 7}})})});
  for (int i = 0; i < kNegations; ++i) x = b.Op("Neg", {x});
  return x;
}

TEST_F(CpuBackendTest, LongGraphsCarryValuesAndShapesThroughTheirStages) {
  const auto build = [](Builder& b, const Values& in) {
    Value* early = b.Op("Abs", {in[0]});
    Value* length = b.Op("Shape", {in[0]});
    Value* x = in[0];
    for (int stage = 0; stage < 3; ++stage) x = GrowAndNegate(b, x, in[1]);
    Value* rows = b.Op("Reshape", {x, b.Op("Concat", {b.Int64s({-1}), length}, {{"axis", 0}})});
    return Values{b.Op("ReduceSum", {b.Op("Add", {rows, early}), b.Int64s({0})}), early, length};
  };
  const Tensors inputs = {Tensor::Vector<float>({-1, 5}), Tensor::Vector(Ints{2})};
  const Tensors outputs = RunBuilt(build, inputs).value();
  EXPECT_EQ(Difference(outputs[0], Tensor::Of<float>({1, 2}, {0, 80})), "");
  EXPECT_EQ(Difference(outputs[1], Tensor::Vector<float>({1, 5})), "");
  EXPECT_THAT(outputs[2].ToInts(), ElementsAre(2));
  EXPECT_THAT(Binding(build, inputs, 64).plan->output_shapes(),
              ElementsAre(std::nullopt, Shape{2}, Shape{1}));
}

TEST_F(CpuBackendTest, KnowsTheShapeOfAnOutputThatComesAfterManyWaitingNodes) {
  const auto build = [](Builder& b, const Values& in) {
    return Values{GrowAndNegate(b, in[0], in[1]), b.Op("Abs", {in[0]})};
  };
  Binding binding(build, {Tensor::Vector<float>({-1, 5}), Tensor::Vector(Ints{2})}, 64);
  EXPECT_THAT(binding.plan->output_shapes(), ElementsAre(std::nullopt, Shape{2}));
  EXPECT_TRUE(binding.Run().ok());
}

TEST_F(CpuBackendTest, PlansOfLaterStagesCountAsWorkingMemory) {
  constexpr size_t kStages = 30;
  const auto build = [](Builder& builder, Values values) {
    for (size_t stage = 0; stage < kStages; ++stage) values = {builder.Op("NonZero", values)};
    return values;
  };
  Binding binding(build, {Tensor::Vector<int64_t>({0})}, 64);
  ASSERT_TRUE(binding.Run().ok());
  EXPECT_GT(binding.most_working_bytes, kStages * kStages / 2 * 1024);
}

TEST_F(CpuBackendTest, CopiesOutLargeConstantsWhetherOrNotTheyRepeat) {
  std::vector<int32_t> values(700'001, 7);
  for (const int32_t last : {7, 8}) {
    values.back() = last;
    const Tensor constant = Tensor::Vector(values);
    const auto build = [&](Builder& b, const Values&) { return Values{b.Constant(constant)}; };
    EXPECT_TRUE(RunBuilt(build, {}).value()[0] == constant);
  }
}

}  // namespace
}  // namespace nnmux::testing
