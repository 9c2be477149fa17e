#pragma once

#include <cstdint>

namespace nnmux {

// Nanoseconds on the steady clock.
int64_t SteadyNanoseconds();

// Paces one thread's wait for work, and says when sleeping has become the better way to wait.
class Spinner {
 public:
  enum class Expecting {
    kNothing,
    kRequest,  // Calls have been arriving back to back.
    kStep,     // A job is running, and may offer tasks at any moment.
  };

  // The thread found work.
  void Reset() { idle_since_ = 0; }

  // Waits for a moment. Returns false, at once, if the thread should sleep instead.
  bool Wait(Expecting expecting);

 private:
  int64_t idle_since_ = 0;
  Expecting expecting_ = Expecting::kNothing;
  int64_t expecting_since_ = 0;
  int64_t crowded_until_ = 0;
};

}  // namespace nnmux
