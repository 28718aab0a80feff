/* Takes one branch out of validated Arrow arrays, in place wherever their form allows. */
#ifndef BEAMLET_ARROW_IPC_COLUMN_H
#define BEAMLET_ARROW_IPC_COLUMN_H

#include "schema.h"

typedef struct bl_ipc_column bl_ipc_column;

/* `leaf` must outlive the column, and its memory belongs to `arena`. */
bl_ipc_column *bl_ipc_column_new(const bl_leaf *leaf, bl_arena *arena);
void bl_ipc_column_release(bl_ipc_column *column);

/* Finds the column in the array of its top-level field, and returns the size of its values. */
double bl_ipc_column_open(bl_ipc_column *column, const struct ArrowArray *array);
/* Reads events of that array. `values` are valid until the next call, or the array's release. */
BL_MUST_USE bl_status bl_ipc_column_read(bl_ipc_column *column, int64_t first, int64_t n_events,
                                         bl_values *values, bl_error *error);

#endif
