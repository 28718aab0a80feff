/* Progress on standard error: a bar on a terminal, and now and then a plain line otherwise. */
#ifndef BEAMLET_CLI_PROGRESS_H
#define BEAMLET_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Start with all zero. */
typedef struct bl_progress {
  bool drawn;
  double last_line; /* seconds */
} bl_progress;

void bl_progress_show(void *progress, int64_t done, int64_t total, double seconds);
void bl_progress_clear(bl_progress *progress);

#endif
