#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cli/arguments.h"
#include "cli/new.h"
#include "cli/progress.h"

static bl_job *_Atomic running;
static atomic_int caught;

static void on_signal(int number) {
  bl_job *job = atomic_load(&running);
  atomic_store(&caught, number);
  if (job) bl_job_stop(job);
}

/* The first signal stops the job tidily, and a second one at once. */
static void catch_signals(void) {
  static const int STOPS[] = {SIGINT, SIGTERM, SIGHUP};
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
  for (size_t i = 0; i < BL_COUNT(STOPS); i++) {
    struct sigaction before;
    sigaction(STOPS[i], NULL, &before);
    if (before.sa_handler != SIG_IGN) sigaction(STOPS[i], &action, NULL);
  }
  /* A file size limit, or a closed log, becomes a failed write. */
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);
}

/* Settings of the whole process, which no plugin can safely make. */
static void tune_libraries(void) {
  /* Libraries free and allocate the same buffers for every call. By default each round would give
   * the large ones back to the kernel, and merge the small ones again. */
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_MXFAST, 0);
  /* Arrow's allocator would start a thread of its own. */
  setenv("JE_ARROW_MALLOC_CONF", "background_thread:false", 0);
}

static bl_status run(const bl_arguments *arguments, bl_error *error) {
  bl_progress progress = {0};
  bl_job_options options = arguments->options;
  bl_job *job = NULL;
  options.progress = bl_progress_show;
  options.progress_context = &progress;
  tune_libraries();
  catch_signals();
  BL_TRY(bl_job_new(arguments->operand, &options, &job, error));
  bl_status status = BL_OK;
  if (options.check_only) {
    bl_job_print_plan(job, arguments->dot, stdout);
  } else {
    atomic_store(&running, job);
    if (atomic_load(&caught)) bl_job_stop(job);
    status = bl_job_run(job, error);
    atomic_store(&running, NULL);
    bl_progress_clear(&progress);
    if (status == BL_OK) bl_job_print_summary(job, stdout);
  }
  bl_job_free(job);
  return status;
}

static bl_status obey(bl_arena *arena, const bl_arguments *arguments, bl_error *error) {
  switch (arguments->command) {
  case BL_RUN:
  case BL_CHECK: return run(arguments, error);
  case BL_INSPECT: return bl_inspect_with(arguments->operand, &arguments->inspect, stdout, error);
  case BL_MODULES: return bl_print_modules(arguments->operand, stdout, error);
  case BL_NEW_MODULE: return bl_new_module(arena, arguments->operand, error);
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
  /* Dying of the signal tells a shell loop to stop too. */
  if (status == BL_ERR_STOPPED) raise(atomic_load(&caught));
  return (int)status;
}
