/* What a submitted shard says of itself, in shards/NUMBER.json. It holds a lock beside that while
 * it runs. A record that cannot be written does not fail the job: the shard only seems less far. */
#ifndef BEAMLET_CLUSTER_RECORD_H
#define BEAMLET_CLUSTER_RECORD_H

#include "io/files.h"

/* With all zero, it records nothing. */
typedef struct bl_record {
  const char *path;
  int lock;
  double seconds; /* of the last progress that was written */
} bl_record;

/* `status` is that of opening the job. */
void bl_record_begin(bl_record *record, bl_arena *arena, const char *folder, int64_t shard,
                     bl_status status, const bl_error *error);
void bl_record_progress(bl_record *record, int64_t events, double seconds);
void bl_record_done(const bl_record *record, const bl_files *files, const json_t *report);
void bl_record_failure(const bl_record *record, int64_t events, double seconds, bl_status status,
                       const bl_error *error);
void bl_record_release(bl_record *record);

/* In the order in which they are shown. */
typedef enum bl_shard_state {
  BL_SHARD_DONE,
  BL_SHARD_RUNNING,
  BL_SHARD_QUEUED,
  BL_SHARD_STOPPED,
  BL_SHARD_FAILED,
  BL_SHARD_MISSING,
  BL_SHARD_STATES
} bl_shard_state;

extern const char *const BL_SHARD_STATE_NAMES[BL_SHARD_STATES];

typedef struct bl_shard_news {
  bl_shard_state state;
  const char *reason; /* or NULL */
  int64_t events;
  double seconds;
} bl_shard_news;

/* What a shard's record, log and outputs say. One that was killed has failed without a reason. */
bl_shard_news bl_record_read(bl_arena *arena, const char *folder, int64_t shard);

#endif
