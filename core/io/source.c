/* Finding and checking the inputs. */
#include "io/source.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/registry.h"
#include "config/node.h"
#include "config/params.h"
#include "data/naming.h"

/* With `batch_events: auto`, a job has about BATCHES batches, so that all threads get some. */
enum { BATCHES = 64, LEAST_EVENTS = 64, MOST_EVENTS = 4096 };
/* On the host a batch should stay in the second cache; a device wants few, large ones. */
enum { HOST_BYTES = 512 << 10, DEVICE_BYTES = 8 << 20, MOST_BYTES = 64 << 20 };

typedef struct file_source {
  const bl_node *files;
} file_source;

static const bl_param PARAMS[] = {BL_PARAM(file_source, files, NODE, "paths or globs"), {0}};
static const char *const OTHER_KEYS[] = {"type", "links", NULL};

static bl_input *add_input(bl_source *source, const char *path) {
  bl_input *input = BL_PUSH(source->schema->arena, source->inputs, source->n_inputs);
  input->path = bl_arena_printf(source->schema->arena, "%s", path);
  return input;
}

static int compare_inputs(const void *a, const void *b) {
  return strcmp(((const bl_input *)a)->path, ((const bl_input *)b)->path);
}

static bl_status expand(bl_source *source, const bl_node *pattern, bl_error *error) {
  struct stat info;
  if (!strpbrk(pattern->text, "*?[") || stat(pattern->text, &info) == 0) {
    add_input(source, pattern->text);
    return BL_OK;
  }
  glob_t found = {0};
  size_t first = source->n_inputs;
  int result = glob(pattern->text, GLOB_NOSORT, NULL, &found);
  for (size_t i = 0; result == 0 && i < found.gl_pathc; i++) add_input(source, found.gl_pathv[i]);
  globfree(&found);
  if (source->n_inputs == first) {
    return BL_FAIL(error, BL_ERR_INPUT, "%s: no file matches %s", pattern->where, pattern->text);
  }
  /* By bytes, so that the order is the same in every locale. */
  qsort(source->inputs + first, source->n_inputs - first, sizeof(bl_input), compare_inputs);
  return BL_OK;
}

static bl_status identify(bl_source *source, bl_registry *registry, const bl_files *files,
                          bl_error *error) {
  bl_arena *arena = source->schema->arena;
  struct stat *stats = BL_NEW(arena, struct stat, source->n_inputs);
  for (size_t i = 0; i < source->n_inputs; i++) {
    bl_input *input = &source->inputs[i];
    if (stat(input->path, &stats[i]) != 0) {
      return BL_FAIL(error, BL_ERR_INPUT, "%s: %s", input->path, strerror(errno));
    }
    for (size_t j = 0; j < i; j++) {
      if (!bl_same_file(&stats[i], &stats[j])) continue;
      return BL_FAIL(error, BL_ERR_CONFIG, "%s is listed twice, first as %s", input->path,
                     source->inputs[j].path);
    }
    BL_TRY(bl_files_add_input(files, input->path, error));
    if (bl_format_of(arena, registry, input->path, &input->format, error) != BL_OK) {
      return BL_FAIL(error, BL_ERR_INPUT, "%s: %s", input->path, error->message);
    }
    if (!input->format->reader_new) {
      return BL_FAIL(error, BL_ERR_INPUT, "%s: not a file of events", input->path);
    }
  }
  return BL_OK;
}

static bl_status find_files(bl_source *source, const bl_node *node, bl_error *error) {
  file_source params = {0};
  const bl_node *const *patterns = NULL;
  size_t n_patterns = 0;
  BL_TRY(bl_params_parse(PARAMS, node, OTHER_KEYS, "source", &params, error));
  BL_TRY(bl_node_texts(&params.files, &patterns, &n_patterns, error));
  if (n_patterns == 0) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: 'files' is empty", params.files->where);
  }
  for (size_t i = 0; i < n_patterns; i++) BL_TRY(expand(source, patterns[i], error));
  return BL_OK;
}

static bl_status new_reader(bl_source *source, const bl_input *input, bl_error *error) {
  bl_source_release(source);
  BL_TRY_IN(source->generator
                ? source->generator->reader_new(source->params, &source->reader, error)
                : input->format->reader_new(input->path, &source->reader, error),
            error, "%s", input->path);
  return BL_OK;
}

