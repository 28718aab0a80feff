/* Forms: how a job file spells a tensor, as a column, a list of features, or a mapping with a
 * `shape`. The planner calculates and pads what a module reads, and unpads what it writes.
 *
 * A form's columns make a *table*, a tensor of shape [rows, columns, element...]. A padded form has
 * one column, whose element holds the slots and the features. */
#ifndef BEAMLET_FORM_H
#define BEAMLET_FORM_H

#include "beamlet/module.h"

typedef enum bl_dim_kind { BL_DIM_ONE, BL_DIM_FEATURES, BL_DIM_ROWS, BL_DIM_SLOTS } bl_dim_kind;

typedef struct bl_form_dim {
  bl_dim_kind kind;
  const char *collection;
  int64_t size; /* -1 for rows */
} bl_form_dim;

enum { BL_NO_DIM = -1 };

/* The table's dimension behind each of a tensor's, or BL_NO_DIM for one of size 1. */
typedef struct bl_order {
  int rank;
  int dims[BL_MAX_RANK];
} bl_order;

typedef struct bl_form {
  /* Set by bl_form_read. */
  const bl_node *node;
  const bl_node *const *features; /* expressions, or for an output, new names */
  size_t n_features;
  bool listed;
  bool shaped;
  int rank; /* of `shape`. An array's own dimensions follow these. */
  bl_form_dim dims[BL_MAX_RANK];
  const bl_node *pad, *per;
  bl_dtype dtype; /* BL_ANY_DTYPE unless it is written. The module sets it before declaring. */

  /* Set when it is declared. */
  bl_column *columns;
  size_t n_columns;
  bl_type type; /* of each column */
  int collection;
  bl_order order; /* as written */
} bl_form;

BL_API BL_MUST_USE bl_status bl_form_read(bl_setup *setup, const bl_node *node, bl_form *form,
                                          bl_error *error);
/* The dtype that a feature has by itself. */
BL_API BL_MUST_USE bl_status bl_form_feature_dtype(bl_setup *setup, const bl_form *form,
                                                   size_t feature, bl_dtype *dtype,
                                                   bl_error *error);
/* Declares all of a module's input tensors. No value may be missing. A link that is taken as an
 * integer must lead to a row, and counts the rows that the module gets, even if they are a
 * selection. */
BL_API BL_MUST_USE bl_status bl_setup_input_forms(bl_setup *setup, bl_form *const *forms, size_t n,
                                                  bl_error *error);
/* Declares all its output tensors, each with the type of one feature's value. Their collections
 * must exist. The module can declare nothing afterwards. */
BL_API BL_MUST_USE bl_status bl_setup_output_forms(bl_setup *setup, bl_form *const *forms,
                                                   const bl_type *types, size_t n, bl_error *error);

#endif
