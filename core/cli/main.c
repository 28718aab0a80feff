#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>

#include "cli/arguments.h"
#include "cli/completion.h"
#include "cli/new.h"
#include "cli/progress.h"
#include "cli/stopping.h"

/* Settings of the whole process, which no plugin can safely make. */
static void tune_libraries(void) {
  /* Libraries free and allocate the same buffers for every call. By default each round would give
   * the large ones back to the kernel, and merge the small ones again. */
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_MXFAST, 0);
  /* Arrow's allocator would start a thread of its own. */
  setenv("JE_ARROW_MALLOC_CONF", "background_thread:false", 0);
  /* A file size limit, or a closed log, becomes a failed write. */
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);
}

/* The job was stopped, and can take no checkpoint, so it must not exit with the code for one. */
static bool unsaved;

static bl_status run_job(bl_job *job, bool timed, bl_progress *progress, bl_error *error) {
  const char *why_none = bl_job_why_no_checkpoints(job);
  if (timed && why_none)
    return BL_FAIL(error, BL_ERR_CONFIG, "--max-seconds needs checkpoints, but %s", why_none);
  if (bl_job_notice(job)) fprintf(stderr, "%s\n", bl_job_notice(job));
  bl_status status = bl_job_run(job, error);
  bl_progress_clear(progress);
  if (status == BL_OK) bl_job_print_summary(job, stdout);
  unsaved = status == BL_ERR_STOPPED && why_none;
  return status;
}

static bl_status run(const bl_arguments *arguments, bl_error *error) {
  bl_progress progress = {0};
  bl_job_options options = arguments->options;
  bl_job *job = NULL;
  options.progress = bl_progress_show;
  options.progress_context = &progress;
  options.max_seconds = bl_time_allowed(options.max_seconds);
  tune_libraries();
  bl_stopping_begin(options.max_seconds, !options.check_only);
  bl_status status = bl_job_new(arguments->operand, &options, &job, error);
  bl_stopping_watch(job);
  if (status == BL_OK && options.check_only) {
    bl_job_print_plan(job, arguments->dot, stdout);
  } else if (status == BL_OK) {
    status = run_job(job, arguments->options.max_seconds > 0, &progress, error);
  }
  bl_stopping_watch(NULL);
  bl_job_free(job);
  return status;
}

static bl_status submit(const bl_arguments *arguments, bl_error *error) {
  char program[PATH_MAX];
  bl_submit_options how = arguments->submit;
  how.program = realpath("/proc/self/exe", program);
  if (!how.program) return BL_FAIL(error, BL_ERR_CONFIG, "cannot find this program's own path");
  return bl_submit(arguments->operand, &arguments->options, &how, stdout, error);
}

static bl_status obey(bl_arena *arena, const bl_arguments *arguments, bl_error *error) {
  switch (arguments->command) {
  case BL_RUN:
  case BL_CHECK: return run(arguments, error);
  case BL_SUBMIT: return submit(arguments, error);
  case BL_STATUS:
    return bl_print_status(arguments->operand, &arguments->options, arguments->inspect.json, stdout,
                           error);
  case BL_MERGE:
    tune_libraries();
    return bl_merge(arguments->operand, arguments->more, arguments->n_more,
                    arguments->options.overwrite, stdout, error);
  case BL_INSPECT: return bl_inspect_with(arguments->operand, &arguments->inspect, stdout, error);
  case BL_MODULES: return bl_print_modules(arguments->operand, stdout, error);
  case BL_NEW_MODULE: return bl_new_module(arena, arguments->operand, error);
  case BL_SCHEMA: return bl_print_schema(stdout, error);
  case BL_COMPLETION: return bl_complete(arena, arguments, error);
  case BL_HELP: fputs(BL_USAGE, stdout); break;
  case BL_SHOW_VERSION: printf("beamlet %s\n", bl_version()); break;
  }
  return BL_OK;
}

int main(int argc, char **argv) {
  bl_arena *arena = bl_arena_new();
  bl_arguments arguments;
  bl_error error = {""};
  bl_status status = bl_arguments_parse(arena, argc, argv, &arguments, &error);
  if (status == BL_OK) status = obey(arena, &arguments, &error);
  bl_arena_free(arena);
  if (status != BL_OK) fprintf(stderr, "beamlet: %s\n", error.message);
  if (unsaved) bl_stopping_die();
  return (int)status;
}
