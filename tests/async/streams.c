#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device.h"

typedef struct task {
  struct task *next;
  async_work work;
  _Alignas(max_align_t) char arguments[];
} task;

typedef struct queue {
  const bl_device *device;
  pthread_t thread;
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

bl_status async_may_fail(const char *call, bl_error *error) {
  static atomic_long calls;
  const char *at = getenv("BEAMLET_TEST_FAIL_AT");
  if (!at || ++calls != strtol(at, NULL, 10)) return BL_OK;
  return BL_FAIL(error, BL_ERR_DEVICE, "%s: injected failure", call);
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
    if (rand_r(&seed) % 8 == 0) usleep((useconds_t)rand_r(&seed) % 300);
    bl_status status = t->work(q->device, t->arguments, &error);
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
  queue *q = stream->handle;
  task *t = calloc(1, sizeof *t + size);
  if (!t) abort();
  t->work = work;
  memcpy(t->arguments, arguments, size);
  pthread_mutex_lock(&q->lock);
  *(q->first ? &q->last->next : &q->first) = t;
  q->last = t;
  q->enqueued++;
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
  if (pthread_create(&q->thread, NULL, serve, q) != 0) abort();
  return BL_OK;
}

bl_status async_stream_release(bl_stream *stream, bl_error *error) {
  (void)error;
  queue *q = stream->handle;
  pthread_mutex_lock(&q->lock);
  q->closing = true;
  pthread_cond_broadcast(&q->changed);
  pthread_mutex_unlock(&q->lock);
  pthread_join(q->thread, NULL);
  free(q);
  return BL_OK;
}

bl_status async_event_new(const bl_device *device, void **event, bl_error *error) {
  (void)device;
  BL_TRY(async_may_fail("event_new", error));
  *event = calloc(1, sizeof(mark));
  return BL_OK;
}

bl_status async_event_free(const bl_device *device, void *event, bl_error *error) {
  (void)device, (void)error;
  free(event);
  return BL_OK;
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
  queue *q = stream->handle;
  pthread_mutex_lock(&q->lock);
  *(mark *)event = (mark){q, q->enqueued};
  pthread_mutex_unlock(&q->lock);
  bl_status status = async_may_fail("event_record", error);
  if (status != BL_OK) BL_TRY(wait_for(event, error));
  return status;
}

bl_status async_event_wait(const bl_device *device, void *event, bl_error *error) {
  (void)device;
  BL_TRY(wait_for(event, error));
  return async_may_fail("event_wait", error);
}

static bl_status run_wait(const bl_device *device, void *arguments, bl_error *error) {
  (void)device;
  return wait_for(arguments, error);
}

bl_status async_stream_wait(const bl_stream *stream, void *event, bl_error *error) {
  BL_TRY(async_may_fail("stream_wait", error));
  if (((mark *)event)->queue) async_enqueue(stream, run_wait, event, sizeof(mark));
  return BL_OK;
}
