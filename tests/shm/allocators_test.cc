// A machine without dma-bufs, which a folder stands in for. tests/vm has the real devices.
#include "shm/allocators/allocators.h"

#include <gmock/gmock.h>

#include "tests/daemon/process.h"

namespace nnmux {
namespace {

using ::testing::HasSubstr;
using Kind = Allocators::Kind;

class AllocatorsTest : public ::testing::Test {
 protected:
  testing::TempFolder dev_;
  Allocators allocators_{dev_.path()};
};

TEST_F(AllocatorsTest, UsesMemfdsWhereThereIsNoDeviceAndSaysWhy) {
  allocators_.UseHeap("linux,cma");
  const std::vector<AllocatorReport> reports = allocators_.Survey();
  ASSERT_EQ(reports.size(), 4);
  const char* const nodes[] = {"dma_heap/linux,cma", "udmabuf", "dri/card0"};
  for (size_t index = 0; index < 3; ++index) {
    EXPECT_EQ(reports[index].state, "unavailable");
    EXPECT_THAT(reports[index].reason, HasSubstr(Cat(nodes[index], ": No such file")));
    EXPECT_NE(reports[index].fix, "");
  }
  EXPECT_EQ(reports[3].name, "memfd");
  EXPECT_EQ(reports[3].state, "used");

  const auto buffer = allocators_.Allocate(100, Kind::kBest).value();
  EXPECT_FALSE(buffer->is_dma_buf());
  EXPECT_EQ(buffer->bytes().size(), 100);
}

TEST_F(AllocatorsTest, AnAllocatorThatIsNamedHasNoStandIn) {
  for (const Kind kind : {Kind::kDmaHeap, Kind::kUdmabuf, Kind::kDrm}) {
    EXPECT_TRUE(absl::IsUnimplemented(allocators_.Allocate(100, kind).status()));
  }
  EXPECT_TRUE(absl::IsInvalidArgument(allocators_.Allocate(100, static_cast<Kind>(5)).status()));
}

TEST_F(AllocatorsTest, ADeviceThatAppearsIsTriedAndMustGiveABuffer) {
  EXPECT_THAT(allocators_.Survey()[0].reason, HasSubstr("No such file"));
  for (const char* node : {"dma_heap/system", "udmabuf", "dri/card1"}) dev_.Write(node, "");
  const std::vector<AllocatorReport> reports = allocators_.Survey();
  EXPECT_THAT(reports[0].reason, HasSubstr("DMA_HEAP_IOCTL_ALLOC"));
  EXPECT_THAT(reports[1].reason, HasSubstr("UDMABUF_CREATE"));
  EXPECT_THAT(reports[2].reason, HasSubstr("card1: DRM_IOCTL_MODE_CREATE_DUMB"));
  EXPECT_EQ(reports[3].state, "used");
}

}  // namespace
}  // namespace nnmux
