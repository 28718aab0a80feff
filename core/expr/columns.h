/* From expressions in the job file to columns, which the caller has yet to declare as inputs. */
#ifndef BEAMLET_EXPR_COLUMNS_H
#define BEAMLET_EXPR_COLUMNS_H

#include "expr/quantity.h"

/* Gives columns of `*collection`, or if that is BL_ANY_ROWS, of the one that the expressions have.
 * They are converted to `dtype` as a module's inputs are, unless it is BL_ANY_DTYPE. */
BL_MUST_USE bl_status bl_expression_columns(bl_setup *setup, const bl_node *const *nodes, size_t n,
                                            int *collection, bl_dtype dtype, bl_column *columns,
                                            bl_error *error);
/* Gives a column of bools. */
BL_MUST_USE bl_status bl_condition_column(bl_setup *setup, const bl_node *node, int collection,
                                          bl_column *column, bl_error *error);
/* Gives a column of numbers, not of arrays. */
BL_MUST_USE bl_status bl_number_column(bl_setup *setup, const bl_node *node, int collection,
                                       bl_column *column, bl_error *error);
/* Adds a column to the job. */
BL_MUST_USE bl_status bl_define_column(bl_setup *setup, const char *name, const bl_node *node,
                                       bl_error *error);

#endif
