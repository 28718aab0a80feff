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
        !bl_size_eval(binding->port->value->shape[bl_rows_dim(binding)], symbols, &count)) {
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

/* NULL for the events. */
static const char *collection_named(bl_setup *setup, const bl_form *form) {
  const char *name = form->features[0]->text;
  const char *dot = strchr(name, '.');
  return dot ? bl_arena_printf(bl_setup_arena(setup), "%.*s", (int)(dot - name), name) : NULL;
}

static bool has_shape(const bl_form *form, const bl_tensor *output) {
  if (form->rank > output->rank) return false;
  for (int d = 0; d < form->rank; d++) {
    if (form->dims[d].size >= 0 && form->dims[d].size != output->shape[d]) return false;
  }
  return true;
}

/* The collection that a shape's features belong to, or NULL. */
static const char *innermost(const bl_form *form) {
  bl_form_dim found = {0};
  for (const bl_form_dim *dim = form->dims; dim < form->dims + form->rank; dim++) {
    if (dim->collection && dim->kind >= found.kind) found = *dim;
  }
  return found.collection;
}

/* Gives an output the `shape` of an input with the same rows, if that fits: with the features where
 * the input has them, or last, or for one feature, nowhere. */
static void borrow_shape(const bl_form *input, const bl_tensor *output, bl_form *form) {
  enum { IN_PLACE, LAST, NOWHERE };
  const bl_form_dim features = {BL_DIM_FEATURES, NULL, (int64_t)form->n_features};
  for (int place = IN_PLACE; place <= NOWHERE && !form->shaped; place++) {
    bl_form own = *form;
    bool placed = place == LAST || form->n_features == 1;
    for (const bl_form_dim *dim = input->dims; dim < input->dims + input->rank; dim++) {
      if (dim->kind == BL_DIM_FEATURES && place != IN_PLACE) continue;
      placed |= dim->kind == BL_DIM_FEATURES;
      own.dims[own.rank++] = dim->kind == BL_DIM_FEATURES ? features : *dim;
    }
    if (place == LAST) own.dims[own.rank++] = features;
    own.per = input->per;
    own.shaped = placed && own.rank == output->rank && has_shape(&own, output);
    if (own.shaped) *form = own;
  }
}

/* Which of the table's first two dimensions the output of a form without a `shape` has. */
typedef struct leading {
  bool rows, columns;
} leading;

static bl_status find_leading(const bl_form *form, const bl_tensor *output, bool per_event,
                              leading *has, bl_error *error) {
  int64_t n = (int64_t)form->n_features;
  has->rows = output->rank > 0 && (!per_event || output->shape[0] == 1 || output->shape[0] < 0);
  int next = has->rows;
  /* [rows, 1] for one name is a column of numbers, not of arrays of one. */
  has->columns = next < output->rank &&
                 (form->listed || (next + 1 == output->rank && output->shape[next] == 1));
  if ((has->rows || per_event) && (has->columns ? output->shape[next] : 1) == n) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "which is not %" PRId64 " column%s of %s", n,
                 n > 1 ? "s" : "", per_event ? "the event" : "a collection");
}

/* Takes the form's dimensions off the model's shape; what is left is each feature's value. */
static bl_status find_type(const bl_inference *m, bl_form *form, const char *collection,
                           const bl_tensor *output, leading *has, bl_type *type, bl_error *error) {
  for (const bl_binding *in = m->in; collection && in < m->in + m->file->n_inputs; in++) {
    const char *theirs = innermost(&in->form);
    if (theirs && strcmp(theirs, collection) == 0) borrow_shape(&in->form, output, form);
  }
  if (!form->shaped) BL_TRY(find_leading(form, output, !collection, has, error));
  if (!has_shape(form, output)) return BL_FAIL(error, BL_ERR_MODULE, "which is not its `shape`");
  /* No file format has bfloat16, and float32 holds it exactly. */
  *type = (bl_type){.dtype = output->dtype == BL_BF16 ? BL_F32 : output->dtype};
  for (int d = form->shaped ? form->rank : has->rows + has->columns; d < output->rank; d++) {
    if (output->shape[d] < 0 || type->rank == BL_MAX_RANK - 2) {
      return BL_FAIL(error, BL_ERR_MODULE, "but a column needs one shape for all rows");
    }
    type->shape[type->rank++] = output->shape[d];
  }
  if (!form->dtype || form->dtype == type->dtype) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "and keeps its dtype, %s", bl_dtype_name(type->dtype));
}

/* A name that is all but an input's is more often a slip than a new collection. */
static bl_status make_collection(const bl_inference *m, bl_setup *setup, const char *name,
                                 bl_error *error) {
  bl_nearest nearest = {.wanted = name};
  for (size_t a = 0; a < m->n_axes; a++) {
    bl_nearest_try(&nearest, bl_setup_column(setup, m->axes[a].column).collection_name);
  }
  if (!nearest.best || nearest.distance > 1 || strlen(nearest.best) < 3)
    return bl_setup_collection(setup, name, error);
  return BL_FAIL(
      error, BL_ERR_CONFIG,
      "unknown collection '%s'; did you mean '%s'? A new one needs a name that is less like it",
      name, nearest.best);
}

bl_status bl_bind_outputs(bl_inference *m, bl_setup *setup, bl_error *error) {
  const bl_model *file = m->file;
  size_t n = file->n_outputs;
  bl_tensor *outputs = NULL;
  bl_type *types = BL_NEW(bl_setup_arena(setup), bl_type, n);
  leading *has = BL_NEW(bl_setup_arena(setup), leading, n);
  bool *makes = BL_NEW(bl_setup_arena(setup), bool, n);
  BL_TRY(bl_bind_entries(m, setup, m->outputs, file->outputs, n, "output", &m->out, error));
  bl_setup_at(setup, bl_setup_param(setup, "model"));
  BL_TRY_IN(find_outputs(m, setup, &outputs, error), error, "%s", m->model);
  for (size_t o = 0; o < n; o++) {
    bl_form *form = &m->out[o].form;
    const char *collection = collection_named(setup, form);
    bl_setup_at(setup, form->node);
    if (find_type(m, form, collection, &outputs[o], &has[o], &types[o], error) != BL_OK) {
      return BL_FAIL(error, BL_ERR_MODULE, "output %s of %s has shape %s, %s",
                     file->outputs[o].label, m->model,
                     bl_shape_label(outputs[o].shape, outputs[o].rank).text, error->message);
    }
    makes[o] = collection && !bl_setup_has_collection(setup, collection);
    if (makes[o]) BL_TRY(make_collection(m, setup, collection, error));
  }
  BL_TRY(bl_setup_output_forms(setup, bl_bind_forms(setup, m->out, n), types, n, error));
  for (size_t o = 0; o < n; o++) {
    if (!m->out[o].form.shaped) bl_bind_order(&m->out[o].form, has[o].rows, has[o].columns);
    bl_bind_axis(m, setup, &m->out[o]);
    m->axes[m->out[o].axis].made |= makes[o];
    m->makes_rows |= makes[o];
  }
  return BL_OK;
}
