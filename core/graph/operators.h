/* What the analyses know about each operator. */
#ifndef BEAMLET_GRAPH_OPERATORS_H
#define BEAMLET_GRAPH_OPERATORS_H

#include "beamlet/graph.h"

/* How an operator treats the dimensions of its arguments. */
typedef enum bl_pattern {
  BL_MIXES,     /* anything with anything, for all that is known */
  BL_POINTWISE, /* element by element, with broadcasting */
  BL_REORDER,   /* moves, adds or removes whole dimensions */
  BL_RESHAPE,
  BL_FILL,      /* makes or broadcasts to a shape, alike in every place */
  BL_REPEAT,    /* tiles its argument */
  BL_ALONG,     /* works along the dimensions that its arguments name, and no others */
  BL_SLICE,     /* likewise, but can also leave its dimension whole */
  BL_SAME_ROWS, /* likewise, and its tensors must agree in their rows */
  BL_TRAILING,  /* works on the last `number` dimensions of its first argument, with fixed others */
  BL_SAMPLES,   /* works on each entry of dimension 0 of its first argument, with fixed others */
  BL_PRODUCT,   /* matrix product */
  BL_ATTENTION,
  BL_RECURRENT, /* runs each entry of its batch with fixed parameters */
  BL_EINSUM,
  BL_LOOKUP, /* takes entries of a table */
  BL_INDEX,  /* Python's advanced indexing */
  BL_SIZES,  /* reads or calculates with sizes, or checks types */
  BL_ASSERT
} bl_pattern;

enum {
  BL_ALL_DIMS = 100, /* the default of an operator that reduces everything */
  BL_BY_SHAPE = -1,  /* for BL_TRAILING: as many as `normalized_shape` has */
  BL_BY_PAD = -2     /* for BL_TRAILING: half as many as `pad` has */
};

enum {
  BL_FRESH = 1,  /* its result never shares memory with an argument */
  BL_RANDOM = 2, /* draws random numbers, or uses the statistics of its batch */
  /* Is BL_RANDOM if `train`, `training` or `dropout_p` is set, and its `p` is not 0. */
  BL_TRAINABLE = 4
};

typedef struct bl_operator {
  const char *names; /* between spaces */
  bl_pattern pattern;
  int number; /* the default dimension, or a count of dimensions */
  unsigned flags;
} bl_operator;

/* An operator that works in place has the entry of the one that does not. Never NULL. */
const bl_operator *bl_operator_of(const bl_operation *operation);
bool bl_works_in_place(const bl_operation *operation);
bool bl_is_random(const bl_operation *operation);

#endif
