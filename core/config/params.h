/* Parsing a mapping by its declared parameters. */
#ifndef BEAMLET_CONFIG_PARAMS_H
#define BEAMLET_CONFIG_PARAMS_H

#include <stdio.h>

#include "beamlet/param.h"

/* Fills `target` from `map`, which may also have the keys in `others`, if that is not NULL.
 * Columns are checked to be text, and left for the planner. `owner` is for messages, which
 * without one have no place either. */
BL_MUST_USE bl_status bl_params_parse(const bl_param *params, const bl_node *map,
                                      const bl_param *others, const char *owner, void *target,
                                      bl_error *error);
/* The text that a parameter has in `map` or by default, or NULL if it is left out. */
const char *bl_param_text(const bl_param *param, const bl_node *map);
void bl_params_print(const bl_param *params, FILE *out);

#endif
