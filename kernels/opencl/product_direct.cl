// A product that relies on the caches, for GPUs whose local memory is no faster (Mali) and for
// narrow matrices. Work-items are independent, so any group size will do.
#include "product.cl"

#if HALF_ARITHMETIC
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half4 Real4;
#define LoadReal4(from) (*(const global half4*)(from))
#define ToReal4(value) convert_half4(value)
// Sums of 32 products lose about as much as storing them does. Longer ones are taken in float.
#define MOST_STEPS_AT_ONCE 8
#else
typedef float4 Real4;
#define LoadReal4 LoadAligned4
#define ToReal4(value) (value)
#define MOST_STEPS_AT_ONCE INT_MAX
#endif

// `right` points to the step's four rows.
static inline void AddStep(Real4 sums[ROWS][QUADS], const Real4 lefts[ROWS],
                           const global Stored* right, const int columns[QUADS], int row_length) {
  UNROLL for (int q = 0; q < QUADS; ++q) {
    const Real4 first = LoadReal4(right + columns[q]);
    const Real4 second = LoadReal4(right + columns[q] + row_length);
    const Real4 third = LoadReal4(right + columns[q] + 2 * row_length);
    const Real4 fourth = LoadReal4(right + columns[q] + 3 * row_length);
    UNROLL for (int r = 0; r < ROWS; ++r) {
      sums[r][q] += lefts[r].x * first;
      sums[r][q] += lefts[r].y * second;
      sums[r][q] += lefts[r].z * third;
      sums[r][q] += lefts[r].w * fourth;
    }
  }
}

kernel void product_direct(PRODUCT_PARAMETERS) {
  if (ITEM >= items) return;
  const Tile tile = TileAt(ITEM, &p);
  const global Term* terms = READ(Term, table);
  const global Stored* left = READ(Stored, left) + OffsetOf(tile.batch, terms, p.left_terms);
  const int row_length = 4 * p.quads.value;
  const global Stored* right = READ(Stored, right) + tile.first_step * 4 * row_length +
                               OffsetOf(tile.batch, terms + p.left_terms, p.right_terms);

  Corner corners[ROWS];
  UNROLL for (int r = 0; r < ROWS; ++r) corners[r] = CornerOf(tile.row * ROWS + r, &p);
  int columns[QUADS];
  UNROLL for (int q = 0; q < QUADS; ++q) {
    columns[q] = 4 * min(tile.column * QUADS + q, p.quads.value - 1);
  }

  float4 sums[ROWS][QUADS] = {{0}};
  for (int step = tile.first_step; step < tile.end_step;) {
    int tap = step;
    const int first = Peel(&tap, p.steps_per_tap);
    const int count =
        min(min(tile.end_step - step, p.steps_per_tap.value - first), MOST_STEPS_AT_ONCE);
    step += count;
    int pixels[ROWS];
    UNROLL for (int r = 0; r < ROWS; ++r) pixels[r] = PixelOffset(corners[r], tap, &p);

#if HALF_ARITHMETIC
    Real4 running[ROWS][QUADS] = {{0}};
#else
#define running sums
#endif
    // The padding reads pixel 0 and drops it, which is cheaper than a branch.
    Real4 lefts[ROWS];
    if (p.aligned) {
      for (int quad = first; quad < first + count; ++quad, right += 4 * row_length) {
        UNROLL for (int r = 0; r < ROWS; ++r) {
          const Real4 value = LoadReal4(left + max(pixels[r], 0) + 4 * quad);
          lefts[r] = pixels[r] >= 0 ? value : (Real4)(0);
        }
        AddStep(running, lefts, right, columns, row_length);
      }
    } else {
      for (int quad = first; quad < first + count; ++quad, right += 4 * row_length) {
        UNROLL for (int r = 0; r < ROWS; ++r) {
          const Real4 value = ToReal4(GatherLeft(left, max(pixels[r], 0), quad, &p));
          lefts[r] = pixels[r] >= 0 ? value : (Real4)(0);
        }
        AddStep(running, lefts, right, columns, row_length);
      }
    }
#if HALF_ARITHMETIC
    UNROLL for (int i = 0; i < ROWS * QUADS; ++i) {
      sums[i / QUADS][i % QUADS] += convert_float4(running[i / QUADS][i % QUADS]);
    }
#endif
  }
  FinishTile(sums, tile, tile.row * ROWS, tile.column * QUADS, 1, &p, READ(Stored, bias),
             READ(Stored, residual), WRITE(Stored, output));
}
