// A convolution with one group for each channel. A work-item takes PIXELS pixels of a line, which
// share each weight. The weights are [tap, quad].
#include "epilogue.cl"

kernel void depthwise(RANGE, WindowArguments p, IN(input), IN(weights), IN(bias), IN(residual),
                      OUT(output)) {
  int index = ITEM;
  if (index >= items) return;
  const int channel = 4 * Peel(&index, p.quads);
  const int lanes = p.channels - channel;
  const int first_x = Peel(&index, p.x_tiles) * PIXELS;
  const int first_pixel = index * p.x.output.value + first_x;
  const int top = FirstInput(Peel(&index, p.y.output), p.y);
  const int left = FirstInput(first_x, p.x);

  float4 sums[PIXELS] = {0};
  for (int tap_y = 0; tap_y < p.y.taps.value; ++tap_y) {
    const int y = top + tap_y * p.y.dilation;
    if (!IsInside(y, p.y)) continue;
    const int line = (index * p.y.input + y) * p.x.input;
    for (int tap_x = 0; tap_x < p.x.taps.value; ++tap_x) {
      const int tap = tap_y * p.x.taps.value + tap_x;
      const float4 weight = LoadAligned4(READ(Stored, weights) + 4 * tap * p.quads.value + channel);
      UNROLL for (int i = 0; i < PIXELS; ++i) {
        const int x = left + i * p.x.stride + tap_x * p.x.dilation;
        if (!IsInside(x, p.x)) continue;
        sums[i] += weight * LoadUpTo(READ(Stored, input), (line + x) * p.channels + channel, lanes);
      }
    }
  }

  float4 results[PIXELS];  // As in FinishTile() of product.cl.
  UNROLL for (int i = 0; i < PIXELS; ++i) results[i] = sums[i];
  FOR_EPILOGUES for (int i = 0; i < PIXELS; ++i) {
    if (first_x + i >= p.x.output.value) continue;
    Finish(results[i], p.epilogue, READ(Stored, bias), channel, READ(Stored, residual),
           WRITE(Stored, output), (first_pixel + i) * p.channels + channel, lanes);
  }
}
