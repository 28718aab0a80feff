/* Cuts on events, and the cut-flow. */
#ifndef BEAMLET_MODULES_CUT_H
#define BEAMLET_MODULES_CUT_H

#include "plan/setup.h"

/* Makes the instance run only on those of its events that pass `when`, if that is given. */
BL_MUST_USE bl_status bl_narrow(bl_setup *setup, const bl_node *when, bl_error *error);
/* Adds a line to the cut-flow, for which a part counts. */
const bl_cut *bl_cut_new(bl_setup *part, const char *kind, const char *condition, int collection);

#endif
