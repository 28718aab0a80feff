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
      .subsets = BL_NEW(schema->arena, bl_subset, schema->n_subsets),
      .blocks = BL_NEW(schema->arena, bl_block_memory, schema->n_blocks),
      .valid = BL_NEW(schema->arena, uint8_t *, schema->n_columns),
      .streams = {*host, *device},
      .pools = {{.device = host->device, .memory = BL_MEMORY_PINNED},
                {.device = device->device, .memory = BL_MEMORY_PINNED},
                {.device = device->device, .memory = BL_MEMORY_DEVICE}},
      .blamed = -1,
  };
  for (size_t s = 0; s < schema->n_subsets; s++) {
    batch->subsets[s].offsets = BL_NEW(schema->arena, int64_t *, schema->n_collections);
  }
  if (!has_device(batch)) return BL_OK;
  return device->device->backend->event_new(device->device, &batch->event, error);
}

static bl_space space_of(const bl_batch *batch, int block, bl_side side) {
  if (side == BL_DEVICE) return BL_ON_DEVICE;
  return batch->schema->blocks[block].pinned ? BL_PINNED : BL_PLAIN;
}

static void give_until(bl_batch *batch, bl_buffer **lists, bl_space space, const bl_buffer *end) {
  for (bl_buffer *buffer; (buffer = lists[space]) != end;) {
    lists[space] = buffer->next;
    bl_pool_give(&batch->pools[space], buffer);
  }
}

static void give_lists(bl_batch *batch, bl_buffer **lists) {
  for (bl_space space = 0; space < BL_SPACE_COUNT; space++) give_until(batch, lists, space, NULL);
}

void bl_batch_leave_device(bl_batch *batch) {
  for (int block = 0; block < (int)batch->schema->n_blocks; block++) {
    bl_batch_drop(batch, block, BL_DEVICE);
  }
  give_until(batch, batch->scratch, BL_ON_DEVICE, NULL);
  give_until(batch, batch->kept, BL_ON_DEVICE, NULL);
}

void bl_batch_hold_input(bl_batch *batch) {
  for (size_t block = 0; block < batch->schema->n_blocks; block++) {
    batch->blocks[block].held = batch->blocks[block].buffer[BL_HOST];
  }
  batch->held = batch->kept[BL_PLAIN];
}

void bl_batch_rewind(bl_batch *batch) {
  const bl_schema *schema = batch->schema;
  bl_batch_leave_device(batch);
  for (int block = 0; block < (int)schema->n_blocks; block++) {
    if (!batch->blocks[block].held) bl_batch_drop(batch, block, BL_HOST);
  }
  give_lists(batch, batch->scratch);
  give_until(batch, batch->kept, BL_PINNED, NULL);
  give_until(batch, batch->kept, BL_PLAIN, batch->held);
  for (size_t c = 0; c < schema->n_columns; c++) {
    if (schema->columns[c].where) batch->valid[c] = NULL;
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

static bl_status keep_numbers(bl_batch *batch, int64_t count, int64_t **numbers, bl_error *error) {
  return take(batch, batch->kept, BL_PLAIN, (size_t)count * sizeof **numbers, (void **)numbers,
              error);
}

bl_status bl_batch_add_offsets(bl_batch *batch, int subset, int collection, int64_t **offsets,
                               bl_error *error) {
  BL_TRY(keep_numbers(batch, batch->subsets[subset].n_events + 1, offsets, error));
  batch->subsets[subset].offsets[collection] = *offsets;
  return BL_OK;
}

bl_status bl_batch_begin(bl_batch *batch, int64_t n_events, bl_error *error) {
  int64_t *numbers = NULL;
  BL_TRY(keep_numbers(batch, n_events + 1, &numbers, error));
  for (int64_t i = 0; i <= n_events; i++) numbers[i] = i;
  batch->n_events = batch->subsets[BL_ALL_EVENTS].n_events = n_events;
  batch->subsets[BL_ALL_EVENTS].events = numbers;
  for (size_t s = 0; s < batch->schema->n_subsets; s++) {
    batch->subsets[s].offsets[BL_EVENTS] = numbers;
  }
  return BL_OK;
}

bl_status bl_batch_add_subset(bl_batch *batch, int subset, int64_t **events, bl_error *error) {
  BL_TRY(keep_numbers(batch, batch->n_events, events, error));
  batch->subsets[subset].events = *events;
  return BL_OK;
}

bl_status bl_batch_add_valid(bl_batch *batch, bl_column column, bl_error *error) {
  batch->any_valid = true;
  return take(batch, batch->kept, BL_PLAIN, (size_t)bl_batch_rows(batch, column),
              (void **)&batch->valid[column], error);
}

void bl_batch_trim_valid(bl_batch *batch, bl_column column) {
  uint8_t **valid = &batch->valid[column];
  if (*valid && !memchr(*valid, 0, (size_t)bl_batch_rows(batch, column))) *valid = NULL;
}

bl_status bl_batch_acquire_outputs(bl_batch *batch, int collection, bl_error *error) {
  for (size_t i = 0; i < batch->n_outputs; i++) {
    const bl_column_def *def = &batch->schema->columns[batch->outputs[i]];
    if (def->collection != collection || batch->blocks[def->block].buffer[batch->side]) continue;
    BL_TRY(bl_batch_acquire(batch, def->block, batch->side, error));
  }
  return BL_OK;
}

bl_status bl_batch_start_valid(bl_batch *batch, bl_column column, bl_error *error) {
  if (!batch->schema->columns[column].nullable) return BL_OK;
  BL_TRY(bl_batch_add_valid(batch, column, error));
  memset(batch->valid[column], 1, (size_t)bl_batch_rows(batch, column));
  return BL_OK;
}

bl_status bl_batch_set_rows(bl_batch *batch, bl_column column, const int64_t *offsets,
                            bl_error *error) {
  const bl_column_def *columns = batch->schema->columns;
  int collection = columns[column].collection;
  int64_t *own = NULL;
  if (batch->blocks[columns[column].block].buffer[batch->side]) {
    return BL_FAIL(error, BL_ERR_MODULE, "the rows of %s are set already", columns[column].name);
  }
  BL_TRY(bl_batch_add_offsets(batch, batch->subset, collection, &own, error));
  for (int64_t e = 0; e <= bl_batch_events(batch); e++) {
    own[e] = offsets[e];
    if (e ? offsets[e] >= offsets[e - 1] : offsets[0] == 0) continue;
    return BL_FAIL(error, BL_ERR_MODULE, "the offsets of %s must start at 0 and never decrease",
                   columns[column].name);
  }
  BL_TRY(bl_batch_acquire_outputs(batch, collection, error));
  for (const bl_column *output = batch->outputs; output < batch->outputs + batch->n_outputs;
       output++) {
    if (columns[*output].collection == collection)
      BL_TRY(bl_batch_start_valid(batch, *output, error));
  }
  return BL_OK;
}

bl_status bl_batch_acquire(bl_batch *batch, int block, bl_side side, bl_error *error) {
  const bl_block *def = &batch->schema->blocks[block];
  /* An odd number of cache lines, so that the columns of a row fall into different cache sets. It
   * depends on the rows alone, since a library's rounding can depend on the layout. */
  size_t bytes =
      (size_t)bl_subset_rows(&batch->subsets[def->subset], def->collection) * def->row_bytes;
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
              (size_t)bl_batch_rows(batch, column) * block->row_bytes, error);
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
