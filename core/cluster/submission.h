/* A submitted job. Its folder, JOB.submitted/KEY in the working directory, holds:
 *
 *   submission.json  the job with its variables expanded, its identity, and its survey
 *   run.sh           what the batch system runs
 *   shards/          each shard's record; absent until one is sent or has run
 *   logs/
 *
 * The key stands for the job's outputs, so one job file can be submitted for several samples. */
#ifndef BEAMLET_CLUSTER_SUBMISSION_H
#define BEAMLET_CLUSTER_SUBMISSION_H

#include <jansson.h>

#include "config/description.h"

enum { BL_SUBMISSION_VERSION = 1 };

typedef struct bl_submission {
  const char *folder; /* of plain characters */
  json_t *json;       /* NULL if there is none; the caller releases it, even after a failure */
} bl_submission;

/* The folder of all of a job file's submissions, and that of one. */
const char *bl_submissions_folder(bl_arena *arena, const char *job_file);
const char *bl_submission_folder(bl_arena *arena, const bl_description *description);
const char *bl_submission_file(bl_arena *arena, const char *folder);

/* Whether it is more than what a dry run has left. */
bool bl_submission_is_live(bl_arena *arena, const char *folder);
BL_MUST_USE bl_status bl_submission_load(bl_arena *arena, const char *folder,
                                         bl_submission *submission, bl_error *error);
int64_t bl_submission_shards(const bl_submission *submission);
/* Reads a job from its file or from the folder of its submission. For a shard of a job that has
 * been submitted as it is now, gives that submission either way. */
BL_MUST_USE bl_status bl_submission_describe(bl_arena *arena, const char *path,
                                             const bl_job_options *options,
                                             bl_description *description, bl_submission *submission,
                                             bl_error *error);
/* Refuses an identity of which some part differs from the submitted one. */
BL_MUST_USE bl_status bl_submission_compare(bl_arena *arena, const bl_submission *submission,
                                            const json_t *identity, bl_error *error);

#endif
