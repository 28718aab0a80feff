/* The sinks' files, from the first batch to the last. A sink with {input} in its file's name moves
 * on to another file with each input. */
#ifndef BEAMLET_RUN_OUTPUTS_H
#define BEAMLET_RUN_OUTPUTS_H

#include "run/lane.h"

/* Of the batches that are written, by this run and by those that it resumes. */
typedef struct bl_totals {
  int64_t n_events, n_batches;
  double loop_seconds; /* from the first read until the outputs are closed */
  bl_tally *modules;   /* by instance */
} bl_totals;

/* Start with the first three set and the rest zero. */
typedef struct bl_outputs {
  bl_plan *plan;
  bl_workers *workers;
  bl_totals *totals;
  json_t *provenance;
  const bl_input *input; /* that such sinks are writing; the end of the inputs after the last */
  bl_place next;         /* after the last batch that is written */
} bl_outputs;

BL_MUST_USE bl_status bl_outputs_start(bl_outputs *outputs, bl_error *error);
/* Gives a batch to the modules that collect, and then to the sinks, and adds it to the totals. */
BL_MUST_USE bl_status bl_outputs_write(bl_outputs *outputs, bl_lane *lane, bl_error *error);
BL_MUST_USE bl_status bl_outputs_finish(bl_outputs *outputs, bl_error *error);
void bl_outputs_release(bl_outputs *outputs);

/* A new list of those of the inputs that were skipped, and why. */
json_t *bl_skipped_json(const bl_input *inputs, size_t n_inputs);

#endif
