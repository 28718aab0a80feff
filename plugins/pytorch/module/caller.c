#include "module/caller.h"

#include <stdlib.h>
#include <string.h>

static bl_tensor **new_tables(bl_arena *arena, const bl_binding *bindings, size_t n) {
  bl_tensor **tables = BL_NEW(arena, bl_tensor *, n);
  for (size_t i = 0; i < n; i++) tables[i] = BL_NEW(arena, bl_tensor, bindings[i].n_runs);
  return tables;
}

void bl_caller_init(bl_caller *caller, const bl_inference *m) {
  bl_arena *arena = bl_arena_new();
  const bl_model *file = m->file;
  *caller = (bl_caller){.m = m,
                        .arena = arena,
                        .offsets = BL_NEW(arena, const int64_t *, m->n_axes),
                        .in_offsets = BL_NEW(arena, const int64_t *, file->n_inputs),
                        .spans = BL_NEW(arena, bl_span, m->n_axes),
                        .in_tables = new_tables(arena, m->in, file->n_inputs),
                        .out_tables = new_tables(arena, m->out, file->n_outputs),
                        .inputs = BL_NEW(arena, bl_tensor, file->n_inputs),
                        .outputs = BL_NEW(arena, bl_tensor, file->n_outputs),
                        .symbols = BL_NEW(arena, int64_t, file->n_symbols),
                        .appended = BL_NEW(arena, bl_tensor, file->n_outputs),
                        .gathered = BL_NEW(arena, struct bl_gathered, file->n_inputs)};
}

void bl_caller_release(bl_caller *caller) {
  if (caller->session) caller->m->loaded->engine->session_free(caller->session);
  free(caller->new_offsets);
  bl_arena_free(caller->arena);
}

static void view_tables(const bl_batch *batch, const bl_binding *binding, bl_tensor *tables) {
  for (size_t r = 0; r < binding->n_runs; r++) {
    const bl_run *run = &binding->runs[r];
    bl_tensor column = bl_batch_tensor(batch, binding->form.columns[run->first]);
    bl_tensor *table = &tables[r];
    *table = bl_table_shape(binding, column.shape[0]);
    table->data = column.data;
    table->shape[1] = 1;
    bl_tensor_make_dense(table);
    table->shape[1] = (int64_t)run->count;
    if (run->count == 1) continue;
    const char *second = bl_batch_tensor(batch, binding->form.columns[run->first + 1]).data;
    table->strides[1] = (second - (char *)column.data) / (int64_t)bl_dtype_size(column.dtype);
  }
}

void bl_caller_view_output(bl_caller *caller, size_t output) {
  view_tables(caller->batch, &caller->m->out[output], caller->out_tables[output]);
}

bl_status bl_caller_begin(bl_caller *caller, bl_batch *batch, bl_error *error) {
  const bl_inference *m = caller->m;
  caller->batch = batch;
  memset(caller->gathered, 0, m->file->n_inputs * sizeof *caller->gathered);
  for (size_t a = 0; a < m->n_axes; a++)
    caller->offsets[a] = bl_batch_offsets(batch, m->axes[a].column);
  for (size_t i = 0; i < m->file->n_inputs; i++)
    view_tables(batch, &m->in[i], caller->in_tables[i]);
  for (size_t i = 0; i < m->file->n_outputs; i++) {
    if (!m->axes[m->out[i].axis].made) bl_caller_view_output(caller, i);
  }
  return m->makes_rows ? bl_new_rows_begin(caller, error) : BL_OK;
}

void bl_caller_span(bl_caller *caller, size_t axis, int64_t first, int64_t count) {
  int64_t least = caller->m->axes[axis].least;
  caller->spans[axis] = (bl_span){first, count, count > 0 && count < least ? least : count};
}

bool bl_caller_has_work(const bl_caller *caller) {
  for (size_t i = 0; i < caller->m->file->n_outputs; i++) {
    if (caller->spans[caller->m->out[i].axis].count > 0) return true;
  }
  return caller->m->makes_rows;
}

