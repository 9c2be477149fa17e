// The library against HOST:PORT. tests/e2e/test_remote.py covers TLS and uploads.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include <csignal>
#include <numeric>

#include "base/unique_fd.h"
#include "tests/daemon/fixture.h"
#include "tests/support/onnx_text.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

constexpr ElementType kFloat = ElementType::kFloat32;

// after = 10 * before + digit, and number is a copy of that.
std::string DigitsModel() {
  return OnnxModel(OnnxInput("before", kFloat, "1") + OnnxInput("digit", kFloat, "1") +
                   OnnxInitializer("ten", Tensor::Scalar(10.0f)) +
                   OnnxNode("Mul", {"before", "ten"}, {"shifted"}) +
                   OnnxNode("Add", {"shifted", "digit"}, {"after"}) +
                   OnnxNode("Abs", {"after"}, {"number"}) + OnnxOutput("after", kFloat) +
                   OnnxOutput("number", kFloat));
}

class Remote : public ::testing::Test {
 protected:
  Remote() {
    folder_.Write("relu.onnx", ReluModel());
    folder_.Write("two.onnx", TwoOutputModel());
    folder_.Write("nonzero.onnx", NonZeroModel());
    folder_.Write("counting.onnx", CountingModel());
    folder_.Write("digits.onnx", DigitsModel());
    models_ = std::filesystem::path(
                  folder_.Write("picture.onnx", OnnxModel(OnnxInput("x", kFloat, "1,3,4,4") +
                                                          OnnxNode("Relu", {"x"}, {"y"}) +
                                                          OnnxOutput("y", kFloat))))
                  .parent_path();
  }

  // Returns its address.
  std::string StartDaemon(const std::string& address = "127.0.0.1:0") {
    daemons_.push_back(std::make_unique<TestDaemon>(std::vector<std::string>{
        "--threads", "1", "--models", models_, "--allow-anonymous", "--listen", address}));
    const std::string log = daemons_.back()->process().Output();
    const size_t start = log.find("127.0.0.1:");
    return log.substr(start, log.find(' ', start) - start);
  }

  void End(size_t index, int signal) {
    daemons_[index]->process().Signal(signal);
    daemons_[index]->process().Wait();
  }

  double RequestsOf(size_t index) const {
    return NumberAt(Client(daemons_[index]->admin_socket()).Status(), "/devices/0/runs");
  }

  // A binding from the first float of `buffer` to the second.
  static api::Binding BindOne(const api::Model& model, const api::Buffer& buffer,
                              const Stream* stream = nullptr, size_t offset = 0) {
    return model.Bind({Region(buffer, offset, 4, {1})}, {Region(buffer, offset + 4, 4)},
                      {.stream = stream});
  }

  TempFolder folder_;
  std::string models_;
  std::vector<std::unique_ptr<TestDaemon>> daemons_;
};

TEST_F(Remote, BindingsFindTheirOutputsAndFollowStrides) {
  const Client client(StartDaemon());
  const api::Model model = client.LoadNamed("two");
  const api::Buffer buffer = client.AllocateBuffer(64);
  const Floats x = {1, -2, 3, -4};
  std::copy(x.begin(), x.end(), buffer.data<float>());
  Region negated(buffer, 16, 16, {2, 2});
  negated.name = "negated";
  negated.strides = {4, 8};
  const api::Binding binding =
      model.Bind({Region(buffer, 0, 16, {2, 2})}, {negated, Region(buffer, 32, 16)});
  binding.Run();
  EXPECT_THAT(Floats(buffer.data<float>() + 4, buffer.data<float>() + 12),
              ElementsAre(-1, -3, 2, 4, 1, 0, 3, 0));
  EXPECT_GT(binding.times().overhead_ns, 0);

  const auto bind = [&](size_t input_size, size_t offset, size_t size) {
    return [&, input_size, offset, size] {
      model.Bind({Region(buffer, 0, input_size, {4})},
                 {Region(buffer, 16, 16), Region(buffer, offset, size)});
    };
  };
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "needs 16 bytes", bind(12, 32, 16)));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "overlaps", bind(16, 24, 16)));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "past the end", bind(16, 32, 1 << 20)));
  EXPECT_TRUE(Fails(NNMUX_OUTPUT_TOO_SMALL, "needs 16 bytes", bind(16, 32, 12)));
  EXPECT_TRUE(
      Fails(NNMUX_UNSUPPORTED, "remote", [&] { client.AllocateBuffer(1, NNMUX_DMA_HEAP); }));
}

