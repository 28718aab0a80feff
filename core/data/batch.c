#include "data/batch.h"

#include <stdlib.h>
#include <string.h>

static bool has_device(const bl_batch *batch) {
  return !batch->streams[BL_DEVICE].device->backend->host;
}

bl_status bl_batch_init(bl_batch *batch, const bl_schema *schema, const bl_stream *host,
                        const bl_stream *device, bl_error *error) {
  *batch = (bl_batch){
      .schema = schema,
      .offsets = BL_NEW(schema->arena, int64_t *, schema->n_collections),
      .blocks = BL_NEW(schema->arena, bl_block_memory, schema->n_blocks),
      .valid = BL_NEW(schema->arena, uint8_t *, schema->n_columns),
      .streams = {*host, *device},
      .pools = {{.device = host->device, .memory = BL_MEMORY_PINNED},
                {.device = device->device, .memory = BL_MEMORY_PINNED},
                {.device = device->device, .memory = BL_MEMORY_DEVICE}},
      .blamed = -1,
  };
  if (!has_device(batch)) return BL_OK;
  return device->device->backend->event_new(device->device, &batch->event, error);
}

static bl_space space_of(const bl_batch *batch, int block, bl_side side) {
  if (side == BL_DEVICE) return BL_ON_DEVICE;
  return batch->schema->blocks[block].pinned ? BL_PINNED : BL_PLAIN;
}

static void give_lists(bl_batch *batch, bl_buffer **lists) {
  for (int space = 0; space < BL_SPACE_COUNT; space++) {
    for (bl_buffer *buffer; (buffer = lists[space]);) {
      lists[space] = buffer->next;
      bl_pool_give(&batch->pools[space], buffer);
    }
  }
}

static void give_all(bl_batch *batch) {
  for (int block = 0; block < (int)batch->schema->n_blocks; block++) {
    bl_batch_drop(batch, block, BL_HOST);
    bl_batch_drop(batch, block, BL_DEVICE);
  }
  give_lists(batch, batch->scratch);
  give_lists(batch, batch->kept);
  if (batch->any_valid) memset(batch->valid, 0, batch->schema->n_columns * sizeof *batch->valid);
  batch->any_valid = false;
}

bl_status bl_batch_release(bl_batch *batch, bl_error *error) {
  bl_status result = BL_OK;
  if (batch->event) {
    const bl_device *device = batch->streams[BL_DEVICE].device;
    result = bl_batch_mark(batch, error);
    if (result == BL_OK) result = bl_batch_await(batch, error);
    bl_status status = device->backend->event_free(device, batch->event, error);
    if (status != BL_OK) result = status;
    batch->event = NULL;
  }
  give_all(batch);
  for (int space = 0; space < BL_SPACE_COUNT; space++) {
    bl_status status = bl_pool_release(&batch->pools[space], error);
    if (status != BL_OK) result = status;
  }
  return result;
}

bl_status bl_batch_empty(bl_batch *batch, bl_error *error) {
  give_all(batch);
  for (int space = 0; space < BL_SPACE_COUNT; space++) {
    BL_TRY(bl_pool_trim(&batch->pools[space], error));
  }
  return BL_OK;
}

static bl_status take(bl_batch *batch, bl_buffer **lists, bl_space space, size_t bytes, void **data,
                      bl_error *error) {
  bl_buffer *buffer = NULL;
  BL_TRY(bl_pool_take(&batch->pools[space], bytes, &buffer, error));
  buffer->next = lists[space];
  lists[space] = buffer;
  *data = buffer->data;
  return BL_OK;
}

bl_status bl_batch_add_offsets(bl_batch *batch, int collection, bl_error *error) {
  return take(batch, batch->kept, BL_PLAIN, (size_t)(batch->n_events + 1) * sizeof(int64_t),
              (void **)&batch->offsets[collection], error);
}

bl_status bl_batch_begin(bl_batch *batch, int64_t n_events, bl_error *error) {
  batch->n_events = n_events;
  BL_TRY(bl_batch_add_offsets(batch, BL_EVENTS, error));
  int64_t *offsets = batch->offsets[BL_EVENTS];
  for (int64_t i = 0; i <= n_events; i++) offsets[i] = i;
  return BL_OK;
}

bl_status bl_batch_add_valid(bl_batch *batch, bl_column column, bl_error *error) {
  int64_t rows = bl_batch_rows(batch, batch->schema->columns[column].collection);
  batch->any_valid = true;
  return take(batch, batch->kept, BL_PLAIN, (size_t)rows, (void **)&batch->valid[column], error);
}

