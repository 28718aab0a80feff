/* Writes an uncompressed Arrow IPC file. */
#include "branch.h"
#include "formats.h"
#include "output_schema.h"
#include "shim/arrow.h"

/* Small enough to be still in the cache when it is written. */
enum { BATCH_BYTES = 4 << 20 };

typedef struct ipc_writer {
  bl_gather gather;
  bl_ipc_output *output;
  struct ArrowArray *batch; /* the schema's tree, pointed at each group in turn */
} ipc_writer;

static void release(struct ArrowArray *array) {
  array->release = NULL;
}

static struct ArrowArray *new_array(bl_arena *arena, const struct ArrowSchema *field) {
  bool has_data = field->format[0] != '+' || field->format[1] == 'L';
  struct ArrowArray *array = BL_NEW(arena, struct ArrowArray, 1);
  *array = (struct ArrowArray){.n_buffers = 1 + has_data,
                               .buffers = BL_NEW(arena, const void *, 2),
                               .n_children = field->n_children,
                               .children = BL_NEW(arena, struct ArrowArray *, field->n_children),
                               .release = release};
  for (int64_t c = 0; c < field->n_children; c++) {
    array->children[c] = new_array(arena, field->children[c]);
  }
  return array;
}

static void point_at(struct ArrowArray *array, bl_gathered *column) {
  const bl_type *type = &column->branch->type;
  int64_t length = array->length = column->rows;
  array->null_count = column->missing;
  array->buffers[0] = column->missing ? column->valid.bytes : NULL;
  if (column->missing) bl_bits_pack(column->valid.bytes, column->valid.bytes, (size_t)length);
  for (int d = 0; d < type->rank; d++) {
    array = array->children[0];
    length = array->length = length * type->shape[d];
  }
  array->buffers[1] = column->data.bytes;
  if (type->dtype == BL_BOOL) bl_bits_pack(column->data.bytes, column->data.bytes, (size_t)length);
}

static bl_status flush(bl_gather *gather, bl_error *error) {
  ipc_writer *w = (ipc_writer *)gather;
  w->batch->length = gather->n_events;
  for (size_t f = 0; f < gather->n_fields; f++) {
    const bl_field *field = &gather->fields[f];
    struct ArrowArray **members = &w->batch->children[f];
    if (field->jagged) {
      struct ArrowArray *list = *members;
      list->length = gather->n_events;
      list->buffers[1] = field->offsets.bytes;
      list->children[0]->length = gather->columns[field->first].rows;
      members = list->children[0]->children;
    }
    for (size_t m = 0; m < field->count; m++)
      point_at(members[m], &gather->columns[field->first + m]);
  }
  bl_chunk chunk = {0};
  BL_TRY(bl_ipc_output_write(w->output, w->batch, &chunk, error));
  bl_chunks_add(&gather->written, chunk);
  return BL_OK;
}

static bl_status list(bl_gather *gather, const char *path, bl_chunks *chunks, bl_error *error) {
  return bl_ipc_output_list(((ipc_writer *)gather)->output, path, chunks, error);
}

static bl_status put(bl_gather *gather, bl_chunk *chunk, const uint8_t *bytes, bl_error *error) {
  return bl_ipc_output_put(((ipc_writer *)gather)->output, chunk, bytes, error);
}

static bl_status finish(bl_writer *base, bl_error *error) {
  ipc_writer *w = (ipc_writer *)base;
  BL_TRY(bl_gather_flush(&w->gather, error));
  return bl_ipc_output_finish(w->output, BL_PROVENANCE_KEY, w->gather.spec->provenance, error);
}

static void writer_free(bl_writer *base) {
  ipc_writer *w = (ipc_writer *)base;
  bl_ipc_output_free(w->output);
  bl_gather_release(&w->gather);
  bl_arena_free(w->gather.arena);
}

static bl_status create(ipc_writer *w, const bl_writer_spec *spec, bl_error *error) {
  BL_TRY(bl_gather_init(&w->gather, spec, error));
  const struct ArrowSchema *schema = bl_output_schema(&w->gather, spec->provenance, BL_NULL_ARRAY);
  w->batch = new_array(w->gather.arena, schema);
  return bl_ipc_output_new(spec->path, schema, &w->output, error);
}

bl_status bl_ipc_writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  ipc_writer *w = BL_NEW(arena, ipc_writer, 1);
  w->gather = (bl_gather){.base = {.finish = finish, .free = writer_free},
                          .arena = arena,
                          .limit = BATCH_BYTES,
                          .flush = flush,
                          .list = list,
                          .put = put};
  bl_status status = create(w, spec, error);
  *writer = status == BL_OK ? &w->gather.base : NULL;
  if (status != BL_OK) writer_free(&w->gather.base);
  return status;
}
