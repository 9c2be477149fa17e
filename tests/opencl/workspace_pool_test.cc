#include "backends/opencl/workspace_pool.h"

#include <gtest/gtest.h>

namespace nnmux::opencl {
namespace {

TEST(WorkspacePoolTest, KeepsEachModelsOwnAndDropsTheOldestPastItsLimit) {
  const Device device = Device::Open(Settings(), /*allow_fp16=*/false).value();
  WorkspacePool pool(device, /*most_bytes=*/3000);
  // Returns the size of the arena that the run found.
  const auto run = [](const WorkspacePool::Share& model, size_t bytes) {
    std::unique_ptr<Workspace> workspace = model.Borrow();
    const size_t found = workspace->arena_bytes();
    EXPECT_TRUE(workspace->Reserve(bytes).ok());
    model.Return(std::move(workspace));
    return found;
  };
  const WorkspacePool::Share small(pool);
  const WorkspacePool::Share large(pool);
  EXPECT_EQ(run(small, 1000), 0);
  EXPECT_EQ(run(large, 2000), 0);
  EXPECT_EQ(run(small, 1000), 1000);
  EXPECT_EQ(run(large, 4000), 2000);
  EXPECT_EQ(run(large, 4000), 4000);
  EXPECT_EQ(run(small, 1000), 0);
}

}  // namespace
}  // namespace nnmux::opencl
