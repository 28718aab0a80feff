/* All threads are alike. One at a time reads and one at a time writes, in input order; between the
 * two, any number take batches through the modules. Batch number n uses lane n modulo the lanes,
 * which bounds the memory. */
#include "run/loop.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "run/workers.h"

static const double PROGRESS_SECONDS = 0.1;
/* A batch that takes this long may hold up a stop. */
static const double SLOW_SECONDS = 1;
enum { KEEPER_MICROSECONDS = 20000 };

typedef enum phase { RUNNING, PARKED, DONE } phase;

typedef struct slot {
  _Alignas(BL_ALIGNMENT) bl_lane lane;
  phase phase;
  double begun;
} slot;

typedef struct loop {
  bl_workers workers; /* its lock guards all that changes here, but for a running lane */
  bl_plan *plan;
  bl_outputs outputs;
  bl_run *run;
  slot *slots;
  int64_t n_slots;
  int64_t n_read, n_written;     /* batches */
  int64_t events_read, n_events; /* the second is of the whole job */
  int n_parked;
  bool reading, writing, stopping, finished;
  double start; /* as if the runs that this one resumes had led up to it */
  double last_progress, last_checkpoint;
  pthread_t keeper;
  bool has_keeper;

  bl_status status;
  int64_t failed_batch;
  bl_error *error;
} loop;

static void lock(loop *l) {
  pthread_mutex_lock(&l->workers.lock);
}

static void unlock(loop *l) {
  pthread_mutex_unlock(&l->workers.lock);
}

/* Batches in flight go on, so the failure that is reported is the first in input order. */
static void note(loop *l, int64_t batch, bl_status status, const bl_error *error) {
  if (status == BL_OK || (l->status != BL_OK && batch >= l->failed_batch)) return;
  l->status = status;
  l->failed_batch = batch;
  *l->error = *error;
}

static slot *slot_of(const loop *l, int64_t batch) {
  return &l->slots[batch % l->n_slots];
}

static bool more_to_read(const loop *l) {
  return l->status == BL_OK && !l->stopping && l->events_read < l->n_events;
}

static bool should_stop(const loop *l, double now) {
  return atomic_load(&l->run->stop) || (l->n_read > 0 && now >= l->run->deadline);
}

static void advance(loop *l, int64_t batch) {
  slot *s = slot_of(l, batch);
  bl_error error;
  s->phase = RUNNING;
  unlock(l);
  bl_status status = bl_lane_advance(&s->lane, &error);
  lock(l);
  note(l, batch, status, &error);
  s->phase = s->lane.waiting ? PARKED : DONE;
  l->n_parked += s->lane.waiting;
  if (s->lane.waiting) bl_workers_wake(&l->workers);
}

static bool try_read(loop *l) {
  if (l->reading || !more_to_read(l) || l->n_read - l->n_written == l->n_slots) return false;
  int64_t batch = l->n_read;
  l->stopping = should_stop(l, slot_of(l, batch)->begun = bl_now());
  if (l->stopping) return true;
  bl_lane *lane = &slot_of(l, batch)->lane;
  bl_error error;
  l->reading = true;
  unlock(l);
  lane->step = 0;
  double began = bl_trace_now(l->plan->trace);
  bl_status status =
      bl_source_read(&l->plan->source, &lane->batch, &l->workers, &lane->place, &error);
  bl_trace_thread(l->plan->trace, "read", began);
  lock(l);
  l->reading = false;
  note(l, batch, status, &error);
  bl_workers_wake(&l->workers);
  l->n_events = l->plan->source.n_events;
  if (status != BL_OK || !lane->place.input) return true;
  l->n_read++;
  l->events_read += lane->batch.n_events;
  advance(l, batch);
  return true;
}

/* A thread with nothing else to do sleeps on the parked batch whose turn it is. */
static bool try_resume(loop *l) {
  if (l->n_parked == 0) return false;
  int64_t batch = -1;
  double least = INFINITY;
  for (int64_t b = l->n_written; b < l->n_read; b++) {
    double turn = slot_of(l, b)->phase == PARKED ? bl_lane_turn(&slot_of(l, b)->lane) : INFINITY;
    if (turn >= least) continue;
    least = turn;
    batch = b;
  }
  if (batch < 0) return false;
  l->n_parked--;
  advance(l, batch);
  return true;
}

static bl_status write_batch(loop *l, bl_lane *lane, int64_t n_events, bl_error *error) {
  bl_run *run = l->run;
  BL_TRY(bl_outputs_write(&l->outputs, lane, error));
  double now = bl_now();
  run->totals.loop_seconds = now - l->start;
  if (now - l->last_progress >= PROGRESS_SECONDS) {
    l->last_progress = now;
    run->progress(run->context, run->totals.n_events, n_events, run->totals.loop_seconds);
  }
  if (now - l->last_checkpoint >= l->plan->description.checkpoint_seconds) {
    BL_TRY(bl_checkpoint_begin(&run->checkpoints, &l->outputs, error));
    bl_trace_thread(l->plan->trace, "checkpoint", now);
    l->last_checkpoint = bl_now();
  }
  return bl_batch_empty(&lane->batch, error);
}

