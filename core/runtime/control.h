/* Operators with sub-graphs: cond, while_loop, scan and map. Each sub-graph is a program of its
 * own, which takes one event. */
#ifndef BEAMLET_RUNTIME_CONTROL_H
#define BEAMLET_RUNTIME_CONTROL_H

#include "runtime/program.h"

/* Its `run` is bl_control_run, which needs the symbols too. */
extern const bl_handler bl_control_handler;

/* Sets the call's `control`, which the program must free. */
BL_MUST_USE bl_status bl_control_new(bl_program *program, bl_call *call, bl_error *error);
BL_MUST_USE bl_status bl_control_load(const bl_control *control, bl_weight_reader read,
                                      const void *context, bl_error *error);
BL_MUST_USE bl_status bl_control_run(const bl_control *control, void **state,
                                     const int64_t *symbols, const bl_tensor *inputs,
                                     bl_tensor *outputs, bl_error *error);
/* Takes NULL. */
void bl_control_free(bl_control *control);

#endif