bool bl_caller_span_events(bl_caller *caller, int64_t first, int64_t count) {
  caller->first_event = first;
  caller->n_events = count;
  for (size_t a = 0; a < caller->m->n_axes; a++) {
    const int64_t *offsets = caller->offsets[a] + first;
    bl_caller_span(caller, a, offsets[0], offsets[count] - offsets[0]);
  }
  return bl_caller_has_work(caller);
}

bl_status bl_caller_admits(bl_caller *caller, bool as_call, bl_error *error) {
  const bl_inference *m = caller->m;
  for (size_t i = 0; i < m->file->n_inputs; i++) {
    const bl_span *span = &caller->spans[m->in[i].axis];
    bl_tensor table = bl_table_shape(&m->in[i], as_call ? span->padded : span->count);
    caller->inputs[i] = bl_order_apply(&m->in[i].form.order, false, &table);
  }
  return bl_model_admits(m->file, as_call ? m->loaded->code : NULL, caller->inputs, caller->symbols,
                         error);
}

static bl_status convert(const bl_caller *caller, const bl_tensor *to, const bl_tensor *from,
                         bl_error *error) {
  const bl_stream *stream = bl_batch_stream(caller->batch);
  return stream->device->backend->convert(stream, to, from, error);
}

/* Copies an input to scratch, in the layout that the code expects. */
static bl_status gather(bl_caller *caller, size_t i, bl_error *error) {
  const bl_binding *binding = &caller->m->in[i];
  const bl_span *span = &caller->spans[binding->axis];
  bl_tensor *input = &caller->inputs[i];
  struct bl_gathered *scratch = &caller->gathered[i];
  bl_tensor table = bl_table_shape(binding, span->padded);
  *input = bl_table_to_model(binding, &table);
  if (!bl_layout_apply(&caller->m->loaded->code->layouts[i], input, false)) {
    return BL_FAIL(error, BL_ERR_MODULE,
                   "input %s of shape %s does not fit its code's fixed strides",
                   binding->port->label, bl_shape_label(input->shape, input->rank).text);
  }
  size_t size = bl_tensor_extent(input);
  if (!scratch->data || size > scratch->size) {
    scratch->size = size > 2 * scratch->size ? size : 2 * scratch->size;
    BL_TRY(bl_batch_scratch(caller->batch, scratch->size, &scratch->data, error));
  }
  input->data = scratch->data;
  table = bl_model_to_table(binding, input);
  for (size_t r = 0; r < binding->n_runs; r++) {
    const bl_run *run = &binding->runs[r];
    bl_tensor from = bl_tensor_slice(&caller->in_tables[i][r], 0, span->first, span->count);
    bl_tensor to = bl_tensor_slice(&table, 1, (int64_t)run->first, (int64_t)run->count);
    to.shape[0] = span->count;
    BL_TRY(convert(caller, &to, &from, error));
    if (span->padded == span->count) continue;
    to = bl_tensor_slice(&to, 0, span->count, span->padded - span->count);
    from.shape[0] = to.shape[0];
    from.strides[0] = 0;
    BL_TRY(convert(caller, &to, &from, error));
  }
  bl_batch_count(caller->batch, BL_INPUT_BYTES_COPIED,
                 bl_tensor_count(input) * (int64_t)bl_dtype_size(input->dtype));
  return BL_OK;
}

static bl_status set_input(bl_caller *caller, size_t i, bl_error *error) {
  const bl_inference *m = caller->m;
  const bl_span *span = &caller->spans[m->in[i].axis];
  bl_tensor table = bl_tensor_slice(&caller->in_tables[i][0], 0, span->first, span->count);
  if (span->padded != span->count || !bl_reads_in_place(m, i, &table))
    return gather(caller, i, error);
  caller->inputs[i] = bl_table_to_model(&m->in[i], &table);
  bl_layout_apply(&m->loaded->code->layouts[i], &caller->inputs[i], true);
  return BL_OK;
}

