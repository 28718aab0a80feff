/* Running a model outside the event loop. */
#ifndef BEAMLET_PYTORCH_TRIAL_H
#define BEAMLET_PYTORCH_TRIAL_H

#include "file/references.h"
#include "module/loaded.h"

/* Runs the stored references, and compares with what Python gave. */
BL_MUST_USE bl_status bl_trial_references(const bl_loaded *loaded, bl_setup *setup,
                                          bl_error *error);
/* Runs made-up values of these shapes twice, to learn the outputs' types and shapes, and to catch a
 * model whose results change. The outputs come back without data. */
BL_MUST_USE bl_status bl_trial_shapes(const bl_loaded *loaded, bl_setup *setup,
                                      const bl_tensor *shapes, bl_tensor *outputs, bl_error *error);

/* Gives the inputs' dtypes and shapes for an event with about that many rows. */
typedef struct bl_shapes {
  bl_tensor *(*with)(const void *context, bl_arena *arena, int64_t rows);
  const void *context;
  int64_t likely; /* rows to try first, or 0 */
} bl_shapes;

/* Finds two numbers of rows at which bl_trial_shapes succeeds, or one twice. A model may need many,
 * for its nearest neighbours, or have the number that it was traced with built in. */
BL_MUST_USE bl_status bl_trial_rows(const bl_loaded *loaded, bl_setup *setup,
                                    const bl_shapes *shapes, int64_t rows[2], bl_error *error);

#endif
