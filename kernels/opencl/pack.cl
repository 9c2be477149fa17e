// Packs a right operand that is not constant. A work-item takes one quad.
#include "common.cl"

kernel void pack(RANGE, PackArguments p, IN(input), OUT(output)) {
  if (ITEM >= items) return;
  int index = 4 * ITEM;
  const int column = Peel(&index, p.padded_columns);
  const int depth = Peel(&index, p.padded_depth);
  const int tap = Peel(&index, p.taps);
  float4 value = 0;
  if (depth < p.depth) {
    value = Gather(READ(Stored, input) + index * p.batch_stride + tap * p.tap_stride +
                       depth * p.depth_stride + column * p.column_stride,
                   p.column_stride, p.columns - column);
  }
  StoreAligned4(value, WRITE(Stored, output) + 4 * ITEM);
}
