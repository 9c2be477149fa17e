// What depends on the driver: opening, caching, tuning, slices, faults and dma-bufs. All but the
// first few run on the simulated driver.
#include <fcntl.h>
#include <gmock/gmock.h>

#include <cstring>
#include <thread>

#include "backends/opencl/opencl_backend.h"
#include "shm/buffer.h"
#include "tests/opencl/opened.h"
#include "tests/support/module_fakes.h"

namespace nnmux::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr int64_t kSide = 64;
constexpr size_t kBytes = kSide * kSide * sizeof(float);

Tensor Matrix(uint32_t seed, int64_t rows = kSide) {
  std::mt19937 random(seed);
  return RandomTensor(random, ElementType::kFloat32, {rows, kSide});
}

Graph Product(std::optional<Shape> shape = Shape{kSide, kSide}) {
  Graph graph;
  Builder builder(graph);
  Value* input = graph.AddInput("x", ElementType::kFloat32, std::move(shape));
  graph.AddOutput(builder.Op("MatMul", {input, builder.Constant(Matrix(1))}));
  return graph;
}

Tensor ProductOf(const Tensor& input) { return RunGraph(Product({}), {input}).value()[0]; }

// Returns the step's name, which tells its method.
std::string CheckProduct(const Opened& opened) {
  std::vector<StepReport> profile;
  EXPECT_TRUE(
      Gives(RunGraph(Product(), {Matrix(2)}, opened.Options(&profile)), {ProductOf(Matrix(2))}));
  return profile.empty() ? "" : profile[0].name;
}

SettingMap Simulated(SettingMap settings = {}) {
  settings["library"] = NNMUX_SIMULATED_OPENCL;
  return settings;
}

// Runs Product() with its input and its output in one buffer.
struct ProductRequest final : Request {
  explicit ProductRequest(const Opened& opened)
      : execution(opened.backend()
                      .Compile(Product())
                      .value()
                      ->Specialize(std::vector<Shape>{{kSide, kSide}})
                      .value()
                      ->NewExecution()) {}

  std::shared_ptr<const Buffer> BufferAt(const std::byte* /*address*/) const override {
    return buffer;
  }
  void MakeWay() override {
    if (++ways_made == cancel_at) cancelled = true;
  }
  void Complete(absl::Status status) override { result = std::move(status); }

  absl::StatusOr<Tensors> Run(const Tensor& input, size_t input_at = 64,
                              size_t output_at = 2 * kBytes) {
    std::byte* memory = buffer->bytes().data();
    std::memcpy(memory + input_at, input.data(), kBytes);
    inputs = {memory + input_at};
    outputs = {{memory + output_at, kBytes}};
    execution->Start(*this);
    NNMUX_RETURN_IF_ERROR(result);
    return Tensors{Tensor::Copy(ElementType::kFloat32, outputs[0].shape, outputs[0].data)};
  }
  ::testing::AssertionResult IsRight(uint32_t seed, size_t input_at = 64,
                                     size_t output_at = 2 * kBytes) {
    return Gives(Run(Matrix(seed), input_at, output_at), {ProductOf(Matrix(seed))});
  }

  std::shared_ptr<PretendDmaBuf> buffer = std::make_shared<PretendDmaBuf>();
  std::unique_ptr<Execution> execution;
  absl::Status result;
  int ways_made = 0;
  int cancel_at = 0;
};

TEST(OpenclDriverTest, WhatIsMissingOrMistypedIsNamedWithItsFix) {
  const auto open = [](const std::string& name, const std::string& value) {
    return opencl::OpenBackend({.settings = {{name, value}}}).status().ToString();
  };
  EXPECT_THAT(open("library", "/nowhere/libmali.so"),
              HasSubstr("UNAVAILABLE: /nowhere/libmali.so"));
  EXPECT_THAT(open("library", "libm.so.6"), HasSubstr("UNAVAILABLE: the OpenCL library lacks cl"));
  EXPECT_THAT(open("device", "no such thing"), HasSubstr("'no such thing'; there is '"));
  EXPECT_THAT(open("slice_us", "0"), HasSubstr("expected a number from 1"));
  EXPECT_THAT(open("devise", "mali"), HasSubstr("unknown setting 'devise'"));
}

TEST(OpenclDriverTest, PoclIsReportedAsTheCpu) {
  EXPECT_EQ(Opened(SettingMap{{"platform", "portable computing"}}).device().kind, DeviceKind::kCpu);
}

TEST(OpenclDriverTest, ThreadsOfAllClassesPlanAndRunAtOnce) {
  const Opened opened(SettingMap{{"slice_us", "20"}});
  const std::shared_ptr<const Executable> executable =
      opened.backend().Compile(Product({})).value();
  const Tensor expected = ProductOf(Matrix(2));
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int number = 0; number < 6; ++number) {
    threads.emplace_back([&, number] {
      ProductRequest request(opened);
      request.priority = kPriorities[number % 3];
      request.execution =
          executable->Specialize(std::vector<Shape>{{kSide, kSide}}).value()->NewExecution();
      for (int run = 0; run < 20; ++run) EXPECT_TRUE(Gives(request.Run(Matrix(2)), {expected}));
    });
  }
}

