// Copies between a model's inputs and outputs, which are floats, and stored tensors.
#include "common.cl"

kernel void convert(RANGE, int to_floats, IN(input), OUT(output)) {
  const int at = ITEM;
  if (at >= items) return;
  if (to_floats) {
    WRITE(float, output)[at] = Load(READ(Stored, input) + at);
  } else {
    Store(READ(float, input)[at], WRITE(Stored, output) + at);
  }
}
