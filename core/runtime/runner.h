/* Binding and running single instructions. */
#ifndef BEAMLET_RUNTIME_RUNNER_H
#define BEAMLET_RUNTIME_RUNNER_H

#include "runtime/bind.h"

/* What an instruction keeps between being bound and being run. */
typedef struct bl_bound {
  bl_launch launch;
  const bl_home *homes[BL_MAX_OPERANDS];
  int64_t offsets[BL_MAX_OPERANDS]; /* in bytes */
  void *state;                      /* a handler's */
  bl_tensor *tensors;               /* its inputs, and then its outputs */
} bl_bound;

struct bl_runner {
  const bl_program *program;
  bl_batch *batch;
  bool deferred;
  bl_arena *arena;
  bl_frame chunk, event;
  bl_home *homes;
  bl_bound *bound; /* by instruction */
  size_t n_bound;
  bl_home *own_outputs;
  const int64_t **offsets; /* by symbol */
  int64_t *before;         /* by symbol: the chunk's rows before the event at hand */
};

/* Makes a buffer at least so large, and keeps what it holds. */
BL_MUST_USE bl_status bl_home_reserve(bl_home *home, size_t bytes, bl_error *error);
void bl_home_release(bl_home *home);

BL_MUST_USE bl_status bl_bind_buffer(bl_runner *runner, const bl_frame *frame, bl_ref ref,
                                     bl_error *error);
/* Binds an instruction, and those results that are not there already: inputs, outputs in the
 * caller's memory, and the parts of terms that all events share. */
BL_MUST_USE bl_status bl_instruction_bind(bl_runner *runner, const bl_frame *frame, size_t place,
                                          bl_error *error);
BL_MUST_USE bl_status bl_instruction_run(bl_runner *runner, const bl_frame *frame, size_t place,
                                         bl_error *error);
bl_tensor bl_runner_tensor(const bl_runner *runner, const bl_frame *frame, bl_ref ref);

#endif
