// Real dma-bufs, through a worker, to the simulated SNPE runtime, which refuses any other fd.
#include <bit>
#include <numeric>

#include "tests/support/onnx_text.h"
#include "tests/vendors/common/simulation.h"
#include "tests/vm/devices.h"

namespace nnmux::testing {
namespace {

constexpr size_t kBytes = 64;
constexpr int kZeroPoint = 128;

class Snpe : public DeviceTest {
 protected:
  void TearDown() override {
    EXPECT_TRUE(simulation_.AwaitRelease());
    DeviceTest::TearDown();
  }

  Client Connect(const std::string& settings = "") {
    return StartAndConnect(simulation_.Config("snpe") + "settings.input_encoding = 'native'\n" +
                           "settings.output_encoding = 'native'\n" + settings);
  }

  static api::Model LoadNegation(const Client& client) {
    const std::string onnx = OnnxModel(OnnxInput("x", ElementType::kFloat32, Cat(kBytes)) +
                                       OnnxNode("Neg", {"x"}, {"y"}) + OnnxOutput("y"));
    return Load(client, WrapModel("PK\3\4dlc.metadata", onnx,
                                  {{"encoding", "tf8"}, {"scale", "0.5"}, {"zero", "128"}}));
  }

  int64_t MappedInLastRun() const { return simulation_.Events("execute").back().Number("mapped"); }

  // Returns how many of the two tensors, at `offset` in each buffer, were used in place.
  int64_t Negate(const api::Model& model, const api::Buffer& input, const api::Buffer& output,
                 size_t offset, uint8_t first) const {
    {
      const BufferAccess access(input, NNMUX_WRITE);
      std::iota(input.data<uint8_t>() + offset, input.data<uint8_t>() + offset + kBytes, first);
    }
    model.Bind({Region(input, offset, kBytes, {kBytes})}, {Region(output, offset, kBytes)}).Run();
    const BufferAccess access(output, NNMUX_READ);
    for (int at = 0; at < int{kBytes}; ++at) {
      EXPECT_EQ(output.data<uint8_t>()[offset + at], 2 * kZeroPoint - (first + at)) << at;
    }
    EXPECT_EQ(output.data<uint8_t>()[offset + kBytes], 0);
    return MappedInLastRun();
  }

  Simulation simulation_;
};

TEST_F(Snpe, TheDspUsesEachKindOfDmaBufInPlace) {
  const Client client = Connect();
  const api::Model model = LoadNegation(client);
  for (const nnmux_allocator allocator : {NNMUX_DMA_HEAP, NNMUX_UDMABUF, NNMUX_DRM}) {
    const api::Buffer input = client.AllocateBuffer(8192, allocator);
    const api::Buffer output = client.AllocateBuffer(8192, allocator);
    EXPECT_EQ(Negate(model, input, output, 4096 + 128, 1), 2);
    EXPECT_EQ(Negate(model, input, output, 0, 100), 2);
    EXPECT_EQ(Negate(model, input, output, 1001, 7), 0) << "it is not aligned";
    EXPECT_EQ(Negate(model, client.CreateBuffer(4096), output, 256, 9), 1);
  }
  EXPECT_TRUE(Eventually([&] {
    const std::vector<Simulation::Event> events = simulation_.Events("deregister");
    return !events.empty() && events.back().Number("left") == 0;
  }));
}

TEST_F(Snpe, AnInputMayBeReadOnly) {
  const Client client = Connect();
  const VgemBuffer camera;
  camera.Write(0, {std::bit_cast<float>(0x04030201)});
  const api::Buffer input = client.ImportBuffer(camera.Export(0).get());
  const api::Buffer output = client.AllocateBuffer(4096);
  LoadNegation(client).Bind({Region(input, 0, kBytes, {kBytes})}, {Region(output)}).Run();
  const BufferAccess access(output, NNMUX_READ);
  EXPECT_EQ(output.data<uint8_t>()[3], 2 * kZeroPoint - 4);
  EXPECT_EQ(MappedInLastRun(), 2);
}

TEST_F(Snpe, AVersionWithoutTheCallsCopies) {
  const Client client = Connect("settings.library = 'libSNPE-2.5.so'\n");
  EXPECT_EQ(
      Negate(LoadNegation(client), client.AllocateBuffer(4096), client.AllocateBuffer(4096), 0, 1),
      0);
}

}  // namespace
}  // namespace nnmux::testing