bl_status bl_batch_acquire(bl_batch *batch, int block, bl_side side, bl_error *error) {
  const bl_block *def = &batch->schema->blocks[block];
  /* An odd number of cache lines, so that the columns of a row fall into different cache sets. It
   * depends on the rows alone, since a library's rounding can depend on the layout. */
  size_t bytes = (size_t)bl_batch_rows(batch, def->collection) * def->row_bytes;
  size_t pitch = ((bytes + BL_ALIGNMENT - 1) / BL_ALIGNMENT | 1) * BL_ALIGNMENT;
  batch->blocks[block].pitch = pitch;
  return bl_pool_take(&batch->pools[space_of(batch, block, side)], pitch * (size_t)def->n_columns,
                      &batch->blocks[block].buffer[side], error);
}

void bl_batch_drop(bl_batch *batch, int block, bl_side side) {
  bl_buffer **buffer = &batch->blocks[block].buffer[side];
  if (*buffer) bl_pool_give(&batch->pools[space_of(batch, block, side)], *buffer);
  *buffer = NULL;
}

bl_status bl_batch_scratch(bl_batch *batch, size_t bytes, void **data, bl_error *error) {
  bl_space space = batch->side == BL_DEVICE ? BL_ON_DEVICE : BL_PLAIN;
  return take(batch, batch->scratch, space, bytes, data, error);
}

void bl_batch_drop_scratch(bl_batch *batch) {
  give_lists(batch, batch->scratch);
}

bl_status bl_batch_mark(bl_batch *batch, bl_error *error) {
  const bl_stream *stream = &batch->streams[BL_DEVICE];
  return stream->device->backend->event_record(stream, batch->event, error);
}

bl_status bl_batch_await(bl_batch *batch, bl_error *error) {
  const bl_device *device = batch->streams[BL_DEVICE].device;
  return device->backend->event_wait(device, batch->event, error);
}

static bl_status copy(const bl_batch *batch, bl_side side, void *to, const void *from, size_t bytes,
                      bl_error *error) {
  const bl_stream *stream = &batch->streams[BL_DEVICE];
  if (bytes == 0) return BL_OK;
  return stream->device->backend->copy(stream, side == BL_HOST ? BL_TO_HOST : BL_TO_DEVICE, to,
                                       from, bytes, error);
}

bl_status bl_batch_transfer(bl_batch *batch, bl_column column, bl_side to, bl_error *error) {
  const bl_block *block = &batch->schema->blocks[batch->schema->columns[column].block];
  return copy(batch, to, bl_batch_data(batch, column, to), bl_batch_data(batch, column, !to),
              (size_t)bl_batch_rows(batch, block->collection) * block->row_bytes, error);
}

/* Pinned memory is kept to the end of the batch, since the host cannot tell sooner that the device
 * is done with it. */
bl_status bl_batch_to_host(bl_batch *batch, const bl_tensor *tensor, bool wait, bl_tensor *host,
                           bl_error *error) {
  const bl_stream *stream = bl_batch_stream(batch);
  bl_tensor dense = *tensor;
  bl_tensor_make_dense(&dense);
  size_t bytes = bl_tensor_extent(&dense);
  BL_TRY(bl_batch_scratch(batch, bytes, &dense.data, error));
  BL_TRY(stream->device->backend->convert(stream, &dense, tensor, error));
  *host = dense;
  if (batch->side == BL_HOST) return BL_OK;
  BL_TRY(take(batch, batch->kept, BL_PINNED, bytes, &host->data, error));
  BL_TRY(copy(batch, BL_HOST, host->data, dense.data, bytes, error));
  if (!wait) return BL_OK;
  BL_TRY(bl_batch_mark(batch, error));
  return bl_batch_await(batch, error);
}

bl_status bl_batch_to_device(bl_batch *batch, const void *host, size_t bytes, void **data,
                             bl_error *error) {
  BL_TRY(bl_batch_scratch(batch, bytes, data, error));
  void *staged = *data;
  if (batch->side == BL_DEVICE) BL_TRY(take(batch, batch->kept, BL_PINNED, bytes, &staged, error));
  if (bytes) memcpy(staged, host, bytes);
  return batch->side == BL_DEVICE ? copy(batch, BL_DEVICE, *data, staged, bytes, error) : BL_OK;
}
