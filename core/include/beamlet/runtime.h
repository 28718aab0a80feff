/* The graph runtime: compiles a bl_graph to a backend's kernels, and runs it. */
#ifndef BEAMLET_RUNTIME_H
#define BEAMLET_RUNTIME_H

#include "beamlet/backend.h"
#include "beamlet/graph.h"

/* ---- Handlers: a plugin's own kernels, offered as {BL_HANDLER, &handler} ---- */

/* Operations that a handler has taken. */
typedef struct bl_claim {
  const bl_graph *graph;
  const bl_operation *operations;
  size_t n_operations;
  const int *inputs; /* the values that they read from outside, in order of first use */
  size_t n_inputs;
  const int *outputs; /* those that they make and others use, in order; of one operation, all */
  size_t n_outputs;
} bl_claim;

/* Handlers are asked in the order of their names, and before Beamlet's own kernels. */
typedef struct bl_handler {
  const char *name;
  /* Each row of an output depends only on that row of the inputs, so a call may hold many events.
   */
  bool keeps_rows;
  /* How many operations it takes, from number `first` on. 0 for none. */
  size_t (*match)(const bl_graph *graph, size_t first);
  /* Optional. The claim outlives the kernel. */
  bl_status (*kernel_new)(const bl_claim *claim, void **kernel, bl_error *error);
  void (*kernel_free)(void *kernel);
  /* Tensors are dense and on the host, and a size is an int64 scalar. An output whose shape depends
   * on the data has no `data`: `run` describes memory of its own there, which must last until its
   * next call with that `state`. Many threads call it at once, each with a state that starts NULL.
   */
  bl_status (*run)(const void *kernel, void **state, const bl_tensor *inputs, bl_tensor *outputs,
                   bl_error *error);
  void (*state_free)(void *state); /* optional */
  /* Optional: `run` for tensors in a device's memory, on its stream, where `suits` says so. Without
   * it, or if a shape depends on the data, the tensors go to the host and back. */
  bool (*suits)(const bl_claim *claim, const bl_device *device);
  bl_status (*enqueue)(const void *kernel, void **state, const bl_stream *stream,
                       const bl_tensor *inputs, bl_tensor *outputs, bl_error *error);
} bl_handler;

/* ---- Programs ---- */

typedef struct bl_program bl_program;

typedef struct bl_program_spec {
  const bl_graph *graph; /* outlives the program */
  const bl_device *device;
  bl_registry *registry;    /* or NULL, for Beamlet's own kernels alone */
  const char *last_handler; /* the one that is asked after Beamlet's own kernels, and only then */
  bl_precision precision;   /* products with weights may be rounded so, where that is faster */
} bl_program_spec;

typedef enum bl_batching {
  BL_ALONE,   /* a call is one event */
  BL_ROWWISE, /* a call is any rows */
  BL_LIFTED   /* a call is one event, or many with their offsets */
} bl_batching;

typedef struct bl_program_info {
  bl_batching batching;
  const char *why_alone;
  const char *handlers;     /* which took which operators, for people */
  const char *last_handled; /* an operator that needs the last handler, or NULL */
  const char *instruction_set;
  bl_precision precision; /* that is used */
  bool bfloat16;          /* by way of BL_PAIR */
  bool may_fault; /* its data can make it fail, as a wrong index or a division by zero does */
  /* On a device, each NULL where all is well. */
  const char *why_slow; /* why a batch takes more than a few launches, or has to wait */
  const char *unfused;  /* an operator for which compiled code is likely to be faster */
} bl_program_info;

/* Gives a stored value as a dense tensor, in memory that the caller has made ready. */
typedef bl_status (*bl_weight_reader)(const void *context, const bl_value *value,
                                      const bl_tensor *tensor, bl_error *error);

/* Finds a handler for each operation. It reads no weights. */
BL_API BL_MUST_USE bl_status bl_program_new(const bl_program_spec *spec, bl_program **program,
                                            bl_error *error);
BL_API const bl_program_info *bl_program_describe(const bl_program *program);
/* Once, before any run: reads, folds and packs the weights, and plans the memory. */
BL_API BL_MUST_USE bl_status bl_program_load(bl_program *program, bl_weight_reader read,
                                             const void *context, bl_error *error);
/* After its runners. Takes NULL. */
BL_API void bl_program_free(bl_program *program);

/* One thread's memory for a program. It grows to the largest call, and then allocates nothing. On a
 * device it is a batch's scratch, tensors are in the device's memory, and a run only enqueues. */
typedef struct bl_runner bl_runner;
typedef struct bl_batch bl_batch;

typedef struct bl_program_call {
  const bl_tensor *inputs; /* with the graph's dtypes, and any strides */
  const int64_t *symbols;  /* solved from those shapes; not read if `n_events` is set */
  /* The runner writes an output where it is told to, if the program is not BL_ALONE and `data` is
   * set. Otherwise it describes its own memory here, which lasts until its next call. */
  bl_tensor *outputs;
  /* For many events in a BL_LIFTED program; otherwise 0. Dimension 0 of a tensor then has the rows
   * of all events, with `offsets` by input. Where the graph has a fixed shape, dimension 0 counts
   * the events instead, in place of a first size of 1 or else before the first size. */
  int64_t n_events;
  const int64_t *const *offsets;
} bl_program_call;

BL_API bl_runner *bl_runner_new(const bl_program *program);
/* On a device, before the runs of each batch. A run that `may_fault` waits for the device, unless
 * `deferred`: then bl_runner_check tells, in the module's `resume`. On the host both do nothing. */
BL_API void bl_runner_begin(bl_runner *runner, bl_batch *batch, bool deferred);
BL_API BL_MUST_USE bl_status bl_runner_run(bl_runner *runner, const bl_program_call *call,
                                           bl_error *error);
BL_API BL_MUST_USE bl_status bl_runner_check(const bl_runner *runner, bl_error *error);
/* Takes NULL. */
BL_API void bl_runner_free(bl_runner *runner);

#endif
