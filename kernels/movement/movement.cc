#include "kernels/movement/movement.h"

namespace nnmux {

void IndexInput::FailOutOfRange(const Task& task, int64_t at, int64_t index, int64_t extent) {
  task.Fail(Invalid("index ", index, " (element ", at, " of indices) is out of range, expected ",
                    -extent, " to ", extent - 1));
}

}  // namespace nnmux
