/* Marks of missing values, on the side of the running part. */
#ifndef BEAMLET_MODULES_MARKS_H
#define BEAMLET_MODULES_MARKS_H

#include "plan/plan.h"

/* Makes a column missing also where another one is. */
BL_MUST_USE bl_status bl_inherit_missing(bl_batch *batch, bl_column column, bl_column from,
                                         bl_error *error);
/* Says that a value of the column is missing where none may be. */
BL_MUST_USE bl_status bl_refuse_missing(const bl_batch *batch, bl_column column, bl_error *error);
/* A part, in no plan's list, that stops the job if a value is missing in these inputs of a module,
 * whose marks are on its device. */
const bl_instance *bl_missing_check(bl_arena *arena, const bl_instance *module,
                                    const bl_column *columns, size_t n);

#endif
