#include "schema.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "shim/arrow.h"

/* A row of MAX_ELEMENTS float64 fits a Parquet page. */
enum { MAX_STEPS = 64, MAX_ELEMENTS = 1 << 27 };

static const char *const FORMATS[BL_DTYPE_COUNT] = {
    [BL_BOOL] = "b", [BL_I8] = "c",  [BL_I16] = "s", [BL_I32] = "i", [BL_I64] = "l", [BL_U8] = "C",
    [BL_U16] = "S",  [BL_U32] = "I", [BL_U64] = "L", [BL_F16] = "e", [BL_F32] = "f", [BL_F64] = "g",
};

typedef struct walk {
  bl_file_schema *schema;
  bl_arena *arena;
  bl_path_step steps[MAX_STEPS];
} walk;

/* What the fields around one have settled. */
typedef struct scope {
  int depth;
  const char *collection;
  const char *prefix; /* the names of the structs since the top, or since the list */
  bool jagged;
  bool nullable;
  const struct ArrowSchema *list;
} scope;

const char *bl_dtype_format(bl_dtype dtype) {
  return FORMATS[dtype];
}

static bl_dtype dtype_of(const struct ArrowSchema *field) {
  for (bl_dtype dtype = BL_BOOL; dtype < BL_DTYPE_COUNT; dtype++) {
    if (FORMATS[dtype] && strcmp(field->format, FORMATS[dtype]) == 0) return dtype;
  }
  return BL_ANY_DTYPE;
}

static bool is(const struct ArrowSchema *field, const char *format) {
  return strncmp(field->format, format, strlen(format)) == 0;
}

static size_t take_size(const char **at) {
  int32_t size;
  memcpy(&size, *at, sizeof size);
  *at += sizeof size;
  return (size_t)size;
}

/* A copy of a metadata value, or NULL. */
static const char *metadata(bl_arena *arena, const struct ArrowSchema *field, const char *key) {
  const char *at = field->metadata;
  for (size_t left = at ? take_size(&at) : 0; left > 0; left--) {
    size_t size = take_size(&at);
    bool found = size == strlen(key) && memcmp(at, key, size) == 0;
    at += size;
    size = take_size(&at);
    if (found) return bl_arena_printf(arena, "%.*s", (int)size, at);
    at += size;
  }
  return NULL;
}

static int64_t count_columns(const struct ArrowSchema *field) {
  int64_t count = field->n_children == 0;
  for (int64_t c = 0; c < field->n_children; c++) count += count_columns(field->children[c]);
  return count;
}

static bool add_dimension(bl_type *type, int64_t size) {
  if (type->rank == (int)BL_COUNT(type->shape) || size < 1) return false;
  type->shape[type->rank++] = size;
  return true;
}

/* Adds the shape of a fixed-size list, which the tensor extension may spell out. */
static bool add_shape(bl_arena *arena, const struct ArrowSchema *field, int64_t size,
                      bl_type *type) {
  const char *extension = metadata(arena, field, "ARROW:extension:name");
  if (!extension || strcmp(extension, "arrow.fixed_shape_tensor") != 0) {
    return add_dimension(type, size);
  }
  const char *text = metadata(arena, field, "ARROW:extension:metadata");
  json_t *root = json_loads(text ? text : "", 0, NULL);
  json_t *shape = json_object_get(root, "shape");
  json_t *permutation = json_object_get(root, "permutation");
  bool good = true;
  for (size_t d = 0; good && d < json_array_size(shape); d++) {
    int64_t length = json_integer_value(json_array_get(shape, d));
    json_t *place = json_array_get(permutation, d);
    good = add_dimension(type, length) && size % length == 0 &&
           (!place || json_integer_value(place) == (json_int_t)d);
    if (good) size /= length;
  }
  json_decref(root);
  return good && size == 1;
}

static void set_step(walk *w, int depth, const struct ArrowSchema *field, int64_t child) {
  bl_path_step step = {BL_PATH_NUMBER, field->flags & ARROW_FLAG_NULLABLE, 0, child};
  if (is(field, "+s")) {
    step.kind = BL_PATH_STRUCT;
  } else if (is(field, "+l") || is(field, "+L")) {
    step.kind = BL_PATH_LIST;
    step.size = is(field, "+l") ? 4 : 8;
  } else if (is(field, "+w:")) {
    step.kind = BL_PATH_ARRAY;
    step.size = strtoll(field->format + 3, NULL, 10);
  }
  w->steps[depth] = step;
}

