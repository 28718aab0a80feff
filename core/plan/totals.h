/* The source's `totals`: sums over all events that are read. */
#ifndef BEAMLET_PLAN_TOTALS_H
#define BEAMLET_PLAN_TOTALS_H

#include "plan/plan.h"

/* Before any module. */
BL_MUST_USE bl_status bl_plan_totals(bl_plan *plan, bl_error *error);
/* NaN and the infinities are strings. */
json_t *bl_total_json(double sum);
/* A new object with each total, or with its share. */
json_t *bl_totals_json(const bl_source *source, bool shares);

#endif
