#include <inttypes.h>

#include "module/bind.h"
#include "module/script.h"

/* With -1 for the rows of a collection. */
static bl_tensor given_shape(const bl_binding *binding) {
  bl_tensor table = bl_table_shape(binding, binding->form.collection == BL_EVENTS ? 1 : -1);
  return bl_table_to_model(binding, &table);
}

/* Whether the columns give the shape that the model takes, apart from its rows. */
static bool fits(const bl_binding *binding) {
  bl_tensor given = given_shape(binding);
  int64_t wanted[BL_MAX_RANK];
  bl_value_shape(binding->port->value, wanted);
  if (given.rank != binding->port->value->rank) return false;
  for (int d = 0; d < given.rank; d++) {
    if (given.shape[d] >= 0 && wanted[d] >= 0 && given.shape[d] != wanted[d]) return false;
  }
  return true;
}

/* Without a `shape`, a dimension of size 1 may be added or left out. */
static bl_status match_shape(const bl_inference *m, bl_binding *binding, bl_error *error) {
  bl_form *form = &binding->form;
  if (fits(binding)) return BL_OK;
  bl_tensor given = given_shape(binding);
  for (int attempt = 1; !form->shaped && attempt < (form->collection == BL_EVENTS ? 4 : 2);
       attempt++) {
    bool has_columns = form->listed != attempt % 2;
    bl_bind_order(form, attempt < 2, has_columns);
    if ((has_columns || form->n_columns == 1) && fits(binding)) return BL_OK;
  }
  const bl_value *value = binding->port->value;
  int64_t wanted[BL_MAX_RANK];
  bl_value_shape(value, wanted);
  if (!form->shaped && form->listed && given.rank == 2 && value->rank == 2 && wanted[1] >= 0 &&
      wanted[1] != given.shape[1]) {
    return BL_FAIL(error, BL_ERR_MODULE, "input %s has %zu columns, but %s expects %" PRId64,
                   binding->port->label, form->n_columns, m->model, wanted[1]);
  }
  return BL_FAIL(error, BL_ERR_MODULE, "input %s has shape %s, but %s expects %s",
                 binding->port->label, bl_shape_label(given.shape, given.rank).text, m->model,
                 bl_shape_label(wanted, value->rank).text);
}

static bl_status find_dtype(const bl_inference *m, bl_setup *setup, bl_binding *binding,
                            bl_error *error) {
  const bl_value *value = binding->port->value;
  bl_form *form = &binding->form;
  if (value && form->dtype && form->dtype != value->dtype) {
    bl_setup_at(setup, form->node);
    return BL_FAIL(error, BL_ERR_MODULE, "input %s is %s, but %s expects %s", binding->port->label,
                   bl_dtype_name(form->dtype), m->model, bl_dtype_name(value->dtype));
  }
  if (value) form->dtype = value->dtype;
  for (size_t i = 0, n = form->dtype ? 0 : form->n_features; i < n; i++) {
    bl_dtype own = BL_ANY_DTYPE;
    BL_TRY(bl_form_feature_dtype(setup, form, i, &own, error));
    form->dtype = bl_script_dtype(m, binding, form->dtype, own);
  }
  return BL_OK;
}

bl_status bl_bind_inputs(bl_inference *m, bl_setup *setup, bl_error *error) {
  const bl_model *file = m->file;
  BL_TRY(
      bl_bind_entries(m, setup, m->inputs, file->inputs, file->n_inputs, "input", &m->in, error));
  for (size_t i = 0; i < file->n_inputs; i++) BL_TRY(find_dtype(m, setup, &m->in[i], error));
  BL_TRY(bl_setup_input_forms(setup, bl_bind_forms(setup, m->in, file->n_inputs), file->n_inputs,
                              error));
  for (bl_binding *binding = m->in; binding < m->in + file->n_inputs; binding++) {
    bl_setup_at(setup, binding->form.node);
    bl_bind_axis(m, setup, binding);
    if (binding->port->value) {
      BL_TRY(match_shape(m, binding, error));
      continue;
    }
    bl_tensor table = bl_table_shape(binding, -1);
    bl_tensor given = bl_table_to_model(binding, &table);
    bl_script_take(m, binding, &given);
  }
  return BL_OK;
}
