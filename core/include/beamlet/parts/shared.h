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

BL_INLINE int64_t bl_lesser(int64_t a, int64_t b) {
  return a < b ? a : b;
}

#endif
