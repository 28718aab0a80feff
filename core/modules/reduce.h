/* Parts that reduce the rows of each parent, which is an event or a row that a link points at. */
#ifndef BEAMLET_MODULES_REDUCE_H
#define BEAMLET_MODULES_REDUCE_H

#include "beamlet/parts/shared.h"
#include "plan/setup.h"

typedef struct bl_grouping {
  int collection; /* whose rows are grouped */
  int parents;    /* a collection, or BL_EVENTS */
  bl_column map;  /* to the parents; BL_NO_COLUMN for the events, until bl_group_map */
} bl_grouping;

static inline bl_grouping bl_group_by_event(int collection) {
  return (bl_grouping){collection, BL_EVENTS, BL_NO_COLUMN};
}

BL_MUST_USE bl_status bl_group_by_link(bl_setup *setup, bl_column link, bl_grouping *grouping,
                                       bl_error *error);
bl_column bl_group_map(bl_setup *setup, const bl_grouping *grouping);

/* The result is missing for a parent with a missing value. A sum takes no uint64 or float16. */
bl_column bl_reduce_rows(bl_setup *setup, const char *name, bl_reduction how, bl_column values,
                         const bl_grouping *grouping);

#endif
