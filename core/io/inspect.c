/* `beamlet inspect`. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/registry.h"
#include "beamlet/job.h"
#include "data/naming.h"
#include "io/files.h"

enum {
  FORMAT_VERSION = 1,
  COUNTED_EVENTS = 100000, /* about as many as are read to count rows */
  FEW_COLUMNS = 100,       /* in a file that gets a line for each */
  LARGE_FAMILY = 32,       /* event columns with one prefix and type, which are only counted */
  LINE = 100
};

typedef struct survey {
  const char *path;
  bl_reader *reader;
  bl_trees trees;
  bl_schema schema;
  int64_t *rows; /* by collection, in the first `n_counted` events; -1 if unknown */
  int64_t n_counted;
  const char *why_uncounted;
} survey;

/* Reads the narrowest column of each collection. */
static bl_status count_rows(survey *s, bl_error *error) {
  const bl_schema *schema = &s->schema;
  size_t *picked = BL_NEW(schema->arena, size_t, schema->n_collections);
  size_t n_picked = 0;
  for (size_t collection = BL_EVENTS + 1; collection < schema->n_collections; collection++) {
    size_t least = SIZE_MAX;
    for (size_t c = 0; c < schema->n_columns; c++) {
      const bl_column_def *def = &schema->columns[c];
      if (def->collection != (int)collection || def->unreadable) continue;
      if (bl_type_size(&def->type) >= least) continue;
      least = bl_type_size(&def->type);
      picked[n_picked] = c;
    }
    s->rows[collection] = least < SIZE_MAX ? 0 : -1;
    n_picked += least < SIZE_MAX;
  }
  if (n_picked == 0 || s->reader->n_events == 0) return BL_OK;
  bl_values *values = BL_NEW(schema->arena, bl_values, n_picked);
  BL_TRY(s->reader->start(s->reader, picked, n_picked, 0, NULL, error));
  for (int64_t n = 1; n > 0 && s->n_counted < COUNTED_EVENTS; s->n_counted += n) {
    BL_TRY(s->reader->next(s->reader, &n, values, error));
    for (size_t p = 0; n > 0 && p < n_picked; p++) {
      s->rows[schema->columns[picked[p]].collection] += values[p].offsets[n] - values[p].offsets[0];
    }
  }
  return BL_OK;
}

static bool has_rows(const survey *s, size_t collection) {
  return collection != BL_EVENTS && !s->why_uncounted && s->rows[collection] >= 0;
}

static const char *kind_of(bl_arena *arena, const bl_column_def *def) {
  if (def->unreadable) return bl_arena_printf(arena, "cannot be read: %s", def->unreadable);
  return bl_arena_printf(arena, "%s%s", bl_type_label(&def->type).text,
                         def->nullable ? ", may be missing" : "");
}

/* Takes the columns like HLT_* that begin as `name` does out of `names`, if they are many. */
static const char *fold_family(bl_arena *arena, const char *name, const char **names,
                               size_t n_names) {
  size_t length = strcspn(name, "_") + 1, count = 0;
  for (size_t i = 0; i < n_names; i++) count += names[i] && strncmp(names[i], name, length) == 0;
  if (count < LARGE_FAMILY) return NULL;
  for (size_t i = 0; i < n_names; i++) {
    if (names[i] && strncmp(names[i], name, length) == 0) names[i] = NULL;
  }
  return bl_arena_printf(arena, "%.*s* (%zu columns)", (int)length, name, count);
}

static void print_run(bl_arena *arena, const char *kind, const char **names, size_t n_names,
                      bool fold, FILE *out) {
  int indent = 11, at = fprintf(out, "  %-*s", indent - 2, kind);
  for (size_t i = 0; i < n_names; i++) {
    const char *name = names[i];
    if (!name) continue;
    const char *family = fold ? fold_family(arena, name, names, n_names) : NULL;
    const char *text = family ? family : name;
    if (at > indent && (i == 0 || at + 1 + (int)strlen(text) > LINE)) {
      at = fprintf(out, "\n%*s", indent, "") - 1;
    }
    at += fprintf(out, " %s", text);
  }
  fputc('\n', out);
}

/* With `packed`, the columns of one type share their lines. */
static void print_columns(const bl_schema *schema, int collection, bool packed, FILE *out) {
  bl_arena *arena = schema->arena;
  const char **kinds = BL_NEW(arena, const char *, schema->n_columns);
  const char **names = BL_NEW(arena, const char *, schema->n_columns);
  for (size_t c = 0; c < schema->n_columns; c++) {
    if (schema->columns[c].collection == collection) kinds[c] = kind_of(arena, &schema->columns[c]);
  }
  for (size_t c = 0; c < schema->n_columns; c++) {
    const char *kind = kinds[c];
    if (kind && !packed) fprintf(out, "  %-36s %s\n", schema->columns[c].name, kind);
    if (!kind || !packed) continue;
    size_t n_names = 0;
    for (size_t other = c; other < schema->n_columns; other++) {
      if (!kinds[other] || strcmp(kinds[other], kind) != 0) continue;
      names[n_names++] = schema->columns[other].name;
      kinds[other] = NULL;
    }
    print_run(arena, kind, names, n_names, collection == BL_EVENTS, out);
  }
}

