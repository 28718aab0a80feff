/* Expressions as a module's inputs. The planner calculates them before the module runs. */
#ifndef BEAMLET_EXPRESSION_H
#define BEAMLET_EXPRESSION_H

#include "beamlet/module.h"

/* Declares an input for each of some expressions, as bl_setup_input does for a column's name. All
 * get the same rows: values of the event and constants are repeated over those of a collection. */
BL_API BL_MUST_USE bl_status bl_setup_features(bl_setup *setup, const bl_node *const *nodes,
                                               size_t n, bl_dtype dtype, bool nullable,
                                               bl_column *columns, bl_error *error);
/* The same for one. */
BL_API BL_MUST_USE bl_status bl_setup_expression(bl_setup *setup, const bl_node *node,
                                                 bl_dtype dtype, bool nullable, bl_column *column,
                                                 bl_error *error);

#endif
