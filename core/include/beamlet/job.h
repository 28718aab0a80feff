/* Running jobs from a C program. The `beamlet` command uses nothing else. */
#ifndef BEAMLET_JOB_H
#define BEAMLET_JOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "beamlet/status.h"

typedef struct bl_job bl_job;

/* Zero is the default of every member. The strings must outlive the job. */
typedef struct bl_job_options {
  /* "KEY=VALUE", as for --set. `backend`, `threads` and `batch_events` are set this way too. */
  const char *const *sets;
  size_t n_sets;
  int64_t skip_events;
  bool limited; /* to `max_events` */
  int64_t max_events;
  bool overwrite;
  /* The job is only to be described: it claims no output, and cannot run. */
  bool check_only;
  const char *report; /* a file to write the report to */
  const char *trace;  /* a file to write the timeline to, for Perfetto */
  /* Called a few times a second while events flow, by one thread at a time. */
  void (*progress)(void *context, int64_t done, int64_t total, double seconds);
  void *progress_context;
  /* Runs one of `n_shards` parts of the job, counted from 0. */
  int64_t shard, n_shards;
  /* Stops with a checkpoint this long after bl_job_new, though not before one batch is done. */
  double max_seconds;
} bl_job_options;

BL_API const char *bl_version(void);

/* Reads and checks the job file, opens its inputs, loads its models and plans it. If an earlier run
 * has left a checkpoint, the job resumes from it. `path` may be the folder of a submission. */
BL_API BL_MUST_USE bl_status bl_job_new(const char *path, const bl_job_options *options,
                                        bl_job **job, bl_error *error);
/* Removes whatever is unfinished, but for a checkpoint. Takes NULL. */
BL_API void bl_job_free(bl_job *job);

/* Prints the plan, as text or as a Graphviz graph. */
BL_API void bl_job_print_plan(const bl_job *job, bool dot, FILE *out);
/* Runs the job, once. The calling thread is one of its threads. */
BL_API BL_MUST_USE bl_status bl_job_run(bl_job *job, bl_error *error);
/* Makes bl_job_run return BL_ERR_STOPPED once the batches in flight are done, with a checkpoint if
 * the job can take one. Safe in a signal handler. */
BL_API void bl_job_stop(bl_job *job);
/* Whether the process may end instead of waiting for that, at the cost of the batches since the
 * last checkpoint. Past `max_seconds`, only if it has taken one. Safe in a signal handler. */
BL_API bool bl_job_may_exit(const bl_job *job);
/* Why the job takes no checkpoints, or NULL. */
BL_API const char *bl_job_why_no_checkpoints(const bl_job *job);
/* What the job has made of a submission, or of an earlier run's checkpoint; or NULL. */
BL_API const char *bl_job_notice(const bl_job *job);
/* After a run that succeeded: the report as JSON, which the job owns, and its summary. */
BL_API const char *bl_job_report(const bl_job *job);
BL_API void bl_job_print_summary(const bl_job *job, FILE *out);

enum { BL_MAX_SHARDS = 100000 };

typedef struct bl_submit_options {
  const char *to;   /* "slurm" or "condor"; NULL for that of the earlier submission */
  int64_t n_shards; /* likewise with 0 */
  bool dry_run;
  const char *program; /* the `beamlet` command, as the nodes see it */
} bl_submit_options;

/* Checks a job, freezes it, and submits those of its shards that are neither done nor queued. */
BL_API BL_MUST_USE bl_status bl_submit(const char *path, const bl_job_options *options,
                                       const bl_submit_options *how, FILE *out, bl_error *error);
/* Prints how far a job's shards are. */
BL_API BL_MUST_USE bl_status bl_print_status(const char *path, const bl_job_options *options,
                                             bool json, FILE *out, bl_error *error);
/* Joins what all shards of a job have written for one sink, histogram or report. */
BL_API BL_MUST_USE bl_status bl_merge(const char *output, const char *const *paths, size_t n_paths,
                                      bool overwrite, FILE *out, bl_error *error);

/* Zero is the default of every member. */
typedef struct bl_inspect_options {
  bool json;
  bool all;         /* one line for each column, however many there are */
  const char *tree; /* as `tree` in a job's source */
} bl_inspect_options;

/* Prints what an event file or a model holds. */
BL_API BL_MUST_USE bl_status bl_inspect(const char *path, FILE *out, bl_error *error);
BL_API BL_MUST_USE bl_status bl_inspect_with(const char *path, const bl_inspect_options *options,
                                             FILE *out, bl_error *error);
/* Prints the module types and generators, or the parameters of the one named. */
BL_API BL_MUST_USE bl_status bl_print_modules(const char *type, FILE *out, bl_error *error);
/* Prints the JSON Schema of job files, with the types of all plugins that a job would find. */
BL_API BL_MUST_USE bl_status bl_print_schema(FILE *out, bl_error *error);

typedef enum bl_listing { BL_MODULE_TYPES, BL_SOURCE_TYPES, BL_BACKEND_NAMES } bl_listing;

/* Calls `take` with each name that a job can use, which is valid during that call. */
BL_API BL_MUST_USE bl_status bl_list_names(bl_listing what,
                                           void (*take)(void *context, const char *name),
                                           void *context, bl_error *error);

#endif
