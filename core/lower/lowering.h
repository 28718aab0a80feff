/* The state of the walk through a graph. */
#ifndef BEAMLET_LOWER_LOWERING_H
#define BEAMLET_LOWER_LOWERING_H

#include "lower/rules.h"

typedef struct bl_lowering {
  bl_builder b;
  int *uses;        /* by value; an output counts as one */
  size_t *last_use; /* by value: its last operation, or SIZE_MAX for an output */
} bl_lowering;

/* Makes a term the present state of a value. */
void bl_define(bl_lowering *l, int value, bl_ref term);
/* Makes `made` the results of the operation at hand, notes whose memory they share, and carries out
 * any write in place. `rule` is NULL for a handler's results. */
BL_MUST_USE bl_status bl_define_results(bl_lowering *l, const bl_rule *rule, const int *results,
                                        size_t n, bl_error *error);

/* Lowers the operation at hand to Beamlet's own kernels, if it can. Its results are in `made`. */
const bl_rule *bl_apply_rule(bl_lowering *l);
/* Lowers `count` operations, from the one at hand, to a call. The claim's outputs are in `made`. */
BL_MUST_USE bl_status bl_apply_handler(bl_lowering *l, const bl_handler *handler, size_t count,
                                       const bl_claim **claim, bl_error *error);

#endif
