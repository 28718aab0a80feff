#include "run/lane.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "plan/twins.h"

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

void bl_tallies_move(const bl_plan *plan, bl_tally *sums, bl_tally *parts) {
  for (size_t i = 0; i < plan->n_instances; i++) {
    for (size_t c = 0; c < count_counters(plan->instances[i]); c++) {
      sums[i].counters[c] += parts[i].counters[c];
      parts[i].counters[c] = 0;
    }
    sums[i].callbacks += parts[i].callbacks;
    sums[i].seconds += parts[i].seconds;
    sums[i].device_seconds += parts[i].device_seconds;
    parts[i] = (bl_tally){.counters = parts[i].counters};
  }
}

/* Time that was spent stays counted. */
static void copy_counts(const bl_plan *plan, bl_tally *to, const bl_tally *from) {
  for (size_t i = 0; i < plan->n_instances; i++) {
    memcpy(to[i].counters, from[i].counters, count_counters(plan->instances[i]) * sizeof(int64_t));
    to[i].callbacks = from[i].callbacks;
  }
}

static void *self_of(const bl_lane *lane, const bl_instance *instance) {
  return lane->gpu ? bl_twin_self(lane->plan, instance, lane->gpu) : instance->self;
}

static void release_states(bl_lane *lane, bl_side side) {
  for (size_t i = 0; i < lane->plan->n_instances; i++) {
    const bl_instance *instance = lane->plan->instances[i];
    if (instance->side != side || !lane->states[i] || !instance->type->state_release) continue;
    instance->type->state_release(self_of(lane, instance), lane->states[i]);
    memset(lane->states[i], 0, instance->type->state_size);
  }
}

static void lighten(void *lane) {
  release_states(lane, BL_DEVICE);
}

bl_status bl_lane_init(bl_lane *lane, const bl_plan *plan, size_t number, bl_error *error) {
  *lane = (bl_lane){.plan = plan,
                    .states = BL_NEW(plan->arena, void *, plan->n_instances),
                    .tallies = bl_tallies_new(plan)};
  for (size_t i = 0; i < plan->n_instances; i++) {
    const bl_instance *instance = plan->instances[i];
    if (instance->needed) lane->states[i] = alloc_apart(plan->arena, instance->type->state_size);
  }
  const bl_devices *devices = &plan->devices;
  const bl_stream *host = &devices->host_stream;
  if (devices->n_used == 0) return bl_batch_init(&lane->batch, &plan->schema, host, host, error);
  bl_gpu *gpu = lane->gpu = devices->used[number % devices->n_used];
  int stream = (int)(number / devices->n_used % gpu->n_streams);
  lane->before = bl_tallies_new(plan);
  lane->pass = (bl_pass){.lighten = lighten, .lane = lane};
  bl_gate_join(gpu, &lane->pass, plan->arena);
  BL_TRY(bl_batch_init(&lane->batch, &plan->schema, host, &gpu->streams[stream], error));
  lane->batch.pools[BL_ON_DEVICE].stock = &gpu->stock;
  lane->batch.pools[BL_ON_DEVICE].stream = &gpu->streams[stream];
  return bl_timing_init(&lane->timing, plan, gpu, stream, error);
}

bl_status bl_lane_release(bl_lane *lane, bl_error *error) {
  bl_error later;
  bl_status status = bl_batch_release(&lane->batch, error);
  bl_status timed = bl_timing_release(&lane->timing, status == BL_OK ? error : &later);
  release_states(lane, BL_HOST);
  release_states(lane, BL_DEVICE);
  return status == BL_OK ? timed : status;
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
  const void *self = self_of(lane, instance);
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
  double end = bl_now();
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
  default: return run_module(lane, step->instance, step->kind, error);
  }
}

static bool runs_on_device(const bl_step *step) {
  return (step->kind == BL_STEP_RUN || step->kind == BL_STEP_RESUME) &&
         step->instance->side == BL_DEVICE;
}

