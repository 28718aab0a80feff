/* Dividing a source's events between shards. */
#ifndef BEAMLET_IO_SHARD_H
#define BEAMLET_IO_SHARD_H

#include "io/source.h"

/* Where a shard begins: at an input's `first`, which is before all of it, or at a later event. */
typedef struct bl_border {
  size_t input;
  int64_t event;
} bl_border;

/* After the survey: gives `n_shards` + 1 borders. */
const bl_border *bl_shard_borders(const bl_source *source, int64_t n_shards, bool whole_inputs);
/* Gives copies of the inputs between `borders[0]` and `borders[1]`, with their ranges narrowed. */
bl_input *bl_shard_inputs(const bl_source *source, const bl_border *borders, size_t *n_inputs);
/* A checksum of the inputs and their ranges, which the shards of one job share. */
const char *bl_inputs_digest(const bl_source *source);

/* The result of a survey as JSON, for shards that are not to repeat it. Each is a new reference, or
 * NULL if a name is not UTF-8. */
json_t *bl_columns_freeze(const bl_source *source);
json_t *bl_inputs_freeze(const bl_input *inputs, size_t n_inputs);
/* In place of finding the inputs, and of the survey. */
BL_MUST_USE bl_status bl_inputs_thaw(bl_source *source, const json_t *inputs, bl_error *error);
BL_MUST_USE bl_status bl_columns_thaw(bl_source *source, const json_t *columns, bl_error *error);

#endif
