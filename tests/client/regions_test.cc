// Tensors at the edges of their buffers, and buffers that go while they are in use.
#include <unistd.h>

#include <cstring>
#include <numeric>
#include <optional>

#include "tests/daemon/fixture.h"

namespace nnmux::testing {
namespace {

// The daemon checks a local binding's regions, and the library a remote one's.
class Regions : public ::testing::TestWithParam<bool> {
 protected:
  Regions() {
    folder_.Write("relu.onnx", ReluModel());
    folder_.Write("counting.onnx", CountingModel());
    daemon_.emplace(std::vector<std::string>{"--models", folder_.path(), "--allow-anonymous",
                                             "--listen", "127.0.0.1:0"});
    const std::string log = daemon_->process().Output();
    const size_t start = log.find("127.0.0.1:");
    client_.emplace(is_remote() ? log.substr(start, log.find(' ', start) - start)
                                : daemon_->socket());
  }

  static bool is_remote() { return GetParam(); }

  TempFolder folder_;
  std::optional<TestDaemon> daemon_;
  std::optional<Client> client_;
};

INSTANTIATE_TEST_SUITE_P(, Regions, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Remote" : "Local"; });

TEST_P(Regions, AnOffsetEqualToTheSizeHoldsOnlyAnEmptyTensor) {
  const Model model = client_->LoadNamed("relu");
  const size_t size = getpagesize();
  const Buffer buffer = client_->CreateBuffer(size);
  const Binding empty = model.Bind({Region(buffer, size, 0, {0})}, {Region(buffer, size, 0)});
  empty.Run();
  EXPECT_EQ(empty.output_shape(0), Dims{0});

  const std::string offset = "offset " + std::to_string(size);
  const auto bind = [&](const Region& input, const Region& output) {
    return [&model, input, output] { model.Bind({input}, {output}); };
  };
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, offset, bind({buffer, size, 4, {1}}, {buffer, 0, 4})));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, offset, bind({buffer, 0, 4, {1}}, {buffer, size, 4})));
  EXPECT_TRUE(
      Fails(NNMUX_INVALID_ARGUMENT, "needs 4 bytes", bind({buffer, size, 0, {1}}, {buffer, 0, 4})));
  EXPECT_TRUE(
      Fails(NNMUX_OUTPUT_TOO_SMALL, "needs 4 bytes", bind({buffer, 0, 4, {1}}, {buffer, size, 0})));
}

TEST_P(Regions, ASumThatWrapsIsRefused) {
  const Model model = client_->LoadNamed("relu");
  const Buffer buffer = client_->CreateBuffer(64);
  for (const Region& wraps :
       {Region(buffer, SIZE_MAX - 3, 8, {1}), Region(buffer, 8, SIZE_MAX - 3, {1})}) {
    EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "offset",
                      [&] { model.Bind({wraps}, {Region(buffer, 0, 4)}); }));
    EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "offset",
                      [&] { model.Bind({Region(buffer, 0, 4, {1})}, {wraps}); }));
  }
}

TEST_P(Regions, OutputsMayNotOverlapInputs) {
  const Model model = client_->LoadNamed("relu");
  const Buffer buffer = client_->CreateBuffer(64);
  for (const size_t offset : {4, 8, 12}) {
    EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "overlaps", [&] {
      model.Bind({Region(buffer, 8, 8, {2})}, {Region(buffer, offset, 8)});
    }));
  }
}

TEST_P(Regions, AMisalignedOffsetIsRefusedUnlessTheTensorIsCopied) {
  const Model model = client_->LoadNamed("relu");
  const Buffer buffer = client_->CreateBuffer(64);
  for (const auto& offsets : {std::pair(1, 32), std::pair(0, 34)}) {
    Floats values = {-1, 2};
    std::memcpy(buffer.data<char>() + offsets.first, values.data(), 8);
    const auto run = [&] {
      model.Bind({Region(buffer, offsets.first, 8, {2})}, {Region(buffer, offsets.second, 8)})
          .Run();
    };
    if (!is_remote()) {
      EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "is misaligned; expected a multiple of 4", run));
      continue;
    }
    run();
    std::memcpy(values.data(), buffer.data<char>() + offsets.second, 8);
    EXPECT_THAT(values, ElementsAre(0, 2));
  }
}

TEST_P(Regions, MayEndOnTheLastByteOfAMapping) {
  const size_t size = getpagesize();
  const Buffer input = client_->CreateBuffer(size);
  const Buffer output = client_->CreateBuffer(size);
  for (const char* device : {"cpu", "cpu-worker"}) {
    const Model model = client_->LoadNamed("relu", {.device = device});
    for (const int64_t count : {1, 3, 15, 17, 65, 1023}) {
      const size_t offset = size - count * sizeof(float);
      Floats values(count);
      std::iota(values.begin(), values.end(), 1.0f);
      std::memcpy(input.data<char>() + offset, values.data(), size - offset);
      model
          .Bind({Region(input, offset, size - offset, {count})},
                {Region(output, offset, size - offset)})
          .Run();
      const float* result = output.data<float>() + offset / sizeof(float);
      EXPECT_EQ(Floats(result, result + count), values) << device;
    }
  }
}

TEST_P(Regions, OutlastTheirHandlesInALongRun) {
  constexpr int64_t kTrial = 10'000;
  std::optional<Model> model = client_->LoadNamed("counting");
  std::optional<Buffer> input = client_->CreateBuffer(sizeof(int64_t));
  std::optional<Buffer> output = client_->CreateBuffer(sizeof(float));
  const Buffer alias = client_->ImportBuffer(output->fd());
  const Binding binding = model->Bind({Region(*input)}, {Region(*output)});
  *input->data<int64_t>() = kTrial;
  binding.Run();
  // Half a second's worth, as far as a float counts exactly.
  const int64_t trips =
      std::min<int64_t>(kTrial * 500'000'000 / binding.times().device_ns, 1 << 24);
  *input->data<int64_t>() = trips;

  binding.Submit();
  const Client administrator(daemon_->admin_socket());
  ASSERT_TRUE(Eventually([&] {
    const std::string status = administrator.Status();
    return NumberAt(status, "/devices/0/running") + NumberAt(status, "/devices/0/runs") > 1;
  }));
  input.reset();
  output.reset();
  model.reset();
  binding.Wait();
  EXPECT_EQ(*alias.data<float>(), trips);
}

}  // namespace
}  // namespace nnmux::testing
