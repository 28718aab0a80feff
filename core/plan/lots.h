/* Puts the blocks that cross the bus together in lots, so that a batch needs few copies. */
#ifndef BEAMLET_PLAN_LOTS_H
#define BEAMLET_PLAN_LOTS_H

#include "plan/plan.h"

/* Each is a number of steps that have gone before. */
typedef struct bl_timing {
  size_t *first_use;  /* by block */
  size_t *rows_known; /* by subset, and within that by collection */
} bl_timing;

/* From the plan's transfers, each of which has all the columns that cross at that point. */
void bl_plan_lots(bl_plan *plan, const bl_timing *timing);
/* Then splits those into single copies. */
void bl_plan_copies(bl_plan *plan);

#endif
