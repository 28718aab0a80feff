#include "module/network.h"

#include <string.h>

#include "beamlet/element.h"
#include "module/script.h"
#include "module/trial.h"

typedef struct network {
  bl_network face;
  bl_network_spec spec;
  bl_loaded *loaded;
  const bl_device *device;
} network;

typedef struct session {
  bl_arena *arena;
  const bl_engine *engine;
  void *inner;
  bl_tensor *inputs, *results;
  int64_t *symbols;
} session;

static session *session_new(const bl_loaded *loaded) {
  bl_arena *arena = bl_arena_new();
  session *s = BL_NEW(arena, session, 1);
  *s = (session){arena,
                 loaded->engine,
                 NULL,
                 BL_NEW(arena, bl_tensor, loaded->file->n_inputs),
                 BL_NEW(arena, bl_tensor, loaded->file->n_outputs),
                 BL_NEW(arena, int64_t, loaded->file->n_symbols)};
  return s;
}

static void session_free(void *own) {
  session *s = own;
  if (!s) return;
  s->engine->session_free(s->inner);
  bl_arena_free(s->arena);
}

/* Gives the code a view where it can read one, and otherwise a copy. */
static bl_status place(const bl_loaded *loaded, size_t i, bl_batch *batch, const bl_tensor *given,
                       bl_tensor *input, bl_error *error) {
  const bl_layout *layout = &loaded->code->layouts[i];
  *input = *given;
  input->dtype = loaded->file->inputs[i].value->dtype;
  if (given->dtype == input->dtype && bl_loaded_reads(loaded, i, given)) {
    bl_layout_apply(layout, input, true);
    return BL_OK;
  }
  bl_batch_count(batch, BL_INPUT_BYTES_COPIED,
                 bl_tensor_count(input) * (int64_t)bl_dtype_size(input->dtype));
  return bl_layout_copy(layout, batch, given, input, error);
}

static bl_status call(const network *n, session *s, bl_batch *batch, const bl_tensor *inputs,
                      const bl_tensor *outputs, bl_error *error) {
  const bl_loaded *loaded = n->loaded;
  const bl_model *file = loaded->file;
  const bl_stream *stream = bl_batch_stream(batch);
  if (stream->device != n->device) {
    return BL_FAIL(error, BL_ERR_MODULE, "another model has moved the module; set `backend: cpu`");
  }
  BL_TRY(bl_model_admits(file, loaded->code, inputs, s->symbols, error));
  for (size_t i = 0; i < file->n_inputs; i++) {
    BL_TRY(place(loaded, i, batch, &inputs[i], &s->inputs[i], error));
  }
  for (size_t i = 0; i < file->n_outputs; i++) s->results[i].data = NULL;
  bl_engine_call one = {stream,     s->inputs,       file->n_inputs,
                        s->results, file->n_outputs, .symbols = s->symbols};
  bl_batch_count(batch, BL_CALLS, 1);
  bl_loaded_begin(loaded, &s->inner, batch, false);
  BL_TRY(loaded->engine->run(loaded->handle, &s->inner, &one, error));
  for (size_t i = 0; i < file->n_outputs; i++) {
    const bl_tensor *result = &s->results[i];
    if (result->rank != outputs[i].rank ||
        memcmp(result->shape, outputs[i].shape, (size_t)result->rank * sizeof(int64_t)) != 0) {
      return BL_FAIL(error, BL_ERR_MODULE, "output %s has shape %s, but the module takes %s",
                     file->outputs[i].label, bl_shape_label(result->shape, result->rank).text,
                     bl_shape_label(outputs[i].shape, outputs[i].rank).text);
    }
    BL_TRY(stream->device->backend->convert(stream, &outputs[i], result, error));
  }
  return BL_OK;
}

static bl_status run(const bl_network *face, void **own, bl_batch *batch, const bl_tensor *inputs,
                     const bl_tensor *outputs, bl_error *error) {
  const network *n = (const network *)face;
  int64_t elements = 0;
  for (size_t i = 0; i < n->spec.n_outputs; i++) elements += bl_tensor_count(&outputs[i]);
  if (elements == 0) return BL_OK;
  if (!*own) *own = session_new(n->loaded);
  BL_TRY_IN(call(n, *own, batch, inputs, outputs, error), error, "%s", n->spec.path);
  return BL_OK;
}

