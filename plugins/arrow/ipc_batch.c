#include "ipc_batch.h"

#include <stdlib.h>
#include <string.h>

#include "shim/arrow.h"

/* Field numbers and constants of the format's Message.fbs. */
enum { BATCH_BUFFERS = 2, BATCH_COMPRESSION, BATCH_VIEW_BUFFERS };
enum { COMPRESSION_CODEC, COMPRESSION_METHOD };
enum { CODEC_LZ4, CODEC_ZSTD };
enum { PAIR_SIZE = 16, NOT_COMPRESSED = -1 };

/* No data shrinks by more. */
enum { LZ4_MAX_RATIO = 256, ZSTD_MAX_RATIO = 1 << 15 };

/* The number of the first buffer of the field at a position. */
static int64_t first_buffer(bl_ipc_batch *batch, const bl_position *position) {
  int64_t index = position->buffers + (batch->header.version_4 ? position->unions : 0);
  for (int64_t v = 0; v < position->views; v++) {
    index += (uint32_t)bl_flat_at(&batch->header.flat, batch->view_buffers.first + 8 * v, 8);
  }
  return index;
}

bl_status bl_ipc_batch_open(bl_ipc_batch *batch, const bl_ipc_message *message,
                            const bl_position *end, bl_error *error) {
  batch->message = *message;
  BL_TRY(bl_ipc_header_read(batch->input, &batch->message, &batch->header_bytes, &batch->header,
                            error));
  if (batch->message.length != message->length) {
    return BL_FAIL(error, BL_ERR_INPUT, "the file changed while it was read");
  }
  bl_flat *flat = &batch->header.flat;
  bl_flat_table table = batch->header.batch;
  batch->buffers = bl_flat_items(flat, table, BATCH_BUFFERS, PAIR_SIZE);
  batch->view_buffers = bl_flat_items(flat, table, BATCH_VIEW_BUFFERS, 8);
  bl_flat_table compression = bl_flat_child(flat, table, BATCH_COMPRESSION);
  int64_t codec = bl_flat_integer(flat, compression, COMPRESSION_CODEC, 1);
  int64_t method = bl_flat_integer(flat, compression, COMPRESSION_METHOD, 1);
  batch->compressed = compression != 0;
  batch->zstd = codec == CODEC_ZSTD;
  if (flat->damaged || batch->header.nodes.count != end->nodes ||
      batch->view_buffers.count != end->views || batch->buffers.count != first_buffer(batch, end)) {
    return BL_DAMAGED(error, "a header does not match the schema");
  }
  if ((codec != CODEC_LZ4 && codec != CODEC_ZSTD) || method != 0) {
    return BL_FAIL(error, BL_ERR_INPUT, "its compression is of an unknown kind");
  }

  if (!batch->spans) {
    batch->spans = calloc(2 * (size_t)end->nodes, sizeof *batch->spans);
    if (!batch->spans) return BL_FAIL(error, BL_ERR_INPUT, "out of memory");
    batch->n_spans = 2 * (size_t)end->nodes;
  }
  for (size_t s = 0; s < batch->n_spans; s++) batch->spans[s].wanted = false;
  return BL_OK;
}

static bl_status want(bl_ipc_batch *batch, const bl_position *position, int which,
                      bl_ipc_span **found, bl_error *error) {
  int64_t pair = batch->buffers.first + (first_buffer(batch, position) + which) * PAIR_SIZE;
  int64_t offset = bl_flat_at(&batch->header.flat, pair, 8);
  int64_t size = bl_flat_at(&batch->header.flat, pair + 8, 8);
  if (offset < 0 || size < 0 || size > batch->message.body_size - offset) {
    return BL_DAMAGED(error, "a buffer lies outside its record batch");
  }
  bl_ipc_span *span = *found = &batch->spans[2 * position->nodes + which];
  *span = (bl_ipc_span){batch->message.body + offset, size, true, false, span->memory};
  return BL_OK;
}

bl_status bl_ipc_batch_find(bl_ipc_batch *batch, const bl_path_step *step, bl_ipc_node *node,
                            bl_error *error) {
  int64_t pair = batch->header.nodes.first + step->position.nodes * PAIR_SIZE;
  *node = (bl_ipc_node){.length = bl_flat_at(&batch->header.flat, pair, 8)};
  int64_t nulls = bl_flat_at(&batch->header.flat, pair + 8, 8);
  if (nulls < 0 || nulls > node->length) return BL_DAMAGED(error, "a length is not valid");
  if (nulls > 0) BL_TRY(want(batch, &step->position, 0, &node->validity, error));
  if (step->kind == BL_PATH_LIST || step->kind == BL_PATH_NUMBER) {
    BL_TRY(want(batch, &step->position, 1, &node->data, error));
  }
  return BL_OK;
}

static bl_status inflate(const bl_ipc_batch *batch, bl_ipc_span *span, int64_t plain_size,
                         bl_scratch *packed, bl_error *error) {
  size_t size = (size_t)plain_size;
  BL_TRY(bl_scratch_reserve(packed, (size_t)span->size, BL_ERR_INPUT, error));
  BL_TRY(bl_scratch_reserve(&span->memory, size, BL_ERR_INPUT, error));
  BL_TRY(bl_infile_read(batch->input, span->offset, (size_t)span->size, packed->bytes, error));
  BL_TRY(bl_arrow_decompress(batch->zstd, packed->bytes, (size_t)span->size, span->memory.bytes,
                             &size, error));
  if (size != (size_t)plain_size) return BL_DAMAGED(error, "a compressed buffer is too short");
  span->size = plain_size;
  span->in_memory = true;
  return BL_OK;
}

static bl_status load_span(void *context, size_t s, bl_error *error) {
  const bl_ipc_batch *batch = context;
  bl_ipc_span *span = &batch->spans[s];
  if (!span->wanted || span->size == 0) return BL_OK;
  int64_t plain_size;
  BL_TRY(bl_ipc_batch_read(batch, span, 0, sizeof plain_size, &plain_size, error));
  span->offset += sizeof plain_size;
  span->size -= sizeof plain_size;
  if (plain_size == NOT_COMPRESSED) return BL_OK;
  if (plain_size < 0 || plain_size / (batch->zstd ? ZSTD_MAX_RATIO : LZ4_MAX_RATIO) > span->size) {
    return BL_DAMAGED(error, "a compressed buffer has an impossible size");
  }
  if (plain_size == 0) {
    span->size = 0;
    return BL_OK;
  }
  bl_scratch packed = {0};
  bl_status status = inflate(batch, span, plain_size, &packed, error);
  bl_scratch_release(&packed);
  return status;
}

bl_status bl_ipc_batch_load(bl_ipc_batch *batch, bl_workers *workers, bl_error *error) {
  return batch->compressed ? bl_parallel(workers, batch->n_spans, load_span, batch, error) : BL_OK;
}

bl_status bl_ipc_batch_read(const bl_ipc_batch *batch, const bl_ipc_span *span, int64_t first,
                            int64_t size, void *to, bl_error *error) {
  if (size == 0) return BL_OK;
  if (size > span->size - first) return BL_DAMAGED(error, "a buffer is too short");
  if (!span->in_memory) {
    return bl_infile_read(batch->input, span->offset + first, (size_t)size, to, error);
  }
  memcpy(to, span->memory.bytes + first, (size_t)size);
  return BL_OK;
}

void bl_ipc_batch_release(bl_ipc_batch *batch) {
  for (size_t s = 0; s < batch->n_spans; s++) bl_scratch_release(&batch->spans[s].memory);
  free(batch->spans);
  bl_scratch_release(&batch->header_bytes);
}
