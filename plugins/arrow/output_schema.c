#include "output_schema.h"

#include <inttypes.h>
#include <string.h>

#include "schema.h"

static void release(struct ArrowSchema *field) {
  field->release = NULL;
}

static struct ArrowSchema *new_field(bl_arena *arena, const char *name, const char *format,
                                     size_t n_children) {
  struct ArrowSchema *field = BL_NEW(arena, struct ArrowSchema, 1);
  *field = (struct ArrowSchema){.format = format,
                                .name = name,
                                .n_children = (int64_t)n_children,
                                .children = BL_NEW(arena, struct ArrowSchema *, n_children),
                                .release = release};
  return field;
}

static struct ArrowSchema *column_field(bl_arena *arena, const bl_branch *branch,
                                        bl_null_place place) {
  struct ArrowSchema *number = new_field(arena, "item", bl_dtype_format(branch->type.dtype), 0);
  struct ArrowSchema *field = number;
  for (int d = branch->type.rank; d-- > 0;) {
    const char *format = bl_arena_printf(arena, "+w:%" PRId64, branch->type.shape[d]);
    struct ArrowSchema *array = new_field(arena, "item", format, 1);
    array->children[0] = field;
    field = array;
  }
  field->name = branch->name;
  if (branch->nullable) (place == BL_NULL_ARRAY ? field : number)->flags = ARROW_FLAG_NULLABLE;
  return field;
}

static char *put_size(char *to, size_t size) {
  return mempcpy(to, &(int32_t){(int32_t)size}, sizeof(int32_t));
}

static const char *one_pair(bl_arena *arena, const char *key, const char *value) {
  char *metadata = BL_NEW(arena, char, 3 * sizeof(int32_t) + strlen(key) + strlen(value) + 1);
  char *at = stpcpy(put_size(put_size(metadata, 1), strlen(key)), key);
  stpcpy(put_size(at, strlen(value)), value);
  return metadata;
}

const struct ArrowSchema *bl_output_schema(const bl_gather *gather, const char *provenance,
                                           bl_null_place place) {
  bl_arena *arena = gather->arena;
  struct ArrowSchema *root = new_field(arena, "", "+s", gather->n_fields);
  if (provenance) root->metadata = one_pair(arena, BL_PROVENANCE_KEY, provenance);
  for (size_t f = 0; f < gather->n_fields; f++) {
    const bl_field *field = &gather->fields[f];
    struct ArrowSchema **members = &root->children[f];
    if (field->jagged) {
      struct ArrowSchema *list = root->children[f] = new_field(arena, field->name, "+L", 1);
      list->children[0] = new_field(arena, "item", "+s", field->count);
      members = list->children[0]->children;
    }
    for (size_t m = 0; m < field->count; m++) {
      members[m] = column_field(arena, gather->columns[field->first + m].branch, place);
    }
  }
  return root;
}
