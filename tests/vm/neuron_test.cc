// The Neuron backend on real dma-bufs and fences, with the simulated adapter.
#include <cstring>

#include "shm/fence.h"
#include "tests/daemon/test_models.h"
#include "tests/vendors/common/simulation.h"
#include "tests/vm/devices.h"

namespace nnmux::testing {
namespace {

using ::testing::Each;
using ::testing::Ne;

class Neuron : public DeviceTest {
 protected:
  // `board` is as tests/vendors/neuron/adapter/board.h says.
  Client StartOn(std::string_view board, const std::string& settings = "") {
    std::ofstream(simulation_.folder() + "/neuron") << board;
    std::string config = simulation_.Config("neuron") + settings;
    config.insert(config.find("devices = [") + std::strlen("devices = ["), "'/dev/dri/card0', ");
    return StartAndConnect(config);
  }
  void TearDown() override {
    EXPECT_TRUE(simulation_.AwaitRelease());
    DeviceTest::TearDown();
  }

  static api::Model LoadRelu(const Client& client) {
    const std::string bytes = ReluModel();
    return client.LoadBytes(bytes.data(), bytes.size(), {"neuron"});
  }
  std::vector<std::string> Logged(std::string_view event, const std::string& key) const {
    std::vector<std::string> values;
    for (const auto& found : simulation_.Events(event)) values.push_back(found.fields.at(key));
    return values;
  }

  Simulation simulation_;
};

Floats ResultIn(const api::Buffer& buffer) {
  const BufferAccess access(buffer, NNMUX_READ);
  return {buffer.data<float>(), buffer.data<float>() + 3};
}

TEST_F(Neuron, ARunUsesDmaBufsInPlaceAndLeavesItsFenceOnThem) {
  const Client client = StartOn("fences vgem");
  const VgemBuffer picture;
  picture.Write(128, {1, -2, 3});
  const api::Buffer input = client.ImportBuffer(picture.Export(0).get());
  const api::Buffer output = client.AllocateBuffer(12);
  const api::Binding binding =
      LoadRelu(client).Bind({Region(input, 128, 12, {3})}, {Region(output)});
  binding.Run();
  EXPECT_THAT(ResultIn(output), ElementsAre(1, 0, 3));

  picture.Write(128, {-4, 5, 6});
  simulation_.Inject("job", "hang");
  binding.Submit();
  for (int wait = 0; wait < 500 && IsReady(output.fd(), CpuAccess::kRead); ++wait) usleep(10'000);
  EXPECT_FALSE(IsReady(output.fd(), CpuAccess::kRead));
  EXPECT_FALSE(IsReady(input.fd(), CpuAccess::kWrite));
  EXPECT_TRUE(IsReady(input.fd(), CpuAccess::kRead));
  simulation_.Inject("job", "");
  EXPECT_THAT(ResultIn(output), ElementsAre(0, 5, 6));
  binding.Wait();
  EXPECT_THAT(Logged("compute", "fenced"), ElementsAre("1", "1"));
  EXPECT_THAT(Logged("bind", "memory"), ElementsAre(Ne("0"), Ne("0")));
  EXPECT_EQ(std::ranges::count(simulation_.Live(), "memory"), 2);
}

TEST_F(Neuron, ARunDoesNotReachTheApuBeforeItsInputsFenceHasSignalled) {
  const Client client = StartOn("");
  VgemBuffer picture;
  const api::Buffer input = client.ImportBuffer(picture.Export().get());
  const api::Buffer output = client.AllocateBuffer(12);
  const api::Binding binding = LoadRelu(client).Bind({Region(input, 0, 12, {3})}, {Region(output)});
  picture.AttachFence();
  binding.Submit();
  EXPECT_FALSE(binding.Wait(300));
  EXPECT_THAT(simulation_.Events("submit"), ElementsAre());
  picture.Write(0, {7, -8, 9});
  picture.Signal();
  binding.Wait();
  EXPECT_THAT(ResultIn(output), ElementsAre(7, 0, 9));
}

TEST_F(Neuron, OtherMemoryGoesThroughACachedPoolFromTheHeap) {
  const Client client = StartOn("padding 256");
  const api::Model model = LoadRelu(client);
  for (const float first : {1, 2}) {
    const Floats x = {first, -1, 4};
    EXPECT_THAT(model.Infer({TensorView::Of(x, {3})})[0].ToVector<float>(),
                ElementsAre(first, 0, 4));
  }
  EXPECT_THAT(Logged("bind", "memory"), ElementsAre(Ne("0"), Ne("0")));
  EXPECT_THAT(Logged("compute", "flush_hint"), Each("0"));
  EXPECT_EQ(std::ranges::count(simulation_.Live(), "memory"), 1);
}

TEST_F(Neuron, AnUncachedPoolIsNotFlushedButAClientsBufferIs) {
  const Client client =
      StartOn("uncached system", "settings = {pool = 'uncached', dma_heap = 'system'}");
  const api::Model model = LoadRelu(client);
  const Floats x = {1, -1, 4};
  EXPECT_THAT(model.Infer({TensorView::Of(x, {3})})[0].ToVector<float>(), ElementsAre(1, 0, 4));
  const api::Buffer input = client.CreateBuffer(12);
  std::copy(x.begin(), x.end(), input.data<float>());
  const api::Buffer output = client.AllocateBuffer(12, NNMUX_UDMABUF);
  model.Bind({Region(input, 0, 12, {3})}, {Region(output)}).Run();
  EXPECT_THAT(ResultIn(output), ElementsAre(1, 0, 4));
  EXPECT_THAT(Logged("compute", "flush_hint"), ElementsAre("3", "0"));
}

}  // namespace
}  // namespace nnmux::testing
