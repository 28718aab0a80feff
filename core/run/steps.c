#include "run/steps.h"

#include <string.h>

#include "modules/marks.h"
#include "plan/twins.h"

static bl_status check_missing(bl_batch *batch, const bl_instance *instance, bl_error *error) {
  for (size_t i = 0; batch->any_valid && i < instance->n_required; i++) {
    bl_column column = instance->required[i];
    const uint8_t *valid = bl_batch_valid(batch, column);
    const uint8_t *missing = valid ? memchr(valid, 0, (size_t)bl_batch_rows(batch, column)) : NULL;
    if (!missing) continue;
    bl_batch_blame_row(batch, column, missing - valid);
    return bl_refuse_missing(batch, column, error);
  }
  return BL_OK;
}

static bl_status add_validity(bl_batch *batch, const bl_instance *instance, bl_error *error) {
  for (size_t i = 0; i < instance->n_outputs; i++) {
    bl_column column = instance->outputs[i];
    const bl_column_def *def = &batch->schema->columns[column];
    if (!def->nullable || bl_instance_makes(instance, def->collection)) continue;
    BL_TRY(bl_batch_start_valid(batch, column, error));
  }
  return BL_OK;
}

/* Checks that a module has set the rows of its collections, or sets none if it did not run. */
static bl_status check_rows(bl_batch *batch, const bl_instance *instance, bl_error *error) {
  for (size_t i = 0; instance->n_made && i < instance->n_outputs; i++) {
    const bl_column_def *def = &batch->schema->columns[instance->outputs[i]];
    if (batch->blocks[def->block].buffer[batch->side]) continue;
    if (bl_batch_events(batch) > 0) {
      return BL_FAIL(error, BL_ERR_MODULE, "it has not set the rows of %s", def->name);
    }
    BL_TRY(bl_batch_set_rows(batch, instance->outputs[i], &(int64_t){0}, error));
  }
  return BL_OK;
}

static bl_status run_events(bl_lane *lane, const bl_instance *instance, bl_error *error) {
  bl_batch *batch = &lane->batch;
  int64_t n_events = bl_batch_events(batch);
  /* A row that the module skips must not show what the memory held before. */
  for (size_t i = 0; i < instance->n_outputs; i++) {
    int block = batch->schema->columns[instance->outputs[i]].block;
    memset(bl_batch_data(batch, instance->outputs[i], BL_HOST), 0, batch->blocks[block].pitch);
  }
  for (bl_event event = {batch, 0}; event.index < n_events; event.index++) {
    bl_status status =
        instance->type->event(instance->self, lane->states[instance->index], &event, error);
    if (status == BL_OK) continue;
    bl_batch_blame(batch, event.index);
    return status;
  }
  return BL_OK;
}

static bl_status call_module(bl_lane *lane, const bl_instance *instance, bl_step_kind kind,
                             bl_error *error) {
  const bl_module *type = instance->type;
  bl_batch *batch = &lane->batch;
  void *state = lane->states[instance->index];
  int64_t n_events = bl_batch_events(batch);
  if (kind == BL_STEP_COLLECT)
    return n_events ? type->collect(instance->self, batch, error) : BL_OK;
  const void *self = bl_twin_self(lane->plan, instance, lane->gpu);
  if (kind == BL_STEP_RESUME) {
    if (n_events) BL_TRY(type->resume(self, state, batch, error));
    return check_rows(batch, instance, error);
  }
  BL_TRY(check_missing(batch, instance, error));
  if (instance->owner != instance)
    return type->batch ? type->batch(self, state, batch, error) : BL_OK;
  BL_TRY(add_validity(batch, instance, error));
  lane->tallies[instance->index].callbacks += type->event ? n_events : n_events > 0;
  /* One that collects has its effect there. */
  if (type->side_effect && (type->event || type->batch) && !type->collect) lane->repeatable = false;
  if (type->event) BL_TRY(run_events(lane, instance, error));
  if (type->batch && n_events) BL_TRY(type->batch(self, state, batch, error));
  return type->resume ? BL_OK : check_rows(batch, instance, error);
}

static void trace_module(const bl_lane *lane, const bl_instance *instance, double start,
                         double end) {
  const bl_module *type = instance->type;
  if (!type->event && !type->batch && !type->collect) return;
  bl_trace_add(lane->plan->trace, &(bl_slice){instance->name, type->name, start, end, &lane->place,
                                              .n_events = lane->batch.n_events});
}

bl_status bl_lane_run_module(bl_lane *lane, const bl_instance *instance, bl_step_kind kind,
                             bl_error *error) {
  bl_batch *batch = &lane->batch;
  bl_tally *tally = &lane->tallies[instance->owner->index];
  batch->side = kind == BL_STEP_COLLECT ? BL_HOST : instance->side;
  batch->subset = instance->subset;
  batch->outputs = instance->outputs;
  batch->n_outputs = instance->n_outputs;
  batch->counters = tally->counters;
  batch->blamed = -1;
  error->message[0] = '\0';
  bool marked = lane->gpu && batch->side == BL_HOST; /* a span has a range of its own */
  if (marked) bl_timing_range(&lane->timing, instance->name);
  /* Without a GPU nothing but a pool comes between two steps, so one reading serves both. */
  double start = lane->clock && !lane->gpu && kind != BL_STEP_COLLECT ? lane->clock : bl_now();
  bl_status status = call_module(lane, instance, kind, error);
  double end = lane->clock = bl_now();
  if (marked) bl_timing_range(&lane->timing, NULL);
  tally->seconds += end - start;
  if (lane->plan->trace) trace_module(lane, instance, start, end);
  if (status == BL_OK) {
    if (kind != BL_STEP_RUN || !instance->type->resume) bl_batch_drop_scratch(batch);
    return BL_OK;
  }
  if (!error->message[0]) bl_error_set(error, "it failed, and gave no reason");
  return status >= BL_ERR_CONFIG && status <= BL_ERR_OUTPUT ? status : BL_ERR_MODULE;
}

static bl_status take_step(bl_lane *lane, const bl_step *step, bl_error *error) {
  bl_batch *batch = &lane->batch;
  if (lane->gpu) BL_TRY(bl_timing_step(&lane->timing, step, error));
  switch (step->kind) {
  case BL_STEP_ACQUIRE: return bl_batch_acquire(batch, step->block, step->side, error);
  case BL_STEP_DROP: bl_batch_drop(batch, step->block, step->side); return BL_OK;
  case BL_STEP_TRANSFER:
    return bl_batch_transfer(batch, step->columns, step->n_columns, step->side, error);
  case BL_STEP_MARKS:
    return bl_batch_transfer_marks(batch, step->columns, step->n_columns, step->side, error);
  case BL_STEP_WAIT:
    if (step->optional && !batch->expecting) return BL_OK;
    lane->waiting = !lane->waiting;
    if (lane->waiting) return bl_batch_mark(batch, error);
    BL_TRY(bl_batch_await(batch, error));
    lane->waited = lane->step;
    return BL_OK;
  default: return bl_lane_run_module(lane, step->instance, step->kind, error);
  }
}

bl_status bl_lane_take_steps(bl_lane *lane, bl_error *error) {
  lane->clock = 0;
  for (; lane->step < lane->plan->n_steps; lane->step++) {
    BL_TRY(take_step(lane, &lane->plan->steps[lane->step], error));
    if (lane->waiting) break;
  }
  return BL_OK;
}
