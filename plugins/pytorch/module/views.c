/* From columns to the tensors that a model's code expects, and back. */
#include "module/inference.h"

int bl_rows_dim(const bl_binding *binding) {
  const bl_order *order = &binding->form.order;
  for (int d = 0; d < order->rank; d++) {
    if (order->dims[d] == 0) return d;
  }
  return BL_NO_DIM;
}

bl_tensor bl_table_shape(const bl_binding *binding, int64_t rows) {
  const bl_form *form = &binding->form;
  bl_tensor table = {.dtype = form->type.dtype,
                     .rank = form->type.rank + 2,
                     .shape = {rows, (int64_t)form->n_columns}};
  for (int d = 0; d < form->type.rank; d++) table.shape[d + 2] = form->type.shape[d];
  return table;
}

/* 1 where a lifted call puts the events before the order's dimensions. */
static int added_dims(const bl_binding *binding) {
  return binding->stacked && bl_rows_dim(binding) == BL_NO_DIM;
}

bl_tensor bl_order_apply(const bl_order *order, bool rows_before, const bl_tensor *table) {
  bl_tensor tensor = {.data = table->data, .dtype = table->dtype};
  for (int d = -rows_before; d < order->rank; d++) {
    int own = d < 0 ? 0 : order->dims[d];
    tensor.shape[tensor.rank] = own == BL_NO_DIM ? 1 : table->shape[own];
    tensor.strides[tensor.rank++] = own == BL_NO_DIM ? 1 : table->strides[own];
  }
  return tensor;
}

bl_tensor bl_table_to_model(const bl_binding *binding, const bl_tensor *table) {
  return bl_order_apply(&binding->form.order, added_dims(binding), table);
}

bl_tensor bl_model_to_table(const bl_binding *binding, const bl_tensor *tensor) {
  const bl_order *order = &binding->form.order;
  int added = added_dims(binding);
  bl_tensor table = {tensor->data, tensor->dtype, binding->form.type.rank + 2, {1, 1}, {1, 1}};
  for (int d = -added; d < order->rank; d++) {
    int own = d < 0 ? 0 : order->dims[d];
    if (own == BL_NO_DIM) continue;
    table.shape[own] = tensor->shape[d + added];
    table.strides[own] = tensor->strides[d + added];
  }
  return table;
}

bool bl_reads_in_place(const bl_inference *m, size_t input, const bl_tensor *table) {
  bl_tensor tensor = bl_table_to_model(&m->in[input], table);
  return m->in[input].n_runs <= 1 && bl_loaded_reads(m->loaded, input, &tensor);
}

static void find_runs(bl_setup *setup, bl_binding *binding) {
  for (size_t first = 0; first < binding->form.n_columns;) {
    size_t count = bl_setup_adjacent_run(setup, binding->form.columns + first,
                                         binding->form.n_columns - first);
    *BL_PUSH(bl_setup_arena(setup), binding->runs, binding->n_runs) = (bl_run){first, count};
    first += count;
  }
}

static const char *why_copied(const bl_inference *m, size_t input) {
  enum { ROWS = 7, PITCH = 1 << 30 };
  const bl_binding *binding = &m->in[input];
  bl_tensor table = bl_table_shape(binding, bl_rows_dim(binding) == BL_NO_DIM ? 1 : ROWS);
  bl_tensor_make_dense(&table);
  table.strides[0] = table.strides[1];
  table.strides[1] = PITCH;
  if (bl_reads_in_place(m, input, &table)) return NULL;
  if (bl_loaded_writes(m->loaded, input)) return "the code may overwrite it";
  return binding->n_runs > 1 ? "its columns are also needed in another order"
                             : "the code expects another layout";
}

void bl_plan_views(bl_inference *m, bl_setup *setup) {
  const char *copies = NULL;
  for (size_t i = 0; i < m->file->n_outputs; i++) find_runs(setup, &m->out[i]);
  for (size_t i = 0; i < m->file->n_inputs; i++) {
    find_runs(setup, &m->in[i]);
    const char *reason = why_copied(m, i);
    if (!reason) continue;
    copies = bl_arena_printf(bl_setup_arena(setup), "%s%sinput %s, since %s", copies ? copies : "",
                             copies ? "; " : "", m->in[i].port->label, reason);
  }
  if (copies) bl_setup_note(setup, "gathers", "%s", copies);
}