TEST_F(Remote, RegionsMayShareRoomThatTheirTensorsDoNotUse) {
  const Client client(StartDaemon());
  const api::Model model = client.LoadNamed("two");
  const api::Buffer buffer = client.AllocateBuffer(64);
  const Floats x = {1, -2, 3, -4};
  std::copy(x.begin(), x.end(), buffer.data<float>());
  model.Bind({Region(buffer, 0, 64, {4})}, {Region(buffer, 16, 48), Region(buffer, 32, 32)}).Run();
  EXPECT_THAT(Floats(buffer.data<float>() + 4, buffer.data<float>() + 12),
              ElementsAre(1, 0, 3, 0, -1, 2, -3, 4));
}

TEST_F(Remote, AnOutputThatDependsOnTheDataSaysWhatItNeeds) {
  const Client client(StartDaemon());
  const api::Buffer buffer = client.CreateBuffer(24);
  const api::Binding binding =
      client.LoadNamed("nonzero").Bind({Region(buffer, 0, 16, {4})}, {Region(buffer, 16, 8)});
  buffer.data<float>()[3] = 1;
  binding.Run();
  EXPECT_EQ(buffer.data<int64_t>()[2], 3);
  buffer.data<float>()[0] = 1;
  EXPECT_EQ(nnmux_run(binding.get()), NNMUX_OUTPUT_TOO_SMALL);
  EXPECT_EQ(binding.output_size(0), 16);
}

TEST_F(Remote, AFrameInTwoBuffersGivesWhatItDoesLocally) {
  const std::string address = StartDaemon();
  const auto convert = [](const Client& client) {
    const api::Buffer luma = client.CreateBuffer(64);
    const api::Buffer chroma = client.CreateBuffer(64);
    const api::Buffer output = client.CreateBuffer(48 * sizeof(float));
    std::iota(luma.data(), luma.data() + 64, 50);
    std::iota(chroma.data(), chroma.data() + 64, 90);
    Region input(luma);
    input.frame.emplace(NNMUX_NV12, 8, 8).planes[1] = {.offset = 16, .buffer = chroma.get()};
    const api::Binding binding = client.LoadNamed("picture").Bind({input}, {Region(output)});
    binding.Run();
    EXPECT_EQ(binding.mapping(0).scale_x, 2);
    return Floats(output.data<float>(), output.data<float>() + 48);
  };
  EXPECT_EQ(convert(Client(address)), convert(Client(daemons_[0]->socket())));
}

