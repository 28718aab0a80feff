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
      .groupings = BL_NEW(schema->arena, int64_t *, schema->n_columns),
      .device_valid = BL_NEW(schema->arena, uint8_t *, schema->n_columns),
      .streams = {*host, *device},
      .pools = {{.device = host->device, .memory = BL_MEMORY_PINNED},
                {.device = device->device, .memory = BL_MEMORY_PINNED},
                {.device = device->device, .memory = BL_MEMORY_DEVICE}},
      .blamed = -1,
  };
  for (size_t s = 0; s < schema->n_subsets; s++) {
    batch->subsets[s].offsets = BL_NEW(schema->arena, int64_t *, schema->n_collections);
    batch->subsets[s].device_offsets =
        BL_NEW(schema->arena, const int64_t *, schema->n_collections);
  }
  if (!has_device(batch)) return BL_OK;
  return device->device->backend->event_new(device->device, &batch->event, error);
}

static bl_space space_of(const bl_batch *batch, int block, bl_side side) {
  if (side == BL_DEVICE) return BL_ON_DEVICE;
  return batch->schema->blocks[block].lot == BL_NO_BLOCK ? BL_PLAIN : BL_PINNED;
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

/* Unlike a drop, this gives back a lot, so it is for all of its blocks. */
static void give_block(bl_batch *batch, int block, bl_side side) {
  bl_buffer **lot = &batch->blocks[block].lot[side];
  bl_batch_drop(batch, block, side);
  if (*lot) bl_pool_give(&batch->pools[space_of(batch, block, side)], *lot);
  *lot = NULL;
}

void bl_batch_leave_device(bl_batch *batch) {
  const bl_schema *schema = batch->schema;
  if (!has_device(batch)) return;
  for (int block = 0; block < (int)schema->n_blocks; block++) give_block(batch, block, BL_DEVICE);
  give_until(batch, batch->scratch, BL_ON_DEVICE, NULL);
  give_until(batch, batch->kept, BL_ON_DEVICE, NULL);
  memset(batch->groupings, 0, schema->n_columns * sizeof *batch->groupings);
  memset(batch->device_valid, 0, schema->n_columns * sizeof *batch->device_valid);
  for (bl_subset *s = batch->subsets; s < batch->subsets + schema->n_subsets; s++) {
    memset(s->device_offsets, 0, schema->n_collections * sizeof *s->device_offsets);
  }
  batch->faults[BL_DEVICE] = NULL;
  batch->expecting = batch->fault_unread = false;
}

void bl_batch_hold_input(bl_batch *batch) {
  for (size_t block = 0; block < batch->schema->n_blocks; block++) {
    batch->blocks[block].held =
        batch->blocks[block].buffer[BL_HOST] || batch->blocks[block].lot[BL_HOST];
  }
  batch->held = batch->kept[BL_PLAIN];
}

/* Gives back all, or all but what the source has put there. */
static void give_back(bl_batch *batch, bool all) {
  const bl_schema *schema = batch->schema;
  bl_batch_leave_device(batch);
  for (int block = 0; block < (int)schema->n_blocks; block++) {
    if (all || !batch->blocks[block].held) give_block(batch, block, BL_HOST);
  }
  give_lists(batch, batch->scratch);
  give_until(batch, batch->kept, BL_PINNED, NULL);
  give_until(batch, batch->kept, BL_PLAIN, all ? NULL : batch->held);
  for (size_t c = 0; batch->any_valid && c < schema->n_columns; c++) {
    if (all || schema->columns[c].where) batch->valid[c] = NULL;
  }
  batch->any_valid &= !all;
  batch->faults[BL_HOST] = NULL;
}

void bl_batch_rewind(bl_batch *batch) {
  give_back(batch, false);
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
  give_back(batch, true);
  for (int space = 0; space < BL_SPACE_COUNT; space++) {
    bl_status status = bl_pool_release(&batch->pools[space], error);
    if (status != BL_OK) result = status;
  }
  return result;
}

bl_status bl_batch_empty(bl_batch *batch, bl_error *error) {
  give_back(batch, true);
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

bl_status bl_batch_keep(bl_batch *batch, bl_space space, size_t bytes, void **data,
                        bl_error *error) {
  return take(batch, batch->kept, space, bytes, data, error);
}

static bl_status keep_numbers(bl_batch *batch, int64_t count, int64_t **numbers, bl_error *error) {
  return bl_batch_keep(batch, BL_PLAIN, (size_t)count * sizeof **numbers, (void **)numbers, error);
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
  return bl_batch_keep(batch, BL_PLAIN, (size_t)bl_batch_rows(batch, column),
                       (void **)&batch->valid[column], error);
}

bl_status bl_part_add_valid(bl_batch *batch, bl_column column, bl_error *error) {
  if (batch->side == BL_HOST) return bl_batch_add_valid(batch, column, error);
  return bl_batch_keep(batch, BL_ON_DEVICE, (size_t)bl_batch_rows(batch, column),
                       (void **)&batch->device_valid[column], error);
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

/* Sets a block's pitch, and gives its size. */
static size_t measure(bl_batch *batch, int block) {
  const bl_block *def = &batch->schema->blocks[block];
  /* An odd number of cache lines, so that the columns of a row fall into different cache sets. It
   * depends on the rows alone, since a library's rounding can depend on the layout. */
  size_t bytes =
      (size_t)bl_subset_rows(&batch->subsets[def->subset], def->collection) * def->row_bytes;
  batch->blocks[block].pitch = ((bytes + BL_ALIGNMENT - 1) / BL_ALIGNMENT | 1) * BL_ALIGNMENT;
  return batch->blocks[block].pitch * (size_t)def->n_columns;
}

static bl_status acquire_lot(bl_batch *batch, int first, bl_side side, bl_error *error) {
  const bl_block *defs = batch->schema->blocks;
  bl_buffer **lot = &batch->blocks[first].lot[side];
  size_t bytes = 0;
  for (int b = first; b != BL_NO_BLOCK; b = defs[b].next) bytes += measure(batch, b);
  BL_TRY(bl_pool_take(&batch->pools[space_of(batch, first, side)], bytes, lot, error));
  char *data = (*lot)->data;
  for (int b = first; b != BL_NO_BLOCK; b = defs[b].next) {
    batch->blocks[b].share[side].data = data;
    data += measure(batch, b);
  }
  return BL_OK;
}

bl_status bl_batch_acquire(bl_batch *batch, int block, bl_side side, bl_error *error) {
  bl_block_memory *memory = &batch->blocks[block];
  int first = batch->schema->blocks[block].lot;
  if (first == BL_NO_BLOCK) {
    return bl_pool_take(&batch->pools[space_of(batch, block, side)], measure(batch, block),
                        &memory->buffer[side], error);
  }
  if (!batch->blocks[first].lot[side]) BL_TRY(acquire_lot(batch, first, side, error));
  memory->buffer[side] = &memory->share[side];
  return BL_OK;
}

void bl_batch_drop(bl_batch *batch, int block, bl_side side) {
  bl_buffer **buffer = &batch->blocks[block].buffer[side];
  if (*buffer && batch->schema->blocks[block].lot == BL_NO_BLOCK)
    bl_pool_give(&batch->pools[space_of(batch, block, side)], *buffer);
  *buffer = NULL;
}

bl_status bl_batch_scratch(bl_batch *batch, size_t bytes, void **data, bl_error *error) {
  bl_space space = batch->side == BL_DEVICE ? BL_ON_DEVICE : BL_PLAIN;
  return take(batch, batch->scratch, space, bytes, data, error);
}

bl_status bl_batch_host_scratch(bl_batch *batch, size_t bytes, void **data, bl_error *error) {
  return take(batch, batch->scratch, BL_PLAIN, bytes, data, error);
}

void bl_batch_drop_scratch(bl_batch *batch) {
  give_lists(batch, batch->scratch);
}
