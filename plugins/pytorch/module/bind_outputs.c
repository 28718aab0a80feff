#include <inttypes.h>
#include <string.h>

#include "module/bind.h"
#include "module/trial.h"

bl_tensor *bl_trial_inputs(const bl_inference *m, bl_arena *arena, int64_t rows) {
  const bl_model *file = m->file;
  bl_tensor *inputs = BL_NEW(arena, bl_tensor, file->n_inputs);
  int64_t *symbols = BL_NEW(arena, int64_t, file->n_symbols);
  for (size_t s = 0; s < file->n_symbols; s++) {
    const bl_symbol *symbol = &file->symbols[s];
    int64_t size = symbol->least + rows;
    symbols[s] = size <= symbol->most
                     ? size
                     : symbol->most - (rows % 2 == 0 && symbol->most > symbol->least);
  }
  for (size_t i = 0; i < file->n_inputs; i++) {
    const bl_binding *binding = &m->in[i];
    int64_t count = 1;
    if (m->axes[binding->axis].collection != BL_EVENTS &&
        !bl_size_eval(binding->port->value->shape[0], symbols, &count)) {
      count = rows;
    }
    bl_tensor table = bl_table_shape(binding, count);
    inputs[i] = bl_table_to_model(binding, &table);
  }
  return inputs;
}

static bl_status outputs_at(const bl_inference *m, bl_setup *setup, int64_t rows,
                            bl_tensor **result, bl_error *error) {
  const bl_model *file = m->file;
  bl_arena *arena = bl_setup_arena(setup);
  bl_tensor *inputs = bl_trial_inputs(m, arena, rows);
  bl_tensor *outputs = *result = BL_NEW(arena, bl_tensor, file->n_outputs);
  int64_t *symbols = BL_NEW(arena, int64_t, file->n_symbols);
  if (!file->has_graph) {
    BL_TRY(bl_model_admits(file, m->loaded->code, inputs, symbols, error));
    BL_TRY(bl_loaded_start(m->loaded, setup, error));
    return bl_trial_shapes(m->loaded, setup, inputs, outputs, error);
  }
  bool solved = bl_model_solve(file, inputs, symbols);
  for (size_t i = 0; i < file->n_outputs; i++) {
    const bl_value *value = file->outputs[i].value;
    outputs[i] = (bl_tensor){.dtype = value->dtype, .rank = value->rank};
    for (int d = 0; d < value->rank; d++) {
      if (!bl_size_eval(value->shape[d], solved ? symbols : NULL, &outputs[i].shape[d])) {
        outputs[i].shape[d] = -1;
      }
    }
  }
  return BL_OK;
}

/* The outputs' dtypes and shapes, with -1 for a size that changes from event to event. */
static bl_status find_outputs(const bl_inference *m, bl_setup *setup, bl_tensor **outputs,
                              bl_error *error) {
  bl_tensor *others = NULL;
  BL_TRY(outputs_at(m, setup, m->file->trial_rows[0], outputs, error));
  BL_TRY(outputs_at(m, setup, m->file->trial_rows[1], &others, error));
  for (size_t i = 0; i < m->file->n_outputs; i++) {
    for (int d = 0; d < others[i].rank; d++) {
      if ((*outputs)[i].shape[d] != others[i].shape[d]) (*outputs)[i].shape[d] = -1;
    }
  }
  return BL_OK;
}

/* Takes the rows and the columns off the model's shape; what is left is each column's element. */
static bl_status find_type(const bl_inference *m, bl_binding *binding, const bl_tensor *output,
                           bool per_event, bl_type *type, bl_error *error) {
  const char *label = binding->port->label;
  bl_label shape = bl_shape_label(output->shape, output->rank);
  int64_t n = (int64_t)binding->n_columns;
  binding->has_rows =
      output->rank > 0 && (!per_event || output->shape[0] == 1 || output->shape[0] < 0);
  int next = binding->has_rows;
  /* [rows, 1] for one name is a column of numbers, not of arrays of one. */
  binding->has_columns =
      next < output->rank && (binding->node->kind == BL_NODE_LIST ||
                              (next + 1 == output->rank && output->shape[next] == 1));
  if ((!binding->has_rows && !per_event) ||
      (binding->has_columns ? output->shape[next++] : 1) != n) {
    return BL_FAIL(error, BL_ERR_MODULE,
                   "output %s of %s has shape %s, which is not %" PRId64 " column%s of %s", label,
                   m->model, shape.text, n, n > 1 ? "s" : "",
                   per_event ? "the event" : "a collection");
  }
  /* No file format has bfloat16, and float32 holds it exactly. */
  *type = (bl_type){.dtype = output->dtype == BL_BF16 ? BL_F32 : output->dtype};
  for (; next < output->rank; next++) {
    if (output->shape[next] < 0 || type->rank == BL_MAX_RANK - 2) {
      return BL_FAIL(error, BL_ERR_MODULE,
                     "output %s of %s has shape %s, but a column needs one shape for all rows",
                     label, m->model, shape.text);
    }
    type->shape[type->rank++] = output->shape[next];
  }
  return BL_OK;
}

bl_status bl_bind_outputs(bl_inference *m, bl_setup *setup, bl_error *error) {
  const bl_model *file = m->file;
  bl_tensor *outputs = NULL;
  BL_TRY(bl_bind_entries(m, setup, m->outputs, file->outputs, file->n_outputs, "output", &m->out,
                         error));
  bl_setup_at(setup, bl_setup_param(setup, "model"));
  BL_TRY_IN(find_outputs(m, setup, &outputs, error), error, "%s", m->model);
  for (size_t o = 0; o < file->n_outputs; o++) {
    bl_binding *binding = &m->out[o];
    bl_type type;
    bool per_event = !strchr(bl_bind_name(setup, binding, 0), '.');
    BL_TRY(find_type(m, binding, &outputs[o], per_event, &type, error));
    for (size_t i = 0; i < binding->n_columns; i++) {
      BL_TRY(bl_setup_output(setup, bl_bind_name(setup, binding, i), &type, false,
                             &binding->columns[i], error));
    }
    BL_TRY(bl_bind_finish(m, setup, binding, error));
    bl_setup_adjacent(setup, binding->columns, binding->n_columns, false);
  }
  return BL_OK;
}
