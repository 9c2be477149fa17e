// What the library restores after the daemon's restart, and what it says is lost.
#include <sys/epoll.h>

#include <fstream>
#include <set>
#include <sstream>

#include "tests/client/restart_fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr ElementType kFloat = ElementType::kFloat32;

// after = before + x, and sum is the same.
std::string SumModel() {
  return OnnxModel(OnnxInput("before", kFloat, "1") + OnnxInput("x", kFloat, "1") +
                   OnnxNode("Add", {"before", "x"}, {"after"}) +
                   OnnxNode("Abs", {"after"}, {"sum"}) + OnnxOutput("after", kFloat, "1") +
                   OnnxOutput("sum", kFloat, "1"));
}

// Of float32[n], to float32[m].
std::string VectorModel(const std::string& node) {
  return OnnxModel(OnnxInput("x", kFloat, "n") + node + OnnxOutput("y", kFloat, "m"));
}

// A binding from `count` floats to as many.
struct Bound {
  Bound(const Client& client, const api::Model& model, int64_t count,
        const CallOptions& options = {})
      : input(client.CreateBuffer(count * sizeof(float))),
        output(client.CreateBuffer(count * sizeof(float))),
        binding(model.Bind({Region(input, {count})}, {Region(output)}, options)) {}

  float Run(float x) const {
    *input.data<float>() = x;
    binding.Run();
    return *output.data<float>();
  }

  api::Buffer input;
  api::Buffer output;
  api::Binding binding;
};

class Restoring : public RestartTest {
 protected:
  const Client client_{socket_};
};

TEST_F(Restoring, ARestartBetweenCallsFailsNone) {
  const api::Model model = Load(client_, ReluModel(), {.label = "mine"});
  const Counter counter(client_, 7);
  const Floats x = {-1, 2};
  for (const int signal : {SIGKILL, SIGTERM, SIGKILL}) {
    *counter.output.data<float>() = 0;
    Restart(signal);
    counter.binding.Run();
    EXPECT_EQ(counter.total(), 7);
    EXPECT_THAT(Infer(model, x), ElementsAre(0, 2));
    Restart(signal);
    EXPECT_EQ(model.InferInline({api::TensorView::Of(x, {2})})[0].ToVector<float>()[1], 2);
    Restart(signal);
    EXPECT_EQ(model.OutputShapes({{5}})[0], Dims{5});
    EXPECT_THAT(client_.Status(), HasSubstr("mine"));
    EXPECT_EQ(NumberAt(client_.Status(), "/pid"), process().pid());
  }
}

TEST_F(Restoring, BuffersKeepTheirAddressesAndContents) {
  const api::Model model = Load(client_, ReluModel());
  const api::Buffer input = client_.AllocateBuffer(4);
  const api::Buffer output = client_.ImportBuffer(client_.CreateBuffer(4).fd());
  const api::Binding binding = model.Bind({Region(input, {1})}, {Region(output)});
  const float* const result = output.data<float>();
  *input.data<float>() = 5;
  Restart();
  binding.Run();
  EXPECT_EQ(*result, 5);
}

TEST_F(Restoring, AFrameKeepsItsPlanesAndItsMapping) {
  const api::Model model =
      Load(client_, OnnxModel(OnnxInput("x", kFloat, "1,3,1,1") + OnnxNode("Abs", {"x"}, {"y"}) +
                              OnnxOutput("y", kFloat)));
  const api::Buffer luma = client_.CreateBuffer(4);
  const api::Buffer output = client_.CreateBuffer(12);
  std::fill_n(luma.data(), 4, 51);
  api::Binding binding;
  {
    const api::Buffer chroma = client_.CreateBuffer(2);
    std::fill_n(chroma.data(), 2, 128);
    Region input(luma);
    input.frame = InputFrame(NNMUX_NV12, 2, 2);
    input.frame->range = NNMUX_FULL_RANGE;
    input.frame->planes[1].buffer = chroma.get();
    binding = model.Bind({input}, {Region(output)});
  }
  Restart();
  binding.Run();
  for (int channel = 0; channel < 3; ++channel)
    EXPECT_NEAR(output.data<float>()[channel], 0.2, 0.005);
  EXPECT_EQ(binding.mapping(0).scale_x, 2);
}