static bl_tensor *inputs_with(const void *own, bl_arena *arena, int64_t rows) {
  const network *n = own;
  const bl_model *file = n->loaded->file;
  bl_tensor *inputs = BL_NEW(arena, bl_tensor, file->n_inputs);
  for (size_t i = 0; i < file->n_inputs; i++) {
    inputs[i] = n->spec.inputs[i];
    inputs[i].dtype = file->inputs[i].value->dtype;
    for (int d = 0; d < inputs[i].rank; d++) {
      if (inputs[i].shape[d] < 0) inputs[i].shape[d] = rows;
    }
  }
  return inputs;
}

/* Floats are converted to the model's precision. Any other dtype must be the model's. */
static bl_status check_input(const bl_port *port, const bl_tensor *given, bl_error *error) {
  const bl_value *value = port->value;
  int64_t shape[BL_MAX_RANK];
  bl_value_shape(value, shape);
  bool good = given->rank == value->rank &&
              (given->dtype == value->dtype ||
               (bl_dtype_is_float(given->dtype) && bl_dtype_is_float(value->dtype)));
  for (int d = 0; good && d < value->rank; d++) {
    good = shape[d] < 0 || given->shape[d] < 0 || shape[d] == given->shape[d];
  }
  if (good) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "its input %s is %s%s, but the module gives %s%s",
                 port->label, bl_dtype_name(value->dtype), bl_shape_label(shape, value->rank).text,
                 bl_dtype_name(given->dtype), bl_shape_label(given->shape, given->rank).text);
}

static bl_status check_count(size_t has, size_t wanted, const char *what, bl_error *error) {
  if (has == wanted) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "it has %zu %s%s, but the module has %zu", has, what,
                 has == 1 ? "" : "s", wanted);
}

/* Rows are neither padded nor split here, so the code must take few and many. */
static bool takes_any_rows(const network *n, bl_arena *arena) {
  static const int64_t ROWS[] = {1, 2, 3, 1 << 20};
  const bl_model *file = n->loaded->file;
  int64_t *symbols = BL_NEW(arena, int64_t, file->n_symbols);
  bool any = file->rows.rowwise && !file->n_guards;
  for (size_t i = 0; any && i < BL_COUNT(ROWS); i++) {
    bl_error ignored;
    any = bl_model_admits(file, n->loaded->code, inputs_with(n, arena, ROWS[i]), symbols,
                          &ignored) == BL_OK;
  }
  return any;
}

static bl_status load(network *n, bl_setup *setup, bl_error *error) {
  const bl_model *file = n->loaded->file;
  const bl_network_spec *spec = &n->spec;
  bl_shapes shapes = {inputs_with, n, 0};
  n->device = bl_setup_device(setup);
  BL_TRY(bl_loaded_start(n->loaded, setup, error));
  if (file->script)
    BL_TRY(bl_script_for_tensors(&n->loaded, setup, spec->inputs, spec->n_inputs, &shapes, error));
  file = n->loaded->file;
  BL_TRY(check_count(file->n_inputs, spec->n_inputs, "input", error));
  BL_TRY(check_count(file->n_outputs, spec->n_outputs, "output", error));
  for (size_t i = 0; i < file->n_inputs; i++) {
    BL_TRY(check_input(&file->inputs[i], &spec->inputs[i], error));
  }
  /* A package may be random, or in training mode. */
  if (!file->has_graph && !file->script) {
    BL_TRY(bl_trial_rows(n->loaded, setup, &shapes, (int64_t[2]){0}, error));
  }
  n->face = (bl_network){takes_any_rows(n, bl_setup_arena(setup)), run, session_free};
  return BL_OK;
}

static bl_status open_network(bl_setup *setup, const bl_network_spec *spec,
                              const bl_network **opened, bl_error *error) {
  network *n = BL_NEW(bl_setup_arena(setup), network, 1);
  const bl_model *file = NULL;
  n->spec = *spec;
  n->spec.path = bl_arena_printf(bl_setup_arena(setup), "%s", spec->path);
  BL_TRY(bl_loaded_file(setup, spec->path, NULL, &file, error));
  BL_TRY(bl_loaded_choose(setup, spec->path, file, BL_AUTO_ENGINE, BL_FP32, &n->loaded, error));
  BL_TRY_IN(load(n, setup, error), error, "%s", spec->path);
  *opened = &n->face;
  return BL_OK;
}

const bl_network_service bl_pytorch_networks = {"network", open_network};
