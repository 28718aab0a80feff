/* Brings each sink's columns to the events that it writes. */
#include <string.h>

#include "modules/cut.h"
#include "modules/rows.h"

/* A friend has every event, and says which of them the cuts have left. */
static bl_status make_friend(bl_setup *setup, bl_sink *sink, bl_error *error) {
  int passing = setup->instance->subset;
  for (size_t i = 0; i < sink->n_columns; i++) {
    if (strcmp(bl_setup_def(setup, sink->columns[i])->name, "passed") != 0) continue;
    return BL_FAIL(error, BL_ERR_CONFIG, "a friend has a `passed` of its own; drop the column");
  }
  setup->instance->subset = BL_ALL_EVENTS;
  sink->columns[sink->n_columns++] = bl_membership(setup, "passed", passing);
  return BL_OK;
}

static bl_status bring_columns(bl_setup *setup, bl_sink *sink, bl_error *error) {
  setup->instance->subset = setup->plan->subset;
  BL_TRY(bl_narrow(setup, sink->when, error));
  if (sink->friend) BL_TRY(make_friend(setup, sink, error));
  for (size_t i = 0; i < sink->n_columns; i++) sink->columns[i] = bl_fetch(setup, sink->columns[i]);
  return BL_OK;
}

bl_status bl_plan_add_sinks(bl_plan *plan, bl_error *error) {
  for (bl_sink *sink = plan->sinks; sink < plan->sinks + plan->n_sinks; sink++) {
    BL_TRY(bl_sink_select(sink, &plan->schema, error));
    bl_setup setup = bl_setup_aside(plan, sink->name, sink->node);
    BL_TRY(bl_setup_conclude(&setup, bring_columns(&setup, sink, error), error));
  }
  return BL_OK;
}
