/* What a .pt2 or TorchScript file says about its model. Reading it runs none of the file's code,
 * and unpickles nothing. Every failure is BL_ERR_MODULE. */
#ifndef BEAMLET_PYTORCH_MODEL_H
#define BEAMLET_PYTORCH_MODEL_H

#include "beamlet/graph.h"
#include "file/archive.h"

enum { BL_MAX_PORTS = 256, BL_MAX_SYMBOLS = 1024 };

/* An input or an output. */
typedef struct bl_port {
  /* forward()'s name for it, or its key in a returned dict. A nested one has dots, as in
   * "pair.0". NULL where the file has no name for it. */
  const char *name;
  const char *label; /* for messages: its name, or its number */
  /* NULL for an output of a file without a graph, and for a TorchScript input until it is bound. */
  bl_value *value;
  bool written; /* the model may overwrite this input */
} bl_port;

typedef struct bl_symbol {
  const char *name;
  int64_t least, most;
} bl_symbol;

/* A condition on the inputs' sizes. */
typedef struct bl_guard {
  const bl_size *condition;
  const char *text;
} bl_guard;

/* What compiled code takes an input's stride to be, if it is no fixed number. */
enum {
  BL_STRIDE_DENSE = -1, /* the product of the later sizes */
  BL_STRIDE_ROWS = -2,  /* the size of dimension 0 */
  BL_STRIDE_ANY = -3
};

typedef struct bl_layout {
  int64_t strides[BL_MAX_RANK];
} bl_layout;

/* AOTInductor code, and what it was built for. A string is NULL where the file does not say. */
typedef struct bl_code {
  const char *folder; /* in the archive, with its slash */
  const char *device;
  const char *machine;
  const char *architecture; /* of the GPU */
  const char *torch_version;
  const char **cpu_flags; /* as the kernel names them */
  size_t n_cpu_flags;
  const char *flaw;   /* why it cannot be used anywhere, if so */
  bl_layout *layouts; /* by input */
  bool writes_inputs; /* for all that is known */
  bl_guard *guards;   /* on each call */
  size_t n_guards;
} bl_code;

/* A dense tensor that the archive holds. */
typedef struct bl_stored {
  const char *entry;
  bl_tensor tensor; /* without its data */
} bl_stored;

/* Inputs, and what the model gave for them in Python. */
typedef struct bl_reference {
  bl_stored *inputs, *outputs;
} bl_reference;

typedef struct bl_model {
  bl_arena *arena;
  bl_archive archive;
  const char *origin; /* the function that wrote the file */

  /* A TorchScript file's path. Only libtorch can read more of it, so the model has no ports. */
  const char *script;

  bool has_graph;
  const char *name; /* of the graph in the file */
  bl_graph graph;
  bl_rows rows;
  bl_port *inputs, *outputs;
  size_t n_inputs, n_outputs;
  bl_symbol *symbols;
  size_t n_symbols;
  bl_guard *guards; /* on each event, and on each call */
  size_t n_guards;

  bl_code *codes;
  size_t n_codes;
  bl_reference *references;
  size_t n_references;
  double tolerance;      /* of a result, relative to the largest in its tensor */
  int64_t trial_rows[2]; /* at which a file without a graph is run, to learn its outputs */
} bl_model;

/* `name` picks one of several models in the file. With NULL it is "model", or the only one. */
BL_MUST_USE bl_status bl_model_new(const char *path, const char *name, bl_model **model,
                                   bl_error *error);
/* Takes NULL. */
void bl_model_free(bl_model *model);

/* Whether the tensors' shapes fit the inputs' and each other. If so, fills in `symbols`. */
bool bl_model_solve(const bl_model *model, const bl_tensor *inputs, int64_t *symbols);
/* Says why the model's graph is not the model at these shapes, if so. With `code`, also why one
 * call of that code cannot have them. `symbols` is room for the model's. */
BL_MUST_USE bl_status bl_model_admits(const bl_model *model, const bl_code *code,
                                      const bl_tensor *inputs, int64_t *symbols, bl_error *error);
/* A value's shape, with -1 where it varies. */
void bl_value_shape(const bl_value *value, int64_t *shape);

#endif
