/* The lock that a job's threads share, and the work that they lend each other. */
#ifndef BEAMLET_RUN_WORKERS_H
#define BEAMLET_RUN_WORKERS_H

#include <pthread.h>

#include "beamlet/format.h"

typedef struct bl_task_group bl_task_group;

struct bl_workers {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  int n_asleep;
  bl_task_group *groups; /* those with tasks that nobody has begun */
};

#define BL_WORKERS_INIT {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER}

/* Each of these is called with the lock held. */
void bl_workers_sleep(bl_workers *workers);
void bl_workers_wake(bl_workers *workers);
/* Runs one task of another thread's bl_parallel, without the lock. False if there is none. */
bool bl_workers_help(bl_workers *workers);

#endif