/* Follows fixed-size lists down to a number. False if the field is anything else. */
static bool describe(walk *w, const struct ArrowSchema *field, int64_t child, int depth,
                     bl_branch *branch, bl_leaf *leaf) {
  leaf->elements = 1;
  for (;; field = field->children[0], child = 0) {
    if (depth == MAX_STEPS) return false;
    set_step(w, depth, field, child);
    const bl_path_step *step = &w->steps[depth++];
    branch->nullable |= step->nullable;
    if (step->kind != BL_PATH_ARRAY) break;
    leaf->elements *= step->size;
    if (leaf->elements < 1 || leaf->elements > MAX_ELEMENTS) return false;
    if (!add_shape(w->arena, field, step->size, &branch->type)) return false;
  }
  if (field->dictionary) {
    leaf->index_dtype = dtype_of(field);
    field = field->dictionary;
  }
  branch->type.dtype = dtype_of(field);
  if (branch->type.dtype == BL_ANY_DTYPE || field->dictionary) return false;
  leaf->n_steps = depth;
  leaf->steps =
      memcpy(BL_NEW(w->arena, bl_path_step, depth), w->steps, depth * sizeof(bl_path_step));
  return true;
}

static void add_branch(walk *w, const struct ArrowSchema *field, int64_t child, scope s,
                       const char *name) {
  bl_file_schema *schema = w->schema;
  size_t count = schema->n_branches;
  bl_leaf *leaf = BL_PUSH(w->arena, schema->leaves, count);
  bl_branch *branch = BL_PUSH(w->arena, schema->branches, schema->n_branches);
  *branch = (bl_branch){
      .collection = s.collection, .name = name, .jagged = s.jagged, .nullable = s.nullable};
  if (!describe(w, field, child, s.depth, branch, leaf)) {
    bl_label type = bl_arrow_type_label(s.list ? s.list : field);
    branch->unreadable = bl_arena_printf(w->arena, "%s", type.text);
    branch->type = (bl_type){0};
  }
  leaf->column = schema->n_columns;
  schema->n_columns += count_columns(field);
}

static const char *join(bl_arena *arena, const char *prefix, const char *name) {
  return bl_arena_printf(arena, "%s%s%s", prefix, *prefix && *name ? "_" : "", name);
}

static void visit(walk *w, const struct ArrowSchema *field, int64_t child, scope s);

static void visit_members(walk *w, const struct ArrowSchema *field, scope s) {
  for (int64_t c = 0; c < field->n_children; c++) visit(w, field->children[c], c, s);
}

static void visit_struct(walk *w, const struct ArrowSchema *field, int64_t child, scope s) {
  set_step(w, s.depth, field, child);
  s.nullable |= w->steps[s.depth++].nullable;
  visit_members(w, field, s);
}

static void visit(walk *w, const struct ArrowSchema *field, int64_t child, scope s) {
  const char *own_name = field->name ? field->name : "";
  const char *name = join(w->arena, s.prefix, own_name);
  bool has_room = s.depth + 2 < MAX_STEPS;
  if (has_room && is(field, "+s")) {
    s.prefix = name;
    visit_struct(w, field, child, s);
  } else if (has_room && !s.jagged && (is(field, "+l") || is(field, "+L"))) {
    set_step(w, s.depth, field, child);
    /* A null at or above the list takes rows away, and makes none missing. */
    scope rows = {.depth = s.depth + 1, .prefix = "", .jagged = true};
    if (is(field->children[0], "+s")) {
      rows.collection = name;
      visit_struct(w, field->children[0], 0, rows);
    } else {
      rows.collection = *s.prefix ? s.prefix : NULL;
      rows.list = field;
      add_branch(w, field->children[0], 0, rows, join(w->arena, "", own_name));
    }
  } else {
    add_branch(w, field, child, s, name);
  }
}

void bl_file_schema_init(bl_file_schema *schema, struct ArrowSchema *arrow, bl_arena *arena) {
  *schema = (bl_file_schema){.provenance = metadata(arena, arrow, BL_PROVENANCE_KEY)};
  walk w = {.schema = schema, .arena = arena};
  visit_members(&w, arrow, (scope){.prefix = ""});
  for (size_t b = 0; b < schema->n_branches; b++) schema->leaves[b].branch = &schema->branches[b];
  arrow->release(arrow);
}
