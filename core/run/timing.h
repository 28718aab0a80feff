/* The time that a lane's work takes on its GPU. A *span* is a module's steps in a row, or copies in
 * one direction, between two events. Lanes share streams, so one at a time has a span open on each,
 * and nothing else comes between its events. */
#ifndef BEAMLET_RUN_TIMING_H
#define BEAMLET_RUN_TIMING_H

#include "plan/plan.h"

typedef struct bl_span {
  const bl_instance *module; /* NULL for copies */
  bl_side to;
  void *events[2];
  double start, seconds; /* once it is read; `start` only for a trace */
} bl_span;

typedef struct bl_timing {
  const bl_gpu *gpu;
  int stream;
  bl_span *spans;
  size_t n_spans, n_room;
  bool open;
  void *anchor; /* for a trace: a recent event, and when it happened by the host's clock */
  double anchor_time;
} bl_timing;

/* Release the timing even if this fails. */
BL_MUST_USE bl_status bl_timing_init(bl_timing *timing, const bl_plan *plan, const bl_gpu *gpu,
                                     int stream, bl_error *error);
BL_MUST_USE bl_status bl_timing_release(bl_timing *timing, bl_error *error);
/* Before each step: ends and begins spans as it needs. */
BL_MUST_USE bl_status bl_timing_step(bl_timing *timing, const bl_step *step, bl_error *error);
/* After a failure: forgets the batch's spans. */
void bl_timing_abandon(bl_timing *timing);
/* After the last step: fills in the times, and gives the number of spans. */
BL_MUST_USE bl_status bl_timing_read(bl_timing *timing, size_t *n_spans, bl_error *error);

/* Begins a range in the device's profiler, or without a name, ends it. */
void bl_timing_range(const bl_timing *timing, const char *name);
const char *bl_span_name(const bl_span *span);

#endif