bl_status bl_source_init(bl_source *source, const bl_node *node, bl_schema *schema,
                         bl_registry *registry, const bl_files *files, bl_error *error) {
  *source = (bl_source){.schema = schema};
  const bl_node *type = bl_node_get(node, "type");
  if (type) {
    BL_TRY_IN(bl_registry_require(registry, BL_GENERATOR, type->text ? type->text : "",
                                  (const void **)&source->generator, error),
              error, "%s", type->where);
    source->params = bl_arena_alloc(schema->arena, 1, source->generator->size);
    BL_TRY(bl_params_parse(source->generator->params, node, OTHER_KEYS, "source", source->params,
                           error));
    add_input(source, bl_arena_printf(schema->arena, "the %s source", type->text));
  } else {
    BL_TRY(find_files(source, node, error));
    BL_TRY(identify(source, registry, files, error));
  }
  BL_TRY(new_reader(source, &source->inputs[0], error));
  source->inputs[0].n_events = source->reader->n_events;
  bl_name_branches(schema, source->reader->branches, source->reader->n_branches);
  bl_source_release(source);
  return BL_OK;
}

static bl_status pick(bl_source *source, const bl_schema *theirs, size_t i, bl_error *error) {
  bl_column_def *ours = &source->schema->columns[source->columns[i]];
  const char *first = source->inputs[0].path;
  bl_column branch = bl_schema_find(theirs, ours->name);
  if (branch == BL_NO_COLUMN) {
    return BL_FAIL(error, BL_ERR_INPUT, "it has no column %s, which %s has", ours->name, first);
  }
  BL_TRY(bl_schema_require(theirs, ours->name, &branch, error));
  const bl_column_def *found = &theirs->columns[branch];
  if ((found->collection == BL_EVENTS) != (ours->collection == BL_EVENTS)) {
    return BL_FAIL(error, BL_ERR_INPUT, "column %s is a list in only one of it and %s", ours->name,
                   first);
  }
  if (!bl_type_equal(&found->type, &ours->type)) {
    return BL_FAIL(error, BL_ERR_INPUT, "column %s is %s, but %s in %s", ours->name,
                   bl_type_label(&found->type).text, bl_type_label(&ours->type).text, first);
  }
  if (found->nullable && !ours->nullable) ours->nullable = true;
  source->picked[i] = (size_t)branch;
  return BL_OK;
}

bl_status bl_source_open(bl_source *source, const bl_input *input, bl_error *error) {
  BL_TRY(new_reader(source, input, error));
  bl_schema theirs;
  bl_schema_init(&theirs, bl_arena_new());
  bl_name_branches(&theirs, source->reader->branches, source->reader->n_branches);
  bl_status status = BL_OK;
  for (size_t i = 0; status == BL_OK && i < source->n_columns; i++) {
    status = pick(source, &theirs, i, error);
  }
  bl_arena_free(theirs.arena);
  BL_TRY_IN(status, error, "%s", input->path);
  return BL_OK;
}

static void list_columns(bl_source *source) {
  const bl_schema *schema = source->schema;
  source->leaders = BL_NEW(schema->arena, size_t, schema->n_collections);
  source->row_bytes = BL_NEW(schema->arena, size_t, schema->n_collections);
  for (size_t c = 0; c < schema->n_columns; c++) {
    const bl_column_def *def = &schema->columns[c];
    if (!def->needed) continue;
    if (!def->where) {
      if (!source->row_bytes[def->collection]) source->leaders[def->collection] = source->n_columns;
      *BL_PUSH(schema->arena, source->columns, source->n_columns) = (bl_column)c;
    }
    /* The rows of a module's collection are not known yet: at most those it is selected from. */
    int like = bl_schema_unselected(schema, def->collection);
    source->row_bytes[schema->lineages[like].where ? BL_EVENTS : like] += bl_type_size(&def->type);
  }
  source->picked = BL_NEW(schema->arena, size_t, source->n_columns);
  source->values = BL_NEW(schema->arena, bl_values, source->n_columns);
}

static int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

bl_status bl_source_plan(bl_source *source, int64_t skip, int64_t most, int64_t batch_events,
                         bool device, bl_error *error) {
  list_columns(source);
  for (size_t i = 0; i < source->n_inputs && source->n_events < most; i++) {
    bl_input *input = &source->inputs[i];
    if (i > 0) {
      BL_TRY(bl_source_open(source, input, error));
      input->n_events = source->reader->n_events;
    }
    input->first = least(skip, input->n_events);
    input->end = input->first + least(input->n_events - input->first, most - source->n_events);
    skip -= input->first;
    source->n_events += input->end - input->first;
  }
  bl_source_release(source);
  int64_t share = least(source->n_events / BATCHES, MOST_EVENTS);
  source->batch_events = batch_events ? batch_events : share > LEAST_EVENTS ? share : LEAST_EVENTS;
  source->batch_bytes = batch_events ? MOST_BYTES : device ? DEVICE_BYTES : HOST_BYTES;
  return BL_OK;
}

void bl_source_release(bl_source *source) {
  if (source->reader) source->reader->free(source->reader);
  source->reader = NULL;
}
