#include "cli/stopping.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* How long a stop waits for the batches in flight, and how long before Slurm's limit it comes. */
enum { GRACE_SECONDS = 3, MARGIN_SECONDS = 30 };
/* A limit that passed this long ago is not this process's. */
enum { STALE_SECONDS = 600 };

static bl_job *_Atomic running;
static atomic_int caught;
static atomic_bool hurrying, planning;

double bl_time_allowed(double max_seconds) {
  const char *end = getenv("SLURM_JOB_END_TIME");
  double when = end ? strtod(end, NULL) : 0;
  double left = when - (double)time(NULL);
  if (!(left > -STALE_SECONDS)) return max_seconds;
  double allowed = fmax(1e-3, fmax(left - MARGIN_SECONDS, left / 2 - 1));
  return max_seconds > 0 ? fmin(max_seconds, allowed) : allowed;
}

/* A checkpoint is sound whenever the process ends, so this loses only the batches since the last.
 */
static void on_timer(int number) {
  static const char MESSAGE[] =
      "beamlet: stopped without waiting for the work in hand; the same "
      "command resumes\n";
  (void)number;
  const bl_job *job = atomic_load(&running);
  bool may_exit = job ? bl_job_may_exit(job) : atomic_load(&planning) && atomic_load(&caught);
  if (!may_exit) return;
  (void)!write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
  _exit(BL_ERR_STOPPED);
}

static void start_timer(double seconds) {
  struct itimerval timer = {.it_interval.tv_usec = 100000,
                            .it_value.tv_sec = (time_t)ceil(fmin(seconds, 1e9))};
  setitimer(ITIMER_REAL, &timer, NULL);
}

static void on_signal(int number) {
  bl_job *job = atomic_load(&running);
  if (job) bl_job_stop(job);
  if (atomic_exchange(&caught, number) == 0 && atomic_load(&hurrying)) start_timer(GRACE_SECONDS);
}

void bl_stopping_begin(double max_seconds, bool hurries) {
  static const int STOPS[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
  atomic_store(&hurrying, hurries);
  atomic_store(&planning, true);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
  if (hurries && max_seconds > 0) start_timer(max_seconds + GRACE_SECONDS);
  for (size_t i = 0; i < BL_COUNT(STOPS); i++) {
    /* A second Ctrl-C kills at once. Batch systems repeat their signals, and mean no such thing. */
    unsigned once = STOPS[i] == SIGINT || !hurries ? SA_RESETHAND : 0;
    struct sigaction before,
        action = {.sa_handler = on_signal, .sa_flags = (int)(SA_RESTART | once)};
    sigaction(STOPS[i], NULL, &before);
    if (before.sa_handler != SIG_IGN) sigaction(STOPS[i], &action, NULL);
  }
}

void bl_stopping_watch(bl_job *job) {
  atomic_store(&running, job);
  atomic_store(&planning, false);
  if (job && atomic_load(&caught)) bl_job_stop(job);
}

void bl_stopping_die(void) {
  int number = atomic_load(&caught);
  if (!number) return;
  signal(number, SIG_DFL);
  raise(number);
}
