#pragma once

#include <memory>
#include <vector>

namespace nnmux {

// Those that still exist.
template <typename T>
std::vector<std::shared_ptr<T>> LockAll(const std::vector<std::weak_ptr<T>>& weak) {
  std::vector<std::shared_ptr<T>> locked;
  for (const std::weak_ptr<T>& one : weak) {
    if (std::shared_ptr<T> strong = one.lock()) locked.push_back(std::move(strong));
  }
  return locked;
}

}  // namespace nnmux