TEST_F(Restoring, AnUploadOutlivesItsFiles) {
  const auto bytes = [](const Floats& values) {
    return std::string(reinterpret_cast<const char*>(values.data()), sizeof(float) * values.size());
  };
  folder_.Write("upload/w.bin", bytes({10, 20}));
  const api::Model model =
      client_.LoadFile(folder_.Write("upload/m.onnx", ExternalWeightsModel("w.bin")));
  folder_.Write("upload/w.bin", bytes({0, 0}));
  folder_.Write("upload/m.onnx", ReluModel());
  Restart();
  EXPECT_THAT(Infer(model, {1, 2}), ElementsAre(11, 22));
  fs::remove_all(folder_ / "upload");
  Restart();
  EXPECT_THAT(Infer(model, {1, 2}), ElementsAre(11, 22));
}

// The distinct sealed files that this process keeps.
size_t CountKeptFiles() {
  std::set<std::string> inodes;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:nnmux-model") == std::string::npos) continue;
    std::istringstream fields(line);
    std::string field;
    for (int column = 0; column < 5; ++column) fields >> field;
    inodes.insert(field);
  }
  return inodes.size();
}

TEST_F(Restoring, ClientsOfOneModelKeepOneCopyBetweenThem) {
  {
    const api::Model unkept = Load(Client(socket_, {.never_reconnect = true}), SubtractModel());
    EXPECT_EQ(CountKeptFiles(), 0);
    const api::Model models[] = {Load(client_, ReluModel()), Load(Client(socket_), ReluModel())};
    EXPECT_EQ(CountKeptFiles(), 1);
    Restart();
    for (const api::Model& model : models) EXPECT_THAT(Infer(model, {3}), ElementsAre(3));
    EXPECT_EQ(CountKeptFiles(), 1);
  }
  EXPECT_EQ(CountKeptFiles(), 0);
}

// Each daemon numbers its handles from 1, so the old ones name the newcomers.
TEST_F(Restoring, OldHandlesNeverReachTheNewDaemon) {
  auto old = std::make_unique<Counter>(client_, 1);
  const Counter kept(client_, 2);
  Restart();
  const Counter newcomers[] = {Counter(client_, 3), Counter(client_, 4)};
  old.reset();
  kept.binding.Cancel();
  kept.binding.Run();
  EXPECT_EQ(kept.total(), 2);
  for (const Counter& counter : newcomers) counter.binding.Run();
  EXPECT_EQ(newcomers[0].total(), 3);
  EXPECT_EQ(newcomers[1].total(), 4);
  EXPECT_EQ(NumberAt(client_.Status(), "/bindings"), 3);
}

class RestoringByName : public Restoring {
 protected:
  RestoringByName() { RestartWith(VectorModel(OnnxNode("Abs", {"x"}, {"y"}))); }

  void RestartWith(const std::string& model) {
    Stop();
    folder_.Write("models/m.onnx", model);
    Start();
  }
};

TEST_F(RestoringByName, TakesANewVersionWithTheSamePorts) {
  const api::Model model = client_.LoadNamed("m");
  const Bound bound(client_, model, 1);
  RestartWith(VectorModel(OnnxNode("Neg", {"x"}, {"y"})));
  EXPECT_EQ(bound.Run(2), -2);
}

TEST_F(RestoringByName, RefusesOtherPortsUntilTheOldAreBack) {
  const api::Model model = client_.LoadNamed("m");
  const Bound bound(client_, model, 1);
  RestartWith(SubtractModel());
  EXPECT_TRUE(
      Fails(NNMUX_FAILED_PRECONDITION, "'m' now has 2 inputs, not 1", [&] { bound.Run(1); }));
  RestartWith(NonZeroModel());
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "output 'y'", [&] { Infer(model, {1}); }));
  fs::remove(folder_ / "models/m.onnx");
  Restart();
  EXPECT_TRUE(Fails(NNMUX_NOT_FOUND, "restoring the model", [&] { bound.Run(1); }));
  RestartWith(ReluModel());
  EXPECT_EQ(bound.Run(4), 4);
}

TEST_F(RestoringByName, RefusesOtherOutputShapesForABinding) {
  const api::Model model = client_.LoadNamed("m");
  const api::Buffer buffer = client_.CreateBuffer(128);
  const api::Binding binding = model.Bind({Region(buffer, 0, 4, {1})}, {Region(buffer, 64, 64)});
  const Bound tight(client_, model, 1);
  EXPECT_THAT(Infer(model, {1}), ElementsAre(1));
  RestartWith(
      VectorModel(OnnxNode("Concat", {"x", "x"}, {"y"}, "attribute { name: 'axis' i: 0 }")));
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "bind it again", [&] { binding.Run(); }));
  EXPECT_TRUE(Fails(NNMUX_FAILED_PRECONDITION, "bind it again", [&] { tight.Run(1); }));
  EXPECT_THAT(Infer(model, {1}), ElementsAre(1, 1));
  EXPECT_EQ(NumberAt(client_.Status(), "/bindings"), 1);
}

