/* Writing a module. This is the one header that a module includes. */
#ifndef BEAMLET_MODULE_H
#define BEAMLET_MODULE_H

#include "beamlet/arena.h"
#include "beamlet/backend.h"
#include "beamlet/param.h"
#include "beamlet/plugin.h"
#include "beamlet/tensor.h"

typedef struct bl_setup bl_setup;
typedef struct bl_batch bl_batch;

typedef struct bl_event {
  bl_batch *batch;
  int64_t index; /* within the batch */
} bl_event;

/* `self` is the module's own struct, zeroed and then filled in from its parameters. It is shared
 * by all threads and constant once the job runs. What changes goes in `state`, of which each
 * stream of batches has its own; one thread at a time uses it. */
typedef struct bl_module {
  const char *name;
  const char *description;
  const bl_param *params;
  size_t size;       /* of `self` */
  size_t state_size; /* of `state` */
  /* Runs even if no sink needs its outputs. */
  bool side_effect;
  /* The backends beside the CPU that `batch` can run on, such as "cuda hip", or "*" for any. */
  const char *devices;

  /* Optional. Runs in the order of the job file, after the parameters are parsed: once for each
   * device that the module runs on, with a `self` for each. */
  bl_status (*setup)(void *self, bl_setup *setup, bl_error *error);
  /* Optional. Runs once the layout of the columns is fixed, if the module is needed. */
  bl_status (*prepare)(void *self, bl_setup *setup, bl_error *error);
  /* Optional. Runs at the end, even if `setup` failed part of the way. */
  void (*release)(void *self);
  /* Optional. `state` starts zeroed, and is released even if it was never used. */
  void (*state_release)(const void *self, void *state);

  /* At most one of these two. `event` runs on the host. On a device, `batch` only enqueues its
   * work. They see only the events that pass the earlier filters and the module's `when`, and never
   * a batch with none. */
  bl_status (*event)(const void *self, void *state, const bl_event *event, bl_error *error);
  bl_status (*batch)(const void *self, void *state, bl_batch *batch, bl_error *error);
  /* Optional second phase, which runs when what `batch` enqueued is done. Meanwhile the thread
   * serves other batches. */
  bl_status (*resume)(const void *self, void *state, bl_batch *batch, bl_error *error);

  /* Optional. Gets the batches on the host, one at a time and in input order, after all modules. It
   * may change members of `self` that the other callbacks leave alone, so what it adds up is the
   * same at any thread count. */
  bl_status (*collect)(void *self, bl_batch *batch, bl_error *error);
  /* Optional. Runs after the last batch. It may write the module's files and add notes. */
  bl_status (*finish)(void *self, bl_setup *setup, bl_error *error);

  /* Its work is not worth a transfer. Under `auto` it runs on a device only if its inputs are made
   * there or its outputs are used there, which is settled between `setup` and `prepare`. */
  bool follows;
} bl_module;

/* ---- One event ---- */

/* How many rows the column has in this event. */
BL_API int64_t bl_event_rows(const bl_event *event, bl_column column);
/* The event's first row of one of the module's inputs or outputs. */
BL_API void *bl_event_data(const bl_event *event, bl_column column);
/* One byte a row, 0 where the value is missing. NULL for an input with none missing. For a
 * nullable output they start as 1. */
BL_API uint8_t *bl_event_valid(const bl_event *event, bl_column column);

/* ---- A batch of events ---- */

BL_API int64_t bl_batch_events(const bl_batch *batch);
/* Event i has rows offsets[i] to offsets[i + 1] of the column. Always host memory. */
BL_API const int64_t *bl_batch_offsets(const bl_batch *batch, bl_column column);
/* The whole column, [rows] or [rows, ...], in the memory of the module's device. */
BL_API bl_tensor bl_batch_tensor(const bl_batch *batch, bl_column column);
/* The same on the host, for an input that bl_setup_on_host names. */
BL_API bl_tensor bl_batch_host_tensor(const bl_batch *batch, bl_column column);
/* As bl_event_valid, for the whole column. Always host memory. */
BL_API uint8_t *bl_batch_valid(const bl_batch *batch, bl_column column);
/* The stream of the module's device, on which all its work for this batch goes. */
BL_API const bl_stream *bl_batch_stream(const bl_batch *batch);
/* Memory on the module's device, which is taken back after its last phase for this batch. */
BL_API BL_MUST_USE bl_status bl_batch_scratch(bl_batch *batch, size_t bytes, void **data,
                                              bl_error *error);
/* Gives a dense copy of a tensor in pinned host memory, which lasts as long as scratch does. With
 * `wait` it can be read on return; without, in `resume`. */
BL_API BL_MUST_USE bl_status bl_batch_to_host(bl_batch *batch, const bl_tensor *tensor, bool wait,
                                              bl_tensor *host, bl_error *error);
/* Gives scratch on the module's device with a copy of some host memory, which is read at once. */
BL_API BL_MUST_USE bl_status bl_batch_to_device(bl_batch *batch, const void *host, size_t bytes,
                                                void **data, bl_error *error);
/* A module that makes a collection calls this once a batch, before it touches that collection's
 * columns. `column` is any of them, and `offsets`, which are copied, are as bl_batch_offsets. */
BL_API BL_MUST_USE bl_status bl_batch_set_rows(bl_batch *batch, bl_column column,
                                               const int64_t *offsets, bl_error *error);
