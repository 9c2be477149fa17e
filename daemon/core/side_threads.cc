#include "daemon/core/side_threads.h"

namespace nnmux {

SideThreads::~SideThreads() {
  for (std::thread& thread : threads_) thread.join();
}

void SideThreads::Post(std::shared_ptr<TimeAccount> /*payer*/, std::function<void()> work) {
  std::thread(std::move(work)).detach();
}

void SideThreads::Run(std::shared_ptr<TimeAccount> /*payer*/, const std::function<void()>& work) {
  work();
}

}  // namespace nnmux
