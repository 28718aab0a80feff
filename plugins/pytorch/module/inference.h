/* The `pytorch` module: a model, bound to columns. */
#ifndef BEAMLET_PYTORCH_INFERENCE_H
#define BEAMLET_PYTORCH_INFERENCE_H

#include "beamlet/form.h"
#include "module/loaded.h"

/* Columns of a binding that lie at equal distances. */
typedef struct bl_run {
  size_t first, count;
} bl_run;

/* The columns behind one input or output. Where the job gives no `shape`, the form's order is made
 * to fit the model. */
typedef struct bl_binding {
  const bl_port *port;
  bl_form form;
  bool stacked; /* a lifted call has the rows even if the order lacks them, for its events */
  size_t axis;  /* which of the module's collections it belongs to */
  bl_run *runs;
  size_t n_runs;
} bl_binding;

/* A collection that the model reads or writes. */
typedef struct bl_axis {
  int collection;
  bl_column column; /* any of it */
  bool made;        /* the model's outputs are its rows */
  /* The rows that one call may have, for a model whose rows can be split. */
  int64_t least, most;
} bl_axis;

typedef struct bl_inference {
  /* Parameters. */
  const char *model;
  const char *model_name;
  const bl_node *inputs;
  const bl_node *outputs;
  int engine;
  int precision; /* a bl_precision */
  bool rowwise;
  int64_t max_rows;

  const bl_model *file;
  bl_loaded *loaded;
  bl_binding *in, *out; /* in the model's order */
  bl_axis *axes;
  size_t n_axes;

  bool makes_rows;   /* an axis is `made` */
  bool lifted;       /* a call has the whole batch, with its offsets */
  bool joined;       /* events go into one call */
  bool check_events; /* each event's sizes must be checked even so */
  bool spot_check;   /* only the user says that they may be joined or split */
  int64_t chunk;     /* rows in a joined call, so that it stays in the cache */
} bl_inference;

/* Declare the module's columns. A file without a graph is run to learn its outputs. */
BL_MUST_USE bl_status bl_bind_inputs(bl_inference *m, bl_setup *setup, bl_error *error);
BL_MUST_USE bl_status bl_bind_outputs(bl_inference *m, bl_setup *setup, bl_error *error);
/* Once the inputs are bound: their shapes for an event with about `rows` rows in every collection,
 * as near to that as the model allows. */
bl_tensor *bl_trial_inputs(const bl_inference *m, bl_arena *arena, int64_t rows);
/* Decides whether events are joined, and in what chunks. */
BL_MUST_USE bl_status bl_plan_calls(bl_inference *m, bl_setup *setup, bl_error *error);
/* Once the columns are laid out: finds their runs, and notes which inputs need a copy. */
void bl_plan_views(bl_inference *m, bl_setup *setup);

/* Where the rows are in the model's tensor, or BL_NO_DIM. */
int bl_rows_dim(const bl_binding *binding);
/* The table's shape with that many rows, without data. */
bl_tensor bl_table_shape(const bl_binding *binding, int64_t rows);
bl_tensor bl_order_apply(const bl_order *order, bool rows_before, const bl_tensor *table);
bl_tensor bl_table_to_model(const bl_binding *binding, const bl_tensor *table);
bl_tensor bl_model_to_table(const bl_binding *binding, const bl_tensor *tensor);
/* Whether the code can read an input where it lies, in a table like this one. */
bool bl_reads_in_place(const bl_inference *m, size_t input, const bl_tensor *table);

#endif
