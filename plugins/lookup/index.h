/* From keys and coordinates to a table's rows. It is a tree with one level for each of them, so the
 * bins of one level may differ from one node above it to the next. */
#ifndef BEAMLET_LOOKUP_INDEX_H
#define BEAMLET_LOOKUP_INDEX_H

#include "columns.h"

/* The columns behind a level. For a key, `high` is NULL. */
typedef struct bl_dimension {
  const char *name;
  const bl_table_column *low, *high;
} bl_dimension;

typedef enum bl_outside { BL_OUTSIDE_MISSING, BL_OUTSIDE_CLAMP, BL_OUTSIDE_ERROR } bl_outside;

typedef struct bl_index bl_index;

/* Refuses a table in which two rows could answer one query. Free `*index` even then. */
BL_MUST_USE bl_status bl_index_new(const bl_dimension *dimensions, size_t n_dimensions,
                                   bl_index **index, bl_error *error);
void bl_index_free(void *index);

/* The values of one key or coordinate, on the host. */
typedef struct bl_query {
  bl_tensor values;
  const uint8_t *valid;
} bl_query;

/* Gives the row for each of `n` queries, with one bl_query for each dimension. If a coordinate is
 * outside and that is an error, sets `*failed` to the query's number. */
BL_MUST_USE bl_status bl_index_find(const bl_index *index, const bl_query *queries, int64_t n,
                                    bl_outside outside, bl_row *rows, int64_t *failed,
                                    bl_error *error);

#endif
