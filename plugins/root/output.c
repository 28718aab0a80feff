#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <unistd.h>

#include "beamlet/element.h"
#include "blocks.h"
#include "branch.h"

enum { CLUSTER_BYTES = 16 << 20 };

static const char *flat_name(const bl_root_output *o, const bl_branch *branch) {
  if (branch->jagged && strcmp(branch->name, "value") == 0) return branch->collection;
  char *name = bl_arena_printf(o->gather.arena, "%s%s%s", branch->jagged ? branch->collection : "",
                               branch->jagged ? "_" : "", branch->name);
  for (char *dot = name; o->gather.spec->rntuple && (dot = strchr(dot, '.'));) *dot = '_';
  return name;
}

static bl_status add_flat(bl_root_output *o, bl_flat flat, bl_error *error) {
  if (!*flat.name || strpbrk(flat.name, "/:[]")) {
    return BL_FAIL(error, BL_ERR_OUTPUT, "ROOT cannot name a branch '%s'; rename or drop it",
                   flat.name);
  }
  for (size_t i = 0; i < o->n_flats; i++) {
    if (strcmp(o->flats[i].name, flat.name) != 0) continue;
    return BL_FAIL(error, BL_ERR_OUTPUT, "two branches would be named %s; keep only one",
                   flat.name);
  }
  if (flat.type.dtype == BL_F16 || flat.type.dtype == BL_BF16) flat.type.dtype = BL_F32;
  o->flats[o->n_flats++] = flat;
  return BL_OK;
}

/* The collection that an event column such as nJet would be the counter of, if any. */
static const bl_field *counted_by(const bl_gather *g, const bl_branch *branch) {
  bl_dtype dtype = branch->type.dtype;
  if (branch->jagged || branch->name[0] != 'n' || branch->type.rank) return NULL;
  if (dtype == BL_BOOL || bl_dtype_is_float(dtype)) return NULL;
  for (const bl_field *field = g->fields; field < g->fields + g->n_fields; field++) {
    if (field->jagged && strcmp(field->name, branch->name + 1) == 0) return field;
  }
  return NULL;
}

static bl_status add_counter(bl_root_output *o, const bl_field *field, const char **name,
                             bl_error *error) {
  const bl_gather *g = &o->gather;
  char *own = bl_arena_printf(g->arena, "n%s", field->name);
  for (char *dot = own; (dot = strchr(dot, '.'));) *dot = '_';
  bl_flat counter = {.name = *name = own, .type.dtype = BL_I32, .field = field, .is_counter = true};
  for (const bl_gathered *c = g->columns; c < g->columns + g->n_columns; c++) {
    if (counted_by(g, c->branch) != field) continue;
    counter.column = c;
    if (bl_type_size(&c->branch->type) >= sizeof(int32_t)) counter.type = c->branch->type;
  }
  return add_flat(o, counter, error);
}

static bl_status list_flats(bl_root_output *o, bl_error *error) {
  const bl_gather *g = &o->gather;
  o->flats = BL_NEW(g->arena, bl_flat, g->n_columns + g->n_fields);
  for (const bl_field *field = g->fields; field < g->fields + g->n_fields; field++) {
    const char *counter = NULL;
    if (field->jagged) BL_TRY(add_counter(o, field, &counter, error));
    for (size_t m = 0; m < field->count; m++) {
      const bl_gathered *c = &g->columns[field->first + m];
      if (counted_by(g, c->branch)) continue;
      bl_flat flat = {flat_name(o, c->branch), counter, c->branch->type, field, .column = c};
      BL_TRY(add_flat(o, flat, error));
    }
  }
  return BL_OK;
}

static bl_status list(bl_gather *gather, const char *path, bl_chunks *chunks, bl_error *error) {
  bl_root_output *o = (bl_root_output *)gather;
  bl_root_input *input = NULL;
  const bl_tkey *key = NULL;
  BL_TRY(bl_root_input_new(path, &input, error));
  bl_status status = bl_root_input_choose(input, gather->spec->tree, &key, error);
  if (status == BL_OK) {
    status = bl_is_ntuple(key) == gather->spec->rntuple
                 ? o->list(o, input, key, chunks, error)
                 : BL_FAIL(error, BL_ERR_INPUT, BL_REWRITTEN);
  }
  bl_root_input_free(input);
  return status;
}

