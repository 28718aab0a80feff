/* A libFuzzer target for the job reader, expressions and the built-in modules. scripts/fuzz runs
 * it.
 *
 * An input that starts with = is an expression, and any other a job file. Each runs on a few toy
 * events, and can name no file. */
#include "beamlet/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const SETS[] = {"source={type: toy, events: 20, links: {Jet.n_tracks: Jet}}",
                                   "sinks=null",
                                   "plugins=null",
                                   "backend=cpu",
                                   "threads=1",
                                   "batch_events=7"};
static const char EXPRESSION[] =
    "modules:\n"
    "  a: {type: select, from: Jet, to: Good, where: Jet.is_b, sort: Jet.eta}\n"
    "  b: {type: filter, where: event % 3}\n"
    "  c:\n    type: histogram\n    bins: [0, 1]\n    of: |\n      ";

/* An escape or a variable could spell the others. */
static bool may_name_a_file(const uint8_t *data, size_t size) {
  static const char *const WORDS[] = {"file", "model", "table", "\\", "$"};
  for (size_t i = 0; i < BL_COUNT(WORDS); i++) {
    if (memmem(data, size, WORDS[i], strlen(WORDS[i]))) return true;
  }
  return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0 || may_name_a_file(data, size)) return -1;
  FILE *file = tmpfile();
  size_t skipped = data[0] == '=';
  char path[32];
  if (!file) abort();
  if (skipped) fputs(EXPRESSION, file);
  if (fwrite(data + skipped, 1, size - skipped, file) != size - skipped || fflush(file) != 0)
    abort();
  snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));

  bl_job *job = NULL;
  bl_error error = {""};
  bl_status status =
      bl_job_new(path, &(bl_job_options){SETS, BL_COUNT(SETS), .limited = false}, &job, &error);
  bool refused = status == BL_ERR_CONFIG;
  /* Whatever passes the checks must have kernels, and only the data can stop it then. */
  if (status == BL_OK) refused = (status = bl_job_run(job, &error)) == BL_ERR_MODULE;
  if (status != BL_OK && (!refused || !error.message[0])) {
    fprintf(stderr, "%s\n", error.message);
    abort();
  }
  bl_job_free(job);
  fclose(file);
  return 0;
}
