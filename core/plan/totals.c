#include "plan/totals.h"

#include <math.h>

#include "beamlet/expression.h"
#include "plan/setup.h"

/* Neumaier's sum. */
static void add(bl_sum *to, double value) {
  double sum = to->sum + value;
  to->lost += fabs(to->sum) >= fabs(value) ? (to->sum - sum) + value : (value - sum) + to->sum;
  to->sum = sum;
}

static bl_status collect(void *self, bl_batch *batch, bl_error *error) {
  (void)error;
  bl_total *total = self;
  bl_sum all = total->all, share = total->share;
  const double *values = BL_VALUES(double, batch, total->column);
  for (int64_t row = 0, rows = bl_batch_rows(batch, total->column); row < rows; row++) {
    add(&all, values[row]);
    add(&share, values[row]);
  }
  total->all = all;
  total->share = share;
  return BL_OK;
}

static const bl_module TOTAL = {
    .name = "total", .size = sizeof(bl_total), .side_effect = true, .collect = collect};

static bl_status add_total(bl_setup *setup, const bl_node *entry, bl_error *error) {
  bl_setup part = bl_part_new(setup, &TOTAL);
  bl_total *total = part.instance->self;
  bl_source *source = &setup->plan->source;
  total->name = entry->key;
  BL_TRY(bl_setup_expression(&part, entry, BL_F64, false, &total->column, error));
  if (bl_setup_def(&part, total->column)->type.rank > 0) {
    return BL_FAIL(error, BL_ERR_CONFIG, "it is an array, and a total is one number");
  }
  bl_setup_keep(&part, &total->all, sizeof total->all);
  bl_setup_keep(&part, &total->share, sizeof total->share);
  bl_part_add(&part);
  *BL_PUSH(setup->plan->arena, source->totals, source->n_totals) = total;
  return BL_OK;
}

bl_status bl_plan_totals(bl_plan *plan, bl_error *error) {
  const bl_node *map = NULL;
  BL_TRY(bl_source_mapping(&plan->source, "totals", "{sumw: genWeight}", &map, error));
  for (size_t i = 0; map && i < map->n_items; i++) {
    const bl_node *entry = map->items[i];
    bl_setup setup =
        bl_setup_aside(plan, bl_arena_printf(plan->arena, "totals: %s", entry->key), entry);
    BL_TRY(bl_setup_conclude(&setup, add_total(&setup, entry, error), error));
  }
  return BL_OK;
}

json_t *bl_total_json(double sum) {
  return isfinite(sum) ? json_real(sum)
                       : json_string(isnan(sum) ? "nan"
                                     : sum < 0  ? "-inf"
                                                : "inf");
}

json_t *bl_totals_json(const bl_source *source, bool shares) {
  json_t *totals = json_object();
  for (size_t i = 0; i < source->n_totals; i++) {
    bl_sum sum = shares ? source->totals[i]->share : source->totals[i]->all;
    json_object_set_new(totals, source->totals[i]->name,
                        bl_total_json(isfinite(sum.sum) ? sum.sum + sum.lost : sum.sum));
  }
  return totals;
}