TEST(OpenclDriverTest, BinariesAreCachedAndARefusedOneIsCompiledAgain) {
  SimulatedDriver& driver = FreshDriver();
  MemoryCache cache;
  CheckProduct(Opened(Simulated(), false, &cache));
  CheckProduct(Opened(Simulated(), false, &cache));
  EXPECT_EQ(driver.sources_compiled, 1);
  for (auto& [key, entry] : cache.entries) entry = std::string(entry.size(), 'x');
  CheckProduct(Opened(Simulated(), false, &cache));
  EXPECT_EQ(driver.sources_compiled, 2);
}

TEST(OpenclDriverTest, TuningFindsTheFastestMethodOnce) {
  SimulatedDriver& driver = FreshDriver();
  driver.nanoseconds_per_group = 100'000;  // So the fewest work-groups win.
  MemoryCache cache;
  CheckProduct(Opened(Simulated(), false, &cache));
  ASSERT_GT(driver.launches.back(), 1);

  const SettingMap tuned = Simulated({{"tune_ms", "600000"}});
  const std::string fastest = CheckProduct(Opened(tuned, false, &cache));
  EXPECT_EQ(driver.launches.back(), 1);
  driver.launches.clear();
  EXPECT_EQ(CheckProduct(Opened(tuned, false, &cache)), fastest);
  EXPECT_THAT(driver.launches, ElementsAre(1));
}

TEST(OpenclDriverTest, TuningThatRunsOutOfTimeIsNotRemembered) {
  FreshDriver();
  MemoryCache cache;
  CheckProduct(Opened(Simulated({{"tune_ms", "1"}}), false, &cache));
  EXPECT_EQ(cache.Get("fastest methods"), "");
}

TEST(OpenclDriverTest, MethodsSuitTheDevice) {
  SimulatedDriver& driver = FreshDriver();
  driver.gpu_units = 4;
  EXPECT_THAT(CheckProduct(Opened(Simulated())), HasSubstr("direct"));
  driver.gpu_units = 100;
  EXPECT_THAT(CheckProduct(Opened(Simulated())), HasSubstr("tiled"));
  driver.largest_group = 6;
  const Opened small(Simulated());
  EXPECT_EQ(small.device().kind, DeviceKind::kGpu);
  EXPECT_THAT(CheckProduct(small), HasSubstr("direct"));
  EXPECT_TRUE(small.Agrees({"Softmax"}, {Matrix(2)}));
  EXPECT_THAT(small.steps(), Not(HasSubstr("teams")));
}

TEST(OpenclDriverTest, HalfArithmeticTakesLongSumsInFloat) {
  FreshDriver().extensions = "cl_khr_fp16";
  const Opened opened(Simulated({{"method", "whole direct 4x4"}}), /*allow_fp16=*/true);
  // A sum in halves would stop growing at 2048.
  for (const int64_t depth : {8000, 8001}) {
    const std::vector<float> ones(4 * depth, 1);
    EXPECT_TRUE(opened.Agrees(
        {"MatMul"}, {Tensor::Of({4, depth}, ones), Tensor::Of({depth, 4}, ones)}, {1}, 1e-3));
  }
  EXPECT_TRUE(opened.Agrees({"MatMul"}, {Matrix(1), Matrix(2)}, {1}, 4e-3));
}

TEST(OpenclDriverTest, EachClassHasAQueueOfItsPriority) {
  SimulatedDriver& driver = FreshDriver();
  driver.extensions = "cl_khr_priority_hints";
  CheckProduct(Opened(Simulated()));
  EXPECT_THAT(driver.queue_priorities, ElementsAre(1, 2, 4));  // High, medium and low.
}

TEST(OpenclDriverTest, PlansAreCachedWithinBoundsAndShareTheirWeights) {
  SimulatedDriver& driver = FreshDriver();
  const Opened opened(Simulated());
  const std::shared_ptr<const Executable> executable =
      opened.backend().Compile(Product({})).value();
  const auto plan_for = [&](int64_t rows) {
    return executable->Specialize(std::vector<Shape>{{rows, kSide}}).value();
  };
  const std::weak_ptr<const Plan> first = plan_for(4);
  EXPECT_EQ(plan_for(4), first.lock());
  driver.allocations = 0;
  for (int64_t rows = 5; rows < 45; ++rows) plan_for(rows);
  EXPECT_EQ(driver.allocations, 40);  // Each has only its tables.
  EXPECT_TRUE(first.expired());
  EXPECT_FALSE(executable->Specialize(std::vector<Shape>{{4, kSide + 1}}).ok());
  EXPECT_THAT(opened.backend()
                  .Compile(Product())
                  .value()
                  ->Specialize(std::vector<Shape>{{4, kSide}})
                  .status()
                  .ToString(),
              HasSubstr("expected [64,64]"));
}

