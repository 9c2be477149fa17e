// Swapping versions beneath the clients that use them.
#include <atomic>
#include <fstream>
#include <future>

#include "tests/models/folder_fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using ReloadTest = FolderTest;

std::string BytesOf(const Floats& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

TEST_F(ReloadTest, AHundredUnderTrafficFailNoRequest) {
  constexpr int kReloads = 100;
  Write("m.onnx", AddModel(0));
  Serve();
  const Model model = client_->LoadNamed("m");
  const Bound bound(*client_, model, {1});
  int64_t count = 0;
  const std::function<float()> callers[] = {
      [&] { return bound.Run(); },
      [&] { return Answer(model); },
      [&] { return Answer(client_->LoadNamed("m")); },
      [&] {  // More shapes than the library keeps bindings for.
        const Floats zeros(++count % 20 + 1);
        return model.Infer({TensorView::Of(zeros, {std::ssize(zeros)})})[0].ToVector<float>()[0];
      },
  };
  std::atomic<int> serving = 0;
  std::atomic<bool> done = false;
  std::atomic<float> latest[std::size(callers)] = {};
  std::vector<std::future<void>> traffic;
  for (size_t index = 0; index < std::size(callers); ++index) {
    traffic.push_back(std::async(std::launch::async, [&, index] {
      while (!done) {
        const int at_least = serving;
        latest[index] = callers[index]();
        ASSERT_GE(latest[index], at_least) << "caller " << index;
      }
    }));
  }

  const size_t fds = process().CountFds();
  for (int version = 1; version <= kReloads && !HasFailure(); ++version) {
    Replace("m.onnx", AddModel(static_cast<float>(version)));
    EXPECT_NO_THROW(admin_->ManageModels("reload", "m"));
    serving = version;
    EXPECT_TRUE(Eventually([&] {
      return std::all_of(latest, std::end(latest), [&](float seen) { return seen == version; });
    }));
  }
  done = true;
  for (std::future<void>& caller : traffic) caller.get();
  EXPECT_EQ(Shown("m", "reloads"), Cat(kReloads));
  // Each version holds an fd, and the one-call path up to two more.
  EXPECT_TRUE(Eventually([&] { return process().CountFds() <= fds + 2; }));
}

TEST_F(ReloadTest, NoticesEachWayOfReplacingAFile) {
  Write("m.onnx", AddModel(1));
  Serve();
  const Bound bound(*client_, client_->LoadNamed("m"), {1});
  const auto comes_to = [&](float answer) {
    return Eventually([&] { return bound.Run() == answer; });
  };
  const auto link = [&](const fs::path& target, const fs::path& name) {
    fs::create_symlink(target, folder_ / "link");
    fs::rename(folder_ / "link", name);
  };
  Write("m.onnx", AddModel(2));
  EXPECT_TRUE(comes_to(2));
  Replace("m.onnx", AddModel(3));
  EXPECT_TRUE(comes_to(3));

  folder_.Write("releases/a/m.onnx", AddModel(4));
  folder_.Write("releases/b/m.onnx", AddModel(6));
  link("a", folder_ / "releases/current");
  link("../releases/current/m.onnx", Path("m.onnx"));
  EXPECT_TRUE(comes_to(4));
  folder_.Write("releases/a/m.onnx", AddModel(5));
  EXPECT_TRUE(comes_to(5));
  link("b", folder_ / "releases/current");
  EXPECT_TRUE(comes_to(6));

  fs::rename(folder_ / "models", folder_ / "retired");
  EXPECT_TRUE(
      Eventually([&] { return process().Output().find("still serve") != std::string::npos; }));
  EXPECT_EQ(Answer(client_->LoadNamed("m")), 6);
  Write("m.onnx", AddModel(7));
  EXPECT_TRUE(comes_to(7));
}

TEST_F(ReloadTest, FollowsVersionFoldersUpAndDown) {
  Write("m/1/model.onnx", AddModel(1));
  Serve();
  EXPECT_TRUE(ComesToAnswer("m", 1));
  Write("m/2/model.onnx", AddModel(2));
  EXPECT_TRUE(ComesToAnswer("m", 2));
  Write("m/2/model.onnx", "junk");
  EXPECT_TRUE(ComesToShow("m", "error", "m/2/model.onnx"));
  EXPECT_EQ(Answer(client_->LoadNamed("m")), 2);
  fs::remove_all(Path("m/2"));
  EXPECT_TRUE(ComesToAnswer("m", 1));
  EXPECT_TRUE(ComesToShow("m", "error", "null"));
}

TEST_F(ReloadTest, ABrokenFileLeavesTheOldVersionServingEvenAfterASuspension) {
  Write("m.onnx", AddModel(1));
  Serve();
  const Bound bound(*client_, client_->LoadNamed("m"), {1});
  const std::string next = AddModel(2);
  for (size_t size = 0; size < next.size(); ++size) {
    Write("m.onnx", next.substr(0, size));
    EXPECT_THROW(admin_->ManageModels("reload", "m"), Error) << size;
    ASSERT_EQ(bound.Run(), 1) << size;
  }
  EXPECT_THAT(client_->ManageModels("list"), HasSubstr(R"("error":"m.onnx: )"));
  EXPECT_THAT(process().Output(), HasSubstr("the last good version serves"));
  admin_->ManageModels("suspend", "m");
  EXPECT_EQ(bound.Run(), 1);

  Write("m.onnx", next);
  EXPECT_TRUE(Eventually([&] { return bound.Run() == 2; }));
  EXPECT_TRUE(ComesToShow("m", "error", "null"));
}

TEST_F(ReloadTest, WaitsForWeightsThatAreBeingOverwritten) {
  Write("m.onnx", ExternalWeightsModel("weights/w.bin"));
  Write("weights/w.bin", BytesOf({1, 1}));
  Serve();
  const Model model = client_->LoadNamed("m");
  const auto answer = [&] {
    return model.InferInline({TensorView::Of(Floats(2), {2})})[0].ToVector<float>();
  };
  std::fstream weights(Path("weights/w.bin"), std::ios::in | std::ios::out);
  weights << BytesOf({2}) << std::flush;
  EXPECT_TRUE(ComesToShow("m", "error", "'weights/w.bin' is still being written"));
  EXPECT_THAT(answer(), ElementsAre(1, 1));
  weights << BytesOf({2});
  weights.close();
  EXPECT_TRUE(Eventually([&] { return answer() == Floats{2, 2}; }));
}

TEST_F(ReloadTest, HoldersKeepTheOldVersionIfThePortsChange) {
  Write("m.onnx", AddModel(1));
  Serve();
  const Model old = client_->LoadNamed("m");
  const Bound bound(*client_, old, {1});
  Replace("m.onnx", AddModel(2, "renamed"));
  admin_->ManageModels("reload");
  EXPECT_EQ(Answer(client_->LoadNamed("m")), 2);
  EXPECT_EQ(Answer(old), 1);
  EXPECT_EQ(bound.Run(), 1);
  EXPECT_EQ(Shown("m", "outdated_holders"), "1");

  Replace("m.onnx", AddModel(3));
  admin_->ManageModels("reload");
  EXPECT_EQ(bound.Run(), 3);
}

TEST_F(ReloadTest, OnlyHoldersWhoseOutputShapesWouldChangeStayBehind) {
  Write("m.onnx", AddModel(1));
  Serve();
  const Bound suits(*client_, client_->LoadNamed("m"), {2});
  const Bound would_grow(*client_, client_->LoadNamed("m"), {1});
  const Bound would_fail(*client_, client_->LoadNamed("m"), {3});
  Replace("m.onnx",
          OnnxModel(OnnxInput("x", ElementType::kFloat32, "n") +
                    OnnxInitializer("w", Tensor::Vector<float>({2, 2})) +
                    OnnxNode("Add", {"x", "w"}, {"y"}) + OnnxOutput("y", ElementType::kFloat32)));
  admin_->ManageModels("reload", "m");
  EXPECT_EQ(suits.Run(), 2);
  EXPECT_EQ(would_grow.Run(), 1);
  EXPECT_EQ(would_fail.Run(), 1);
}

TEST_F(ReloadTest, HoldersOutlastARemovalAndFollowTheNameWhenItIsBack) {
  Write("m.onnx", AddModel(1));
  Serve();
  const Bound bound(*client_, client_->LoadNamed("m"), {1});
  fs::remove(Path("m.onnx"));
  EXPECT_TRUE(Eventually([&] { return NumberAt(client_->ManageModels("list"), "/models") == 0; }));
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "'m'", [&] { client_->LoadNamed("m"); }));
  EXPECT_EQ(bound.Run(), 1);
  Write("m.onnx", AddModel(2));
  EXPECT_TRUE(Eventually([&] { return bound.Run() == 2; }));
}

