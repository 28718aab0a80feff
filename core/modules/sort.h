/* Stable sorting of some rows of a column. */
#ifndef BEAMLET_MODULES_SORT_H
#define BEAMLET_MODULES_SORT_H

#include "beamlet/parts/shared.h"

/* Sorts each group of rows by its values, rising, with NaN and then missing values last. Group g is
 * rows[starts[g]] to rows[starts[g + 1]]. `room` is for twice the rows. */
void bl_sort_groups(const bl_tensor *values, const uint8_t *valid, const int64_t *starts,
                    int64_t n_groups, int64_t *rows, bl_keyed *room);

#endif