TEST_F(Restoring, AStreamIsToldOfItsLostStateUntilItIsReset) {
  const api::Model model = Load(client_, SumModel());
  const StreamOptions options = {.feedback = {{"after", "before"}}};
  const Stream stream = model.OpenStream(options);
  const Stream unused = model.OpenStream(options);
  const Bound bound(client_, model, 1, {.stream = &stream});
  const Floats one = {1};
  EXPECT_EQ(bound.Run(5), 5);
  for (int round = 0; round < 2; ++round) {
    Restart();
    for (int attempt = 0; attempt < 2; ++attempt) {
      const auto is_lost = [](const std::function<void()>& call) {
        return Fails(NNMUX_STATE_LOST, "nnmux_stream_reset", call);
      };
      EXPECT_TRUE(is_lost([&] { bound.Run(1); }));
      EXPECT_TRUE(is_lost([&] { bound.binding.Submit(); }));
      EXPECT_TRUE(is_lost([&] { Infer(model, one, {.stream = &stream}); }));
      EXPECT_TRUE(is_lost([&] { Bound(client_, model, 1, {.stream = &stream}).Run(1); }));
      EXPECT_TRUE(is_lost(
          [&] { model.InferInline({api::TensorView::Of(one, {1})}, {.stream = &stream}); }));
    }
    EXPECT_EQ(stream.stats().frames, 0);
    round == 0 ? stream.Reset() : bound.binding.Reset();
    EXPECT_EQ(bound.Run(2), 2);
    EXPECT_THAT(Infer(model, one, {.stream = &stream}), ElementsAre(3));
  }
  EXPECT_THAT(Infer(model, one, {.stream = &unused}), ElementsAre(1));
}

TEST_F(Restoring, AStreamWithoutStateCarriesOnWithItsShare) {
  const api::Model model = Load(client_, ReluModel());
  const Stream stream = model.OpenStream({NNMUX_REALTIME, 10s});
  const Bound bound(client_, model, 1, {.stream = &stream});
  EXPECT_EQ(bound.Run(1), 1);
  Restart();
  EXPECT_EQ(bound.Run(2), 2);
  EXPECT_GT(stream.stats().reserved_ns, 0);
}

TEST_F(Restoring, ThePolledFdWakesOnceForEachEndAndStaysRegistered) {
  const Counter counter(client_, Counter::kEndless);
  const int fd = counter.binding.fd();
  const UniqueFd loop(epoll_create1(EPOLL_CLOEXEC));
  epoll_event event = {.events = EPOLLIN | EPOLLET};
  ASSERT_EQ(epoll_ctl(loop.get(), EPOLL_CTL_ADD, fd, &event), 0);
  const auto wakes = [&] { return epoll_wait(loop.get(), &event, 1, 20'000) == 1; };

  for (const bool in_flight : {true, false, true}) {
    *counter.input.data<int64_t>() = Counter::kEndless;
    if (in_flight) counter.binding.Submit();
    EXPECT_FALSE(IsReadable(fd));
    Restart();
    EXPECT_TRUE(wakes());
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "has gone", [&] { counter.binding.Poll(); }));
    EXPECT_FALSE(IsReadable(fd));

    *counter.input.data<int64_t>() = 3;
    counter.binding.Submit();
    EXPECT_TRUE(wakes());
    EXPECT_TRUE(counter.binding.Poll());
    EXPECT_EQ(counter.total(), 3);
    EXPECT_EQ(counter.binding.fd(), fd);
  }
}

TEST_F(Restoring, AResultOutlivesItsDaemon) {
  const Counter counter(client_, 3);
  counter.binding.Submit();
  ASSERT_TRUE(IsReadable(counter.binding.fd(), 20'000));
  Restart();
  EXPECT_TRUE(counter.binding.Wait());
  EXPECT_EQ(counter.total(), 3);
}

TEST_F(Restoring, AChainStartsAgainFromItsHead) {
  const api::Model model = Load(client_, VectorModel(OnnxNode("Add", {"x", "x"}, {"y"})));
  const Bound head(client_, model, 1);
  const api::Buffer output = client_.CreateBuffer(4);
  const api::Binding tail = model.Bind({Region(head.output, {1})}, {Region(output)});
  const auto follow = [&] { tail.RunWith({.after = &head.binding}); };
  for (const float x : {1.0f, 2.0f}) {
    *head.input.data<float>() = x;
    head.binding.Submit();
    follow();
    head.binding.Wait();
    EXPECT_EQ(*output.data<float>(), 4 * x);
    Restart();
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, "submit that again", follow));
  }
}

}  // namespace
}  // namespace nnmux::testing