static void print_heading(const survey *s, size_t collection, FILE *out) {
  fprintf(out, "\n%s", collection == BL_EVENTS ? "per event" : s->schema.collections[collection]);
  if (has_rows(s, collection) && s->n_counted > 0) {
    int64_t rows = s->rows[collection];
    fprintf(out, ": %" PRId64 " rows", rows);
    if (s->n_counted < s->reader->n_events) {
      fprintf(out, " in the first %" PRId64 " events", s->n_counted);
    }
    fprintf(out, ", %.2f an event", (double)rows / (double)s->n_counted);
  }
  fputc('\n', out);
}

static void print_text(const survey *s, bool all, FILE *out) {
  const bl_reader *reader = s->reader;
  const bl_schema *schema = &s->schema;
  bool packed = !all && schema->n_columns > FEW_COLUMNS, any_per_event = false;
  fprintf(out, "%s: %" PRId64 " events, %zu columns", s->path, reader->n_events, schema->n_columns);
  fputs(packed ? " (--all gives each a line)\n" : "\n", out);
  if (s->trees.chosen) {
    fprintf(out, "tree %s", s->trees.chosen);
    const char *before = "; the file also has ";
    for (size_t i = 0; i < s->trees.count; i++) {
      if (strcmp(s->trees.names[i], s->trees.chosen) == 0) continue;
      fprintf(out, "%s%s", before, s->trees.names[i]);
      before = ", ";
    }
    fputc('\n', out);
  }
  if (s->why_uncounted) fprintf(out, "rows cannot be counted: %s\n", s->why_uncounted);
  for (size_t i = 0; i < reader->n_branches; i++) any_per_event |= !reader->branches[i].jagged;
  for (size_t c = any_per_event ? BL_EVENTS : BL_EVENTS + 1; c < schema->n_collections; c++) {
    print_heading(s, c, out);
    print_columns(schema, (int)c, packed, out);
  }
  if (reader->provenance) fprintf(out, "\nprovenance\n%s\n", reader->provenance);
}

static json_t *describe_column(const bl_schema *schema, const bl_column_def *def) {
  const char *collection = def->collection ? schema->collections[def->collection] : NULL;
  json_t *column =
      json_pack("{so? so?}", "name", json_string(def->name), "collection", json_string(collection));
  if (def->unreadable) {
    json_object_set_new(column, "unreadable", json_string(def->unreadable));
    return column;
  }
  json_t *shape = json_array();
  for (int d = 0; d < def->type.rank; d++) {
    json_array_append_new(shape, json_integer(def->type.shape[d]));
  }
  json_object_update_new(column, json_pack("{ss so sb}", "dtype", bl_dtype_name(def->type.dtype),
                                           "shape", shape, "nullable", def->nullable));
  return column;
}

static void print_json(const survey *s, FILE *out) {
  const bl_reader *reader = s->reader;
  const bl_schema *schema = &s->schema;
  json_t *trees = json_array(), *collections = json_object(), *columns = json_array();
  for (size_t i = 0; i < s->trees.count; i++) {
    json_array_append_new(trees, json_string(s->trees.names[i]));
  }
  for (size_t c = BL_EVENTS + 1; c < schema->n_collections; c++) {
    json_t *rows = has_rows(s, c) ? json_integer(s->rows[c]) : NULL;
    json_object_set_new(collections, schema->collections[c], json_pack("{so?}", "rows", rows));
  }
  for (size_t c = 0; c < schema->n_columns; c++) {
    json_array_append_new(columns, describe_column(schema, &schema->columns[c]));
  }
  json_t *provenance = reader->provenance ? json_loads(reader->provenance, 0, NULL) : NULL;
  json_t *all =
      json_pack("{si so? so? so sI sI so so so?}", "format_version", FORMAT_VERSION, "file",
                json_string(s->path), "tree", json_string(s->trees.chosen), "trees", trees,
                "events", (json_int_t)reader->n_events, "counted_events", (json_int_t)s->n_counted,
                "collections", collections, "columns", columns, "provenance", provenance);
  json_dumpf(all, out, JSON_INDENT(1));
  fputc('\n', out);
  json_decref(all);
}

static bl_status inspect(bl_arena *arena, const char *path, const bl_inspect_options *options,
                         FILE *out, bl_error *error) {
  const bl_format *format = NULL;
  if (bl_format_of(arena, bl_registry_new(arena), path, &format, error) != BL_OK) {
    return BL_FAIL(error, BL_ERR_INPUT, "%s: %s", path, error->message);
  }
  if (format->inspect && !options->json) return format->inspect(path, out, error);
  if (format->inspect_json) return format->inspect_json(path, out, error);
  survey s = {.path = path};
  BL_TRY_IN(bl_format_open(format, path, options->tree, &s.reader, &s.trees, error), error, "%s",
            path);
  bl_schema_init(&s.schema, arena);
  bl_name_branches(&s.schema, s.reader->branches, s.reader->n_branches, NULL);
  s.rows = BL_NEW(arena, int64_t, s.schema.n_collections);
  if (count_rows(&s, error) != BL_OK) s.why_uncounted = error->message;
  if (options->json) {
    print_json(&s, out);
  } else {
    print_text(&s, options->all, out);
  }
  s.reader->free(s.reader);
  return BL_OK;
}

bl_status bl_inspect_with(const char *path, const bl_inspect_options *options, FILE *out,
                          bl_error *error) {
  bl_arena *arena = bl_arena_new();
  bl_status status = inspect(arena, path, options, out, error);
  bl_arena_free(arena);
  return status;
}

bl_status bl_inspect(const char *path, FILE *out, bl_error *error) {
  return bl_inspect_with(path, &(bl_inspect_options){0}, out, error);
}
