// One axis of a Resize, or a Gather. The host has checked the positions.
#include "common.cl"

kernel void resample(RANGE, ResampleArguments p, IN(positions), IN(weights), IN(input),
                     OUT(output)) {
  int index = ITEM;
  if (index >= items) return;
  const int column = 4 * Peel(&index, p.quads);
  const int lanes = p.inner - column;
  const int at = index * p.inner + column;
  const int first_tap = Peel(&index, p.output) * p.taps;
  const global int* positions = READ(int, positions) + first_tap;

  float4 result = p.outside;
  if (positions[0] >= 0) {
    result = 0;
    for (int tap = 0; tap < p.taps; ++tap) {
      const int from = (index * p.input + positions[tap]) * p.inner + column;
      const float4 value = LoadUpTo(READ(Stored, input), from, lanes);
      result = p.taps == 1 ? value : result + value * READ(float, weights)[first_tap + tap];
    }
  }
  StoreUpTo(result, WRITE(Stored, output), at, lanes);
}
