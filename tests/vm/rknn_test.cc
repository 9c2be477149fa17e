// Real dma-bufs, through a worker, to the simulated RKNN runtime, which refuses any other fd.
#include <bit>
#include <numeric>

#include "tests/support/onnx_text.h"
#include "tests/vendors/common/simulation.h"
#include "tests/vm/devices.h"

namespace nnmux::testing {
namespace {

// 1 x 16 x 2 x 2 has no padding in any of the NPU's layouts, and one pixel of it is one group.
constexpr size_t kBytes = 64;
const Dims kNative = {1, 1, 2, 2, 16};
constexpr int kZeroPoint = -3;

std::string Negation(const std::string& dimensions, const std::string& forms) {
  const std::string onnx = OnnxModel(OnnxInput("x", ElementType::kFloat32, dimensions) +
                                     OnnxNode("Neg", {"x"}, {"y"}) + OnnxOutput("y"));
  return WrapModel(
      "RKNN", onnx,
      {{"type", "int8"}, {"scale", "0.5"}, {"zero_point", "-3"}, {"custom_string", forms}});
}

class Rknn : public DeviceTest {
 protected:
  void TearDown() override {
    EXPECT_TRUE(simulation_.AwaitRelease());
    DeviceTest::TearDown();
  }

  Client Connect(const std::string& config = "") {
    return StartAndConnect(config + "\n" + simulation_.Config("rknn") + "settings.cores = '1'\n");
  }
  static api::Model LoadNative(const Client& client) {
    return Load(client, Negation("1,16,2,2", "nnmux.inputs=native nnmux.outputs=native"));
  }
  size_t Count(std::string_view event) const { return simulation_.Events(event).size(); }

  // Runs a native model, whose tensors are at `offset` in each buffer.
  static void ExpectNegates(const api::Binding& binding, const api::Buffer& input,
                            const api::Buffer& output, size_t offset, int8_t first) {
    {
      const BufferAccess access(input, NNMUX_WRITE);
      std::iota(input.data<int8_t>() + offset, input.data<int8_t>() + offset + kBytes, first);
    }
    binding.Run();
    const BufferAccess access(output, NNMUX_READ);
    for (int at = 0; at < int{kBytes}; ++at)
      ASSERT_EQ(output.data<int8_t>()[offset + at], 2 * kZeroPoint - (first + at)) << at;
    EXPECT_EQ(output.data<int8_t>()[offset + kBytes], 0);
  }

  Simulation simulation_;
};

TEST_F(Rknn, TheNpuUsesEachKindOfDmaBufInPlaceAndImportsItOnce) {
  const Client client = Connect();
  const api::Model model = LoadNative(client);
  EXPECT_EQ(model.inputs()[0].scale, 0.5);
  EXPECT_EQ(model.outputs()[0].zero_point, kZeroPoint);
  constexpr size_t kOffset = 4096 + 128;
  for (const nnmux_allocator allocator : {NNMUX_DMA_HEAP, NNMUX_UDMABUF, NNMUX_DRM}) {
    const api::Buffer input = client.AllocateBuffer(8192, allocator);
    const api::Buffer output = client.AllocateBuffer(8192, allocator);
    const api::Binding binding =
        model.Bind({Region(input, kOffset, kBytes, kNative)}, {Region(output, kOffset, kBytes)});
    for (const int8_t first : {-40, 0, 17}) ExpectNegates(binding, input, output, kOffset, first);
  }
  // Before each run, both to the device. After it, the output from there.
  EXPECT_EQ(Count("sync"), 3 * 3 * 3);
  EXPECT_GE(Count("import"), 3 * 2);
  EXPECT_LT(Count("import"), 3 * 3 * 2);
}

TEST_F(Rknn, OtherMemoryIsCopiedBetweenRunsInPlace) {
  const Client client = Connect();
  const api::Model model = LoadNative(client);
  const api::Buffer memfd = client.CreateBuffer(4096);
  const api::Buffer input = client.AllocateBuffer(4096);
  const api::Buffer output = client.AllocateBuffer(4096);
  const auto run = [&](const api::Buffer& from, size_t offset, int8_t first) {
    const size_t before = Count("sync");
    ExpectNegates(
        model.Bind({Region(from, offset, kBytes, kNative)}, {Region(output, offset, kBytes)}), from,
        output, offset, first);
    return Count("sync") - before;
  };
  EXPECT_EQ(run(input, 0, 1), 3);
  EXPECT_EQ(run(memfd, 0, 2), 2);
  EXPECT_EQ(run(input, 1001, 3), 0) << "it is not aligned";
  simulation_.Inject("rknn_create_mem_from_fd", "fail -1");
  EXPECT_EQ(run(input, 2048, 4), 0) << "the runtime refuses it";
  simulation_.Inject("rknn_create_mem_from_fd", "");
  EXPECT_EQ(run(input, 0, 5), 3);
}

TEST_F(Rknn, AnImageFromAReadOnlyBufferGivesFloats) {
  const Client client = Connect();
  // The NPU's rows are multiples of 16 pixels, so only the first is used in place.
  for (const int64_t width : {16, 12}) {
    const api::Model model = Load(client, Negation(Cat("1,1,1,", width), "nnmux.inputs=image"));
    const VgemBuffer camera;
    camera.Write(0, {std::bit_cast<float>(0x04030201)});
    const api::Buffer input = client.ImportBuffer(camera.Export(0).get());
    const api::Buffer output = client.AllocateBuffer(4096);
    const size_t before = Count("import");
    model.Bind({Region(input, 0, width, {1, 1, width, 1})}, {Region(output)}).Run();
    const BufferAccess access(output, NNMUX_READ);
    EXPECT_THAT(Floats(output.data<float>(), output.data<float>() + 5),
                ElementsAre(-1, -2, -3, -4, 0));
    EXPECT_EQ(Count("import") - before, width == 16 ? 2 : 1);
  }
}

TEST_F(Rknn, AnIdleModelGivesAFreedBufferBack) {
  constexpr size_t kLarge = 2 << 20;
  const Client client = Connect("limits.mapped_memory = '3 MiB'");
  const api::Model model = LoadNative(client);
  {
    const api::Buffer input = client.AllocateBuffer(kLarge);
    const api::Buffer output = client.AllocateBuffer(4096);
    ExpectNegates(model.Bind({Region(input, 0, kBytes, kNative)}, {Region(output, 0, kBytes)}),
                  input, output, 0, 1);
  }
  EXPECT_TRUE(Eventually([&] { return Count("drop_import") == 2; }));
  EXPECT_TRUE(Eventually([&] {
    return !Fails(NNMUX_RESOURCE_EXHAUSTED, "", [&] { client.AllocateBuffer(kLarge); });
  }));
}

}  // namespace
}  // namespace nnmux::testing
