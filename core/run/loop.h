/* The event loop. */
#ifndef BEAMLET_RUN_LOOP_H
#define BEAMLET_RUN_LOOP_H

#include "run/checkpoint.h"

typedef struct bl_run {
  bl_checkpoints checkpoints;
  bl_totals totals;
  atomic_bool stop;
  double deadline; /* by bl_now; the first batch is run even after it */
  void (*progress)(void *context, int64_t done, int64_t total, double seconds);
  void *context;
} bl_run;

/* Runs all events, and completes the sinks' temporary files. Or it stops, with a checkpoint. */
BL_MUST_USE bl_status bl_loop_run(bl_plan *plan, bl_run *run, bl_error *error);

#endif
