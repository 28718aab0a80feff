/* An engine loads a model's code and runs it on a stream. Which calls to make, and on what views,
 * is decided above it. Failures are BL_ERR_MODULE, or BL_ERR_DEVICE if the device has failed. */
#ifndef BEAMLET_PYTORCH_ENGINE_H
#define BEAMLET_PYTORCH_ENGINE_H

#include "beamlet/backend.h"

typedef struct bl_engine_spec {
  const bl_device *device;
  bl_registry *registry;
  const char *library; /* the model's shared object, or its TorchScript file */
  const char *folder;  /* with the files that came with it, or "" */
  int runners;         /* how many calls may be in flight without one waiting for another */
} bl_engine_spec;

/* An argument of a TorchScript module's forward(). */
typedef enum bl_formal_kind {
  BL_FORMAL_OTHER,
  BL_FORMAL_TENSOR,
  BL_FORMAL_FLOAT, /* these three take a tensor of one element */
  BL_FORMAL_INT,
  BL_FORMAL_BOOL,
  BL_FORMAL_TUPLE, /* these three hold tensors */
  BL_FORMAL_LIST,
  BL_FORMAL_DICT
} bl_formal_kind;

typedef struct bl_formal {
  const char *name;
  bl_formal_kind kind;
  size_t length; /* of a tuple */
  bool optional;
} bl_formal;

/* What a loaded TorchScript module says about itself. */
typedef struct bl_script_info {
  const bl_formal *arguments;
  size_t n_arguments;
  bl_dtype real;    /* of its weights */
  bool keeps_state; /* forward() reads an attribute that it changes */
  bool training;    /* a trace has fixed a layer in training mode */
} bl_script_info;

/* The argument that an input is, or is a part of. */
typedef struct bl_slot {
  size_t argument;
  const char *key; /* in a dict */
} bl_slot;

/* The tensors that forward() returned. Each name ends with a newline, and is empty for a plain
 * tensor or an item of the outermost tuple or list. */
typedef struct bl_results {
  size_t count;
  char names[8192];
} bl_results;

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
  /* For the torchscript engine, which fills in no more `outputs` than it has results. */
  const bl_slot *slots; /* by input */
  bl_results *results;  /* or NULL */
} bl_engine_call;

typedef struct bl_engine {
  const char *name;    /* "ENGINE.BACKEND", such as "aot.cuda" */
  const char *runs;    /* PyTorch's name for the device that its code is compiled for */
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

  /* Only the torchscript engine has this, in place of `keeps_weights_in`. */
  const bl_script_info *(*describe)(void *model);
  /* Optional, for bl_setup_on_shortage: frees what libtorch has cached on the devices. */
  void (*drop_caches)(void *unused);
} bl_engine;

#endif
