#include "run/lane.h"

#include <inttypes.h>
#include <string.h>

/* Keeps what different threads write off each other's cache lines. */
static void *alloc_apart(bl_arena *arena, size_t size) {
  return (char *)bl_arena_alloc(arena, 1, size + 2 * (size_t)BL_ALIGNMENT) + BL_ALIGNMENT;
}

static size_t count_counters(const bl_instance *instance) {
  return BL_FIRST_OWN_COUNTER + instance->n_counters;
}

bl_tally *bl_tallies_new(const bl_plan *plan) {
  bl_tally *tallies = alloc_apart(plan->arena, plan->n_instances * sizeof(bl_tally));
  for (size_t i = 0; i < plan->n_instances; i++) {
    tallies[i].counters =
        alloc_apart(plan->arena, count_counters(plan->instances[i]) * sizeof(int64_t));
  }
  return tallies;
}

void bl_tallies_add(const bl_plan *plan, bl_tally *sums, const bl_tally *parts) {
  for (size_t i = 0; i < plan->n_instances; i++) {
    for (size_t c = 0; c < count_counters(plan->instances[i]); c++) {
      sums[i].counters[c] += parts[i].counters[c];
    }
    sums[i].callbacks += parts[i].callbacks;
    sums[i].seconds += parts[i].seconds;
  }
}

bl_status bl_lane_init(bl_lane *lane, const bl_plan *plan, size_t number, bl_error *error) {
  *lane = (bl_lane){.plan = plan,
                    .states = BL_NEW(plan->arena, void *, plan->n_instances),
                    .tallies = bl_tallies_new(plan)};
  bl_side farthest = BL_HOST;
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    if (!instance->needed) continue;
    lane->states[i] = alloc_apart(plan->arena, instance->type->state_size);
    if (instance->side == BL_DEVICE) farthest = BL_DEVICE;
  }
  return bl_batch_init(&lane->batch, &plan->schema, &plan->devices.host_stream,
                       bl_devices_stream(&plan->devices, farthest, number), error);
}

bl_status bl_lane_release(bl_lane *lane, bl_error *error) {
  bl_status status = bl_batch_release(&lane->batch, error);
  for (size_t i = 0; i < lane->plan->n_instances; i++) {
    const bl_instance *instance = lane->plan->instances[i];
    if (lane->states[i] && instance->type->state_release) {
      instance->type->state_release(instance->self, lane->states[i]);
    }
  }
  return status;
}

static bl_status check_missing(bl_batch *batch, const bl_instance *instance, bl_error *error) {
  for (size_t i = 0; batch->any_valid && i < instance->n_required; i++) {
    bl_column column = instance->required[i];
    const bl_column_def *def = &batch->schema->columns[column];
    const uint8_t *valid = bl_batch_valid(batch, column);
    const uint8_t *missing = valid ? memchr(valid, 0, (size_t)bl_batch_rows(batch, column)) : NULL;
    if (!missing) continue;
    bl_batch_blame_row(batch, column, missing - valid);
    return BL_FAIL(error, BL_ERR_MODULE, "a value of %s is missing", def->name);
  }
  return BL_OK;
}

static bl_status add_validity(bl_batch *batch, const bl_instance *instance, bl_error *error) {
  for (size_t i = 0; i < instance->n_outputs; i++) {
    bl_column column = instance->outputs[i];
    if (bl_instance_makes(instance, batch->schema->columns[column].collection)) continue;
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
  if (kind == BL_STEP_RESUME) {
    if (n_events) BL_TRY(type->resume(instance->self, state, batch, error));
    return check_rows(batch, instance, error);
  }
  BL_TRY(check_missing(batch, instance, error));
  if (instance->owner != instance)
    return type->batch ? type->batch(instance->self, state, batch, error) : BL_OK;
  BL_TRY(add_validity(batch, instance, error));
  lane->tallies[instance->index].callbacks += type->event ? n_events : n_events > 0;
  if (type->event) BL_TRY(run_events(lane, instance, error));
  if (type->batch && n_events) BL_TRY(type->batch(instance->self, state, batch, error));
  return type->resume ? BL_OK : check_rows(batch, instance, error);
}

static bl_status run_module(bl_lane *lane, const bl_instance *instance, bl_step_kind kind,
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
  double start = bl_now();
  bl_status status = call_module(lane, instance, kind, error);
  tally->seconds += bl_now() - start;
  if (status == BL_OK) {
    if (kind != BL_STEP_RUN || !instance->type->resume) bl_batch_drop_scratch(batch);
    return BL_OK;
  }
  if (!error->message[0]) bl_error_set(error, "it failed, and gave no reason");
  return status >= BL_ERR_CONFIG && status <= BL_ERR_OUTPUT ? status : BL_ERR_MODULE;
}

static bl_status take_step(bl_lane *lane, const bl_step *step, bl_error *error) {
  bl_batch *batch = &lane->batch;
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
    return lane->waiting ? bl_batch_mark(batch, error) : bl_batch_await(batch, error);
  default: return run_module(lane, step->instance, step->kind, error);
  }
}

/* A device reports a failure late, so a wait is put down to the last module that ran there. */
static const char *culprit(const bl_lane *lane) {
  const bl_step *step = &lane->plan->steps[lane->step];
  if (step->instance && step->kind != BL_STEP_WAIT) return step->instance->name;
  while (step > lane->plan->steps &&
         (step->kind != BL_STEP_RUN || !step->instance || step->instance->side == BL_HOST)) {
    step--;
  }
  return step->instance ? step->instance->name : "the job";
}

static void add_context(const bl_lane *lane, const char *module, bl_error *error) {
  const bl_batch *batch = &lane->batch;
  int64_t first = lane->place.event;
  if (batch->blamed >= 0 || batch->n_events == 1) {
    bl_error_prefix(error, "%s: event %" PRId64 " of %s", module,
                    first + (batch->blamed > 0 ? batch->blamed : 0), lane->place.input->path);
  } else {
    bl_error_prefix(error, "%s: events %" PRId64 " to %" PRId64 " of %s", module, first,
                    first + batch->n_events - 1, lane->place.input->path);
  }
}

bl_status bl_lane_advance(bl_lane *lane, bl_error *error) {
  for (; lane->step < lane->plan->n_steps; lane->step++) {
    bl_status status = take_step(lane, &lane->plan->steps[lane->step], error);
    if (status != BL_OK) {
      add_context(lane, culprit(lane), error);
      lane->waiting = false;
      return status;
    }
    if (lane->waiting) break;
  }
  return BL_OK;
}

bl_status bl_lane_collect(bl_lane *lane, bl_error *error) {
  for (size_t i = 0; i < lane->plan->n_collectors; i++) {
    const bl_instance *instance = lane->plan->collectors[i];
    bl_status status = run_module(lane, instance, BL_STEP_COLLECT, error);
    if (status == BL_OK) continue;
    add_context(lane, instance->name, error);
    return status;
  }
  return BL_OK;
}
