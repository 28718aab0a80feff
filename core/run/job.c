#include "beamlet/job.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cluster/record.h"
#include "plan/identity.h"
#include "run/loop.h"
#include "run/report.h"

struct bl_job {
  bl_job_options options;
  bl_plan plan;
  bl_run run;
  bl_record record;
  double start;
  const char *notice;
  bool ran;
  json_t *report;
  char *report_text;
};

const char *bl_version(void) {
  return BL_VERSION;
}

static void show_progress(void *context, int64_t done, int64_t total, double seconds) {
  bl_job *job = context;
  bl_record_progress(&job->record, done, seconds);
  if (job->options.progress)
    job->options.progress(job->options.progress_context, done, total, seconds);
}

static bl_status prepare(bl_job *job, const char *path, bl_error *error) {
  const bl_job_options *options = &job->options;
  if (options->n_shards < 0 || options->n_shards > BL_MAX_SHARDS || options->shard < 0 ||
      options->shard >= (options->n_shards ? options->n_shards : 1)) {
    return BL_FAIL(error, BL_ERR_CONFIG,
                   "there is no shard %" PRId64 " of %" PRId64
                   ": they count from 0, and there may be %d",
                   options->shard, options->n_shards, BL_MAX_SHARDS);
  }
  bl_plan *plan = &job->plan;
  BL_TRY(bl_plan_init(plan, path, options, error));
  if (options->check_only) return BL_OK;
  BL_TRY(bl_checkpoints_init(&job->run.checkpoints, plan, error));
  job->notice = job->run.checkpoints.notice;
  if (plan->submission.json) {
    job->notice = bl_arena_printf(plan->arena, "the inputs are those submitted in %s%s%s",
                                  plan->submission.folder, job->notice ? "; " : "",
                                  job->notice ? job->notice : "");
  }
  return BL_OK;
}

bl_status bl_job_new(const char *path, const bl_job_options *options, bl_job **job,
                     bl_error *error) {
  bl_job *fresh = calloc(1, sizeof *fresh);
  *job = NULL;
  if (!fresh) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
  fresh->options = *options;
  fresh->start = bl_now();
  bl_status status = prepare(fresh, path, error);
  bl_run *run = &fresh->run;
  bool timed = options->max_seconds > 0 && !run->checkpoints.why_none;
  run->deadline = timed ? fresh->start + options->max_seconds : INFINITY;
  run->progress = show_progress;
  run->context = fresh;
  if (fresh->plan.submission.json && !options->check_only) {
    bl_record_begin(&fresh->record, fresh->plan.arena, fresh->plan.submission.folder,
                    options->shard, status, error);
  }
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
  bl_checkpoints_release(&job->run.checkpoints);
  bl_plan_release(&job->plan);
  bl_record_release(&job->record);
  free(job);
}

void bl_job_print_plan(const bl_job *job, bool dot, FILE *out) {
  (dot ? bl_plan_print_dot : bl_plan_print)(&job->plan, out);
}

static bl_status write_report(const bl_job *job, const bl_output *output, bl_error *error) {
  FILE *file = fopen(output->temporary, "we");
  bool written = file && fprintf(file, "%s\n", job->report_text) > 0;
  if (file && fclose(file) == 0 && written) return BL_OK;
  return bl_cannot("write", output->path, error);
}

static bl_status run_events(bl_job *job, bl_error *error) {
  bl_plan *plan = &job->plan;
  BL_TRY(bl_loop_run(plan, &job->run, error));
  job->report = bl_report(plan, &job->run.totals, bl_now() - job->start);
  json_object_update_new(
      job->report,
      json_pack("{sI so so* ss*}", "checkpoints", (json_int_t)job->run.checkpoints.count,
                "skipped_files", bl_skipped_json(plan->source.inputs, plan->source.n_inputs),
                "shard", bl_shard_label(plan, "the report"), "why_no_checkpoints",
                job->run.checkpoints.why_none));
  return BL_OK;
}

static bl_status complete(bl_job *job, bl_error *error) {
  bl_checkpoints *checkpoints = &job->run.checkpoints;
  job->report = json_incref(checkpoints->report);
  if (!job->report) BL_TRY(run_events(job, error));
  BL_TRY(bl_trace_close(job->plan.trace, error));
  json_object_set_new(job->report, "resumed_from_event", json_integer(checkpoints->resumed_from));
  job->report_text = json_dumps(job->report, JSON_INDENT(2));
  if (!job->report_text) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
  if (job->plan.report) BL_TRY(write_report(job, job->plan.report, error));
  return bl_checkpoints_publish(checkpoints, job->report, error);
}

bl_status bl_job_run(bl_job *job, bl_error *error) {
  if (job->ran || job->options.check_only) {
    return BL_FAIL(error, BL_ERR_CONFIG, "this job has run already, or was opened to be checked");
  }
  job->ran = true;
  bl_status status = complete(job, error);
  if (status == BL_OK) {
    bl_record_done(&job->record, &job->plan.files, job->report);
  } else {
    bl_record_failure(&job->record, job->run.checkpoints.saved_events, job->run.totals.loop_seconds,
                      status, error);
  }
  return status;
}

void bl_job_stop(bl_job *job) {
  atomic_store(&job->run.stop, true);
}

bool bl_job_may_exit(const bl_job *job) {
  const bl_checkpoints *c = &job->run.checkpoints;
  return !c->why_none && !atomic_load(&c->busy) &&
         (atomic_load(&job->run.stop) || atomic_load(&c->advanced));
}

const char *bl_job_why_no_checkpoints(const bl_job *job) {
  return job->run.checkpoints.why_none;
}

const char *bl_job_notice(const bl_job *job) {
  return job->notice;
}

const char *bl_job_report(const bl_job *job) {
  return job->report_text;
}

void bl_job_print_summary(const bl_job *job, FILE *out) {
  bl_print_summary(job->report, out);
}
