#include "module/trial.h"

#include <stdlib.h>
#include <string.h>

#include "beamlet/element.h"

/* Puts a dense host tensor on the device, with the strides that the code expects. Where any will
 * do, they leave gaps, as a batch's do. */
static bl_status place(const bl_layout *layout, bl_batch *batch, const bl_tensor *host,
                       bl_tensor *placed, bl_error *error) {
  bl_tensor dense = *host;
  *placed = *host;
  BL_TRY(bl_batch_to_device(batch, host->data, bl_tensor_extent(host), &dense.data, error));
  return bl_layout_copy(layout, batch, &dense, placed, error);
}

/* From dense host tensors to dense host tensors. */
static bl_status run(const bl_loaded *loaded, bl_setup *setup, const bl_tensor *inputs,
                     bl_tensor *outputs, bl_error *error) {
  const bl_model *file = loaded->file;
  bl_tensor *placed = BL_NEW(bl_setup_arena(setup), bl_tensor, file->n_inputs);
  bl_batch *batch = NULL;
  BL_TRY(bl_setup_batch(setup, &batch, error));
  for (size_t i = 0; i < file->n_inputs; i++) {
    BL_TRY(place(&loaded->code->layouts[i], batch, &inputs[i], &placed[i], error));
  }
  void *session = NULL;
  int64_t *symbols = BL_NEW(bl_setup_arena(setup), int64_t, file->n_symbols);
  BL_TRY(bl_model_admits(file, loaded->code, placed, symbols, error));
  bl_engine_call call = {bl_batch_stream(batch), placed, file->n_inputs, outputs, file->n_outputs,
                         .symbols = symbols};
  bl_loaded_begin(loaded, &session, batch, false);
  bl_status status = loaded->engine->run(loaded->handle, &session, &call, error);
  for (size_t i = 0; status == BL_OK && i < file->n_outputs; i++) {
    bl_tensor result = outputs[i];
    status = bl_batch_to_host(batch, &result, true, &outputs[i], error);
  }
  loaded->engine->session_free(session);
  return status;
}

typedef struct trial {
  const bl_loaded *loaded;
  bl_setup *setup;
} trial;

static bl_status run_reference(void *context, const bl_tensor *inputs, bl_tensor *outputs,
                               bl_error *error) {
  const trial *t = context;
  return run(t->loaded, t->setup, inputs, outputs, error);
}

bl_status bl_trial_references(const bl_loaded *loaded, bl_setup *setup, bl_error *error) {
  bool rounded = loaded->program && bl_program_describe(loaded->program)->precision;
  return bl_check_references(loaded->file, loaded->code, rounded, run_reference,
                             &(trial){loaded, setup}, error);
}

/* Floats between 0 and 1 suit most functions, 0 is a valid index, and true masks nothing out. */
static void make_up(bl_tensor *tensor) {
  for (int64_t i = bl_tensor_count(tensor); i-- > 0;) {
    float real = 0.1F + 0.8F * (float)(i * 37 % 101) / 101;
    uint8_t whole = tensor->dtype == BL_BOOL;
    if (bl_dtype_is_float(tensor->dtype)) {
      bl_convert_value(tensor->data, tensor->dtype, i, &real, BL_F32, 0);
    } else {
      bl_convert_value(tensor->data, tensor->dtype, i, &whole, BL_U8, 0);
    }
  }
}

static bl_status run_twice(const bl_loaded *loaded, bl_setup *setup, bl_tensor *inputs,
                           bl_tensor *outputs, bl_error *error) {
  const bl_model *file = loaded->file;
  bl_tensor *again = BL_NEW(bl_setup_arena(setup), bl_tensor, file->n_outputs);
  for (size_t i = 0; i < file->n_inputs; i++) {
    bl_tensor_make_dense(&inputs[i]);
    inputs[i].data = malloc(bl_tensor_extent(&inputs[i]) + 1);
    if (!inputs[i].data) return BL_FAIL(error, BL_ERR_MODULE, "its inputs do not fit in memory");
    make_up(&inputs[i]);
  }
  BL_TRY_IN(run(loaded, setup, inputs, outputs, error), error, "it fails on trial inputs");
  BL_TRY(run(loaded, setup, inputs, again, error));
  for (size_t i = 0; i < file->n_outputs; i++) {
    if (!bl_agree(&again[i], &outputs[i], file->tolerance, bl_largest(&outputs[i]), error)) {
      return BL_FAIL(error, BL_ERR_MODULE,
                     "it gives different results for the same inputs, so it is random, keeps state "
                     "or was saved in training mode");
    }
    outputs[i].data = NULL;
  }
  return BL_OK;
}

bl_status bl_trial_shapes(const bl_loaded *loaded, bl_setup *setup, const bl_tensor *shapes,
                          bl_tensor *outputs, bl_error *error) {
  size_t n = loaded->file->n_inputs;
  bl_tensor *inputs =
      memcpy(BL_NEW(bl_setup_arena(setup), bl_tensor, n), shapes, n * sizeof *shapes);
  bl_status status = run_twice(loaded, setup, inputs, outputs, error);
  for (size_t i = 0; i < n; i++) free(inputs[i].data);
  return status;
}

bl_status bl_trial_rows(const bl_loaded *loaded, bl_setup *setup, const bl_shapes *shapes,
                        int64_t rows[2], bl_error *error) {
  static const int64_t ROWS[] = {6, 11, 35, 67, 130, 1,  2,  3,   4,  5,
                                 8, 10, 16, 20, 32,  50, 64, 100, 128};
  const bl_model *file = loaded->file;
  bl_arena *arena = bl_setup_arena(setup);
  bl_tensor *outputs = BL_NEW(arena, bl_tensor, file->n_outputs);
  size_t found = 0;
  bl_error later;
  int64_t first = shapes->likely ? shapes->likely : ROWS[0];
  for (size_t i = 0; i <= BL_COUNT(ROWS) && found < 2; i++) {
    int64_t count = i ? ROWS[i - 1] : first;
    if (i && count == first) continue;
    const bl_tensor *inputs = shapes->with(shapes->context, arena, count);
    bl_status status = bl_trial_shapes(loaded, setup, inputs, outputs, i ? &later : error);
    if (status == BL_ERR_DEVICE && i) *error = later;
    if (status == BL_ERR_DEVICE) return status;
    if (status != BL_OK) continue;
    for (size_t t = found++; t < 2; t++) rows[t] = count;
  }
  if (found) return BL_OK;
  const bl_tensor *inputs = shapes->with(shapes->context, arena, first);
  for (size_t i = 0; i < file->n_inputs; i++) {
    bl_error_append(error, "%s %s as %s%s", i ? "," : "; it got", file->inputs[i].label,
                    bl_dtype_name(inputs[i].dtype),
                    bl_shape_label(inputs[i].shape, inputs[i].rank).text);
  }
  return BL_ERR_MODULE;
}