TEST_F(Remote, ASubmittedRunCanBePolledCancelledAndLate) {
  const Client client(StartDaemon());
  const api::Buffer buffer = client.CreateBuffer(12);
  const api::Binding binding =
      client.LoadNamed("counting").Bind({Region(buffer, 0, 8)}, {Region(buffer, 8, 4)});
  pollfd done = {binding.fd(), POLLIN};
  *buffer.data<int64_t>() = Counter::kEndless;
  binding.Submit();
  EXPECT_FALSE(binding.Wait(50));
  EXPECT_EQ(nnmux_run(binding.get()), NNMUX_FAILED_PRECONDITION);
  binding.Cancel();
  EXPECT_EQ(nnmux_wait(binding.get(), -1), NNMUX_CANCELLED);
  EXPECT_TRUE(Fails(NNMUX_DEADLINE_MISSED, "", [&] { binding.Run(20ms); }));

  *buffer.data<int64_t>() = 7;
  binding.Submit();
  ASSERT_EQ(poll(&done, 1, 60'000), 1);
  EXPECT_TRUE(binding.Poll());
  EXPECT_EQ(buffer.data<float>()[2], 7);
  EXPECT_EQ(poll(&done, 1, 0), 0);

  *buffer.data<int64_t>() = Counter::kEndless;
  binding.Submit();  // Unbinding stops it.
}

TEST_F(Remote, RunsWaitForFencesAndForEachOther) {
  const Client client(StartDaemon());
  const api::Model model = client.LoadNamed("relu");
  const api::Buffer buffer = client.CreateBuffer(12);
  const api::Binding first = BindOne(model, buffer);
  const api::Binding second = BindOne(model, buffer, nullptr, 4);
  const UniqueFd fence(eventfd(0, 0));
  first.SubmitWith({.deadline = 20ms, .fence = fence.get()});
  EXPECT_TRUE(
      Fails(NNMUX_FAILED_PRECONDITION, "fence", [&] { second.RunWith({.after = &first}); }));
  EXPECT_EQ(nnmux_wait(first.get(), -1), NNMUX_DEADLINE_MISSED);

  first.SubmitWith({.deadline = 60s, .fence = fence.get()});
  second.SubmitWith({.after = &first});
  buffer.data<float>()[0] = 5;
  eventfd_write(fence.get(), 1);
  second.Wait();
  EXPECT_EQ(buffer.data<float>()[2], 5);
}

TEST_F(Remote, AStreamKeepsItsOrderAndDropsOrRefusesWhatWaits) {
  const Client client(StartDaemon());
  const api::Model model = client.LoadNamed("digits");
  const api::Buffer buffer = client.CreateBuffer(32);
  // Submits the digits 1 to 4 while the first is held up, and gives their codes and the greatest
  // number.
  const auto run = [&](StreamOptions options) {
    options.feedback = {{"after", "before"}};
    const Stream stream = model.OpenStream(options);
    const UniqueFd fence(eventfd(0, 0));
    std::vector<api::Binding> frames(4);
    for (size_t index = 0; index < frames.size(); ++index) {
      frames[index] = BindOne(model, buffer, &stream, 8 * index);
      buffer.data<float>()[2 * index] = static_cast<float>(index + 1);
      buffer.data<float>()[2 * index + 1] = 0;
      frames[index].SubmitWith({.deadline = 60s, .fence = index == 0 ? fence.get() : -1});
    }
    eventfd_write(fence.get(), 1);
    std::vector<int> outcome(frames.size());
    for (size_t index = 0; index < frames.size(); ++index)
      outcome[index] = nnmux_wait(frames[index].get(), -1);
    outcome.push_back(
        static_cast<int>(*std::max_element(buffer.data<float>(), buffer.data<float>() + 8)));
    EXPECT_EQ(stream.stats().dropped, std::count(outcome.begin(), outcome.end(), NNMUX_DROPPED));
    return outcome;
  };
  EXPECT_THAT(run({}), ElementsAre(0, 0, 0, 0, 1234));
  EXPECT_THAT(run({.newest_wins = true}), ElementsAre(0, NNMUX_DROPPED, NNMUX_DROPPED, 0, 14));
  EXPECT_THAT(run({.queue_limit = 2}), ElementsAre(0, 0, 0, NNMUX_RESOURCE_EXHAUSTED, 123));
}

TEST_F(Remote, NamedModelsAreSpreadWhileAStreamStaysOnItsNode) {
  const std::string first = StartDaemon();
  const Client client(first + "," + StartDaemon());
  const api::Buffer buffer = client.CreateBuffer(8);
  const api::Model digits = client.LoadNamed("digits");
  const Stream stream = digits.OpenStream({.feedback = {{"after", "before"}}});
  const api::Binding append = BindOne(digits, buffer, &stream);
  buffer.data<float>()[0] = 1;
  for (int round = 0; round < 4; ++round) append.Run();
  EXPECT_EQ(buffer.data<float>()[1], 1111);
  const size_t home = RequestsOf(0) > 0 ? 0 : 1;
  EXPECT_EQ(RequestsOf(1 - home), 0);

  const api::Binding relu = BindOne(client.LoadNamed("relu"), buffer);
  EXPECT_TRUE(Eventually([&] {
    relu.Run();
    return RequestsOf(home) > 6 && RequestsOf(1 - home) > 2;
  }));

  End(home, SIGKILL);
  for (int round = 0; round < 4; ++round) relu.Run();
  EXPECT_TRUE(Eventually([&] { return nnmux_run(append.get()) == NNMUX_STATE_LOST; }));
  stream.Reset();
  append.Run();
  EXPECT_EQ(buffer.data<float>()[1], 1);
}

TEST_F(Remote, HandlesOutliveARestart) {
  const std::string address = StartDaemon();
  const Client client(address, {.reconnect_timeout = 100ms});
  const api::Buffer buffer = client.CreateBuffer(8);
  // Naming a device needs a session.
  const api::Binding bindings[] = {BindOne(client.LoadNamed("relu"), buffer),
                                   BindOne(client.LoadNamed("relu", {.device = "cpu"}), buffer)};
  End(0, SIGTERM);
  for (const api::Binding& binding : bindings) {
    EXPECT_TRUE(Fails(NNMUX_UNAVAILABLE, address, [&] { binding.Run(); }));
  }
  StartDaemon(address);
  for (const api::Binding& binding : bindings) {
    const float x = ++buffer.data<float>()[0];
    EXPECT_TRUE(Eventually([&] { return nnmux_run(binding.get()) == NNMUX_OK; }));
    EXPECT_EQ(buffer.data<float>()[1], x);
  }
}

TEST_F(Remote, AForkedChildIsRefusedAndHarmsNothing) {
  const Client client(StartDaemon());
  const api::Buffer buffer = client.CreateBuffer(8);
  const api::Binding binding = BindOne(client.LoadNamed("relu", {.device = "cpu"}), buffer);
  const pid_t child = fork();
  if (child == 0) {
    const nnmux_code code = nnmux_run(binding.get());
    nnmux_unbind(binding.get());
    nnmux_disconnect(client.get());
    _exit(code);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), NNMUX_FAILED_PRECONDITION);
  buffer.data<float>()[0] = 3;
  binding.Run();
  EXPECT_EQ(buffer.data<float>()[1], 3);
}

}  // namespace
}  // namespace nnmux::testing
