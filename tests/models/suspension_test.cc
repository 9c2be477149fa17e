// Freeing models that are not wanted, and waking them.
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <future>

#include "tests/models/folder_fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;
using SuspensionTest = FolderTest;

constexpr int64_t kWide = 4096;  // 64 MiB of weights.

// Takes a good part of a second to compile, and is then y = x + 1.
std::string SlowToCompileModel() {
  std::string graph = OnnxInput("x", ElementType::kFloat32, "n") +
                      OnnxInitializer("one", Tensor::Scalar(1.0F)) +
                      OnnxInitializer("shape", Tensor::Vector<int64_t>({1024, 1024})) +
                      OnnxNode("Expand", {"one", "shape"}, {"w0"});
  constexpr int kLayers = 40;
  for (int layer = 0; layer < kLayers; ++layer) {
    graph += OnnxNode("Pow", {Cat("w", layer), Cat("w", layer)}, {Cat("w", layer + 1)});
  }
  return OnnxModel(
      graph +
      OnnxNode("ReduceMax", {Cat("w", kLayers)}, {"w"}, "attribute { name: 'keepdims' i: 0 }") +
      OnnxNode("Add", {"x", "w"}, {"y"}) + OnnxOutput("y", ElementType::kFloat32));
}

TEST_F(SuspensionTest, AnIdleUploadGivesBackItsWeightsAndArenasThoughItIsBound) {
#if defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "AddressSanitizer holds on to freed memory";
#endif
  Serve();
  const size_t at_first = process().ResidentBytes();
  const Bound wide(*client_, Load(*client_, ExpandingModel(kWide)), {1, kWide}, 1);
  // The sum of 6 Mi ones, which pass through the arena.
  const std::string deep_model =
      OnnxModel(OnnxInput("x", ElementType::kFloat32, "1") +
                OnnxInitializer("shape", Tensor::Vector<int64_t>({6 << 20})) +
                OnnxInitializer("axis", Tensor::Scalar<int64_t>(0)) +
                OnnxNode("Expand", {"x", "shape"}, {"many"}) +
                OnnxNode("CumSum", {"many", "axis"}, {"sums"}) +
                OnnxNode("ReduceMax", {"sums"}, {"y"}) + OnnxOutput("y", ElementType::kFloat32));
  const Bound deep(*client_, Load(*client_, deep_model), {1}, 1);
  for (int round = 0; round < 2; ++round) {
    Reload("models.idle_timeout = 0");
    EXPECT_EQ(wide.Run(), kWide);
    EXPECT_EQ(deep.Run(), 6 << 20);
    EXPECT_GT(process().ResidentBytes(), at_first + 85 * kMiB);
    Reload("models.idle_timeout = '50ms'");
    EXPECT_TRUE(Eventually([&] { return process().ResidentBytes() < at_first + 15 * kMiB; }))
        << process().ResidentBytes() << " bytes, but at first " << at_first;
  }
}

TEST_F(SuspensionTest, EachKindOfCallWakesIt) {
  Write("m.onnx", AddModel(1));
  Serve();
  const Model model = client_->LoadNamed("m");
  const Bound bound(*client_, model, {1});
  const std::function<float()> calls[] = {
      [&] { return bound.Run(); },
      [&] { return Answer(model); },
      [&] { return Answer(model, /*a new shape*/ 7); },
      [&] { return Bound(*client_, client_->LoadNamed("m"), {1}).Run(); },
  };
  for (const auto& call : calls) {
    admin_->ManageModels("suspend", "m");
    EXPECT_EQ(Shown("m", "state"), "suspended");
    EXPECT_EQ(Shown("m", "resident_bytes"), "0");
    EXPECT_EQ(call(), 1);
    EXPECT_EQ(Shown("m", "state"), "ready");
  }
  EXPECT_EQ(Shown("m", "wakes"), Cat(std::size(calls)));
}

TEST_F(SuspensionTest, TheBudgetTakesTheLeastRecentlyUsed) {
  for (const char* name : {"a", "b", "c"}) Write(Cat(name, ".onnx"), ExpandingModel(512, *name));
  Serve("memory_budget = '2.5 MiB'");
  const Bound a(*client_, client_->LoadNamed("a"), {1, 512}, 1);
  const Bound b(*client_, client_->LoadNamed("b"), {1, 512}, 1);
  a.Run();
  client_->LoadNamed("c");
  EXPECT_TRUE(ComesToShow("b", "state", "suspended"));
  EXPECT_EQ(b.Run(), 512 * 'b');
  EXPECT_TRUE(ComesToShow("a", "state", "suspended"));
  EXPECT_EQ(Shown("c", "state"), "ready");

  // One that is over the budget by itself is not compiled for each call.
  Reload("[models]\nfolder = 'models'\nmemory_budget = 1");
  EXPECT_TRUE(ComesToShow("c", "state", "suspended"));
  for (int run = 0; run < 10; ++run) b.Run();
  EXPECT_EQ(Shown("b", "wakes"), "1");
}

