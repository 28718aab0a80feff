/* An engine loads a model's code and runs it on a stream. Which calls to make, and on what views,
 * is decided above it. Failures are BL_ERR_MODULE, or BL_ERR_DEVICE if the device has failed. */
#ifndef BEAMLET_PYTORCH_ENGINE_H
#define BEAMLET_PYTORCH_ENGINE_H

#include "beamlet/backend.h"

typedef struct bl_engine_spec {
  const bl_device *device;
  bl_registry *registry;
  const char *library; /* the model's shared object */
  const char *folder;  /* with the files that came with it, or "" */
  int runners;         /* how many calls may be in flight without one waiting for another */
} bl_engine_spec;

typedef struct bl_engine_call {
  const bl_stream *stream;
  const bl_tensor *inputs;
  size_t n_inputs;
  /* The engine fills these in with views of its own memory, on the same device. Work that is
   * enqueued on the stream before the session's next call may read them. */
  bl_tensor *outputs;
  size_t n_outputs;
  /* For the graph engine, which also writes an output whose `data` is set: see bl_program_call. */
  const int64_t *symbols;
  int64_t n_events;
  const int64_t *const *offsets;
} bl_engine_call;

typedef struct bl_engine {
  const char *name;    /* "ENGINE.BACKEND", such as "aot.cuda" */
  const char *runs;    /* the device that its code is compiled for */
  const char *version; /* of PyTorch, such as "2.10" */
  size_t alignment;    /* in bytes, that an input's address needs */

  /* NULL if it can run that code at all, and otherwise why not. */
  const char *(*unusable)(void);
  bl_status (*load)(const bl_engine_spec *spec, void **model, bl_error *error);
  void (*unload)(void *model);
  /* Whether any weight of the loaded model lies between these addresses. */
  bool (*keeps_weights_in)(void *model, const void *start, const void *end);

  /* Any number of threads may call this at once, each with a session of its own, which starts as
   * NULL and stays with one stream. */
  bl_status (*run)(void *model, void **session, const bl_engine_call *call, bl_error *error);
  /* When the stream is idle. Takes NULL. */
  void (*session_free)(void *session);
} bl_engine;

#endif
