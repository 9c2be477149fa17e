// Adds up the splits of a product, in a fixed order. A work-item takes one quad.
#include "product.cl"

kernel void product_finish(RANGE, ProductArguments p, IN(sums), IN(bias), IN(residual),
                           OUT(output)) {
  int index = ITEM;
  if (index >= items) return;
  float4 sum = 0;
  for (int split = 0; split < p.splits; ++split) sum += READ(float4, sums)[split * items + index];
  const int quad = Peel(&index, p.quads);
  const int row = Peel(&index, p.rows);
  FinishQuad(sum, index, row, quad, &p, READ(Stored, bias), READ(Stored, residual),
             WRITE(Stored, output));
}
