#include "file/references.h"

#include <math.h>
#include <stdlib.h>

#include "beamlet/element.h"

static const double BFLOAT16_TOLERANCE = 0.1;

double bl_largest(const bl_tensor *tensor) {
  double largest = 0;
  for (int64_t i = bl_tensor_count(tensor); i-- > 0;) {
    double size = fabs(bl_load_double(tensor->data, tensor->dtype, i));
    if (size > largest && isfinite(size)) largest = size;
  }
  return largest;
}

bool bl_agree(const bl_tensor *found, const bl_tensor *expected, double tolerance, double scale,
              bl_error *error) {
  int64_t count = bl_tensor_count(expected);
  if (bl_tensor_count(found) != count) {
    bl_error_set(error, "shape %s instead of %s", bl_shape_label(found->shape, found->rank).text,
                 bl_shape_label(expected->shape, expected->rank).text);
    return false;
  }
  double margin = bl_dtype_is_float(expected->dtype) ? tolerance * (scale + 0.1) : 0;
  for (int64_t i = 0; i < count; i++) {
    double a = bl_load_double(found->data, found->dtype, i);
    double b = bl_load_double(expected->data, expected->dtype, i);
    if (a == b || fabs(a - b) <= margin || (isnan(a) && isnan(b))) continue;
    bl_error_set(error, "%.7g instead of %.7g", a, b);
    return false;
  }
  return true;
}

static bl_status read_stored(const bl_model *file, const bl_stored *stored, bl_tensor *tensor,
                             bl_error *error) {
  size_t size = 0;
  *tensor = stored->tensor;
  BL_TRY(bl_archive_read(&file->archive, stored->entry, (char **)&tensor->data, &size, error));
  if (size == bl_tensor_extent(tensor)) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "its entry %s has the wrong size", stored->entry);
}

typedef struct check {
  const bl_model *file;
  const bl_code *code;
  bool rounded;
  bl_reference_runner run;
  void *context;
  bl_arena *arena;
} check;

/* `tensors` has room for the inputs and the expected outputs, whose data the caller frees. */
static bl_status check_one(const check *c, const bl_reference *reference, bl_tensor *tensors,
                           bl_error *error) {
  const bl_model *file = c->file;
  bl_tensor *expected = tensors + file->n_inputs;
  bl_tensor *found = BL_NEW(c->arena, bl_tensor, file->n_outputs);
  for (size_t i = 0; i < file->n_inputs; i++)
    BL_TRY(read_stored(file, &reference->inputs[i], &tensors[i], error));
  if (bl_model_admits(file, c->code, tensors, BL_NEW(c->arena, int64_t, file->n_symbols), error))
    return BL_OK;
  BL_TRY_IN(c->run(c->context, tensors, found, error), error, "it fails on its reference inputs");
  for (size_t i = 0; i < file->n_outputs; i++) {
    BL_TRY(read_stored(file, &reference->outputs[i], &expected[i], error));
    if ((c->rounded && !bl_dtype_is_float(expected[i].dtype)) ||
        bl_agree(&found[i], &expected[i], c->rounded ? BFLOAT16_TOLERANCE : file->tolerance,
                 bl_largest(&expected[i]), error)) {
      continue;
    }
    return BL_FAIL(error, BL_ERR_MODULE,
                   "on its reference inputs, output %s is not what it was in Python: %s",
                   file->outputs[i].label, error->message);
  }
  return BL_OK;
}

bl_status bl_check_references(const bl_model *file, const bl_code *code, bool rounded,
                              bl_reference_runner run, void *context, bl_error *error) {
  check c = {file, code, rounded, run, context, bl_arena_new()};
  size_t n = file->n_inputs + file->n_outputs;
  bl_status status = BL_OK;
  for (size_t r = 0; status == BL_OK && r < file->n_references; r++) {
    bl_tensor *tensors = BL_NEW(c.arena, bl_tensor, n);
    status = check_one(&c, &file->references[r], tensors, error);
    for (size_t i = 0; i < n; i++) free(tensors[i].data);
  }
  bl_arena_free(c.arena);
  return status;
}
