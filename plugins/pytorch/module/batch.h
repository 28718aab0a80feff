/* Running a model on a whole batch. */
#ifndef BEAMLET_PYTORCH_BATCH_H
#define BEAMLET_PYTORCH_BATCH_H

#include "module/caller.h"

enum { BL_SPOT_CHECKS = 3 };

/* The module's state for one stream. The tensors are staged on the host, for the second phase. */
typedef struct bl_inference_state {
  bl_caller caller;
  bl_tensor nonfinite;
  size_t n_spots;
  int64_t spot_events[BL_SPOT_CHECKS];
  bl_tensor *spot_outputs; /* by spot and output: what the event gives alone */
  bl_span *spot_spans;     /* likewise: its rows */
  bl_tensor **joined;      /* by output and column: what the whole batch has given */
} bl_inference_state;

BL_MUST_USE bl_status bl_inference_batch(const void *self, void *state, bl_batch *batch,
                                         bl_error *error);
BL_MUST_USE bl_status bl_inference_resume(const void *self, void *state, bl_batch *batch,
                                          bl_error *error);

/* In a call of a model whose rows can be split. */
int64_t bl_most_rows(const bl_inference *m, const bl_axis *axis);

/* Enqueues a few of the batch's events again, one by one; and compares when they are done. */
BL_MUST_USE bl_status bl_spot_check_begin(bl_inference_state *state, bl_error *error);
BL_MUST_USE bl_status bl_spot_check_end(bl_inference_state *state, bl_error *error);

#endif
