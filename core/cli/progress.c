#include "cli/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR = 20 };

void bl_progress_show(void *progress, int64_t done, int64_t total, double seconds) {
  static const char FULL[BAR + 1] = "####################";
  bl_progress *p = progress;
  struct winsize window = {0};
  bool terminal = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0;
  /* Lines in a log start often, and thin out to one a minute. */
  if (!terminal && seconds < p->last_line + fmin(60, fmax(2, p->last_line / 2))) return;
  p->last_line = seconds;
  double share = (double)done / (double)total;
  char line[160];
  int bar = snprintf(line, sizeof line, "[%-*.*s] ", BAR, (int)(share * BAR), FULL);
  snprintf(line + bar, sizeof line - (size_t)bar,
           "%.0f%%, %" PRId64 " of %" PRId64 " events, %.0f/s, %.0f s left", floor(100 * share),
           done, total, (double)done / seconds, seconds / share - seconds);
  if (terminal) {
    fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, line);
    p->drawn = true;
  } else {
    fprintf(stderr, "%s\n", line + bar);
  }
}

void bl_progress_clear(bl_progress *progress) {
  if (progress->drawn) fputs("\r\033[K", stderr);
  progress->drawn = false;
}
