/* The buffers of one IPC record batch, read piece by piece. Arrow's own reader takes a batch whole,
 * with every member of a struct, or else needs a memory map, which turns a read error into a
 * signal. */
#ifndef BEAMLET_ARROW_IPC_BATCH_H
#define BEAMLET_ARROW_IPC_BATCH_H

#include "ipc_index.h"

/* One of the batch's buffers. */
typedef struct bl_ipc_span {
  int64_t offset; /* in the file */
  int64_t size;   /* once loaded, after decompression */
  bool wanted;
  bool in_memory;
  bl_scratch memory;
} bl_ipc_span;

/* One field's part of the batch. */
typedef struct bl_ipc_node {
  int64_t length;
  bl_ipc_span *validity; /* NULL if nothing is null */
  bl_ipc_span *data;     /* a list's offsets, or the numbers; else NULL */
} bl_ipc_node;

/* Starts as {.input = INPUT}, and serves one message after another. */
typedef struct bl_ipc_batch {
  const bl_infile *input;
  bl_ipc_message message;
  bl_scratch header_bytes;
  bl_ipc_header header;
  bl_flat_vector buffers, view_buffers;
  bool compressed, zstd;
  /* Two for each field node, so that a field keeps its memory from batch to batch. */
  bl_ipc_span *spans;
  size_t n_spans;
} bl_ipc_batch;

/* Reads a message's header, and checks it against the fields, which end at `end`. */
BL_MUST_USE bl_status bl_ipc_batch_open(bl_ipc_batch *batch, const bl_ipc_message *message,
                                        const bl_position *end, bl_error *error);
/* Finds a field, and marks its buffers as wanted. */
BL_MUST_USE bl_status bl_ipc_batch_find(bl_ipc_batch *batch, const bl_path_step *step,
                                        bl_ipc_node *node, bl_error *error);
/* Decompresses the wanted buffers, if they are compressed. */
BL_MUST_USE bl_status bl_ipc_batch_load(bl_ipc_batch *batch, bl_workers *workers, bl_error *error);
/* Copies bytes, which must lie within a loaded buffer. Any thread may call this. */
BL_MUST_USE bl_status bl_ipc_batch_read(const bl_ipc_batch *batch, const bl_ipc_span *span,
                                        int64_t first, int64_t size, void *to, bl_error *error);
void bl_ipc_batch_release(bl_ipc_batch *batch);

#endif
