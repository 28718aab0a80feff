/* From columns to the tensors that a model's code expects, and back. */
#include "module/inference.h"

bl_tensor bl_table_shape(const bl_binding *binding, int64_t rows) {
  bl_tensor table = {.dtype = binding->type.dtype,
                     .rank = binding->type.rank + 2,
                     .shape = {rows, (int64_t)binding->n_columns}};
  for (int d = 0; d < binding->type.rank; d++) table.shape[d + 2] = binding->type.shape[d];
  return table;
}

static bool model_has(const bl_binding *binding, int dim) {
  return dim == 0 ? binding->has_rows || binding->stacked : dim > 1 || binding->has_columns;
}

bl_tensor bl_table_to_model(const bl_binding *binding, const bl_tensor *table) {
  bl_tensor tensor = {.data = table->data, .dtype = table->dtype};
  for (int d = 0; d < table->rank; d++) {
    if (!model_has(binding, d)) continue;
    tensor.shape[tensor.rank] = table->shape[d];
    tensor.strides[tensor.rank++] = table->strides[d];
  }
  return tensor;
}

bl_tensor bl_model_to_table(const bl_binding *binding, const bl_tensor *tensor) {
  bl_tensor table = {.data = tensor->data, .dtype = tensor->dtype, .rank = binding->type.rank + 2};
  for (int d = 0, own = 0; d < table.rank; d++) {
    bool has = model_has(binding, d);
    table.shape[d] = has ? tensor->shape[own] : 1;
    table.strides[d] = has ? tensor->strides[own++] : 1;
  }
  return table;
}

bool bl_reads_in_place(const bl_inference *m, size_t input, const bl_tensor *table) {
  bl_tensor tensor = bl_table_to_model(&m->in[input], table);
  return m->in[input].n_runs <= 1 && bl_loaded_reads(m->loaded, input, &tensor);
}

static void find_runs(bl_setup *setup, bl_binding *binding) {
  for (size_t first = 0; first < binding->n_columns;) {
    size_t count =
        bl_setup_adjacent_run(setup, binding->columns + first, binding->n_columns - first);
    *BL_PUSH(bl_setup_arena(setup), binding->runs, binding->n_runs) = (bl_run){first, count};
    first += count;
  }
}

static const char *why_copied(const bl_inference *m, size_t input) {
  enum { ROWS = 7, PITCH = 1 << 30 };
  const bl_binding *binding = &m->in[input];
  bl_tensor table = bl_table_shape(binding, binding->has_rows ? ROWS : 1);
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
