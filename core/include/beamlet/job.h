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
} bl_job_options;

BL_API const char *bl_version(void);

/* Reads and checks the job file, opens its inputs, loads its models and plans it. */
BL_API BL_MUST_USE bl_status bl_job_new(const char *path, const bl_job_options *options,
                                        bl_job **job, bl_error *error);
/* Removes whatever is unfinished. Takes NULL. */
BL_API void bl_job_free(bl_job *job);

/* Prints the plan, as text or as a Graphviz graph. */
BL_API void bl_job_print_plan(const bl_job *job, bool dot, FILE *out);
/* Runs the job, once. The calling thread is one of its threads. */
BL_API BL_MUST_USE bl_status bl_job_run(bl_job *job, bl_error *error);
/* Makes bl_job_run return BL_ERR_STOPPED soon. Safe in a signal handler. */
BL_API void bl_job_stop(bl_job *job);
/* After a run that succeeded: the report as JSON, which the job owns, and its summary. */
BL_API const char *bl_job_report(const bl_job *job);
BL_API void bl_job_print_summary(const bl_job *job, FILE *out);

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

#endif
