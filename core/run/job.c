#include "beamlet/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "run/report.h"

struct bl_job {
  bl_job_options options;
  bl_plan plan;
  double start;
  bool ran;
  atomic_bool stop;
  json_t *report;
  char *report_text;
};

const char *bl_version(void) {
  return BL_VERSION;
}

bl_status bl_job_new(const char *path, const bl_job_options *options, bl_job **job,
                     bl_error *error) {
  bl_job *fresh = calloc(1, sizeof *fresh);
  *job = NULL;
  if (!fresh) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
  fresh->options = *options;
  fresh->start = bl_now();
  bl_status status = bl_plan_init(&fresh->plan, path, options, error);
  if (status == BL_OK) {
    *job = fresh;
  } else {
    bl_job_free(fresh);
  }
  return status;
}

void bl_job_free(bl_job *job) {
  if (!job) return;
  json_decref(job->report);
  free(job->report_text);
  bl_plan_release(&job->plan);
  free(job);
}

void bl_job_print_plan(const bl_job *job, bool dot, FILE *out) {
  (dot ? bl_plan_print_dot : bl_plan_print)(&job->plan, out);
}

static bl_status write_report(const bl_job *job, const bl_output *output, bl_error *error) {
  FILE *file = fopen(output->temporary, "we");
  bool written = file && fprintf(file, "%s\n", job->report_text) > 0;
  if (file && fclose(file) == 0 && written) return BL_OK;
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s: cannot write: %s", output->path, strerror(errno));
}

bl_status bl_job_run(bl_job *job, bl_error *error) {
  bl_plan *plan = &job->plan;
  if (job->ran || job->options.check_only) {
    return BL_FAIL(error, BL_ERR_CONFIG, "this job has run already, or was opened to be checked");
  }
  job->ran = true;
  bl_totals totals = {0};
  BL_TRY(bl_loop_run(plan, &job->options, &job->stop, &totals, error));
  BL_TRY(bl_trace_close(plan->trace, error));
  job->report = bl_report(plan, &totals, bl_now() - job->start);
  job->report_text = json_dumps(job->report, JSON_INDENT(2));
  if (!job->report_text) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
  if (plan->report) BL_TRY(write_report(job, plan->report, error));
  return bl_files_publish(&plan->files, error);
}

void bl_job_stop(bl_job *job) {
  atomic_store(&job->stop, true);
}

const char *bl_job_report(const bl_job *job) {
  return job->report_text;
}

void bl_job_print_summary(const bl_job *job, FILE *out) {
  bl_print_summary(job->report, out);
}
