/* Stopping a job in time: on a signal, and before the batch system's limit. */
#ifndef BEAMLET_CLI_STOPPING_H
#define BEAMLET_CLI_STOPPING_H

#include "beamlet/job.h"

/* `max_seconds`, or less if Slurm ends the job before that. 0 for no limit. */
double bl_time_allowed(double max_seconds);
/* Catches the signals. With `hurries`, a job that is slow to stop ends the process with code 85. */
void bl_stopping_begin(double max_seconds, bool hurries);
/* Names the job to stop. With NULL, there is nothing left to stop. */
void bl_stopping_watch(bl_job *job);
/* Dies of the signal that was caught, if one was. That tells a shell loop to stop too. */
void bl_stopping_die(void);

#endif
