#include <inttypes.h>

#include "module/bind.h"
#include "module/script.h"

/* Whether the columns give the shape that the model takes, apart from its rows. */
static bool fits(const bl_binding *binding, bool per_event) {
  bl_tensor table = bl_table_shape(binding, per_event ? 1 : -1);
  bl_tensor given = bl_table_to_model(binding, &table);
  const bl_value *value = binding->port->value;
  int64_t wanted[BL_MAX_RANK];
  bl_value_shape(value, wanted);
  if ((!binding->has_rows && !per_event) || (!binding->has_columns && binding->n_columns > 1) ||
      given.rank != value->rank) {
    return false;
  }
  for (int d = 0; d < given.rank; d++) {
    if (given.shape[d] >= 0 && wanted[d] >= 0 && given.shape[d] != wanted[d]) return false;
  }
  return true;
}

/* Tries the shape as written first, and then with a dimension of size 1 more or fewer. */
static bl_status match_shape(const bl_inference *m, bl_binding *binding, bl_error *error) {
  bool listed = binding->node->kind == BL_NODE_LIST;
  bool per_event = m->axes[binding->axis].collection == BL_EVENTS;
  if (!binding->port->value) {
    binding->has_rows = true;
    binding->has_columns = listed;
    bl_tensor table = bl_table_shape(binding, -1);
    bl_tensor given = bl_table_to_model(binding, &table);
    bl_script_take(m, binding, &given);
    return BL_OK;
  }
  for (int attempt = 0; attempt < 4; attempt++) {
    binding->has_rows = attempt < 2;
    binding->has_columns = listed != attempt % 2;
    if (fits(binding, per_event)) return BL_OK;
  }
  const bl_value *value = binding->port->value;
  int64_t wanted[BL_MAX_RANK];
  bl_value_shape(value, wanted);
  binding->has_rows = true;
  binding->has_columns = listed;
  bl_tensor table = bl_table_shape(binding, per_event ? 1 : -1);
  bl_tensor given = bl_table_to_model(binding, &table);
  if (listed && given.rank == 2 && value->rank == 2 && wanted[1] >= 0 &&
      wanted[1] != given.shape[1]) {
    return BL_FAIL(error, BL_ERR_MODULE, "input %s has %zu columns, but %s expects %" PRId64,
                   binding->port->label, binding->n_columns, m->model, wanted[1]);
  }
  return BL_FAIL(error, BL_ERR_MODULE, "input %s has shape %s, but %s expects %s",
                 binding->port->label, bl_shape_label(given.shape, given.rank).text, m->model,
                 bl_shape_label(wanted, value->rank).text);
}

static bl_status find_dtype(const bl_inference *m, bl_setup *setup, const bl_binding *binding,
                            bl_dtype *dtype, bl_error *error) {
  *dtype = binding->port->value ? binding->port->value->dtype : BL_ANY_DTYPE;
  for (size_t i = 0; !binding->port->value && i < binding->n_columns; i++) {
    bl_column column = 0;
    BL_TRY(
        bl_setup_input(setup, bl_bind_name(setup, binding, i), BL_ANY_DTYPE, true, &column, error));
    *dtype = bl_script_dtype(m, binding, *dtype, bl_setup_column(setup, column).type.dtype);
  }
  return BL_OK;
}

bl_status bl_bind_inputs(bl_inference *m, bl_setup *setup, bl_error *error) {
  const bl_model *file = m->file;
  BL_TRY(
      bl_bind_entries(m, setup, m->inputs, file->inputs, file->n_inputs, "input", &m->in, error));
  for (bl_binding *binding = m->in; binding < m->in + file->n_inputs; binding++) {
    bl_dtype dtype = BL_ANY_DTYPE;
    BL_TRY(find_dtype(m, setup, binding, &dtype, error));
    for (size_t i = 0; i < binding->n_columns; i++) {
      BL_TRY(bl_setup_input(setup, bl_bind_name(setup, binding, i), dtype, false,
                            &binding->columns[i], error));
    }
    BL_TRY(bl_bind_finish(m, setup, binding, error));
    BL_TRY(match_shape(m, binding, error));
    bl_setup_adjacent(setup, binding->columns, binding->n_columns, true);
  }
  return BL_OK;
}
