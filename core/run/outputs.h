/* The sinks' files, from the first batch to the last. A sink with {input} in its file's name moves
 * on to another file with each input. */
#ifndef BEAMLET_RUN_OUTPUTS_H
#define BEAMLET_RUN_OUTPUTS_H

#include "run/lane.h"

/* Start with `plan` and `workers` set and the rest zero. */
typedef struct bl_outputs {
  bl_plan *plan;
  bl_workers *workers;
  json_t *provenance;
  const bl_input *input; /* that such sinks are writing; the end of the inputs after the last */
} bl_outputs;

BL_MUST_USE bl_status bl_outputs_start(bl_outputs *outputs, bl_error *error);
/* Gives a batch to the modules that collect, and then to the sinks. */
BL_MUST_USE bl_status bl_outputs_write(bl_outputs *outputs, bl_lane *lane, bl_error *error);
BL_MUST_USE bl_status bl_outputs_finish(bl_outputs *outputs, bl_error *error);
void bl_outputs_release(bl_outputs *outputs);

#endif