/* A device reports a failure late, so a wait is put down to all that ran there since the last. */
static void name_culprits(const bl_lane *lane, bl_error *names) {
  const bl_step *steps = lane->plan->steps;
  const bl_step *step = &steps[lane->step];
  const char *last = NULL;
  if (lane->step < lane->plan->n_steps && step->instance && step->kind != BL_STEP_WAIT) {
    bl_error_set(names, "%s", step->instance->name);
    return;
  }
  bl_error_set(names, "the job");
  while (step > steps && (!last || step > &steps[lane->waited])) {
    if (!runs_on_device(--step) || step->instance->name == last) continue;
    bl_error_set(names, "%s%s%s", step->instance->name, last ? " or " : "",
                 last ? names->message : "");
    last = step->instance->name;
  }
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

static bl_status take_steps(bl_lane *lane, bl_error *error) {
  for (; lane->step < lane->plan->n_steps; lane->step++) {
    BL_TRY(take_step(lane, &lane->plan->steps[lane->step], error));
    if (lane->waiting) break;
  }
  return BL_OK;
}

static bl_status count_time(bl_lane *lane, double copy_seconds[2], bl_error *error) {
  size_t n_spans = 0;
  BL_TRY(bl_timing_read(&lane->timing, &n_spans, error));
  for (const bl_span *span = lane->timing.spans; n_spans-- > 0; span++) {
    *(span->module ? &lane->tallies[span->module->index].device_seconds
                   : &copy_seconds[span->to]) += span->seconds;
    if (!lane->plan->trace) continue;
    bl_trace_add(lane->plan->trace,
                 &(bl_slice){bl_span_name(span), span->module ? "device" : "transfer", span->start,
                             span->start + span->seconds, &lane->place, lane->batch.n_events,
                             lane->gpu->device, lane->timing.stream});
  }
  return BL_OK;
}

/* Takes the batch back to its first step, and frees all that the GPU can do without. */
static bl_status start_over(bl_lane *lane, bl_error *error) {
  bl_batch *batch = &lane->batch;
  bl_timing_abandon(&lane->timing);
  batch->pools[BL_ON_DEVICE].ran_short = true;
  BL_TRY(bl_batch_mark(batch, error));
  BL_TRY(bl_batch_await(batch, error));
  bl_batch_rewind(batch);
  bl_gate_lighten(lane->gpu->gate, &lane->pass);
  BL_TRY(bl_pool_drop_caches(&batch->pools[BL_ON_DEVICE], error));
  copy_counts(lane->plan, lane->tallies, lane->before);
  lane->step = lane->waited = 0;
  lane->waiting = false;
  return BL_OK;
}

static bool can_start_over(const bl_lane *lane, bl_status status, const bl_error *error) {
  return bl_is_shortage(status, error) && lane->repeatable;
}

/* A batch that runs out of memory among others queues again. */
static bl_status leave_gpu(bl_lane *lane, bl_status status, bl_error *error) {
  bl_pool *pool = &lane->batch.pools[BL_ON_DEVICE];
  double copy_seconds[2] = {0};
  if (status == BL_OK) status = count_time(lane, copy_seconds, error);
  bool again = can_start_over(lane, status, error) && !lane->pass.alone;
  if (again) status = start_over(lane, error);
  lane->waiting = again && status == BL_OK;
  if (status == BL_OK) {
    bl_batch_leave_device(&lane->batch);
    bl_pool_return(pool);
  } else {
    bl_timing_abandon(&lane->timing);
  }
  bl_outcome outcome = status != BL_OK ? BL_FAILED : again ? BL_TO_REPEAT : BL_THROUGH;
  bl_gate_leave(lane->gpu->gate, &lane->pass, outcome, pool->ran_short, copy_seconds);
  pool->ran_short = false;
  return status;
}

static bl_status advance_on_gpu(bl_lane *lane, bl_error *error) {
  if (!lane->pass.admitted) {
    lane->waiting = !bl_gate_enter(lane->gpu->gate, &lane->pass);
    if (lane->waiting) return BL_OK;
    bl_batch_hold_input(&lane->batch);
    copy_counts(lane->plan, lane->before, lane->tallies);
    lane->repeatable = true;
    lane->last_try = false;
    lane->waited = 0;
  }
  bl_status status = take_steps(lane, error);
  /* One that is alone tries once more, without the caches that others have left. */
  if (can_start_over(lane, status, error) && lane->pass.alone && !lane->last_try) {
    lane->last_try = true;
    status = start_over(lane, error);
    if (status == BL_OK) status = take_steps(lane, error);
  }
  lane->parked_at = bl_now();
  return status == BL_OK && lane->waiting ? BL_OK : leave_gpu(lane, status, error);
}

bl_status bl_lane_advance(bl_lane *lane, bl_error *error) {
  bl_status status = lane->gpu ? advance_on_gpu(lane, error) : take_steps(lane, error);
  if (status == BL_OK) return BL_OK;
  bl_error names;
  name_culprits(lane, &names);
  add_context(lane, names.message, error);
  return status;
}

/* The batch that has waited longest for the device is the likeliest to be done. */
double bl_lane_turn(const bl_lane *lane) {
  if (lane->pass.admitted) return lane->parked_at;
  return bl_gate_has_room(lane->gpu->gate) ? 0 : INFINITY;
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
