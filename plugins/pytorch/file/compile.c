#include "file/compile.h"

#include <stdlib.h>

#include "beamlet/element.h"
#include "file/readers.h"

/* Parameters and persistent buffers are "weights", and all else "constants". */
static const char *const KINDS[] = {"weights", "constants"};

typedef struct payloads {
  const bl_model *model;
  json_t *configs[BL_COUNT(KINDS)];
} payloads;

/* A tensor's place in the storage that an entry holds. */
typedef struct payload {
  const char *entry;
  bl_tensor layout;
  int64_t offset;
} payload;

static bl_status open_payloads(const bl_model *model, payloads *all, bl_error *error) {
  *all = (payloads){.model = model};
  for (size_t i = 0; i < BL_COUNT(KINDS); i++) {
    const char *name =
        bl_arena_printf(model->arena, "data/%s/%s_%s_config.json", KINDS[i], model->name, KINDS[i]);
    if (bl_archive_has(&model->archive, name))
      BL_TRY(bl_archive_json(&model->archive, name, &all->configs[i], error));
  }
  return BL_OK;
}

static void close_payloads(payloads *all) {
  for (size_t i = 0; i < BL_COUNT(KINDS); i++) json_decref(all->configs[i]);
}

static int64_t number_in(const json_t *json) {
  return json_integer_value(json_object_get(json, "as_int"));
}

static bool read_layout(const json_t *meta, const bl_value *value, payload *found) {
  const json_t *sizes = json_object_get(meta, "sizes");
  double extent = (double)(found->offset = number_in(json_object_get(meta, "storage_offset")));
  bool good = bl_schema_dtype(json_integer_value(json_object_get(meta, "dtype"))) == value->dtype &&
              json_array_size(sizes) == (size_t)value->rank && found->offset >= 0;
  found->layout = (bl_tensor){.dtype = value->dtype, .rank = value->rank};
  for (int d = 0; good && d < value->rank; d++) {
    int64_t size = found->layout.shape[d] = number_in(json_array_get(sizes, (size_t)d));
    int64_t stride = found->layout.strides[d] =
        number_in(json_array_get(json_object_get(meta, "strides"), (size_t)d));
    good = value->shape[d]->op == BL_SIZE_NUMBER && size == value->shape[d]->value && stride >= 0;
    extent += (double)size * (double)stride;
  }
  return good && extent < 0x1p44;
}

static bl_status find_payload(const payloads *all, const bl_value *value, payload *found,
                              bl_error *error) {
  for (size_t i = 0; i < BL_COUNT(KINDS); i++) {
    const json_t *item = json_object_get(json_object_get(all->configs[i], "config"), value->stored);
    const char *path = json_string_value(json_object_get(item, "path_name"));
    if (!path) continue;
    if (json_is_true(json_object_get(item, "use_pickle"))) {
      return BL_FAIL(error, BL_ERR_MODULE, "its weight %s is a pickle, which Beamlet does not open",
                     value->stored);
    }
    found->entry = bl_arena_printf(all->model->arena, "data/%s/%s", KINDS[i], path);
    if (!bl_archive_has(&all->model->archive, found->entry)) break;
    if (read_layout(json_object_get(item, "tensor_meta"), value, found)) return BL_OK;
    return BL_FAIL(error, BL_ERR_MODULE,
                   "its weight %s does not have the type that its graph expects", value->stored);
  }
  return BL_FAIL(error, BL_ERR_MODULE, "it lacks its weight %s%s", value->stored,
                 all->configs[0] ? "" : ", or is from an older PyTorch that pickles the weights");
}

static bl_status read_weight(const void *context, const bl_value *value, const bl_tensor *tensor,
                             bl_error *error) {
  const bl_archive *archive = &((const payloads *)context)->model->archive;
  payload found;
  BL_TRY(find_payload(context, value, &found, error));
  bool as_it_is = found.offset == 0;
  for (int d = 0; d < tensor->rank; d++)
    as_it_is &= tensor->shape[d] < 2 || found.layout.strides[d] == tensor->strides[d];
  if (bl_tensor_count(tensor) == 0) return BL_OK;
  if (as_it_is)
    BL_TRY(bl_archive_read_into(archive, found.entry, tensor->data, bl_tensor_extent(tensor),
                                &as_it_is, error));
  if (as_it_is) return BL_OK;
  char *storage = NULL;
  size_t size = 0;
  size_t skipped = (size_t)found.offset * bl_dtype_size(tensor->dtype);
  BL_TRY(bl_archive_read(archive, found.entry, &storage, &size, error));
  bool whole = skipped + bl_tensor_extent(&found.layout) <= size;
  found.layout.data = whole ? storage + skipped : NULL;
  for (int64_t n = whole ? bl_tensor_count(tensor) : 0; n-- > 0;)
    bl_convert_element(tensor, &found.layout, n);
  free(storage);
  return whole ? BL_OK : BL_FAIL(error, BL_ERR_MODULE, "its entry %s is too short", found.entry);
}

bl_status bl_model_new_program(const bl_model *model, const bl_device *device,
                               bl_registry *registry, bl_precision precision, bl_program **program,
                               bl_error *error) {
  if (!model->has_graph)
    return BL_FAIL(error, BL_ERR_MODULE, "it holds compiled code, but no graph");
  payloads all;
  bl_status status = open_payloads(model, &all, error);
  for (size_t i = 0; status == BL_OK && i < model->graph.n_values; i++) {
    const bl_value *value = &model->graph.values[i];
    if (value->stored && value->kind == BL_VALUE_TENSOR)
      status = find_payload(&all, value, &(payload){0}, error);
  }
  close_payloads(&all);
  BL_TRY(status);
  return bl_program_new(&(bl_program_spec){&model->graph, device, registry, "aten", precision},
                        program, error);
}

bl_status bl_model_load_program(const bl_model *model, bl_program *program, bl_error *error) {
  payloads all;
  bl_status status = open_payloads(model, &all, error);
  if (status == BL_OK) status = bl_program_load(program, read_weight, &all, error);
  close_payloads(&all);
  return status;
}
