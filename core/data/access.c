/* What a module sees of a batch and its events. */
#include "data/batch.h"

static const bl_column_def *def_of(const bl_batch *batch, bl_column column) {
  return &batch->schema->columns[column];
}

int64_t bl_batch_events(const bl_batch *batch) {
  return batch->subsets[batch->subset].n_events;
}

const int64_t *bl_batch_offsets(const bl_batch *batch, bl_column column) {
  const bl_column_def *def = def_of(batch, column);
  return batch->subsets[def->subset].offsets[def->collection];
}

static bl_tensor tensor_on(const bl_batch *batch, bl_column column, bl_side side) {
  const bl_column_def *def = def_of(batch, column);
  bl_tensor tensor = {.data = bl_batch_data(batch, column, side),
                      .dtype = def->type.dtype,
                      .rank = def->type.rank + 1,
                      .shape = {bl_batch_rows(batch, column)}};
  for (int d = 0; d < def->type.rank; d++) tensor.shape[d + 1] = def->type.shape[d];
  bl_tensor_make_dense(&tensor);
  return tensor;
}

bl_tensor bl_batch_tensor(const bl_batch *batch, bl_column column) {
  return tensor_on(batch, column, batch->side);
}

bl_tensor bl_batch_host_tensor(const bl_batch *batch, bl_column column) {
  return tensor_on(batch, column, BL_HOST);
}

uint8_t *bl_batch_valid(const bl_batch *batch, bl_column column) {
  return batch->valid[def_of(batch, column)->origin];
}

const bl_stream *bl_batch_stream(const bl_batch *batch) {
  return &batch->streams[batch->side];
}

void bl_batch_blame(bl_batch *batch, int64_t event) {
  batch->blamed = batch->subsets[batch->subset].events[event];
}

void bl_batch_blame_row(bl_batch *batch, bl_column column, int64_t row) {
  const int64_t *offsets = bl_batch_offsets(batch, column);
  int64_t event = 0;
  while (offsets[event + 1] <= row) event++;
  bl_batch_blame(batch, event);
}

void bl_batch_count(bl_batch *batch, bl_counter counter, int64_t amount) {
  if (batch->counters) batch->counters[counter] += amount;
}

int64_t bl_event_rows(const bl_event *event, bl_column column) {
  const int64_t *offsets = bl_batch_offsets(event->batch, column);
  return offsets[event->index + 1] - offsets[event->index];
}

void *bl_event_data(const bl_event *event, bl_column column) {
  const bl_batch *batch = event->batch;
  size_t row = (size_t)bl_batch_offsets(batch, column)[event->index];
  return bl_batch_data(batch, column, BL_HOST) +
         row * batch->schema->blocks[def_of(batch, column)->block].row_bytes;
}

uint8_t *bl_event_valid(const bl_event *event, bl_column column) {
  uint8_t *valid = bl_batch_valid(event->batch, column);
  return valid ? valid + bl_batch_offsets(event->batch, column)[event->index] : NULL;
}
