#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace nnmux {

// A thread that destroys things for the event loop and the pool, which must not wait while a model
// is unmapped. When things have gone quiet, it returns the heap's free memory to the system.
class Reaper {
 public:
  Reaper();
  // Destroys what is left.
  ~Reaper();

  // Drops a reference, soon.
  void Drop(std::shared_ptr<const void> garbage);
  // Waits until everything dropped so far has gone.
  void Flush();
  // Says that heap memory was freed some other way.
  void TrimSoon() { Drop(nullptr); }

  // Whichever thread lets go of the result last, the object is destroyed here.
  template <typename T>
  std::shared_ptr<T> Share(std::unique_ptr<T> object) {
    return {object.release(), [this](T* last) { Drop(std::unique_ptr<T>(last)); }};
  }

 private:
  void Run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<const void>> garbage_;
  uint64_t dropped_ = 0;
  uint64_t destroyed_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace nnmux
