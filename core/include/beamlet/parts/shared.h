/* What the kernels of the planner's parts have in common.
 *
 * Each other header here defines kernels for the file of its name in core/modules, and a GPU's
 * backend compiles them all. No turn of a kernel works with another, so they need no warp size and
 * run on the simulated device as they are. Modules have no use for them. */
#ifndef BEAMLET_PARTS_SHARED_H
#define BEAMLET_PARTS_SHARED_H

#include "beamlet/element.h"
#include "beamlet/kernel.h"

typedef struct bl_keyed {
  int64_t key;
  int64_t row;
} bl_keyed;

/* The last two give event-local row numbers. NaN is both least and greatest, as in NumPy. */
typedef enum bl_reduction {
  BL_COUNT_ROWS,
  BL_SUM_ROWS,
  BL_LEAST_ROW,
  BL_GREATEST_ROW
} bl_reduction;

/* to[i] = the low `size` bytes of `bits`. */
BL_INLINE void bl_store_bits(void *to, int64_t i, uint64_t bits, int size) {
  switch (size) {
  case 1: ((uint8_t *)to)[i] = (uint8_t)bits; break;
  case 2: ((uint16_t *)to)[i] = (uint16_t)bits; break;
  case 4: ((uint32_t *)to)[i] = (uint32_t)bits; break;
  default: ((uint64_t *)to)[i] = bits;
  }
}

BL_INLINE int64_t bl_lesser(int64_t a, int64_t b) {
  return a < b ? a : b;
}

#endif
