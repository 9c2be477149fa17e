// MaxPool and AveragePool. A window that holds only padding gives -infinity or 0.
#include "common.cl"

// How many of the taps from `start` on lie before `position`.
static inline int TapsBefore(int position, int start, Sweep sweep) {
  const int distance = max(position - start, 0);
  const int step = sweep.dilation;
  const int taps = step == 1 ? distance : (distance + step - 1) / step;
  return min(taps, sweep.taps.value);
}

kernel void pool(RANGE, WindowArguments p, IN(input), OUT(output)) {
  int index = ITEM;
  if (index >= items) return;
  const int channel = 4 * Peel(&index, p.quads);
  const int lanes = p.channels - channel;
  const int at = index * p.channels + channel;
  const int left = FirstInput(Peel(&index, p.x.output), p.x);
  const int top = FirstInput(Peel(&index, p.y.output), p.y);
  const int2 first = (int2)(TapsBefore(0, left, p.x), TapsBefore(0, top, p.y));
  const int2 end = (int2)(TapsBefore(p.x.input, left, p.x), TapsBefore(p.y.input, top, p.y));

  float4 result = p.averages ? 0 : -INFINITY;
  for (int tap_y = first.y; tap_y < end.y; ++tap_y) {
    const int line = (index * p.y.input + top + tap_y * p.y.dilation) * p.x.input;
    for (int tap_x = first.x; tap_x < end.x; ++tap_x) {
      const int pixel = line + left + tap_x * p.x.dilation;
      const float4 value = LoadUpTo(READ(Stored, input), pixel * p.channels + channel, lanes);
      result = p.averages ? result + value : fmax(result, value);
    }
  }
  if (p.averages) {
    const int2 taps = p.counts_padding ? (int2)(TapsBefore(p.x.input + p.x.pad_end, left, p.x),
                                                TapsBefore(p.y.input + p.y.pad_end, top, p.y))
                                       : end - first;
    result /= (float)max(taps.x * taps.y, 1);
  }
  StoreUpTo(result, WRITE(Stored, output), at, lanes);
}
