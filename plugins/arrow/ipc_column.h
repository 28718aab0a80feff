/* Reads one branch out of IPC record batches, checking every offset, length and index. */
#ifndef BEAMLET_ARROW_IPC_COLUMN_H
#define BEAMLET_ARROW_IPC_COLUMN_H

#include "ipc_batch.h"

typedef struct bl_ipc_column bl_ipc_column;

/* `leaf` must outlive the column, and its memory belongs to `arena`. */
bl_ipc_column *bl_ipc_column_new(const bl_leaf *leaf, bl_arena *arena);
void bl_ipc_column_release(bl_ipc_column *column);

/* Replaces or extends the column's dictionary with the one in an open batch. */
BL_MUST_USE bl_status bl_ipc_column_learn(bl_ipc_column *column, bl_ipc_batch *dictionary,
                                          bl_error *error);

/* Finds the column in an open batch, and adds the size of its values to `*bytes`. */
BL_MUST_USE bl_status bl_ipc_column_open(bl_ipc_column *column, bl_ipc_batch *batch, double *bytes,
                                         bl_error *error);
/* Reads events of that batch, once it is loaded. `values` are valid until the next call. */
BL_MUST_USE bl_status bl_ipc_column_read(bl_ipc_column *column, int64_t first, int64_t n_events,
                                         bl_values *values, bl_error *error);

#endif
