/* What a job's results follow from. A checkpoint, a submission and a shard each record it, so that
 * results of different jobs are never put together. */
#ifndef BEAMLET_PLAN_IDENTITY_H
#define BEAMLET_PLAN_IDENTITY_H

#include "plan/plan.h"

enum { BL_SHARD_VERSION = 1 };

/* Each returns a new object. */

/* The job file and its range of events, without what only says how and where it runs. */
json_t *bl_job_identity(const bl_description *description, const bl_job_options *options);
/* Sets the plan's `identity`: that as "job", and the SHA-256 of its "models" and "plugins". */
BL_MUST_USE bl_status bl_plan_identify(bl_plan *plan, const bl_job_options *options,
                                       bl_error *error);
/* That and all else that a process needs to be the same to go on with another's work. */
json_t *bl_run_identity(const bl_plan *plan);
/* What a shard's output says of itself. NULL if the job is no shard. */
json_t *bl_shard_label(const bl_plan *plan, const char *output);

/* Says what has changed, as in "the model tagger.pt2 has changed". NULL if nothing has. */
const char *bl_identity_change(bl_arena *arena, const json_t *before, const json_t *now);

#endif