TEST(OpenclDriverTest, ALongKernelIsCutIntoSlicesOfMeasuredTime) {
  SimulatedDriver& driver = FreshDriver();
  driver.gpu_units = 1;
  driver.nanoseconds_per_group = 300'000;
  const Opened opened(Simulated({{"method", "whole direct 1x4 group 64"}}));
  ProductRequest request(opened);
  EXPECT_TRUE(request.IsRight(2));
  driver.launches.clear();
  request.ways_made = 0;
  EXPECT_TRUE(request.IsRight(3));
  EXPECT_THAT(driver.launches, ElementsAre(3, 3, 3, 3, 3, 1));
  EXPECT_EQ(request.ways_made, 6);

  driver.launches.clear();
  request.cancel_at = request.ways_made + 3;
  EXPECT_TRUE(absl::IsCancelled(request.Run(Matrix(4)).status()));
  EXPECT_THAT(driver.launches, ElementsAre(3, 3));
  request.cancelled = false;
  EXPECT_TRUE(request.IsRight(5));
}

TEST(OpenclDriverTest, FaultsFailOneRequestWithTheirCause) {
  constexpr int kAllocationFailure = -4;
  constexpr int kInvalidQueue = -36;
  SimulatedDriver& driver = FreshDriver();
  const Opened opened(Simulated());
  ProductRequest request(opened);
  driver.allocation_error = kAllocationFailure;
  EXPECT_TRUE(absl::IsResourceExhausted(opened.backend().Compile(Product()).status()));
  EXPECT_TRUE(IsRefused(request.Run(Matrix(2)), "ran out of memory"));
  driver.allocation_error = 0;
  driver.launch_error = kInvalidQueue;
  EXPECT_TRUE(IsRefused(request.Run(Matrix(2)), "launching a kernel: CL_INVALID_COMMAND_QUEUE"));
  driver.launch_error = 0;
  EXPECT_TRUE(request.IsRight(2));

  driver.largest_buffer = kBytes;
  EXPECT_THAT(Opened(Simulated()).backend().Compile(Product()).status().ToString(),
              HasSubstr("over the OpenCL device's limit of 16384"));
}

class OpenclImportTest : public ::testing::TestWithParam<std::string> {
 protected:
  OpenclImportTest() { driver_.extensions = GetParam(); }

  SimulatedDriver& driver_ = FreshDriver();
};

TEST_P(OpenclImportTest, ADmaBufIsImportedOnceAndNotCopied) {
  const Opened opened(Simulated());
  ProductRequest request(opened);
  for (uint32_t seed = 2; seed < 5; ++seed) EXPECT_TRUE(request.IsRight(seed));
  EXPECT_EQ(driver_.imports, 1);
  EXPECT_EQ(driver_.transfers, 0);
  driver_.launch_error = -5;
  EXPECT_FALSE(request.Run(Matrix(2)).ok());
  EXPECT_EQ(driver_.acquired, 0);
  EXPECT_EQ(driver_.broken_rules, 0);
  EXPECT_NE(fcntl(request.buffer->fd(), F_GETFD), -1);
}

TEST_P(OpenclImportTest, WhatCannotBeImportedIsCopied) {
  const Opened opened(Simulated());
  ProductRequest request(opened);
  EXPECT_TRUE(request.IsRight(2, /*input_at=*/4));
  EXPECT_EQ(driver_.transfers, 1);
  EXPECT_TRUE(request.IsRight(3, 0, /*output_at=*/3 * kBytes));
  EXPECT_EQ(driver_.transfers, GetParam().starts_with("cl_qcom") ? 2 : 1);

  for (const bool pretends : {false, true}) {
    request.buffer = std::make_shared<PretendDmaBuf>();
    request.buffer->pretends = pretends;
    driver_.refuses_imports = true;
    driver_.imports = driver_.transfers = 0;
    for (uint32_t seed = 2; seed < 4; ++seed) EXPECT_TRUE(request.IsRight(seed));
    EXPECT_EQ(driver_.imports, pretends ? 1 : 0);
    EXPECT_EQ(driver_.transfers, 4);
  }
}

TEST_P(OpenclImportTest, ABufferThatIsGoneIsReleased) {
  const Opened opened(Simulated());
  ProductRequest request(opened);
  for (uint32_t seed = 2; seed < 6; ++seed) {
    request.buffer = std::make_shared<PretendDmaBuf>();
    EXPECT_TRUE(request.IsRight(seed));
  }
  EXPECT_EQ(driver_.imports, 4);
  EXPECT_EQ(driver_.releases, 3);
}

INSTANTIATE_TEST_SUITE_P(
    , OpenclImportTest,
    ::testing::Values("cl_khr_external_memory_dma_buf", "cl_arm_import_memory_dma_buf",
                      "cl_qcom_dmabuf_host_ptr cl_qcom_ext_host_ptr_iocoherent"));

}  // namespace
}  // namespace nnmux::testing
