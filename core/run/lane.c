#include "run/lane.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "plan/twins.h"
#include "run/steps.h"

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
    if (plan->instances[i]->owner != plan->instances[i]) continue; /* it counts for its owner */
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

static void release_states(bl_lane *lane, bl_side side) {
  for (size_t i = 0; i < lane->plan->n_instances; i++) {
    const bl_instance *instance = lane->plan->instances[i];
    if (instance->side != side || !lane->states[i] || !instance->type->state_release) continue;
    instance->type->state_release(bl_twin_self(lane->plan, instance, lane->gpu), lane->states[i]);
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
    step--;
    if (!runs_on_device(step) || step->instance->name == last) continue;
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
  bl_status status = bl_lane_take_steps(lane, error);
  /* One that is alone tries once more, without the caches that others have left. */
  if (can_start_over(lane, status, error) && lane->pass.alone && !lane->last_try) {
    lane->last_try = true;
    status = start_over(lane, error);
    if (status == BL_OK) status = bl_lane_take_steps(lane, error);
  }
  lane->parked_at = bl_now();
  return status == BL_OK && lane->waiting ? BL_OK : leave_gpu(lane, status, error);
}

bl_status bl_lane_advance(bl_lane *lane, bl_error *error) {
  bl_status status = lane->gpu ? advance_on_gpu(lane, error) : bl_lane_take_steps(lane, error);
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
    bl_status status = bl_lane_run_module(lane, instance, BL_STEP_COLLECT, error);
    if (status == BL_OK) continue;
    add_context(lane, instance->name, error);
    return status;
  }
  return BL_OK;
}