TEST_F(SuspensionTest, SparesPinnedModelsAndRealtimeBindings) {
  int amount = 0;
  for (const char* name : {"pinned", "realtime", "patient", "ordinary"}) {
    Write(Cat(name, ".onnx"), AddModel(static_cast<float>(++amount)));
  }
  Write("patient.toml", "idle_timeout = 0");
  Serve("idle_timeout = '50ms'");
  admin_->ManageModels("pin", "pinned");
  std::optional<Bound> realtime(std::in_place, *client_, client_->LoadNamed("realtime"), Dims{1}, 0,
                                CallOptions{.priority = NNMUX_REALTIME});
  realtime->Run();
  client_->LoadNamed("patient");
  client_->LoadNamed("ordinary");
  EXPECT_TRUE(ComesToShow("ordinary", "state", "suspended"));
  EXPECT_EQ(Shown("patient", "state"), "ready");
  for (const char* name : {"pinned", "realtime"}) {
    EXPECT_EQ(Shown(name, "state"), "ready");
    EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, name[0] == 'p' ? "is pinned" : "realtime binding",
                      [&] { admin_->ManageModels("suspend", name); }));
  }

  admin_->ManageModels("unpin", "pinned");
  EXPECT_TRUE(ComesToShow("pinned", "state", "suspended"));
  realtime.reset();
  EXPECT_TRUE(ComesToShow("realtime", "state", "suspended"));
  admin_->ManageModels("pin", "pinned");
  EXPECT_EQ(Shown("pinned", "state"), "ready");
}

TEST_F(SuspensionTest, FailsNoRequestHoweverOftenItHappens) {
  Write("m.onnx", AddModel(1));
  Serve("idle_timeout = '1ms'");
  const Model model = client_->LoadNamed("m");
  const Bound first(*client_, model, {1});
  const Bound second(*client_, model, {2});
  const std::function<float()> callers[] = {
      [&] { return first.Run(); }, [&] { return second.Run(); }, [&] { return Answer(model); }};
  std::atomic<bool> done = false;
  std::vector<std::future<void>> traffic;
  for (const auto& caller : callers) {
    traffic.push_back(std::async(std::launch::async, [&] {
      while (!done) ASSERT_EQ(caller(), 1);
    }));
  }
  EXPECT_NO_THROW({
    while (std::stoi(Shown("m", "wakes")) < 100 && !HasFailure()) {
      admin_->ManageModels("suspend", "m");
    }
  });
  done = true;
  for (std::future<void>& caller : traffic) caller.get();
}

TEST_F(SuspensionTest, AnswersDeadlinesAndCancellationWhileWaking) {
  Write("m.onnx", SlowToCompileModel());
  Serve();
  const Bound bound(*client_, client_->LoadNamed("m"), {1});
  admin_->ManageModels("suspend", "m");
  EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, "waking", [&] { bound.binding.Run(1ms); }));
  bound.binding.Submit();
  bound.binding.Cancel();
  EXPECT_TRUE(Fails(NNMUX_CANCELLED, "", [&] { bound.binding.Wait(); }));
  // A client that leaves in the middle of a wake.
  const Client other(socket());
  Bound(other, other.LoadNamed("m"), {1}).binding.Submit();
  EXPECT_EQ(bound.Run(), 1);
  EXPECT_EQ(Shown("m", "wakes"), "1");
}

TEST_F(SuspensionTest, AFailedWakeFailsOnlyItsCalls) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer does not survive a limit on address space";
#endif
  Write("m.onnx", ExpandingModel(kWide));
  Serve();
  const Bound bound(*client_, client_->LoadNamed("m"), {1, kWide}, 1);
  const Bound other(*client_, Load(*client_, AddModel(5)), {1});
  admin_->ManageModels("suspend", "m");

  size_t pages = 0;
  std::ifstream(Cat("/proc/", process().pid(), "/statm")) >> pages;
  rlimit limit = {};
  ASSERT_EQ(prlimit(process().pid(), RLIMIT_AS, nullptr, &limit), 0);
  const rlimit tight{pages * getpagesize() + 20 * kMiB, limit.rlim_max};
  ASSERT_EQ(prlimit(process().pid(), RLIMIT_AS, &tight, nullptr), 0);
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "waking", [&] { bound.Run(); }));
  EXPECT_EQ(other.Run(), 5);
  ASSERT_EQ(prlimit(process().pid(), RLIMIT_AS, &limit, nullptr), 0);
  EXPECT_EQ(bound.Run(), kWide);
}

}  // namespace
}  // namespace nnmux::testing
