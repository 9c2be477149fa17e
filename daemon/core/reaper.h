#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "exec/semaphore.h"

namespace nnmux {

// A thread that destroys things for the event loop and the pool, which must not wait while a model
// is unmapped. When things have gone quiet, it returns the heap's free memory to the system.
class Reaper {
 public:
  Reaper();
  // Destroys what is left.
  ~Reaper();

  // Drops a reference, soon.
  void Drop(std::shared_ptr<const void> garbage) { Push(new Bag{std::move(garbage)}); }
  // Waits until everything dropped so far has gone.
  void Flush();
  // Says that heap memory was freed some other way.
  void TrimSoon() { Drop(nullptr); }

  // Whichever thread lets go of the result last, the object is destroyed here. That may be a
  // realtime thread, so letting go takes no lock, not even the heap's.
  template <typename T>
  std::shared_ptr<T> Share(std::unique_ptr<T> object) {
    Bag* const bag = new Bag;
    // This comes first, so that it is what the object's shared_from_this() shares.
    std::shared_ptr<T> shared(object.get(), [this, bag](T* /*last*/) { Push(bag); });
    bag->garbage = std::move(object);
    bag->counts = shared;
    return shared;
  }

 private:
  struct Bag {
    std::shared_ptr<const void> garbage;
    std::weak_ptr<const void> counts;  // Keeps Share()'s control block, to be freed here too.
    Bag* next = nullptr;
  };

  void Push(Bag* bag);
  void DestroyAll();
  void Run();

  std::atomic<Bag*> newest_ = nullptr;
  Semaphore news_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace nnmux
