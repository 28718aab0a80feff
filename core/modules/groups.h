/* Each parent's rows, for a part on a device. There a turn of a kernel takes one parent or one
 * slot, and must find its rows; the host goes the other way, from each row to its parent. */
#ifndef BEAMLET_MODULES_GROUPS_H
#define BEAMLET_MODULES_GROUPS_H

#include "data/batch.h"

/* Parent p has rows[begins[p]] to rows[ends[p]]. Rows stay within the places of their event, where
 * those without a parent come first. */
typedef struct bl_groups {
  const int64_t *rows;    /* NULL if each is in its own place */
  const int64_t *parents; /* by row: the map to them */
  const int64_t *begins, *ends;
} bl_groups;

/* `column` is any of the collection. `events` is its map to the events, or NULL to have it made. */
BL_MUST_USE bl_status bl_event_groups(bl_batch *batch, bl_column column, const int64_t *events,
                                      bl_groups *groups, bl_error *error);
/* By a map to parents, of which `parent` is any column. They are found once a batch. */
BL_MUST_USE bl_status bl_groups_by(bl_batch *batch, bl_column map, bl_column parent,
                                   bl_groups *groups, bl_error *error);
/* Sorts each group by a column, as bl_sort_groups does. The new `rows` are scratch. */
BL_MUST_USE bl_status bl_groups_sort(bl_batch *batch, bl_groups *groups, bl_column key,
                                     bl_error *error);

/* Replaces each number by the sum of those before it. */
BL_MUST_USE bl_status bl_scan(bl_batch *batch, int64_t *numbers, int64_t n, bl_error *error);
BL_MUST_USE bl_status bl_fill(bl_batch *batch, int64_t *numbers, int64_t n, int64_t value,
                              bl_error *error);

#endif
