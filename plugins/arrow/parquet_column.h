/* Rebuilds one branch's offsets, values and missing flags from Parquet's levels. */
#ifndef BEAMLET_ARROW_PARQUET_COLUMN_H
#define BEAMLET_ARROW_PARQUET_COLUMN_H

#include "schema.h"
#include "shim/parquet.h"

typedef struct bl_parquet_column bl_parquet_column;

/* `leaf` must outlive the column, and its memory belongs to `arena`. */
bl_parquet_column *bl_parquet_column_new(const bl_leaf *leaf, bl_arena *arena);
void bl_parquet_column_release(bl_parquet_column *column);

/* Moves to the start of a row group of `n_events`, and adds the size of its values to `*bytes`. */
BL_MUST_USE bl_status bl_parquet_column_open(bl_parquet_column *column, const bl_parquet_file *file,
                                             int group, int64_t n_events, double *bytes,
                                             bl_error *error);
/* Decodes the row group's next events. `values` are valid until the next call. */
BL_MUST_USE bl_status bl_parquet_column_read(bl_parquet_column *column, int64_t n_events,
                                             bl_values *values, bl_error *error);

#endif
