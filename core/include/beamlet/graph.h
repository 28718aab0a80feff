/* The tensor graph: values, operators on them, and sizes that depend on the inputs' sizes.
 * Operators and their arguments have ATen's names. A graph lives in an arena. */
#ifndef BEAMLET_GRAPH_H
#define BEAMLET_GRAPH_H

#include "beamlet/arena.h"
#include "beamlet/tensor.h"

/* ---- Sizes: integer expressions with Python's meaning. A condition is 0 or 1. ---- */

typedef enum bl_size_op {
  BL_SIZE_NUMBER,
  BL_SIZE_SYMBOL,  /* `value` numbers it within the graph */
  BL_SIZE_UNKNOWN, /* written in a way that Beamlet cannot read */
  BL_SIZE_ADD,
  BL_SIZE_SUB,
  BL_SIZE_MUL,
  BL_SIZE_FLOOR_DIV,
  BL_SIZE_MOD,
  BL_SIZE_POW,
  BL_SIZE_MIN,
  BL_SIZE_MAX,
  BL_SIZE_EQ,
  BL_SIZE_NE,
  BL_SIZE_LT,
  BL_SIZE_LE,
  BL_SIZE_AND,
  BL_SIZE_OR
} bl_size_op;

typedef struct bl_size bl_size;
struct bl_size {
  bl_size_op op;
  int64_t value;
  const bl_size *left, *right;
};

BL_API const bl_size *bl_size_leaf(bl_arena *arena, bl_size_op op, int64_t value);
/* Folds numbers. An unknown operand makes the result unknown. */
BL_API const bl_size *bl_size_apply(bl_arena *arena, bl_size_op op, const bl_size *left,
                                    const bl_size *right);
/* False if it is unknown, overflows or divides by zero. A negative symbol is unknown. */
BL_API bool bl_size_eval(const bl_size *size, const int64_t *symbols, int64_t *value);
/* Whether the size is `factor` times one symbol. */
BL_API bool bl_size_multiple(const bl_size *size, int *symbol, int64_t *factor);

/* ---- Graphs ---- */

typedef enum bl_value_kind {
  BL_VALUE_TENSOR,
  BL_VALUE_SIZE, /* an integer or a condition, in shape[0] */
  BL_VALUE_REAL, /* a Python float that is calculated from sizes or data */
  BL_VALUE_OTHER
} bl_value_kind;

typedef struct bl_value {
  const char *name;
  bl_value_kind kind;
  bl_dtype dtype;
  int rank;
  const bl_size *shape[BL_MAX_RANK];
  /* For a weight or another stored tensor: its name in the model. */
  const char *stored;
  /* Its shape and strides when the graph was traced, which tell whether a reshape was a view. */
  bl_tensor traced;
} bl_value;

typedef enum bl_item_kind {
  BL_ITEM_NONE,
  BL_ITEM_VALUE, /* `integer` numbers it */
  BL_ITEM_INT,   /* also a bool */
  BL_ITEM_FLOAT,
  BL_ITEM_TEXT,
  BL_ITEM_DTYPE, /* `integer` is a bl_dtype */
  BL_ITEM_OTHER, /* a device or a layout, which changes no number */
  BL_ITEM_GRAPH  /* it has values of its own, and the symbols of the graph around it */
} bl_item_kind;

typedef struct bl_graph bl_graph;

typedef struct bl_item {
  bl_item_kind kind;
  int64_t integer;
  double real;
  union {
    const char *text;
    const bl_graph *graph;
  };
} bl_item;

/* An argument that is no list has one item. */
typedef struct bl_argument {
  const char *name;
  bl_item *items;
  size_t n_items;
} bl_argument;

typedef struct bl_operation {
  const char *op;       /* "add_" for aten.add_.Tensor; in full for another library's */
  const char *overload; /* "Tensor" */
  /* In the operator's order. Those that have their default may be absent. */
  bl_argument *arguments;
  size_t n_arguments;
  int *results; /* values */
  size_t n_results;
  bool opaque; /* it has a sub-graph, or an argument that Beamlet cannot read */
} bl_operation;

struct bl_graph {
  bl_value *values;
  size_t n_values;
  bl_operation *operations; /* each after those that make its arguments */
  size_t n_operations;
  int *inputs; /* values */
  size_t n_inputs;
  int *outputs;
  size_t n_outputs;
  size_t n_symbols;
};

/* The value that an item refers to, or NULL. */
BL_API const bl_value *bl_item_value(const bl_graph *graph, const bl_item *item);
/* NULL if the argument is absent or None. */
BL_API const bl_argument *bl_operation_argument(const bl_operation *operation, const char *name);
/* The argument if it is a plain integer or bool, and otherwise `fallback`. */
BL_API int64_t bl_operation_int(const bl_operation *operation, const char *name, int64_t fallback);

/* ---- Analyses ---- */

typedef struct bl_rows {
  /* Each row of an output depends on the same row of the inputs alone, and not on its place or on
   * the number of rows. So events may be joined, or split, without changing a result. The rows of
   * every input and output are then its dimension 0, whose size is a symbol. */
  bool rowwise;
  const char *why_not;
  size_t row_bytes; /* of the widest value, for each row */
  /* By operation: whether it may take the rows of many events at once, one event's after another's,
   * if its other arguments are the same for all. */
  const bool *joinable;
} bl_rows;

BL_API bl_rows bl_graph_rows(bl_arena *arena, const bl_graph *graph);
/* Whether an operator may write to the memory of this value, directly or through a view. */
BL_API bool bl_graph_may_write(bl_arena *arena, const bl_graph *graph, int value);
/* The first operator that behaves as in training or draws random numbers, or NULL. */
BL_API const bl_operation *bl_graph_find_random(const bl_graph *graph);

#endif
