// Loading, describing, sharing, and running in one call.
#include <numeric>
#include <thread>

#include "tests/daemon/fixture.h"

namespace nnmux::testing {
namespace {

using Models = DaemonTest;

std::string BytesOf(const Floats& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

TEST_F(Models, AreDescribed) {
  const Model model = client_.LoadFile(folder_.Write("subtract.onnx", SubtractModel()));
  EXPECT_STREQ(model.info().format, "onnx");
  EXPECT_STREQ(model.info().device, "cpu");
  ASSERT_EQ(model.inputs().size(), 2);
  const nnmux_port b = model.inputs()[1];
  EXPECT_STREQ(b.name, "b");
  EXPECT_STREQ(nnmux_type_name(b.type), "float32");
  EXPECT_EQ(ToDims(b.shape), (Dims{NNMUX_UNKNOWN, 3}));
  EXPECT_STREQ(b.dim_names[0], "batch");
  EXPECT_STREQ(b.dim_names[1], "");
  EXPECT_STREQ(model.outputs().at(0).name, "difference");
  ASSERT_GE(model.info().metadata_count, 1);
  EXPECT_STREQ(model.info().metadata_keys[0], "author");
  EXPECT_STREQ(model.info().metadata_values[0], "test");
  EXPECT_THAT(client_.Status(), HasSubstr(R"("label":"subtract.onnx")"));
}

TEST_F(Models, TakeInputsByNameOrInOrderOnBothPaths) {
  const Model model = Load(client_, SubtractModel());
  const Floats a = {5, 7, 9};
  const Floats b = {1, 2, 3};
  for (const auto infer : {&Model::Infer, &Model::InferInline}) {
    for (const std::vector<TensorView>& inputs : std::vector<std::vector<TensorView>>{
             {TensorView::Of(a, {1, 3}), TensorView::Of(b, {1, 3})},
             {TensorView::Of(b, {1, 3}, "b"), TensorView::Of(a, {1, 3}, "a")},
             {TensorView::Of(b, {1, 3}), TensorView::Of(a, {1, 3}, "a")}}) {
      const Result result = (model.*infer)(inputs, {});
      ASSERT_EQ(result.size(), 1);
      EXPECT_EQ(result[0].name, "difference");
      EXPECT_EQ(result[0].shape, (Dims{1, 3}));
      EXPECT_THAT(result[0].ToVector<float>(), ElementsAre(4, 5, 6));
    }
  }
}

TEST_F(Models, NameWhatIsWrongWithAnInput) {
  const Model model = Load(client_, SubtractModel());
  const Floats three(3);
  const std::vector<int32_t> integers(3);
  const TensorView good = TensorView::Of(three, {1, 3});
  const std::pair<std::vector<TensorView>, const char*> cases[] = {
      {{good}, "input 'b' is missing"},
      {{good, good, good}, "3 inputs were given, expected 2"},
      {{good, TensorView::Of(three, {1, 3}, "c")}, "no input 'c'; it has 'a', 'b'"},
      {{TensorView::Of(three, {1, 3}, "a"), TensorView::Of(three, {1, 3}, "a")}, "given twice"},
      {{good, TensorView::Of(three, {3, 1})}, "input 'b': the shape is [3,1], expected [batch,3]"},
      {{good, TensorView::Of(three, {3})}, "expected [batch,3]"},
      {{good, TensorView::Of(three, {-1, 3})}, "input 'b'"},
      {{good, TensorView::Of(three, Dims(17, 1))}, "inputs[1] has rank 17"},
      {{good, TensorView::Of(integers, {1, 3})}, "the type is int32, expected float32"},
      {{good, TensorView::Of(three, {2, 3})}, "needs 24 bytes, but its data has 12"}};
  for (const auto& wrong : cases) {
    EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, wrong.second, [&] { model.Infer(wrong.first); }));
    EXPECT_TRUE(
        Fails(NNMUX_INVALID_ARGUMENT, wrong.second, [&] { model.InferInline(wrong.first); }));
  }
}

TEST_F(Models, InferGrowsItsBuffersForInputsAndDataDependentOutputs) {
  const Model model = Load(client_, NonZeroModel());
  for (const int64_t count : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 300'000, 1, 700'000}) {
    const Floats ones(count, 1);
    std::vector<int64_t> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    for (const auto infer : {&Model::Infer, &Model::InferInline}) {
      const Result result = (model.*infer)({TensorView::Of(ones, {count})}, {});
      EXPECT_EQ(result[0].shape, (Dims{1, count}));
      EXPECT_TRUE(result[0].ToVector<int64_t>() == expected);
    }
  }
  EXPECT_EQ(Status("/buffers"), 1);
}

