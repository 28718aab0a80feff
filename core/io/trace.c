#include "io/trace.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

/* About 200 MB, which a browser can still open. */
enum { MOST_SLICES = 1000000 };
/* The host and each device appear as a process, and their threads and streams as its threads. */
enum { HOST = 1, FIRST_DEVICE = 2 };

struct bl_trace {
  const bl_output *output;
  double start;
  pthread_key_t own_number; /* of a thread, from 1 */
  pthread_mutex_t lock;
  FILE *file;
  int failure; /* an errno */
  intptr_t n_threads;
  int64_t n_entries;
  double cut_after;
};

/* With the lock held. It takes the entry. */
static void put(bl_trace *trace, json_t *entry) {
  errno = 0;
  if (!trace->failure &&
      (fputs(trace->n_entries++ ? ",\n" : "\n", trace->file) < 0 ||
       json_dumpf(entry, trace->file, JSON_COMPACT | JSON_REAL_PRECISION(15)) != 0)) {
    trace->failure = errno ? errno : ENOMEM;
  }
  json_decref(entry);
}

static void put_name(bl_trace *trace, int process, int thread, json_t *name) {
  put(trace,
      json_pack("{ss ss si si s{so?}}", "ph", "M", "name", thread ? "thread_name" : "process_name",
                "pid", process, "tid", thread, "args", "name", name));
}

/* Thread numbers must differ between processes too. */
static int stream_track(const bl_device *device, int stream) {
  return 10000 + 100 * device->index + stream;
}

static bl_status cannot_write(const bl_output *output, int failure, bl_error *error) {
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s: cannot write: %s", output->path, strerror(failure));
}

bl_status bl_trace_new(bl_arena *arena, const bl_output *output, bl_trace **trace,
                       bl_error *error) {
  bl_trace *t = BL_NEW(arena, bl_trace, 1);
  *t = (bl_trace){output, bl_now(), .lock = PTHREAD_MUTEX_INITIALIZER};
  int failure = pthread_key_create(&t->own_number, NULL);
  if (failure) return cannot_write(output, failure, error);
  *trace = t;
  t->file = fopen(output->temporary, "we");
  if (!t->file) return cannot_write(output, errno, error);
  fputs("{\"traceEvents\":[", t->file);
  put_name(t, HOST, 0, json_string("host"));
  return BL_OK;
}

bl_status bl_trace_close(bl_trace *trace, bl_error *error) {
  if (!trace) return BL_OK;
  if (fputs("\n]}\n", trace->file) < 0) trace->failure = errno;
  if (fclose(trace->file) != 0) trace->failure = errno;
  trace->file = NULL;
  return trace->failure ? cannot_write(trace->output, trace->failure, error) : BL_OK;
}

void bl_trace_release(bl_trace *trace) {
  if (!trace) return;
  if (trace->file) fclose(trace->file);
  pthread_key_delete(trace->own_number);
}

void bl_trace_name_streams(bl_trace *trace, const bl_device *device, int n_streams) {
  int process = FIRST_DEVICE + device->index;
  pthread_mutex_lock(&trace->lock);
  put_name(trace, process, 0,
           json_sprintf("%s:%d (%s)", device->backend->name, device->index, device->description));
  for (int i = 0; i < n_streams; i++) {
    put_name(trace, process, stream_track(device, i), json_sprintf("stream %d", i));
  }
  pthread_mutex_unlock(&trace->lock);
}

static int thread_track(bl_trace *trace) {
  intptr_t number = (intptr_t)pthread_getspecific(trace->own_number);
  if (number) return (int)number;
  number = ++trace->n_threads;
  pthread_setspecific(trace->own_number, (void *)number); /* NOLINT(performance-no-int-to-ptr) */
  put_name(trace, HOST, (int)number, json_sprintf("thread %d", (int)number));
  return (int)number;
}

static double nanoseconds(const bl_trace *trace, double time) {
  return round(1e9 * (time - trace->start));
}

/* The format's times are in microseconds. */
static void put_slice(bl_trace *trace, const bl_slice *slice) {
  const bl_device *device = slice->device;
  double start = nanoseconds(trace, slice->start);
  json_t *entry = json_pack("{ss so? ss sf sf si si}", "ph", "X", "name", json_string(slice->name),
                            "cat", slice->category, "ts", start / 1e3, "dur",
                            (nanoseconds(trace, slice->end) - start) / 1e3, "pid",
                            device ? FIRST_DEVICE + device->index : HOST, "tid",
                            device ? stream_track(device, slice->stream) : thread_track(trace));
  if (slice->place) {
    json_object_set_new(
        entry, "args",
        json_pack("{so* sI sI}", "input", json_string(slice->place->input->path), "first_event",
                  (json_int_t)slice->place->event, "events", (json_int_t)slice->n_events));
  }
  put(trace, entry);
}

void bl_trace_add(bl_trace *trace, const bl_slice *slice) {
  pthread_mutex_lock(&trace->lock);
  if (trace->n_entries < MOST_SLICES) {
    put_slice(trace, slice);
  } else if (trace->cut_after == 0) {
    trace->cut_after = bl_now() - trace->start;
  }
  pthread_mutex_unlock(&trace->lock);
}

double bl_trace_cut_after(const bl_trace *trace) {
  return trace ? trace->cut_after : 0;
}
