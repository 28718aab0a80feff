/* The event loop. */
#ifndef BEAMLET_RUN_LOOP_H
#define BEAMLET_RUN_LOOP_H

#include <stdatomic.h>

#include "run/lane.h"

typedef struct bl_totals {
  int64_t n_events, n_batches;
  double loop_seconds; /* from the first read until the outputs are closed */
  bl_tally *modules;   /* by instance */
} bl_totals;

/* Runs all events, and completes the sinks' temporary files. */
BL_MUST_USE bl_status bl_loop_run(bl_plan *plan, const bl_job_options *options,
                                  const atomic_bool *stop, bl_totals *totals, bl_error *error);

#endif
