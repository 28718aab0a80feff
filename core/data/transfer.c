/* What crosses between a batch's host and its device. Pinned memory is kept to the end of the
 * batch, since the host cannot tell sooner that the device is done with it. */
#include <string.h>

#include "beamlet/element.h"
#include "data/batch.h"

enum { DETAIL_BITS = 40 };

static bl_status copy(bl_batch *batch, bl_side side, void *to, const void *from, size_t bytes,
                      bl_error *error) {
  const bl_stream *stream = &batch->streams[BL_DEVICE];
  if (bytes == 0) return BL_OK;
  batch->expecting |= side == BL_HOST;
  return stream->device->backend->copy(stream, side == BL_HOST ? BL_TO_HOST : BL_TO_DEVICE, to,
                                       from, bytes, error);
}

static bl_status stage(bl_batch *batch, void *to, const void *host, size_t bytes, bl_error *error) {
  void *staged = NULL;
  BL_TRY(bl_batch_keep(batch, BL_PINNED, bytes, &staged, error));
  if (bytes) memcpy(staged, host, bytes);
  return copy(batch, BL_DEVICE, to, staged, bytes, error);
}

static bl_status upload(bl_batch *batch, const void *host, size_t bytes, void **data,
                        bl_error *error) {
  BL_TRY(bl_batch_keep(batch, BL_ON_DEVICE, bytes, data, error));
  return stage(batch, *data, host, bytes, error);
}

bl_status bl_batch_download(bl_batch *batch, const void *from, size_t bytes, void **host,
                            bl_error *error) {
  BL_TRY(bl_batch_keep(batch, BL_PINNED, bytes, host, error));
  return copy(batch, BL_HOST, *host, from, bytes, error);
}

bl_status bl_batch_transfer(bl_batch *batch, const bl_column *columns, size_t n, bl_side to,
                            bl_error *error) {
  bl_column last = columns[n - 1];
  char *first = bl_batch_data(batch, columns[0], to);
  size_t bytes =
      (size_t)(bl_batch_data(batch, last, to) - first) +
      (size_t)bl_batch_rows(batch, last) * bl_type_size(&batch->schema->columns[last].type);
  return copy(batch, to, first, bl_batch_data(batch, columns[0], !to), bytes, error);
}

bl_status bl_batch_transfer_marks(bl_batch *batch, const bl_column *columns, size_t n, bl_side to,
                                  bl_error *error) {
  for (const bl_column *c = columns; c < columns + n; c++) {
    size_t rows = (size_t)bl_batch_rows(batch, *c);
    uint8_t **host = &batch->valid[*c];
    uint8_t **device = &batch->device_valid[*c];
    if (to == BL_DEVICE && *host && memchr(*host, 0, rows)) {
      BL_TRY(upload(batch, *host, rows, (void **)device, error));
    } else if (to == BL_HOST && *device && rows) {
      batch->any_valid = true;
      BL_TRY(bl_batch_download(batch, *device, rows, (void **)host, error));
    }
  }
  return BL_OK;
}

bl_status bl_batch_mark(bl_batch *batch, bl_error *error) {
  const bl_stream *stream = &batch->streams[BL_DEVICE];
  if (batch->fault_unread) {
    batch->fault_unread = false;
    BL_TRY(bl_batch_download(batch, batch->faults[BL_DEVICE], sizeof(int64_t),
                             (void **)&batch->faults[BL_HOST], error));
  }
  return stream->device->backend->event_record(stream, batch->event, error);
}

bl_status bl_batch_await(bl_batch *batch, bl_error *error) {
  const bl_device *device = batch->streams[BL_DEVICE].device;
  BL_TRY(device->backend->event_wait(device, batch->event, error));
  batch->expecting = false;
  for (bl_column c = 0; batch->any_valid && c < (bl_column)batch->schema->n_columns; c++) {
    if (batch->device_valid[c]) bl_batch_trim_valid(batch, c);
  }
  return BL_OK;
}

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
  BL_TRY(bl_batch_download(batch, dense.data, bytes, &host->data, error));
  if (!wait) return BL_OK;
  BL_TRY(bl_batch_mark(batch, error));
  return bl_batch_await(batch, error);
}

bl_status bl_batch_to_device(bl_batch *batch, const void *host, size_t bytes, void **data,
                             bl_error *error) {
  BL_TRY(bl_batch_scratch(batch, bytes, data, error));
  if (batch->side == BL_DEVICE) return stage(batch, *data, host, bytes, error);
  if (bytes) memcpy(*data, host, bytes);
  return BL_OK;
}

bl_status bl_part_offsets(bl_batch *batch, bl_column column, const int64_t **offsets,
                          bl_error *error) {
  const bl_column_def *def = &batch->schema->columns[column];
  const bl_subset *subset = &batch->subsets[def->subset];
  const int64_t **known = &subset->device_offsets[def->collection];
  *offsets = subset->offsets[def->collection];
  if (batch->side == BL_HOST) return BL_OK;
  if (!*known) {
    BL_TRY(upload(batch, *offsets, (size_t)(subset->n_events + 1) * sizeof **offsets,
                  (void **)known, error));
  }
  *offsets = *known;
  return BL_OK;
}

/* All checks of a batch share one number, so that one wait and one copy serve them. */
bl_status bl_part_watch(bl_batch *batch, int check, bl_fault_sink *sink, bl_error *error) {
  static const int64_t NONE = INT64_MAX;
  int64_t **fault = &batch->faults[batch->side];
  if (batch->side == BL_DEVICE) {
    if (!*fault) BL_TRY(upload(batch, &NONE, sizeof NONE, (void **)fault, error));
    batch->expecting = batch->fault_unread = true;
  } else if (!*fault) {
    BL_TRY(bl_batch_keep(batch, BL_PLAIN, sizeof NONE, (void **)fault, error));
    **fault = NONE;
  }
  *sink = (bl_fault_sink){*fault, (int64_t)check << DETAIL_BITS};
  return BL_OK;
}

bool bl_part_fault(const bl_batch *batch, int check, int64_t *detail) {
  const int64_t *fault = batch->faults[BL_HOST];
  if (!fault || *fault >> DETAIL_BITS != check) return false;
  *detail = *fault & (((int64_t)1 << DETAIL_BITS) - 1);
  return true;
}

bl_status bl_part_peek(bl_batch *batch, void *data, bl_dtype dtype, int64_t i, int64_t *value,
                       bl_error *error) {
  bl_tensor one = {.data = (char *)data + (size_t)i * bl_dtype_size(dtype), .dtype = dtype};
  bl_tensor host;
  BL_TRY(bl_batch_to_host(batch, &one, true, &host, error));
  *value = bl_load_int(host.data, dtype, 0);
  return BL_OK;
}