TEST_F(Models, InlineTensorsGoFarPastFourMebibytesAndUpToALimit) {
  const Model model = Load(client_, ReluModel());
  Floats values(10 << 20, -1);
  values.back() = 3;
  const Floats result =
      model.InferInline({TensorView::Of(values, {std::ssize(values)})})[0].ToVector<float>();
  ASSERT_EQ(result.size(), values.size());
  EXPECT_EQ(result.front(), 0);
  EXPECT_EQ(result.back(), 3);

  const Buffer untouched = client_.CreateBuffer(256 << 20);
  EXPECT_TRUE(Fails(NNMUX_RESOURCE_EXHAUSTED, "use shared memory", [&] {
    model.InferInline({{"", NNMUX_FLOAT32, {64 << 20}, untouched.data(), untouched.size()}});
  }));
}

TEST_F(Models, AreSharedByContentEvenWhenLoadedAtOnce) {
  constexpr int kClients = 6;
  const std::string bytes = MatMulModel(256);
  std::vector<Model> models(kClients);
  std::vector<std::jthread> threads;
  threads.reserve(models.size());
  for (Model& model : models) {
    threads.emplace_back([&] { model = Load(Client(daemon_.socket()), bytes); });
  }
  threads.clear();
  EXPECT_EQ(Status("/models"), 1);
  EXPECT_EQ(Status("/models/0/clients"), kClients);
  EXPECT_GE(Status("/models/0/weight_bytes"), 256 * 256 * sizeof(float));
  size_t copies = 0;
  const std::string fds = "/proc/" + std::to_string(daemon_.process().pid()) + "/fd";
  for (const auto& fd : std::filesystem::directory_iterator(fds)) {
    copies += std::filesystem::read_symlink(fd).string().starts_with("/memfd:nnmux-model");
  }
  EXPECT_EQ(copies, 1);

  EXPECT_STRNE(Load(client_, MatMulModel(256, 2)).info().digest, models[0].info().digest);
  models.resize(1);
  const Floats ones(256, 1);
  EXPECT_EQ(models[0].Infer({TensorView::Of(ones, {1, 256})})[0].ToVector<float>(),
            Floats(256, 256));
  models.clear();
  EXPECT_EQ(Status("/models"), 0);
}

TEST_F(Models, DifferIfTheirExternalWeightsDo) {
  const auto load = [&](const std::string& name, const Floats& weights) {
    folder_.Write(name + "/data/w.bin", BytesOf(weights));
    return client_.LoadFile(folder_.Write(name + "/m.onnx", ExternalWeightsModel("data/w.bin")));
  };
  const Model first = load("first", {1, 2});
  const Model same = load("same", {1, 2});
  const Model other = load("other", {3, 4});
  EXPECT_STREQ(first.info().digest, same.info().digest);
  EXPECT_EQ(Status("/models"), 2);
  const Floats x = {10, 20};
  EXPECT_THAT(same.Infer({TensorView::Of(x, {2})})[0].ToVector<float>(), ElementsAre(11, 22));
  EXPECT_THAT(other.Infer({TensorView::Of(x, {2})})[0].ToVector<float>(), ElementsAre(13, 24));
  // The model's own bytes give no access to weights that someone else has loaded with them.
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "has no folder",
                    [&] { Load(client_, ExternalWeightsModel("data/w.bin")); }));
}

