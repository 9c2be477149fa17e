// Completes a ConvTranspose: each output element gathers what the input pixels add to it. The
// products are [pixel, group, tap, channel of the group].
#include "common.cl"

// The input that reaches `output` through `tap`, or -1.
static inline int InputOf(int output, int tap, Sweep sweep) {
  const int distance = output + sweep.pad_begin - tap * sweep.dilation;
  const int input = distance / sweep.stride;
  return input * sweep.stride == distance && IsInside(input, sweep) ? input : -1;
}

kernel void overlap_add(RANGE, OverlapAddArguments p, IN(products), IN(bias), OUT(output)) {
  int index = ITEM;
  if (index >= items) return;
  const int channel = Peel(&index, p.width);
  const int group = Peel(&index, p.groups);
  const int output_x = Peel(&index, p.x.output);
  const int output_y = Peel(&index, p.y.output);

  float sum = p.has_bias ? Load(READ(Stored, bias) + group * p.width.value + channel) : 0;
  for (int tap_y = 0; tap_y < p.y.taps.value; ++tap_y) {
    const int y = InputOf(output_y, tap_y, p.y);
    for (int tap_x = 0; y >= 0 && tap_x < p.x.taps.value; ++tap_x) {
      const int x = InputOf(output_x, tap_x, p.x);
      if (x < 0) continue;
      const int block = ((index * p.y.input + y) * p.x.input + x) * p.groups.value + group;
      const int tap = (block * p.y.taps.value + tap_y) * p.x.taps.value + tap_x;
      sum += Load(READ(Stored, products) + tap * p.width.value + channel);
    }
  }
  Store(sum, WRITE(Stored, output) + ITEM);
}