static bl_status conclude(loop *l, bl_error *error) {
  bl_checkpoints *checkpoints = &l->run->checkpoints;
  if (!l->stopping) return bl_outputs_finish(&l->outputs, error);
  if (checkpoints->why_none) {
    return BL_FAIL(error, BL_ERR_STOPPED,
                   "stopped before the end; nothing was written, and there is no checkpoint: %s",
                   checkpoints->why_none);
  }
  BL_TRY(bl_checkpoint_begin(checkpoints, &l->outputs, error));
  BL_TRY(bl_checkpoint_await(checkpoints, error));
  return BL_FAIL(error, BL_ERR_STOPPED,
                 "stopped after %" PRId64 " of %" PRId64 " events; the same command resumes",
                 l->events_read, l->n_events);
}

/* A job with slow batches gets this one more thread, which sleeps. At a stop it saves what is
 * written, while the others may be held up in modules for longer than the process has left. */
static void *keep(void *context) {
  loop *l = context;
  for (bool finished = false; !finished; usleep(KEEPER_MICROSECONDS)) {
    lock(l);
    finished = l->finished;
    if (!finished && !l->writing && l->status == BL_OK && should_stop(l, bl_now())) {
      bl_error error;
      l->writing = true;
      unlock(l);
      bl_status status = bl_checkpoint_begin(&l->run->checkpoints, &l->outputs, &error);
      lock(l);
      l->writing = false;
      note(l, l->n_written, status, &error);
      bl_workers_wake(&l->workers);
    }
    unlock(l);
  }
  return NULL;
}

/* After the last batch, this closes the sinks, while the other threads can still help. */
static bool try_write(loop *l) {
  slot *s = slot_of(l, l->n_written);
  bool last = l->n_written == l->n_read;
  if (l->writing || (last ? l->reading || more_to_read(l) : s->phase != DONE)) return false;
  if (l->status == BL_OK) {
    bl_error error;
    int64_t n_events = l->n_events;
    if (!last && !l->has_keeper && bl_now() - s->begun >= SLOW_SECONDS)
      l->has_keeper = pthread_create(&l->keeper, NULL, keep, l) == 0;
    l->writing = true;
    unlock(l);
    double began = bl_trace_now(l->plan->trace);
    bl_status status = last ? conclude(l, &error) : write_batch(l, &s->lane, n_events, &error);
    bl_trace_thread(l->plan->trace, last ? "close" : "write", began);
    lock(l);
    l->writing = false;
    note(l, l->n_written, status, &error);
  }
  l->n_written += !last;
  l->finished = last;
  bl_workers_wake(&l->workers);
  return true;
}

static void *work(void *context) {
  loop *l = context;
  lock(l);
  while (!l->finished) {
    if (!bl_workers_help(&l->workers) && !try_write(l) && !try_read(l) && !try_resume(l)) {
      bl_workers_sleep(&l->workers);
    }
  }
  unlock(l);
  return NULL;
}

static void run_threads(loop *l) {
  pthread_t *threads = BL_NEW(l->plan->arena, pthread_t, (size_t)l->plan->threads);
  int n_started = 0;
  for (int failure = 0; !failure && n_started < l->plan->threads - 1; n_started += !failure) {
    failure = pthread_create(&threads[n_started], NULL, work, l);
    if (!failure) continue;
    bl_error error;
    bl_error_set(&error, "cannot start %d threads: %s", l->plan->threads, strerror(failure));
    lock(l);
    note(l, -1, BL_ERR_DEVICE, &error);
    unlock(l);
  }
  work(l);
  while (n_started) pthread_join(threads[--n_started], NULL);
  if (l->has_keeper) pthread_join(l->keeper, NULL);
}

static bl_status start(loop *l, bl_error *error) {
  bl_plan *plan = l->plan;
  while (l->n_slots < plan->n_streams) {
    size_t number = (size_t)l->n_slots++;
    BL_TRY(bl_lane_init(&l->slots[number].lane, plan, number, error));
  }
  return bl_checkpoints_resume(&l->run->checkpoints, &l->outputs, error);
}

bl_status bl_loop_run(bl_plan *plan, bl_run *run, bl_error *error) {
  bl_totals *totals = &run->totals;
  loop l = {.workers = BL_WORKERS_INIT, .plan = plan, .run = run, .error = error};
  l.slots = aligned_alloc(_Alignof(slot), (size_t)plan->n_streams * sizeof(slot));
  if (!l.slots) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
  *totals = (bl_totals){.modules = bl_tallies_new(plan)};
  l.outputs = (bl_outputs){.plan = plan, .workers = &l.workers, .totals = totals};
  l.status = start(&l, error);
  l.events_read = totals->n_events;
  l.n_events = plan->source.n_events;
  l.last_progress = l.last_checkpoint = bl_now();
  l.start = l.last_progress - totals->loop_seconds;
  if (l.status == BL_OK) run_threads(&l);
  totals->loop_seconds = bl_now() - l.start;
  bl_error later;
  for (slot *s = l.slots; s < l.slots + l.n_slots; s++)
    note(&l, INT64_MAX, bl_lane_release(&s->lane, &later), &later);
  note(&l, INT64_MAX, bl_checkpoint_await(&run->checkpoints, &later), &later);
  /* They refer to the workers. */
  bl_outputs_release(&l.outputs);
  bl_source_release(&plan->source);
  free(l.slots);
  return l.status;
}