TEST_F(Models, ReadNoWeightsFromOutsideTheirFolder) {
  const std::string secret = folder_.Write("secret", BytesOf({1, 2}));
  const auto load = [&](const std::string& location) {
    client_.LoadFile(folder_.Write("inner/m.onnx", ExternalWeightsModel(location)));
  };
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "'absent'", [&] { load("absent"); }));
  std::filesystem::create_symlink(secret, folder_ / "inner/link");
  for (const std::string& location : {std::string("../secret"), secret, std::string("link")}) {
    EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, location, [&] { load(location); }));
  }
}

TEST_F(Models, ThatCannotLoadSayWhy) {
  EXPECT_TRUE(
      Fails(NNMUX_NOT_FOUND, "absent.onnx", [&] { client_.LoadFile(folder_ / "absent.onnx"); }));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "", [&] { Load(client_, ""); }));
  const std::string cut = folder_.Write("cut.onnx", MatMulModel(16).substr(0, 500));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "cut.onnx", [&] { client_.LoadFile(cut); }));
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "no model named 'x'", [&] { client_.LoadNamed("x"); }));
}

TEST_F(Models, GetTheDeviceTheyNameOrAnError) {
  const auto load = [&](const char* device) { return Load(client_, ReluModel(), {device}); };
  for (const char* device : {"", "auto", "cpu", "npu,cpu", "gpu, auto"}) {
    EXPECT_STREQ(load(device).info().device, "cpu");
  }
  EXPECT_TRUE(Fails(NNMUX_UNSUPPORTED, "'npu' is not available", [&] { load("npu"); }));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "unknown device 'cpux'", [&] { load("cpux,cpu"); }));
}

TEST_F(Models, ExplainTheirPlan) {
  const Floats x(64, 1);
  const std::string json = Load(client_, MatMulModel(64)).Explain({TensorView::Of(x, {1, 64})}, 3);
  EXPECT_EQ(NumberAt(json, "/runs"), 3);
  EXPECT_GT(NumberAt(json, "/steps/0/us"), 0);
  EXPECT_EQ(NumberAt(json, "/steps/0/outputs/0/1"), 64);
}

TEST_F(Models, ServeManyThreadsAtOnce) {
  const Model shared = Load(client_, ReluModel());
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int run = 0; run < 200; ++run) {
        const Floats x(1 + run % 11, static_cast<float>(thread * 1000 + run));
        const std::vector<TensorView> inputs = {TensorView::Of(x, {std::ssize(x)})};
        const Result result = run % 50 == 0   ? Load(client_, ReluModel()).Infer(inputs)
                              : run % 10 == 0 ? shared.InferInline(inputs)
                                              : shared.Infer(inputs);
        ASSERT_EQ(result[0].ToVector<float>(), x);
      }
    });
  }
}

TEST(NamedModels, AreTheFoldersFilesWithoutTheirExtensions) {
  const TempFolder folder;
  folder.Write("models/add.v2.onnx", ExternalWeightsModel("w.bin"));
  folder.Write("models/w.bin", BytesOf({1, 2}));
  folder.Write("models/broken.onnx", "broken");
  folder.Write("models/twice.onnx", ReluModel());
  folder.Write("models/twice.tflite", "");
  folder.Write("outside.onnx", ReluModel());
  TestDaemon daemon({"--models", folder / "models"});
  const Client client(daemon.socket());

  EXPECT_THAT(client.Status(), HasSubstr(R"("named_models":["add.v2","broken","twice"])"));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "model 'broken'", [&] { client.LoadNamed("broken"); }));
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "both", [&] { client.LoadNamed("twice"); }));
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "../outside", [&] { client.LoadNamed("../outside"); }));
  const Model model = client.LoadNamed("add.v2");
  const Floats x = {10, 20};
  EXPECT_THAT(model.Infer({TensorView::Of(x, {2})})[0].ToVector<float>(), ElementsAre(11, 22));
  EXPECT_STREQ(client.LoadFile(folder / "models/add.v2.onnx").info().digest, model.info().digest);
}

}  // namespace
}  // namespace nnmux::testing
