#include "backends/opencl/workspace_pool.h"

#include <algorithm>
#include <mutex>

namespace nnmux::opencl {

WorkspacePool::Share::~Share() {
  const std::lock_guard lock(pool_.mutex_);
  std::erase_if(pool_.idle_, [this](const Idle& idle) { return idle.share == this; });
}

std::unique_ptr<Workspace> WorkspacePool::Share::Borrow() const {
  const std::lock_guard lock(pool_.mutex_);
  const auto found = std::ranges::find(pool_.idle_, this, &Idle::share);
  if (found == pool_.idle_.end()) return std::make_unique<Workspace>(pool_.device_);
  std::unique_ptr<Workspace> workspace = std::move(found->workspace);
  pool_.idle_.erase(found);
  return workspace;
}

void WorkspacePool::Share::Return(std::unique_ptr<Workspace> workspace) const {
  const std::lock_guard lock(pool_.mutex_);
  std::vector<Idle>& idle = pool_.idle_;
  idle.push_back({this, std::move(workspace)});
  size_t bytes = 0;
  for (const Idle& each : idle) bytes += each.workspace->arena_bytes();
  while (idle.size() > 1 && bytes > pool_.most_bytes_) {
    bytes -= idle.front().workspace->arena_bytes();
    idle.erase(idle.begin());
  }
}

}  // namespace nnmux::opencl
