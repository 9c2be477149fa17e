// An NNStreamer filter on real dma-bufs. This is a part of vm_dma_buf_test.
#include <filesystem>

#include "tests/vm/devices.h"

namespace nnmux::testing {
namespace {

using NnstreamerFilter = DeviceTest;

TEST_F(NnstreamerFilter, RunsOnDmaBufsOfEachAllocator) {
  std::filesystem::create_directory(folder_ / "models");
  std::filesystem::copy_file(NNMUX_NEGATE, folder_ / "models/negate.so");
  folder_.Write("models/negate.toml", "[nnstreamer]\nfiles = ['negate.so']\ncopy-inputs = false\n");
  const Client client = StartAndConnect("models.folder = 'models'");
  const api::Model model = client.LoadNamed("negate");
  for (const nnmux_allocator allocator : {NNMUX_DMA_HEAP, NNMUX_UDMABUF, NNMUX_DRM}) {
    constexpr size_t kFirst = 1025;
    const api::Buffer input = client.AllocateBuffer(8192, allocator);
    const api::Buffer output = client.AllocateBuffer(12, allocator);
    ASSERT_NE(ExporterOf(input.fd()), "");
    const api::Binding binding =
        model.Bind({Region(input, kFirst * sizeof(float), 12, {3})}, {Region(output)});
    for (const float value : {1.0F, 2.0F}) {
      {
        const BufferAccess access(input, NNMUX_WRITE);
        std::ranges::copy(Floats{value, -value, 7}, input.data<float>() + kFirst);
      }
      binding.Run();
      const BufferAccess access(output, NNMUX_READ);
      EXPECT_THAT(Floats(output.data<float>(), output.data<float>() + 3),
                  ElementsAre(-value, value, -7));
    }
  }
}

}  // namespace
}  // namespace nnmux::testing
