/* A collection that a model makes has no columns until all its rows are known, so each event's
 * results wait in scratch. */
#include <stdlib.h>
#include <string.h>

#include "module/caller.h"

static int64_t *offsets_of(const bl_caller *caller, size_t axis) {
  return caller->new_offsets + axis * (size_t)(bl_batch_events(caller->batch) + 1);
}

bl_status bl_new_rows_begin(bl_caller *caller, bl_error *error) {
  const bl_inference *m = caller->m;
  size_t needed = m->n_axes * (size_t)(bl_batch_events(caller->batch) + 1);
  if (needed > caller->new_offsets_room) {
    free(caller->new_offsets);
    caller->new_offsets = malloc(2 * needed * sizeof(int64_t));
    caller->new_offsets_room = caller->new_offsets ? 2 * needed : 0;
    if (!caller->new_offsets) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
  }
  memset(caller->new_offsets, 0, needed * sizeof(int64_t));
  for (size_t a = 0; a < m->n_axes; a++) {
    if (m->axes[a].made) caller->offsets[a] = offsets_of(caller, a);
  }
  for (size_t i = 0; i < m->file->n_outputs; i++)
    caller->appended[i] = bl_table_shape(&m->out[i], 0);
  return BL_OK;
}

/* The first output of a collection decides, and the others are checked against it. */
void bl_new_rows_count(bl_caller *caller) {
  const bl_inference *m = caller->m;
  for (size_t i = m->file->n_outputs; i-- > 0;) {
    size_t axis = m->out[i].axis;
    if (!m->axes[axis].made) continue;
    int64_t *offsets = offsets_of(caller, axis) + caller->first_event;
    int64_t rows = caller->outputs[i].shape[bl_rows_dim(&m->out[i])];
    offsets[1] = offsets[0] + rows;
    bl_caller_span(caller, axis, offsets[0], rows);
  }
}

static bl_status put_rows(const bl_caller *caller, const bl_tensor *all, int64_t first,
                          const bl_tensor *rows, bl_error *error) {
  const bl_stream *stream = bl_batch_stream(caller->batch);
  if (rows->shape[0] == 0) return BL_OK;
  bl_tensor to = bl_tensor_slice(all, 0, first, rows->shape[0]);
  return stream->device->backend->convert(stream, &to, rows, error);
}

bl_status bl_new_rows_append(bl_caller *caller, size_t output, const bl_tensor *table,
                             bl_error *error) {
  bl_tensor *all = &caller->appended[output];
  int64_t first = caller->spans[caller->m->out[output].axis].first;
  if (first + table->shape[0] > all->shape[0]) {
    bl_tensor old = *all;
    old.shape[0] = first;
    all->shape[0] = 2 * (first + table->shape[0]);
    bl_tensor_make_dense(all);
    BL_TRY(bl_batch_scratch(caller->batch, bl_tensor_extent(all), &all->data, error));
    BL_TRY(put_rows(caller, all, 0, &old, error));
  }
  return put_rows(caller, all, first, table, error);
}

bl_status bl_new_rows_end(bl_caller *caller, bl_error *error) {
  const bl_inference *m = caller->m;
  for (size_t a = 0; a < m->n_axes; a++) {
    if (m->axes[a].made)
      BL_TRY(bl_batch_set_rows(caller->batch, m->axes[a].column, caller->offsets[a], error));
  }
  for (size_t i = 0; i < m->file->n_outputs; i++) {
    if (!m->axes[m->out[i].axis].made) continue;
    bl_tensor *all = &caller->appended[i];
    all->shape[0] = caller->offsets[m->out[i].axis][bl_batch_events(caller->batch)];
    bl_caller_view_output(caller, i);
    if (all->shape[0]) BL_TRY(bl_caller_put(caller, i, all, 0, error));
  }
  return BL_OK;
}
