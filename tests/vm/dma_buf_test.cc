#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <future>

#include "shm/allocators/allocators.h"
#include "tests/vm/devices.h"

namespace nnmux::testing {
namespace {

constexpr uid_t kNobody = 65534;
constexpr size_t kMiB = 1 << 20;

struct Source {
  nnmux_allocator allocator;
  const char* exporter;
  const char* device;
};

class EachAllocator : public DeviceTest, public ::testing::WithParamInterface<Source> {
 protected:
  static api::Buffer Allocate(const Client& client, size_t size) {
    api::Buffer buffer = client.AllocateBuffer(size, GetParam().allocator);
    EXPECT_EQ(ExporterOf(buffer.fd()), GetParam().exporter);
    EXPECT_TRUE(buffer.is_dma_buf());
    return buffer;
  }
};

INSTANTIATE_TEST_SUITE_P(Real, EachAllocator,
                         ::testing::Values(Source{NNMUX_DMA_HEAP, "system", "/dev/dma_heap/system"},
                                           Source{NNMUX_UDMABUF, "udmabuf", "/dev/udmabuf"},
                                           Source{NNMUX_DRM, "drm", "/dev/dri/card0"}),
                         [](const auto& info) { return info.param.exporter; });

TEST_P(EachAllocator, ARealModelGivesWhatItGivesInline) {
  const Client client = StartAndConnect();
  const api::Model model = client.LoadFile(NNMUX_SOURCE "/examples/shapes/shapes.onnx");
  Dims shape = ToDims(model.inputs()[0].shape).value();
  size_t count = 1;
  for (int64_t& extent : shape) count *= extent = std::max<int64_t>(extent, 1);
  constexpr size_t kOffset = 260;
  const api::Buffer input = Allocate(client, kOffset + count * sizeof(float));
  const api::Buffer output = Allocate(client, 1000);
  const api::Binding binding =
      model.Bind({Region(input, kOffset, count * sizeof(float), shape)}, {Region(output)});
  for (size_t round = 0; round < 3; ++round) {
    Floats pixels(count);
    for (size_t at = 0; at < count; ++at)
      pixels[at] = static_cast<float>(at * (round + 1) % 97) / 97;
    {
      const BufferAccess access(input, NNMUX_WRITE);
      std::memcpy(input.data() + kOffset, pixels.data(), count * sizeof(float));
    }
    binding.Run();
    const Result expected = model.InferInline({TensorView::Of(pixels, shape)});
    const BufferAccess access(output, NNMUX_READ);
    ASSERT_EQ(binding.output_size(0), expected[0].size);
    EXPECT_EQ(std::memcmp(output.data(), expected[0].data, expected[0].size), 0);
  }
}

TEST_P(EachAllocator, ServesAClientThatCannotOpenTheDevice) {
  Start("");
  std::async(std::launch::async, [&] {
    // Unlike libc's wrappers, these change one thread alone.
    Must(static_cast<int>(syscall(SYS_setresgid, kNobody, kNobody, -1)), "setresgid");
    Must(static_cast<int>(syscall(SYS_setresuid, kNobody, kNobody, -1)), "setresuid");
    EXPECT_EQ(open(GetParam().device, O_RDONLY), -1);
    EXPECT_EQ(errno, EACCES);
    const Client client(socket());
    const ReluRun run(client, Allocate(client, 12), Allocate(client, 12));
    run.Fill({1, -2, 3});
    run.binding.Run();
    EXPECT_THAT(run.Result(), ElementsAre(1, 0, 3));
  }).get();
}

TEST_P(EachAllocator, NoBufferHoldsAnEarlierClientsData) {
  Start("");
  for (int round = 0; round < 4; ++round) {
    const Client client(socket());
    const api::Buffer buffer = Allocate(client, kMiB - 5);
    ASSERT_EQ(buffer.size(), kMiB);
    const BufferAccess access(buffer, NNMUX_READ_WRITE);
    EXPECT_EQ(std::count(buffer.data<uint64_t>(), buffer.data<uint64_t>() + kMiB / 8, 0), kMiB / 8);
    std::memset(buffer.data(), 0xa5, kMiB);
  }
}

TEST_P(EachAllocator, ABufferCountsUntilItsLastFdIsClosed) {
  const Client client = StartAndConnect("limits.mapped_memory = '3 MiB'");
  UniqueFd kept;
  {
    const api::Buffer buffer = Allocate(client, 2 * kMiB);
    EXPECT_TRUE(
        Fails(NNMUX_RESOURCE_EXHAUSTED, "mapped_memory", [&] { Allocate(client, 2 * kMiB); }));
    kept.Reset(dup(buffer.fd()));
  }
  ASSERT_TRUE(Eventually([&] { return NumberAt(client.Status(), "/buffers") == 0; }));
  EXPECT_TRUE(
      Fails(NNMUX_RESOURCE_EXHAUSTED, "still open", [&] { Allocate(Client(socket()), 2 * kMiB); }));
  kept.Reset();
  EXPECT_TRUE(Eventually(
      [&] { return !Fails(NNMUX_RESOURCE_EXHAUSTED, "", [&] { Allocate(client, 2 * kMiB); }); }));
}

using DmaBuf = DeviceTest;

std::vector<std::string> States(const Allocators& allocators) {
  std::vector<std::string> states;
  for (const AllocatorReport& report : allocators.Survey()) states.emplace_back(report.state);
  return states;
}

TEST_F(DmaBuf, TheBestAllocatorIsTheFirstThatTheMachineHas) {
  const auto best = [](const Allocators& allocators) {
    return ExporterOf(allocators.Allocate(1, Allocators::Kind::kBest).value()->fd());
  };
  Allocators allocators;
  EXPECT_THAT(States(allocators), ElementsAre("used", "available", "untried", "available"));
  EXPECT_EQ(best(allocators), "system");
  allocators.UseHeap("absent");
  EXPECT_THAT(States(allocators), ElementsAre("unavailable", "used", "untried", "available"));
  EXPECT_EQ(best(allocators), "udmabuf");

  std::filesystem::create_directory_symlink("/dev/dri", folder_ / "dri");
  const Allocators only_drm(folder_.path());
  EXPECT_THAT(States(only_drm), ElementsAre("unavailable", "unavailable", "used", "available"));
  EXPECT_EQ(best(only_drm), "drm");
  const UniqueFd display_server(open("/dev/dri/card0", O_RDWR | O_CLOEXEC));
  EXPECT_TRUE(drmIsMaster(display_server.get()));
}

TEST_F(DmaBuf, TheConfigurationNamesTheHeap) {
  const Client client = StartAndConnect("buffers.dma_heap = 'absent'");
  EXPECT_THAT(client.Status(), HasSubstr("/dev/dma_heap/absent: No such file"));
  EXPECT_EQ(ExporterOf(client.AllocateBuffer(1).fd()), "udmabuf");
  EXPECT_TRUE(
      Fails(NNMUX_UNSUPPORTED, "absent", [&] { client.AllocateBuffer(1, NNMUX_DMA_HEAP); }));
  Reload("");
  EXPECT_EQ(ExporterOf(client.AllocateBuffer(1).fd()), "system");
  EXPECT_EQ(ExporterOf(client.CreateBuffer(1).fd()), "");
}

TEST_F(DmaBuf, AReadOnlyOneServesAsAnInputOnly) {
  const Client client = StartAndConnect();
  const VgemBuffer picture;
  const UniqueFd fd = picture.Export(O_RDONLY);
  picture.Write(4100, {4, -5, 6});

  const ReluRun run(client, client.ImportBuffer(fd.get()), client.AllocateBuffer(8192), 4100);
  EXPECT_FALSE(run.input.writable());
  run.binding.Run();
  EXPECT_THAT(run.Result(), ElementsAre(4, 0, 6));
  EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "read-only", [&] {
    Load(client, ReluModel()).Bind({Region(run.output, {3})}, {Region(run.input)});
  }));
}

TEST_F(DmaBuf, IsMappedOnceAndKnownUnderAnyFd) {
  const Client client = StartAndConnect();
  {
    const VgemBuffer picture;
    const ReluRun run(client, client.ImportBuffer(picture.Export().get()),
                      client.AllocateBuffer(12));
    const size_t mappings = process().CountMappings("dmabuf");
    EXPECT_EQ(mappings, 2);
    for (int round = 0; round < 20; ++round) run.binding.Run();
    EXPECT_EQ(process().CountMappings("dmabuf"), mappings);

    const api::Buffer alias = client.ImportBuffer(picture.Export().get());
    EXPECT_TRUE(Fails(NNMUX_INVALID_ARGUMENT, "overlaps", [&] {
      Load(client, ReluModel()).Bind({Region(run.input, {3})}, {Region(alias)});
    }));
  }
  EXPECT_TRUE(Eventually([&] { return process().CountMappings("dmabuf") == 0; }));
}

}  // namespace
}  // namespace nnmux::testing
