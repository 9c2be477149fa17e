// A product for GPUs with fast local memory. A square group of SIDE by SIDE work-items shares the
// operands of one tile, four steps at a time, and fetches the next four while it multiplies.
#include "product.cl"

#define GROUP (SIDE * SIDE)
#define STEPS 4
#define TILE_ROWS (SIDE * ROWS)
#define TILE_QUADS (SIDE * QUADS)
// The quads that one work-item fetches in each round.
#define LEFT_SHARE (STEPS * TILE_ROWS / GROUP)
#define RIGHT_SHARE (4 * STEPS * TILE_QUADS / GROUP)

typedef struct {
  float4 lefts[LEFT_SHARE];
  float4 rights[RIGHT_SHARE];
} Share;

// Steps past the tile's last are zeros.
static inline Share Fetch(int first_step, Tile tile, const Corner corners[LEFT_SHARE],
                          const global Stored* left, const global Stored* right,
                          const ProductArguments* p) {
  const int member = get_local_id(0);
  const int step = first_step + member % STEPS;
  int tap = step;
  const int quad = Peel(&tap, p->steps_per_tap);
  Share share;
  UNROLL for (int i = 0; i < LEFT_SHARE; ++i) {
    const int pixel = step < tile.end_step ? PixelOffset(corners[i], tap, p) : -1;
    share.lefts[i] = pixel < 0    ? (float4)(0)
                     : p->aligned ? LoadAligned4(left + pixel + 4 * quad)
                                  : GatherLeft(left, pixel, quad, p);
  }
  const int column = min(tile.column * TILE_QUADS + member % TILE_QUADS, p->quads.value - 1);
  UNROLL for (int i = 0; i < RIGHT_SHARE; ++i) {
    const int row = 4 * first_step + (member + i * GROUP) / TILE_QUADS;
    share.rights[i] = row < 4 * tile.end_step
                          ? LoadAligned4(right + 4 * (row * p->quads.value + column))
                          : (float4)(0);
  }
  return share;
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void product_tiled(PRODUCT_PARAMETERS) {
  // The two spare quads put the steps of one row into different banks.
  local float4 lefts[STEPS][TILE_ROWS + 2];
  local float4 rights[4 * STEPS * TILE_QUADS];

  const int member = get_local_id(0);
  const int x = member % SIDE;
  const int y = member / SIDE;
  const Tile tile = TileAt(first_item / GROUP + (int)get_group_id(0), &p);
  const global Term* terms = READ(Term, table);
  const global Stored* left = READ(Stored, left) + OffsetOf(tile.batch, terms, p.left_terms);
  const global Stored* right =
      READ(Stored, right) + OffsetOf(tile.batch, terms + p.left_terms, p.right_terms);
  Corner corners[LEFT_SHARE];
  UNROLL for (int i = 0; i < LEFT_SHARE; ++i) {
    corners[i] = CornerOf(tile.row * TILE_ROWS + (member + i * GROUP) / STEPS, &p);
  }

  float4 sums[ROWS][QUADS] = {{0}};
  Share share = Fetch(tile.first_step, tile, corners, left, right, &p);
  for (int step = tile.first_step; step < tile.end_step; step += STEPS) {
    UNROLL for (int i = 0; i < LEFT_SHARE; ++i) {
      lefts[member % STEPS][(member + i * GROUP) / STEPS] = share.lefts[i];
    }
    UNROLL for (int i = 0; i < RIGHT_SHARE; ++i) rights[member + i * GROUP] = share.rights[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    share = Fetch(step + STEPS, tile, corners, left, right, &p);

    for (int s = 0; s < STEPS; ++s) {
      float4 rows[4][QUADS];
      UNROLL for (int i = 0; i < 4 * QUADS; ++i) {
        rows[i / QUADS][i % QUADS] = rights[4 * s * TILE_QUADS + i * SIDE + x];
      }
      UNROLL for (int r = 0; r < ROWS; ++r) {
        const float4 value = lefts[s][y + r * SIDE];
        UNROLL for (int q = 0; q < QUADS; ++q) {
          sums[r][q] += value.x * rows[0][q];
          sums[r][q] += value.y * rows[1][q];
          sums[r][q] += value.z * rows[2][q];
          sums[r][q] += value.w * rows[3][q];
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  FinishTile(sums, tile, tile.row * TILE_ROWS + y, tile.column * TILE_QUADS + x, SIDE, &p,
             READ(Stored, bias), READ(Stored, residual), WRITE(Stored, output));
}
