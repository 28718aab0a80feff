/* One call of a model on some rows of a batch. */
#ifndef BEAMLET_PYTORCH_CALLER_H
#define BEAMLET_PYTORCH_CALLER_H

#include "module/inference.h"

/* The rows of one axis in a call. The model gets `padded` rows, of which the extra are copies. */
typedef struct bl_span {
  int64_t first, count, padded;
} bl_span;

/* What the calls of one stream work with. */
typedef struct bl_caller {
  const bl_inference *m;
  bl_arena *arena;
  void *session;
  bl_batch *batch;
  const int64_t **offsets;       /* by axis */
  const int64_t **in_offsets;    /* by input: from the call's first event on */
  int64_t first_event, n_events; /* of a lifted call */
  bl_span *spans;                /* by axis; set before each call */
  bl_tensor **in_tables;         /* by input and run: all rows of the batch */
  bl_tensor **out_tables;
  bl_tensor *inputs, *outputs; /* of the call */
  int64_t *symbols;
  struct bl_gathered {
    void *data;
    size_t size;
  } *gathered; /* by input: scratch that the batch's calls reuse, in stream order */
  /* For a collection that the model makes. */
  bl_tensor *appended;  /* by output: a dense table in scratch, with room for more rows */
  int64_t *new_offsets; /* by axis and event */
  size_t new_offsets_room;
} bl_caller;

void bl_caller_init(bl_caller *caller, const bl_inference *m);
void bl_caller_release(bl_caller *caller);
BL_MUST_USE bl_status bl_caller_begin(bl_caller *caller, bl_batch *batch, bl_error *error);
/* Points an output's tables at its columns. */
void bl_caller_view_output(bl_caller *caller, size_t output);

/* Sets one span, padded to the fewest rows that a row-wise model takes. */
void bl_caller_span(bl_caller *caller, size_t axis, int64_t first, int64_t count);
/* False if no output has a row in the spans. */
bool bl_caller_has_work(const bl_caller *caller);
/* Sets the spans to some events, and returns bl_caller_has_work. */
bool bl_caller_span_events(bl_caller *caller, int64_t first, int64_t count);
/* Whether the spans suit the model: as one event, or with `as_call` as one call of its code. */
BL_MUST_USE bl_status bl_caller_admits(bl_caller *caller, bool as_call, bl_error *error);
/* Runs the model on spans that suit a call, and checks the shapes of `outputs`. */
BL_MUST_USE bl_status bl_caller_run(bl_caller *caller, bl_error *error);
/* Puts those outputs that the engine has not written in place in their columns. */
BL_MUST_USE bl_status bl_caller_store(bl_caller *caller, bl_error *error);
/* Puts a table's rows in an output's columns, from row `first` on. */
BL_MUST_USE bl_status bl_caller_put(bl_caller *caller, size_t output, const bl_tensor *table,
                                    int64_t first, bl_error *error);

/* ---- new_rows.c: outputs whose rows are known only from the calls, one for each event ---- */

BL_MUST_USE bl_status bl_new_rows_begin(bl_caller *caller, bl_error *error);
/* After a call: takes the spans of such outputs from their shapes. */
void bl_new_rows_count(bl_caller *caller);
BL_MUST_USE bl_status bl_new_rows_append(bl_caller *caller, size_t output, const bl_tensor *table,
                                         bl_error *error);
/* Sets the collections' rows, and fills their columns. */
BL_MUST_USE bl_status bl_new_rows_end(bl_caller *caller, bl_error *error);

#endif
