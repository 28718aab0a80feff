/* sweep TEST_BACKEND JOB OUTPUT: runs a job over and over, and each time fails the test device's
 * next call, until none is left. It prints each run's status and message, and renames what a run
 * has written to OUTPUT.NUMBER. One process does it all, since a sanitized one starts slowly. */
#include <dlfcn.h>
#include <stdlib.h>

#include "beamlet/job.h"

static bl_status run(const char *path, bl_error *error) {
  bl_job *job = NULL;
  BL_TRY(bl_job_new(path, &(bl_job_options){0}, &job, error));
  bl_status status = bl_job_run(job, error);
  bl_job_free(job);
  return status;
}

int main(int argc, char **argv) {
  void *backend = argc == 4 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!backend) return 2;
  bool (*has_failed)(void) = (bool (*)(void))dlsym(backend, "async_has_failed");
  long (*held)(void) = (long (*)(void))dlsym(backend, "async_held");
  for (int call = 1;; call++) {
    char text[4096];
    bl_error error;
    snprintf(text, sizeof text, "%d", call);
    setenv("BEAMLET_TEST_FAIL_AT", text, 1);
    bl_status status = run(argv[2], &error);
    snprintf(text, sizeof text, "%s.%d", argv[3], call);
    rename(argv[3], text);
    printf("%d %d %ld %s\n", call, status, held(), status == BL_OK ? "done" : error.message);
    fflush(stdout);
    if (!has_failed()) return 0;
  }
}