/* Says which event of the batch a failure is about, so that the message names it and its file. */
BL_API void bl_batch_blame(bl_batch *batch, int64_t event);
/* The same for the event that holds a row of the column. */
BL_API void bl_batch_blame_row(bl_batch *batch, bl_column column, int64_t row);

/* What the report shows for each module, summed over the job. */
typedef int bl_counter;
enum {
  BL_CALLS, /* for a module with an "engine" note; for any other, its callbacks are counted */
  BL_INPUT_BYTES_COPIED,
  BL_NONFINITE_OUTPUTS,
  BL_FIRST_OWN_COUNTER
};

BL_API void bl_batch_count(bl_batch *batch, bl_counter counter, int64_t amount);

/* ---- Set-up, for a module whose columns its parameters do not fully declare ---- */

/* Collection 0 has exactly one row in each event. */
enum { BL_EVENTS = 0 };

typedef struct bl_column_info {
  const char *name;
  int collection;
  const char *collection_name;
  bl_type type;
  bool nullable;
} bl_column_info;

/* Lives as long as the job. */
BL_API bl_arena *bl_setup_arena(bl_setup *setup);
BL_API bl_registry *bl_setup_registry(bl_setup *setup);
/* Makes later messages of this set-up point at a value of the job file. NULL means the module. */
BL_API void bl_setup_at(bl_setup *setup, const bl_node *node);
/* A parameter as it was written, or NULL. */
BL_API const bl_node *bl_setup_param(const bl_setup *setup, const char *name);

/* Declares an input. A column of another dtype is converted where no value can change by more than
 * rounding, and refused otherwise. Unless `nullable`, a missing value in it stops the job. */
BL_API BL_MUST_USE bl_status bl_setup_input(bl_setup *setup, const char *name, bl_dtype dtype,
                                            bool nullable, bl_column *column, bl_error *error);
/* Has an input that is declared brought to the host instead of the module's device. */
BL_API void bl_setup_on_host(bl_setup *setup, bl_column column);
/* Declares a new column, of the events or of a collection that exists. */
BL_API BL_MUST_USE bl_status bl_setup_output(bl_setup *setup, const char *name, const bl_type *type,
                                             bool nullable, bl_column *column, bl_error *error);
/* Declares a new collection, whose columns bl_setup_output can then declare. */
BL_API BL_MUST_USE bl_status bl_setup_collection(bl_setup *setup, const char *name,
                                                 bl_error *error);
BL_API bool bl_setup_has_collection(const bl_setup *setup, const char *name);
BL_API bl_column_info bl_setup_column(const bl_setup *setup, bl_column column);
/* Asks for columns of one collection and type to lie at equal distances in this order, so that
 * they form one tensor. Wishes for inputs go first. The array must outlive the set-up. */
BL_API void bl_setup_adjacent(bl_setup *setup, const bl_column *columns, size_t n, bool inputs);
/* In `prepare`: how many of these columns, from the first on, lie so. */
BL_API size_t bl_setup_adjacent_run(const bl_setup *setup, const bl_column *columns, size_t n);

/* Where the module will run. */
BL_API const bl_device *bl_setup_device(const bl_setup *setup);
/* Moves the module to the CPU, for the reason in `error`. If the user asked for the device, or it
 * is the CPU already, returns BL_ERR_MODULE and leaves that message. */
BL_API BL_MUST_USE bl_status bl_setup_leave_device(bl_setup *setup, bl_error *error);
/* A batch without events, on the module's device, to try things out. Valid until the callback
 * returns. */
BL_API BL_MUST_USE bl_status bl_setup_batch(bl_setup *setup, bl_batch **batch, bl_error *error);
/* The most batches that can be in flight at once on the module's device. */
BL_API int bl_setup_streams(const bl_setup *setup);
/* Makes a private folder, which is removed with all in it when the job ends. In a run it is inside
 * an output's work folder. */
BL_API BL_MUST_USE bl_status bl_setup_folder(bl_setup *setup, const char **path, bl_error *error);

/* Names a file that the module reads, so that no sink can replace it, and gives its SHA-256, which
 * goes into the outputs' provenance. */
BL_API BL_MUST_USE bl_status bl_setup_file(bl_setup *setup, const char *path, const char **sha256,
                                           bl_error *error);
/* Adds a line about the module to the plan, the report and the provenance. The closing summary
 * shows the one whose key is "summary". */
BL_API void bl_setup_note(bl_setup *setup, const char *key, const char *format, ...)
    BL_PRINTF(3, 4);
/* Adds a count of the module's own to the report and the summary. */
BL_API bl_counter bl_setup_counter(bl_setup *setup, const char *name);
/* Has checkpoints save and restore memory that `collect` changes, which must hold no pointers. A
 * job takes none unless each module with `collect` or `finish` has called this, if only for 0
 * bytes. */
BL_API void bl_setup_keep(bl_setup *setup, void *data, size_t bytes);
/* Gives the object that the job's modules on one device share under `key`. If `*object` is NULL,
 * the caller makes it and stores it there; the job frees it with `release` after all modules are
 * gone. */
BL_API void **bl_setup_shared(bl_setup *setup, const char *key, void (*release)(void *object));
/* The same for an object that holds nothing of a device's, which all devices then share too. */
BL_API void **bl_setup_shared_host(bl_setup *setup, const char *key, void (*release)(void *object));
/* Has `drop` called when the module's device runs out of memory, to free what can be made again.
 * Any thread may call it, while other batches run. */
BL_API void bl_setup_on_shortage(bl_setup *setup, void (*drop)(void *object), void *object);

#endif
