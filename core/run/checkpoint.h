/* Checkpoints. One is a file in the home's work folder, which is replaced at once:
 *
 *   - a line of JSON, with the job's identity, its place in the source, its counts and its files;
 *   - the memory that modules keep, and then each open writer's state;
 *   - the SHA-256 of all that.
 *
 * The events themselves stay in the unfinished outputs. A run that resumes copies those that are
 * open, so no file has two writers, and the last checkpoint is sound until the next replaces it. */
#ifndef BEAMLET_RUN_CHECKPOINT_H
#define BEAMLET_RUN_CHECKPOINT_H

#include <pthread.h>
#include <stdatomic.h>

#include "run/outputs.h"

enum { BL_CHECKPOINT_VERSION = 1 };

typedef struct bl_checkpoints {
  bl_plan *plan;
  const char *why_none; /* NULL if the job can take them */
  const char *notice;   /* for the user */
  json_t *identity;
  const char *path, *draft;

  /* What an earlier run has left: a checkpoint, or the report of a job that had finished. */
  json_t *loaded;
  FILE *state;
  json_t *report;
  int64_t resumed_from; /* events */

  /* A thread of its own waits for the disk, and then gives the draft its name. */
  pthread_t saver;
  bool has_saver;
  FILE *file;       /* the draft */
  json_t *needed;   /* the paths that it refers to, and whether each is open */
  json_t *unsynced; /* those that have changed since the last */
  bl_status status;
  bl_error error;
  atomic_bool busy;     /* with a checkpoint, or with the outputs' names */
  atomic_bool advanced; /* this process has completed one */
  int64_t saved_events;
  int64_t count; /* that this process has taken */
} bl_checkpoints;

/* Looks for what an earlier run has left, and refuses it if the job has changed. Release them even
 * if this fails. */
BL_MUST_USE bl_status bl_checkpoints_init(bl_checkpoints *checkpoints, bl_plan *plan,
                                          bl_error *error);
void bl_checkpoints_release(bl_checkpoints *checkpoints);
/* Starts the outputs, and brings the job to where its checkpoint is, if it has one. */
BL_MUST_USE bl_status bl_checkpoints_resume(bl_checkpoints *checkpoints, bl_outputs *outputs,
                                            bl_error *error);
/* By the thread that writes, between two batches. A failure may show only in the next call
 * of either. */
BL_MUST_USE bl_status bl_checkpoint_begin(bl_checkpoints *checkpoints, bl_outputs *outputs,
                                          bl_error *error);
BL_MUST_USE bl_status bl_checkpoint_await(bl_checkpoints *checkpoints, bl_error *error);
/* Syncs the outputs and names them. If the process dies meanwhile, the next one names the rest. */
BL_MUST_USE bl_status bl_checkpoints_publish(bl_checkpoints *checkpoints, json_t *report,
                                             bl_error *error);

/* The first line of a checkpoint, or NULL. */
json_t *bl_checkpoint_peek(const char *path);

/* The counts that a checkpoint holds for modules, cuts and sinks. */
json_t *bl_counts_json(const bl_plan *plan, const bl_totals *totals);
void bl_counts_restore(bl_plan *plan, bl_totals *totals, const json_t *counts);

#endif
