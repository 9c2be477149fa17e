#pragma once

#include <memory>
#include <vector>

#include "backends/opencl/workspace.h"
#include "exec/inheriting_mutex.h"

namespace nnmux::opencl {

// The workspaces that no run holds, for their models' next. No tenant is charged for them, so the
// oldest go once they total more than `most_bytes`. The latest always stays. Thread-safe.
class WorkspacePool {
 public:
  // One model's. Only started requests hold workspaces, so it has few, however many plans it has.
  class Share {
   public:
    explicit Share(WorkspacePool& pool) : pool_(pool) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    std::unique_ptr<Workspace> Borrow() const;
    void Return(std::unique_ptr<Workspace> workspace) const;

   private:
    WorkspacePool& pool_;
  };

  WorkspacePool(const Device& device, size_t most_bytes)
      : device_(device), most_bytes_(most_bytes) {}

 private:
  struct Idle {
    const Share* share;
    std::unique_ptr<Workspace> workspace;
  };

  const Device& device_;
  const size_t most_bytes_;
  InheritingMutex mutex_;
  std::vector<Idle> idle_;  // Oldest first.
};

}  // namespace nnmux::opencl
