/* Collects a writer's events into groups: row groups, record batches or clusters. A group
 * ends with the event that fills it, however the events were split over calls. */
#ifndef BEAMLET_COMMON_GATHER_H
#define BEAMLET_COMMON_GATHER_H

#include "beamlet/arena.h"
#include "beamlet/format.h"
#include "chunk.h"
#include "scratch.h"

/* One branch of the group. */
typedef struct bl_gathered {
  const bl_branch *branch;
  size_t row_size;
  int64_t rows;
  bl_scratch data;  /* zero where a value is missing */
  bl_scratch valid; /* if the branch is nullable: 0 or 1 for each row */
  int64_t missing;
} bl_gathered;

/* A top-level field: one event branch, or all those of a collection. */
typedef struct bl_field {
  const char *name;
  bool jagged;
  size_t first, count; /* of the branches */
  size_t row_size;
  bl_scratch offsets; /* if jagged: int64_t, from 0 */
} bl_field;

/* A writer puts this first in a struct of its own. */
typedef struct bl_gather bl_gather;
struct bl_gather {
  bl_writer base; /* its `write` is set here */
  const bl_writer_spec *spec;
  bl_arena *arena;
  bl_gathered *columns;
  size_t n_columns;
  bl_field *fields;
  size_t n_fields;
  int64_t n_events;
  size_t bytes, limit;
  bl_chunks written;
  bl_scratch copied;
  int64_t unsaved; /* bytes copied since the disk was last set to work */

  /* Writes the group, and may spoil its contents. Its chunks are then in the file, not in a buffer,
   * and in `written`. */
  bl_status (*flush)(bl_gather *gather, bl_error *error);
  /* Lists the chunks of a finished file, or refuses one that this writer would not have written. */
  bl_status (*list)(bl_gather *gather, const char *path, bl_chunks *chunks, bl_error *error);
  /* Writes a chunk of another file, and sets its new position and size. */
  bl_status (*put)(bl_gather *gather, bl_chunk *chunk, const uint8_t *bytes, bl_error *error);
  /* Optional. Follows the chunks of one group that have been put. */
  bl_status (*end_group)(bl_gather *gather, int64_t n_events, bl_error *error);
};

/* The caller has set `arena`, `limit` and the callbacks. Release it even after a failure. */
BL_MUST_USE bl_status bl_gather_init(bl_gather *gather, const bl_writer_spec *spec,
                                     bl_error *error);
/* Ends the group, unless it is empty. */
BL_MUST_USE bl_status bl_gather_flush(bl_gather *gather, bl_error *error);
void bl_gather_release(bl_gather *gather);
/* Has the disk begin on what is written, so that little is left for the next sync. */
void bl_gather_start_saving(const bl_gather *gather);

/* These members of a format whose writers gather. */
#define BL_GATHER_MEMBERS \
  .save = bl_gather_save, .restore = bl_gather_restore, .append = bl_gather_append

BL_MUST_USE bl_status bl_gather_save(bl_writer *writer, FILE *state, bl_error *error);
BL_MUST_USE bl_status bl_gather_restore(bl_writer *writer, const char *path, FILE *state,
                                        bl_error *error);
BL_MUST_USE bl_status bl_gather_append(bl_writer *writer, const char *path, int64_t *n_events,
                                       bl_error *error);

#endif
