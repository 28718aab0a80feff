/* Binding and running single instructions. */
#ifndef BEAMLET_RUNTIME_RUNNER_H
#define BEAMLET_RUNTIME_RUNNER_H

#include "beamlet/device/work.h"
#include "runtime/bind.h"

/* What an instruction keeps between being bound and being run. */
typedef struct bl_bound {
  bl_launch launch;
  const bl_home *homes[BL_MAX_OPERANDS];
  int64_t offsets[BL_MAX_OPERANDS]; /* in bytes */
  void *state;                      /* a handler's */
  bl_tensor *tensors;               /* its inputs, and then its outputs */
  bl_home *staged;                  /* their pinned memory, on a device */
} bl_bound;

/* What a runner on a device has from the batch at hand. */
typedef struct bl_queue {
  char *pinned, *on_device; /* the same work on both sides */
  size_t size, used, sent;
  bl_fault *fault, *fault_seen; /* on the device, and its copy */
  bool deferred;
  int64_t *offsets[BL_MAX_AXES]; /* the call's, on the device */
} bl_queue;

struct bl_runner {
  const bl_program *program;
  bl_arena *arena;
  bl_frame chunk, event;
  bl_home *homes;
  bl_bound *bound; /* by instruction */
  size_t n_bound;
  bl_home *own_outputs;
  const int64_t **offsets; /* by symbol */
  int64_t *before;         /* by symbol: the chunk's rows before the event at hand */
  int64_t n_events;        /* of the call */

  /* On a device. Without a batch, as when folding, all runs on the host. */
  bl_batch *batch;
  bl_queue queue;
  bl_home locals; /* of a phase's events */
  size_t *starts; /* by local root: its place there, or on the chip */
};

static inline bl_home *bl_home_of(const bl_runner *runner, bl_ref ref) {
  const bl_term *terms = runner->program->terms;
  return &runner->homes[terms[terms[ref].root].home];
}

/* Makes a buffer at least so large. On the host it keeps what it holds. */
BL_MUST_USE bl_status bl_runner_reserve(bl_runner *runner, bl_home *home, size_t bytes,
                                        bl_error *error);
void bl_home_release(bl_home *home);

BL_MUST_USE bl_status bl_bind_buffer(bl_runner *runner, const bl_frame *frame, bl_ref ref,
                                     bl_error *error);
/* Binds those results that are not there already: inputs, outputs in the caller's memory, and the
 * parts of terms that all events share. */
BL_MUST_USE bl_status bl_bind_results(bl_runner *runner, const bl_frame *frame,
                                      const bl_instruction *in, bl_error *error);
/* Binds those, and the instruction's launch. */
BL_MUST_USE bl_status bl_instruction_bind(bl_runner *runner, const bl_frame *frame, size_t place,
                                          bl_error *error);
BL_MUST_USE bl_status bl_instruction_run(bl_runner *runner, const bl_frame *frame, size_t place,
                                         bl_error *error);
bl_tensor bl_runner_tensor(const bl_runner *runner, const bl_frame *frame, bl_ref ref);
/* False if no output has a row in the event at hand. It is left out, as the model may not take it.
 */
bool bl_event_has_work(const bl_runner *runner);
BL_MUST_USE bl_status bl_misfit(bl_error *error);

#endif
