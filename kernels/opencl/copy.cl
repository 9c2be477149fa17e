// Strided copies from a few tensors into one. Neighbouring work-items write neighbouring elements.
#include "common.cl"

#if HALF
typedef ushort Bits;
#else
typedef uint Bits;
#endif

kernel void copy(RANGE, int region_count, IN(regions), IN(loops), OUT(output), IN(source0),
                 IN(source1), IN(source2), IN(source3)) {
  if (ITEM >= items) return;
  const global Region* regions = READ(Region, regions);
  int number = 0;
  while (number < region_count - 1 && ITEM >= regions[number].end_item) ++number;
  const Region region = regions[number];
  int index = number == 0 ? ITEM : ITEM - regions[number - 1].end_item;

  int from = region.from;
  int to = region.to;
  ROLLED for (int axis = 0; axis < region.loops; ++axis) {
    const Loop loop = READ(Loop, loops)[region.first_loop + axis];
    const int turn = Peel(&index, loop.extent);
    from += turn * loop.from;
    to += turn * loop.to;
  }
  const global Bits* source = region.source == 0   ? READ(Bits, source0)
                              : region.source == 1 ? READ(Bits, source1)
                              : region.source == 2 ? READ(Bits, source2)
                                                   : READ(Bits, source3);
  if (region.moves_quads) {
    vstore4(vload4(0, source + from), 0, WRITE(Bits, output) + to);
  } else {
    WRITE(Bits, output)[to] = source[from];
  }
}
