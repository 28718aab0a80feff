#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "device.h"

typedef struct task {
  struct task *next;
  async_work work;
  _Alignas(max_align_t) char arguments[];
} task;

typedef struct queue {
  const bl_device *device;
  pthread_t thread; /* from its first task on */
  pthread_mutex_t lock;
  pthread_cond_t changed;
  task *first, *last;
  uint64_t enqueued, done;
  bool closing;
  bl_status status;
  bl_error error;
} queue;

typedef struct mark {
  queue *queue;
  uint64_t position;
} mark;

typedef struct timer {
  const bl_device *device;
  mark mark;
  _Atomic double time;
  atomic_int holders; /* its owner, and the records that are still enqueued */
} timer;

static void let_go(timer *t) {
  if (--t->holders == 0) free(t);
}

static void stamp(timer *t) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  t->time = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static bl_status run_record(const bl_device *device, void *arguments, bl_error *error) {
  (void)device, (void)error;
  timer *t = *(timer **)arguments;
  stamp(t);
  let_go(t);
  return BL_OK;
}

static queue *queue_of(const bl_stream *stream) {
  queue *q = stream->handle;
  async_require(q->device == stream->device, "another device's stream");
  return q;
}

static timer *timer_of(const bl_device *device, void *event) {
  timer *t = event;
  async_require(t->device == device, "another device's event");
  return t;
}

static void *serve(void *context) {
  queue *q = context;
  unsigned seed = 1;
  pthread_mutex_lock(&q->lock);
  while (q->first || !q->closing) {
    task *t = q->first;
    if (!t) {
      pthread_cond_wait(&q->changed, &q->lock);
      continue;
    }
    q->first = t->next;
    pthread_mutex_unlock(&q->lock);
    bl_error error;
    bool works = t->work != run_record;
    if (works && rand_r(&seed) % 8 == 0) usleep((useconds_t)rand_r(&seed) % 300);
    bl_status status = t->work(q->device, t->arguments, &error);
    if (works && status == BL_OK) status = async_may_fail("enqueued work", &error);
    free(t);
    pthread_mutex_lock(&q->lock);
    if (status != BL_OK && q->status == BL_OK) {
      q->status = status;
      q->error = error;
    }
    q->done++;
    pthread_cond_broadcast(&q->changed);
  }
  pthread_mutex_unlock(&q->lock);
  return NULL;
}

void async_enqueue(const bl_stream *stream, async_work work, const void *arguments, size_t size) {
  queue *q = queue_of(stream);
  task *t = calloc(1, sizeof *t + size);
  if (!t) abort();
  t->work = work;
  memcpy(t->arguments, arguments, size);
  pthread_mutex_lock(&q->lock);
  *(q->first ? &q->last->next : &q->first) = t;
  q->last = t;
  if (q->enqueued++ == 0 && pthread_create(&q->thread, NULL, serve, q) != 0) abort();
  pthread_cond_broadcast(&q->changed);
  pthread_mutex_unlock(&q->lock);
}

bl_status async_stream_init(bl_stream *stream, bl_error *error) {
  BL_TRY(async_may_fail("stream_init", error));
  queue *q = stream->handle = malloc(sizeof *q);
  if (!q) abort();
  *q = (queue){.device = stream->device,
               .lock = PTHREAD_MUTEX_INITIALIZER,
               .changed = PTHREAD_COND_INITIALIZER};
  async_hold(1);
  return BL_OK;
}

bl_status async_stream_release(bl_stream *stream, bl_error *error) {
  queue *q = queue_of(stream);
  pthread_mutex_lock(&q->lock);
  q->closing = true;
  pthread_cond_broadcast(&q->changed);
  pthread_mutex_unlock(&q->lock);
  if (q->enqueued) pthread_join(q->thread, NULL);
  free(q);
  async_hold(-1);
  return async_may_fail("stream_release", error);
}

bl_status async_event_new(const bl_device *device, void **event, bl_error *error) {
  BL_TRY(async_may_fail("event_new", error));
  timer *t = *event = malloc(sizeof *t);
  if (!t) abort();
  *t = (timer){device, .holders = 1};
  async_hold(1);
  return BL_OK;
}

bl_status async_event_free(const bl_device *device, void *event, bl_error *error) {
  let_go(timer_of(device, event));
  async_hold(-1);
  return async_may_fail("event_free", error);
}

/* A real device that has failed runs nothing more, so an injected failure waits for the queue. */
static bl_status wait_for(const mark *m, bl_error *error) {
  queue *q = m->queue;
  pthread_mutex_lock(&q->lock);
  while (q->done < m->position) pthread_cond_wait(&q->changed, &q->lock);
  bl_status status = q->status;
  if (status != BL_OK) *error = q->error;
  pthread_mutex_unlock(&q->lock);
  return status;
}

bl_status async_event_record(const bl_stream *stream, void *event, bl_error *error) {
  queue *q = queue_of(stream);
  timer *t = timer_of(stream->device, event);
  pthread_mutex_lock(&q->lock);
  bool idle = q->done == q->enqueued;
  pthread_mutex_unlock(&q->lock);
  if (idle) {
    stamp(t);
  } else {
    t->holders++;
    async_enqueue(stream, run_record, (const void *)&t, sizeof(timer *));
  }
  pthread_mutex_lock(&q->lock);
  t->mark = (mark){q, q->enqueued};
  pthread_mutex_unlock(&q->lock);
  bl_status status = async_may_fail("event_record", error);
  if (status != BL_OK) BL_TRY(wait_for(&t->mark, error));
  return status;
}

bl_status async_event_wait(const bl_device *device, void *event, bl_error *error) {
  BL_TRY(wait_for(&timer_of(device, event)->mark, error));
  return async_may_fail("event_wait", error);
}

bl_status async_elapsed(const bl_device *device, void *from, void *to, double *seconds,
                        bl_error *error) {
  const timer *both[] = {timer_of(device, from), timer_of(device, to)};
  for (int i = 0; i < 2; i++) {
    async_require(both[i]->mark.queue && both[i]->holders == 1, "an event that is not done");
  }
  *seconds = both[1]->time - both[0]->time;
  return async_may_fail("elapsed", error);
}

static bl_status run_wait(const bl_device *device, void *arguments, bl_error *error) {
  (void)device;
  return wait_for(arguments, error);
}

bl_status async_stream_wait(const bl_stream *stream, void *event, bl_error *error) {
  BL_TRY(async_may_fail("stream_wait", error));
  const mark *m = &timer_of(stream->device, event)->mark;
  if (m->queue) async_enqueue(stream, run_wait, m, sizeof *m);
  return BL_OK;
}