TEST_F(ReloadTest, LeavesAnUploadOfTheSameBytesAlone) {
  Write("m.onnx", AddModel(1));
  Serve();
  const Model named = client_->LoadNamed("m");
  const Model uploaded = Load(*client_, AddModel(1));
  Replace("m.onnx", AddModel(2));
  admin_->ManageModels("reload", "m");
  EXPECT_EQ(Answer(named), 2);
  EXPECT_EQ(Answer(uploaded), 1);
}

TEST_F(ReloadTest, NeitherWaitsForNorDisturbsARunInProgress) {
  Write("m.onnx", CountingModel());
  Serve();
  const api::Buffer trips = client_->CreateBuffer(sizeof(int64_t));
  const api::Buffer total = client_->CreateBuffer(sizeof(float));
  const Binding binding = client_->LoadNamed("m").Bind({Region(trips)}, {Region(total)});
  *trips.data<int64_t>() = Counter::kEndless;
  binding.Submit();
  Replace("m.onnx", CountingModel() + "\x32\x01v");  // With a doc_string.
  admin_->ManageModels("reload", "m");
  admin_->ManageModels("suspend", "m");
  EXPECT_EQ(Shown("m", "reloads"), "1");
  EXPECT_FALSE(binding.Wait(50));
  binding.Cancel();
  EXPECT_TRUE(Fails(NNMUX_CANCELLED, "", [&] { binding.Wait(); }));
  *trips.data<int64_t>() = 3;
  binding.Run();
  EXPECT_EQ(*total.data<float>(), 3);
}

}  // namespace
}  // namespace nnmux::testing
