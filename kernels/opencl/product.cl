// What the kernels for convolutions and matrix products share. A work-item sums ROWS rows by QUADS
// quads of columns in registers. The left operand is read in place, through the window.
#include "epilogue.cl"

// With several splits, `output` is where the partial sums go.
#define PRODUCT_PARAMETERS \
  RANGE, ProductArguments p, IN(table), IN(left), IN(right), IN(bias), IN(residual), OUT(output)

typedef struct {
  int row;  // Both count tiles.
  int column;
  int batch;
  int split;
  int first_step;
  int end_step;
} Tile;

// Neighbours differ in their columns, so that they read and write neighbouring memory.
static inline Tile TileAt(int index, const ProductArguments* p) {
  Tile tile;
  tile.column = Peel(&index, p->column_tiles);
  tile.row = Peel(&index, p->row_tiles);
  tile.batch = Peel(&index, p->batches);
  tile.split = index;
  tile.first_step = index * p->steps_per_split;
  tile.end_step = min(tile.first_step + p->steps_per_split, p->steps);
  return tile;
}

// The first input of a row's window.
typedef struct {
  int image;
  int y;
  int x;
} Corner;

// Rows past the last repeat it, and are not stored.
static inline Corner CornerOf(int row, const ProductArguments* p) {
  int index = min(row, p->rows.value - 1);
  Corner corner;
  corner.x = FirstInput(Peel(&index, p->x.output), p->x);
  corner.y = FirstInput(Peel(&index, p->y.output), p->y);
  corner.image = index * p->image_stride;
  return corner;
}

// -1 on the padding.
static inline int PixelOffset(Corner corner, int tap, const ProductArguments* p) {
  const int x = corner.x + Peel(&tap, p->x.taps) * p->x.dilation;
  const int y = corner.y + tap * p->y.dilation;
  if (!IsInside(y, p->y) || !IsInside(x, p->x)) return -1;
  return corner.image + (y * p->x.input + x) * p->pixel_stride;
}

static inline float4 GatherLeft(const global Stored* left, int pixel, int quad,
                                const ProductArguments* p) {
  return Gather(left + pixel + 4 * quad * p->depth_stride, p->depth_stride, p->depth - 4 * quad);
}

static inline void FinishQuad(float4 sum, int batch, int row, int quad, const ProductArguments* p,
                              const global Stored* bias, const global Stored* residual,
                              global Stored* output) {
  Finish(sum, p->epilogue, bias, batch * p->bias_batch_stride + 4 * quad, residual, output,
         batch * p->output_batch_stride + row * p->output_row_stride + 4 * quad,
         p->columns - 4 * quad);
}

#ifdef ROWS
// sums[r][q] is for row `row + r * stride` and quad `quad + q * stride`.
static inline void FinishTile(float4 sums[ROWS][QUADS], Tile tile, int row, int quad, int stride,
                              const ProductArguments* p, const global Stored* bias,
                              const global Stored* residual, global Stored* output) {
  // A loop that stays rolled needs its array in memory, and `sums` must stay in registers.
  float4 results[ROWS * QUADS];
  UNROLL for (int i = 0; i < ROWS * QUADS; ++i) results[i] = sums[i / QUADS][i % QUADS];
  FOR_EPILOGUES for (int i = 0; i < ROWS * QUADS; ++i) {
    const int r = row + i / QUADS * stride;
    const int q = quad + i % QUADS * stride;
    if (r >= p->rows.value || q >= p->quads.value) continue;
    if (p->splits == 1) {
      FinishQuad(results[i], tile.batch, r, q, p, bias, residual, output);
    } else {
      const int matrix = tile.split * p->batches.value + tile.batch;
      ((global float4*)output)[(matrix * p->rows.value + r) * p->quads.value + q] = results[i];
    }
  }
}
#endif
