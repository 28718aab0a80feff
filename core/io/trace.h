/* The timeline of a job, in Chrome's Trace Event Format, which Perfetto opens. Slices are written
 * as they come, by any thread. Where no timeline is wanted the trace is NULL. */
#ifndef BEAMLET_IO_TRACE_H
#define BEAMLET_IO_TRACE_H

#include "base/clock.h"
#include "beamlet/backend.h"
#include "io/source.h"

typedef struct bl_trace bl_trace;

typedef struct bl_slice {
  const char *name;
  const char *category;
  double start, end;     /* as from bl_now */
  const bl_place *place; /* of its batch, or NULL */
  int64_t n_events;
  const bl_device *device; /* NULL for the calling thread's own work */
  int stream;
} bl_slice;

BL_MUST_USE bl_status bl_trace_new(bl_arena *arena, const bl_output *output, bl_trace **trace,
                                   bl_error *error);
/* Completes the file, and reports any earlier failure to write it. Takes NULL. */
BL_MUST_USE bl_status bl_trace_close(bl_trace *trace, bl_error *error);
/* Takes NULL. */
void bl_trace_release(bl_trace *trace);

void bl_trace_name_streams(bl_trace *trace, const bl_device *device, int n_streams);
void bl_trace_add(bl_trace *trace, const bl_slice *slice);
/* The seconds after which the timeline was cut off for its size, or 0. Takes NULL. */
double bl_trace_cut_after(const bl_trace *trace);

/* These two bracket the calling thread's reading or writing. */
static inline double bl_trace_now(const bl_trace *trace) {
  return trace ? bl_now() : 0;
}

static inline void bl_trace_thread(bl_trace *trace, const char *name, double start) {
  if (trace) bl_trace_add(trace, &(bl_slice){name, "io", start, .end = bl_now()});
}

#endif
