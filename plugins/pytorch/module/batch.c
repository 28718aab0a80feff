#include "module/batch.h"

#include "beamlet/element.h"

enum { ROW_UNIT = 16 }; /* chunks that start at a multiple of this are aligned for any engine */

static int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static bl_status call(bl_caller *caller, bl_error *error) {
  BL_TRY(bl_caller_run(caller, error));
  return bl_caller_store(caller, error);
}

int64_t bl_most_rows(const bl_inference *m, const bl_axis *axis) {
  int64_t wanted = m->max_rows ? least(m->chunk, m->max_rows) : m->chunk;
  int64_t most = least(wanted > axis->least ? wanted : axis->least, axis->most);
  return most > axis->least + ROW_UNIT ? most / ROW_UNIT * ROW_UNIT : most > 0 ? most : 1;
}

/* Takes each axis of some events in the same number of nearly equal chunks. The values of a single
 * event go with each chunk of its rows. */
static bl_status each_chunk(bl_caller *caller, int64_t first_event, int64_t n_events,
                            bl_error *error) {
  const bl_inference *m = caller->m;
  int64_t n_chunks = 0;
  for (size_t a = 0; a < m->n_axes; a++) {
    const int64_t *offsets = caller->offsets[a] + first_event;
    int64_t most = bl_most_rows(m, &m->axes[a]);
    int64_t needed = (offsets[n_events] - offsets[0] + most - 1) / most;
    if (needed > n_chunks) n_chunks = needed;
  }
  for (int64_t chunk = 0; chunk < n_chunks; chunk++) {
    for (size_t a = 0; a < m->n_axes; a++) {
      const int64_t *offsets = caller->offsets[a] + first_event;
      if (!m->joined && m->axes[a].collection == BL_EVENTS) continue;
      int64_t rows = offsets[n_events] - offsets[0];
      int64_t share = (rows + n_chunks - 1) / n_chunks;
      share = least((share + ROW_UNIT - 1) / ROW_UNIT * ROW_UNIT, bl_most_rows(m, &m->axes[a]));
      int64_t first = least(chunk * share, rows);
      bl_caller_span(caller, a, offsets[0] + first, least(share, rows - first));
    }
    if (!bl_caller_has_work(caller)) continue;
    BL_TRY(bl_caller_admits(caller, true, error));
    BL_TRY(call(caller, error));
  }
  return BL_OK;
}

static bl_status one_event(bl_caller *caller, int64_t event, bool run, bl_error *error) {
  const bl_inference *m = caller->m;
  if (run && m->max_rows) {
    if (m->check_events) BL_TRY(bl_caller_admits(caller, false, error));
    return each_chunk(caller, event, 1, error);
  }
  BL_TRY(bl_caller_admits(caller, run || m->lifted, error));
  return run ? call(caller, error) : BL_OK;
}

/* Checks each event's sizes against the graph, and with `run` calls the model on it. */
static bl_status each_event(bl_caller *caller, bool run, bl_error *error) {
  for (int64_t event = 0; event < bl_batch_events(caller->batch); event++) {
    if (!bl_caller_span_events(caller, event, 1)) continue;
    bl_status status = one_event(caller, event, run, error);
    if (status == BL_OK) continue;
    bl_batch_blame(caller->batch, event);
    return status;
  }
  return BL_OK;
}

static bl_status run_joined(bl_caller *caller, bl_error *error) {
  int64_t n_events = bl_batch_events(caller->batch);
  if (caller->m->check_events) BL_TRY(each_event(caller, false, error));
  if (!bl_caller_span_events(caller, 0, n_events)) return BL_OK;
  bl_status status =
      caller->m->lifted ? call(caller, error) : each_chunk(caller, 0, n_events, error);
  /* A guard may rule out a chunk's size but no event's. If the model itself has failed, this finds
   * the event. */
  return status == BL_ERR_MODULE ? each_event(caller, true, error) : status;
}

static bl_status count_nonfinite(bl_inference_state *state, bl_error *error) {
  const bl_inference *m = state->caller.m;
  bl_batch *batch = state->caller.batch;
  const bl_stream *stream = bl_batch_stream(batch);
  bl_tensor count = {.dtype = BL_I64};
  BL_TRY(bl_batch_to_device(batch, &(int64_t){0}, sizeof(int64_t), &count.data, error));
  for (size_t i = 0; i < m->file->n_outputs; i++) {
    for (size_t r = 0; r < m->out[i].n_runs && bl_dtype_is_float(m->out[i].form.type.dtype); r++) {
      const bl_tensor *table = &state->caller.out_tables[i][r];
      bl_tensor columns = {table->data,
                           table->dtype,
                           2,
                           {bl_tensor_count(table) / table->shape[1], table->shape[1]},
                           {1, table->strides[1]}};
      BL_TRY(stream->device->backend->count_nonfinite(stream, &columns, count.data, error));
    }
  }
  return bl_batch_to_host(batch, &count, false, &state->nonfinite, error);
}

bl_status bl_inference_batch(const void *self, void *state, bl_batch *batch, bl_error *error) {
  const bl_inference *m = self;
  bl_inference_state *s = state;
  if (!s->caller.m) bl_caller_init(&s->caller, m);
  BL_TRY(bl_caller_begin(&s->caller, batch, error));
  bl_loaded_begin(m->loaded, &s->caller.session, batch, m->joined);
  BL_TRY_IN(m->joined ? run_joined(&s->caller, error) : each_event(&s->caller, true, error), error,
            "%s", m->model);
  if (m->makes_rows) BL_TRY(bl_new_rows_end(&s->caller, error));
  if (m->spot_check) BL_TRY_IN(bl_spot_check_begin(s, error), error, "%s", m->model);
  return count_nonfinite(s, error);
}

/* A device tells of a fault late. Calls that each wait for it then find the event. */
static bl_status check_faults(bl_caller *caller, bl_error *error) {
  bl_error first;
  if (bl_loaded_check(caller->m->loaded, caller->session, &first) == BL_OK) return BL_OK;
  bl_loaded_begin(caller->m->loaded, &caller->session, caller->batch, false);
  BL_TRY(each_event(caller, true, error));
  *error = first;
  return BL_ERR_MODULE;
}

bl_status bl_inference_resume(const void *self, void *state, bl_batch *batch, bl_error *error) {
  const bl_inference *m = self;
  bl_inference_state *s = state;
  BL_TRY_IN(check_faults(&s->caller, error), error, "%s", m->model);
  bl_batch_count(batch, BL_NONFINITE_OUTPUTS, *(const int64_t *)s->nonfinite.data);
  return m->spot_check ? bl_spot_check_end(s, error) : BL_OK;
}
