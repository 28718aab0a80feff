/* What beamlet.export adds to a file. docs/models.md describes the format. */
#include <string.h>

#include "file/readers.h"

enum { FORMAT_VERSION = 1 };

static bl_status read_layouts(const bl_model *model, const json_t *list, bl_code *code,
                              bl_error *error) {
  code->layouts = BL_NEW(model->arena, bl_layout, model->n_inputs);
  for (size_t i = 0; i < model->n_inputs; i++) {
    const char *name = json_string_value(json_array_get(list, i));
    int64_t *strides = code->layouts[i].strides;
    if (name && strcmp(name, "dense") == 0) {
      for (int d = 0; d < BL_MAX_RANK; d++) strides[d] = BL_STRIDE_DENSE;
    } else if (name && strcmp(name, "columns") == 0 && model->inputs[i].value->rank == 2) {
      strides[0] = 1;
      strides[1] = BL_STRIDE_ANY;
    } else {
      return BL_MALFORMED(error, "manifest");
    }
  }
  return BL_OK;
}

static bl_status read_code(bl_model *model, const json_t *json, bl_code *code, bl_error *error) {
  bl_arena *arena = model->arena;
  const json_t *flags = json_object_get(json, "cpu_flags");
  const char *folder = bl_json_text(arena, json, "folder");
  *code = (bl_code){.device = bl_json_text(arena, json, "device"),
                    .machine = bl_json_text(arena, json, "machine"),
                    .architecture = bl_json_text(arena, json, "architecture"),
                    .torch_version = bl_json_text(arena, json, "torch_version")};
  if (!folder || !code->device) return BL_MALFORMED(error, "manifest");
  code->folder = bl_arena_printf(arena, "%s/", folder);
  for (size_t i = 0; i < json_array_size(flags); i++) {
    const char *flag = json_string_value(json_array_get(flags, i));
    if (!flag) return BL_MALFORMED(error, "manifest");
    *BL_PUSH(arena, code->cpu_flags, code->n_cpu_flags) = bl_arena_printf(arena, "%s", flag);
  }
  BL_TRY(read_layouts(model, json_object_get(json, "layouts"), code, error));
  return bl_read_guards(model, json_object_get(json, "guards"), true, &code->guards,
                        &code->n_guards, error);
}

static bool read_stored(bl_arena *arena, const json_t *json, const bl_port *port,
                        bl_stored *stored) {
  const json_t *shape = json_object_get(json, "shape");
  const char *dtype = json_string_value(json_object_get(json, "dtype"));
  bl_tensor *tensor = &stored->tensor;
  double count = 1;
  stored->entry = bl_json_text(arena, json, "path");
  tensor->dtype = dtype ? bl_dtype_named(dtype) : BL_ANY_DTYPE;
  for (; tensor->rank < (int)json_array_size(shape) && tensor->rank < BL_MAX_RANK; tensor->rank++) {
    int64_t size = json_integer_value(json_array_get(shape, (size_t)tensor->rank));
    count *= size > 0 ? (double)size : 1;
    if (size < 0 || count > 0x1p40) return false;
    tensor->shape[tensor->rank] = size;
  }
  bl_tensor_make_dense(tensor);
  return stored->entry && tensor->dtype == port->value->dtype;
}

static bl_status read_tensors(bl_arena *arena, const json_t *list, const bl_port *ports, size_t n,
                              bl_stored **tensors, bl_error *error) {
  *tensors = BL_NEW(arena, bl_stored, n);
  for (size_t i = 0; i < n; i++) {
    if (read_stored(arena, json_array_get(list, i), &ports[i], &(*tensors)[i])) continue;
    return BL_MALFORMED(error, "manifest");
  }
  return BL_OK;
}

bl_status bl_read_manifest(bl_model *model, const json_t *manifest, bl_error *error) {
  bl_arena *arena = model->arena;
  json_int_t version = json_integer_value(json_object_get(manifest, "format_version"));
  const json_t *codes = json_object_get(manifest, "code");
  const json_t *references = json_object_get(manifest, "references");
  if (version != FORMAT_VERSION) {
    return BL_FAIL(error, BL_ERR_MODULE, "it has format version %lld, and this Beamlet reads %d",
                   version, FORMAT_VERSION);
  }
  model->tolerance = json_number_value(json_object_get(manifest, "tolerance"));
  BL_TRY(bl_read_guards(model, json_object_get(manifest, "guards"), true, &model->guards,
                        &model->n_guards, error));
  for (size_t i = 0; i < json_array_size(codes); i++) {
    BL_TRY(read_code(model, json_array_get(codes, i), BL_PUSH(arena, model->codes, model->n_codes),
                     error));
  }
  for (size_t i = 0; i < json_array_size(references); i++) {
    const json_t *json = json_array_get(references, i);
    bl_reference *reference = BL_PUSH(arena, model->references, model->n_references);
    BL_TRY(read_tensors(arena, json_object_get(json, "inputs"), model->inputs, model->n_inputs,
                        &reference->inputs, error));
    BL_TRY(read_tensors(arena, json_object_get(json, "outputs"), model->outputs, model->n_outputs,
                        &reference->outputs, error));
  }
  return BL_OK;
}