bl_status bl_root_output_init(bl_root_output *o, const bl_writer_spec *spec, bl_error *error) {
  bl_arena *arena = o->gather.arena;
  o->folder = -1;
  if (!*spec->tree || strpbrk(spec->tree, "/:;") || strcmp(spec->tree, BL_PROVENANCE_KEY) == 0) {
    return BL_FAIL(error, BL_ERR_CONFIG, "a tree cannot be named '%s'", spec->tree);
  }
  o->gather.limit = CLUSTER_BYTES;
  o->gather.list = list;
  o->folder = open(dirname(bl_arena_printf(arena, "%s", spec->path)), O_PATH | O_CLOEXEC);
  if (o->folder < 0) return BL_FAIL(error, BL_ERR_OUTPUT, "cannot create: %s", strerror(errno));
  BL_TRY(bl_gather_init(&o->gather, spec, error));
  BL_TRY(list_flats(o, error));
  /* In the folder's own name, ROOT would take $, ~, ? and # for instructions. */
  const char *name = bl_arena_printf(arena, "/proc/self/fd/%d/%s", o->folder,
                                     basename(bl_arena_printf(arena, "%s", spec->path)));
  return bl_tfile_create(name, BL_ROOT_COMPRESSION, &o->file, error);
}

static bl_status count_rows(bl_flat *flat, int64_t n_events, bl_error *error) {
  const int64_t *offsets = (const int64_t *)flat->field->offsets.bytes;
  const bl_gathered *kept = flat->column;
  for (int64_t e = 0; e < n_events; e++) {
    int64_t rows = offsets[e + 1] - offsets[e];
    int64_t said = kept ? bl_load_int(kept->data.bytes, kept->branch->type.dtype, e) : rows;
    bl_convert_value(flat->data, flat->type.dtype, e, &rows, BL_I64, 0);
    if (said == rows) continue;
    return BL_FAIL(error, BL_ERR_OUTPUT,
                   "%s must count the rows of %s, but is %" PRId64 " where that has %" PRId64
                   "; drop it",
                   flat->name, flat->field->name, said, rows);
  }
  return BL_OK;
}

bl_status bl_root_output_flatten(bl_root_output *o, bl_error *error) {
  for (bl_flat *flat = o->flats; flat < o->flats + o->n_flats; flat++) {
    const bl_gathered *c = flat->column;
    flat->offsets = flat->counter ? (const int64_t *)flat->field->offsets.bytes : NULL;
    if (!flat->is_counter && c->branch->type.dtype == flat->type.dtype) {
      flat->data = c->data.bytes;
      continue;
    }
    size_t size =
        (size_t)(flat->counter ? c->rows : o->gather.n_events) * bl_type_size(&flat->type);
    BL_TRY(bl_scratch_reserve(&flat->converted, size, BL_ERR_OUTPUT, error));
    flat->data = flat->converted.bytes;
    if (flat->is_counter) BL_TRY(count_rows(flat, o->gather.n_events, error));
    for (int64_t i = 0; !flat->is_counter && i < (int64_t)(size / sizeof(float)); i++) {
      ((float *)flat->data)[i] = bl_load_float(c->data.bytes, c->branch->type.dtype, i);
    }
  }
  return BL_OK;
}

bl_status bl_root_output_finish(bl_root_output *o, bl_error *error) {
  BL_TRY(bl_root_copy_trees(o->gather.spec, o->file, o->gather.arena, error));
  if (o->gather.spec->provenance) {
    BL_TRY(bl_tfile_put_text(o->file, BL_PROVENANCE_KEY, o->gather.spec->provenance, error));
  }
  return bl_tfile_close(o->file, error);
}

void bl_root_output_release(bl_root_output *o) {
  bl_tfile_free(o->file);
  if (o->folder >= 0) close(o->folder);
  for (size_t i = 0; i < o->n_flats; i++) bl_scratch_release(&o->flats[i].converted);
  bl_gather_release(&o->gather);
  bl_arena_free(o->gather.arena);
}