static bl_status check_output(const bl_caller *caller, size_t i, bl_error *error) {
  const bl_binding *binding = &caller->m->out[i];
  const bl_tensor *found = &caller->outputs[i];
  bl_tensor table = bl_table_shape(binding, caller->spans[binding->axis].padded);
  bl_tensor wanted = bl_table_to_model(binding, &table);
  if (found->rank == wanted.rank && (found->dtype == wanted.dtype || found->dtype == BL_BF16) &&
      memcmp(found->shape, wanted.shape, (size_t)wanted.rank * sizeof wanted.shape[0]) == 0) {
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_MODULE, "output %s is %s%s, but its columns take %s%s",
                 binding->port->label, bl_dtype_name(found->dtype),
                 bl_shape_label(found->shape, found->rank).text, bl_dtype_name(wanted.dtype),
                 bl_shape_label(wanted.shape, wanted.rank).text);
}

/* Offers the graph engine an output's own columns, where the plan has made sure of its shape. */
static bool is_written_in_place(const bl_caller *caller, size_t i) {
  const bl_inference *m = caller->m;
  const bl_binding *binding = &m->out[i];
  const bl_span *span = &caller->spans[binding->axis];
  return m->loaded->program && m->joined && !m->spot_check && binding->n_runs == 1 &&
         span->padded == span->count && binding->form.type.dtype == binding->port->value->dtype;
}

bl_status bl_caller_run(bl_caller *caller, bl_error *error) {
  const bl_inference *m = caller->m;
  const bl_loaded *loaded = m->loaded;
  bl_engine_call call = {bl_batch_stream(caller->batch),   caller->inputs,
                         loaded->file->n_inputs,           caller->outputs,
                         loaded->file->n_outputs,          caller->symbols,
                         m->lifted ? caller->n_events : 0, .offsets = caller->in_offsets};
  for (size_t i = 0; i < call.n_inputs; i++) {
    caller->in_offsets[i] = caller->offsets[m->in[i].axis] + caller->first_event;
    BL_TRY(set_input(caller, i, error));
  }
  for (size_t i = 0; i < call.n_outputs; i++) {
    caller->outputs[i].data = NULL;
    if (!is_written_in_place(caller, i)) continue;
    const bl_span *span = &caller->spans[m->out[i].axis];
    bl_tensor table = bl_tensor_slice(caller->out_tables[i], 0, span->first, span->count);
    caller->outputs[i] = bl_table_to_model(&m->out[i], &table);
  }
  bl_batch_count(caller->batch, BL_CALLS, 1);
  BL_TRY(loaded->engine->run(loaded->handle, &caller->session, &call, error));
  if (m->makes_rows) bl_new_rows_count(caller);
  for (size_t i = 0; i < call.n_outputs; i++) BL_TRY(check_output(caller, i, error));
  return BL_OK;
}

bl_status bl_caller_put(bl_caller *caller, size_t output, const bl_tensor *table, int64_t first,
                        bl_error *error) {
  const bl_binding *binding = &caller->m->out[output];
  for (size_t r = 0; r < binding->n_runs; r++) {
    const bl_run *run = &binding->runs[r];
    bl_tensor from = bl_tensor_slice(table, 1, (int64_t)run->first, (int64_t)run->count);
    bl_tensor to = bl_tensor_slice(&caller->out_tables[output][r], 0, first, table->shape[0]);
    BL_TRY(convert(caller, &to, &from, error));
  }
  return BL_OK;
}

bl_status bl_caller_store(bl_caller *caller, bl_error *error) {
  for (size_t i = 0; i < caller->m->file->n_outputs; i++) {
    const bl_binding *binding = &caller->m->out[i];
    const bl_span *span = &caller->spans[binding->axis];
    if (is_written_in_place(caller, i)) continue;
    bl_tensor table = bl_model_to_table(binding, &caller->outputs[i]);
    table.shape[0] = span->count;
    BL_TRY(caller->m->axes[binding->axis].made
               ? bl_new_rows_append(caller, i, &table, error)
               : bl_caller_put(caller, i, &table, span->first, error));
  }
  return BL_OK;
}
