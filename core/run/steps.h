/* What a lane does at each of the plan's steps. */
#ifndef BEAMLET_RUN_STEPS_H
#define BEAMLET_RUN_STEPS_H

#include "run/lane.h"

/* From `step` on, to the end, a failure or a wait. */
BL_MUST_USE bl_status bl_lane_take_steps(bl_lane *lane, bl_error *error);
/* `kind` says which of its callbacks. */
BL_MUST_USE bl_status bl_lane_run_module(bl_lane *lane, const bl_instance *instance,
                                         bl_step_kind kind, bl_error *error);

#endif
