/* Batch systems, which are reached through their commands. */
#ifndef BEAMLET_CLUSTER_SCHEDULER_H
#define BEAMLET_CLUSTER_SCHEDULER_H

#include "cluster/record.h"
#include "cluster/submission.h"

/* Some shards of a submission, to be sent. */
typedef struct bl_order {
  bl_arena *arena;
  const bl_submission *submission;
  bl_resources resources;
  const char *commands; /* for /bin/sh, which run the shard whose number is in $shard */
  const bool *wanted;   /* by shard */
  bool writes, sends;   /* without the second, it only prints what it would send */
  FILE *out;
} bl_order;

typedef struct bl_scheduler {
  const char *name;
  bl_status (*send)(const bl_order *order, bl_error *error);
  /* Tells bl_note_task of each task that the system knows, the oldest first. */
  bl_status (*ask)(bl_arena *arena, const bl_submission *submission, bl_shard_news *news,
                   bl_error *error);
} bl_scheduler;

extern const bl_scheduler bl_slurm, bl_condor;

BL_MUST_USE bl_status bl_scheduler_named(const char *name, const bl_scheduler **scheduler,
                                         bl_error *error);
/* How far each shard is. If the batch system cannot be asked, it fails, and gives the rest. */
BL_MUST_USE bl_status bl_submission_news(bl_arena *arena, const bl_submission *submission,
                                         bl_shard_news **news, bl_error *error);
/* A task that has ended is missing, with how it ended as its reason. */
void bl_note_task(const bl_submission *submission, bl_shard_news *news, int64_t shard,
                  bl_shard_news task);

/* Runs a program of the PATH, without a shell, and gives its standard output. */
BL_MUST_USE bl_status bl_command_run(bl_arena *arena, const char *const *words, char **output,
                                     bl_error *error);
/* Writes a file of the submission's folder, if the order says so, and gives its path. */
BL_MUST_USE bl_status bl_order_write(const bl_order *order, const char *name, const char *text,
                                     const char **path, bl_error *error);
/* Runs a command that submits and shows what it says, or only prints it as a comment. */
BL_MUST_USE bl_status bl_order_send(const bl_order *order, const char *const *words,
                                    bl_error *error);
/* The numbers of the true ones, as in "0-3,7". */
const char *bl_ranges(bl_arena *arena, const bool *chosen, int64_t count);

/* Adds to a text. */
#define BL_APPEND(arena, text, format, ...) \
  ((text) = bl_arena_printf(arena, "%s" format, text, ##__VA_ARGS__))

#endif
