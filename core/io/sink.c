#include "io/sink.h"

#include <fnmatch.h>
#include <string.h>

#include "config/node.h"
#include "config/params.h"

static const bl_param PARAMS[] = {
    BL_PARAM(bl_sink, file, TEXT, "the output file, whose extension picks the format"),
    BL_PARAM(bl_sink, keep, NODE, "patterns of the columns to write", .fallback = ""),
    BL_PARAM(bl_sink, drop, NODE, "patterns of columns to leave out", .fallback = ""),
    BL_PARAM(bl_sink, when, NODE, "a condition on the events to write", .fallback = ""),
    BL_PARAM(bl_sink, friend, BOOL, "writes every input event, with a `passed` flag",
             .fallback = "false"),
    {0},
};

bl_status bl_sink_init(bl_sink *sink, const bl_node *node, bl_registry *registry, bl_files *files,
                       bl_error *error) {
  *sink = (bl_sink){.name = node->key, .where = node->where, .node = node};
  BL_TRY(bl_params_parse(PARAMS, node, NULL, sink->name, sink, error));
  const char *where = bl_node_get(node, "file")->where;
  BL_TRY_IN(bl_format_of(files->arena, registry, sink->file, &sink->format, error), error,
            "%s: %s: %s", where, sink->name, sink->file);
  if (!sink->format->writer_new) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: %s: events cannot be written as .%s", where,
                   sink->name, sink->format->name);
  }
  BL_TRY_IN(bl_files_add_output(files, sink->file, &sink->output, error), error, "%s: %s", where,
            sink->name);
  return BL_OK;
}

/* A collection's name stands for all its columns. */
static bool matches(const bl_schema *schema, bl_column column, const char *pattern) {
  const bl_column_def *def = &schema->columns[column];
  return !def->hidden && (strcmp(pattern, def->name) == 0 || fnmatch(pattern, def->name, 0) == 0 ||
                          (def->collection != BL_EVENTS &&
                           strcmp(pattern, schema->collections[def->collection]) == 0));
}

/* Gives each column that matches the number of the first pattern that it matches, from 1. */
static bl_status rank(const bl_sink *sink, const bl_node *const *list, const bl_schema *schema,
                      size_t *ranks, size_t *n_patterns, bl_error *error) {
  const bl_node *const *patterns = NULL;
  BL_TRY(bl_node_texts(list, &patterns, n_patterns, error));
  for (size_t p = 0; p < *n_patterns; p++) {
    bool matched = false;
    for (size_t c = 0; c < schema->n_columns; c++) {
      if (!matches(schema, (bl_column)c, patterns[p]->text)) continue;
      matched = true;
      if (!ranks[c]) ranks[c] = p + 1;
    }
    if (matched) continue;
    bl_error_set(error, "%s: %s: '%s' in %s matches no column", patterns[p]->where, sink->name,
                 patterns[p]->text, (*list)->key);
    bl_schema_suggest(schema, patterns[p]->text, error);
    return BL_ERR_CONFIG;
  }
  return BL_OK;
}

/* Puts the column after the last one of its collection, if there is one. */
static bl_status add_column(bl_sink *sink, const bl_schema *schema, bl_column column,
                            bl_error *error) {
  const bl_column_def *def = &schema->columns[column];
  if (def->unreadable) {
    return BL_FAIL(error, BL_ERR_INPUT, "%s: %s: column %s cannot be read: it is %s; drop it",
                   sink->where, sink->name, def->name, def->unreadable);
  }
  size_t place = sink->n_columns;
  for (size_t i = 0; def->collection != BL_EVENTS && i < sink->n_columns; i++) {
    if (schema->columns[sink->columns[i]].collection == def->collection) place = i + 1;
  }
  memmove(sink->columns + place + 1, sink->columns + place,
          (sink->n_columns++ - place) * sizeof column);
  sink->columns[place] = column;
  return BL_OK;
}

bl_status bl_sink_select(bl_sink *sink, const bl_schema *schema, bl_error *error) {
  size_t *kept = BL_NEW(schema->arena, size_t, schema->n_columns);
  size_t *dropped = BL_NEW(schema->arena, size_t, schema->n_columns);
  size_t n_keep = 0;
  size_t n_drop = 0;
  BL_TRY(rank(sink, &sink->keep, schema, kept, &n_keep, error));
  BL_TRY(rank(sink, &sink->drop, schema, dropped, &n_drop, error));
  sink->columns = BL_NEW(schema->arena, bl_column, schema->n_columns + 1); /* with `passed` */
  /* Without `keep`, every column has rank 0, and is kept. */
  for (size_t p = sink->keep ? 1 : 0; p <= n_keep; p++) {
    for (bl_column c = 0; c < (bl_column)schema->n_columns; c++) {
      if (kept[c] != p || dropped[c] || schema->columns[c].hidden) continue;
      BL_TRY(add_column(sink, schema, c, error));
    }
  }
  if (sink->n_columns) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: %s: no column is kept", sink->where, sink->name);
}

bl_status bl_sink_start(bl_sink *sink, const bl_schema *schema, const char *provenance,
                        bl_workers *workers, bl_error *error) {
  bl_branch *branches = BL_NEW(schema->arena, bl_branch, sink->n_columns);
  for (size_t i = 0; i < sink->n_columns; i++) {
    const bl_column_def *def = &schema->columns[sink->columns[i]];
    bool jagged = def->collection != BL_EVENTS;
    branches[i] = (bl_branch){.collection = jagged ? schema->collections[def->collection] : NULL,
                              .name = def->member,
                              .jagged = jagged,
                              .nullable = def->nullable,
                              .type = def->type};
  }
  sink->values = BL_NEW(schema->arena, bl_values, sink->n_columns);
  sink->spec =
      (bl_writer_spec){sink->output->temporary, branches, sink->n_columns, provenance, workers};
  BL_TRY_IN(sink->format->writer_new(&sink->spec, &sink->writer, error), error, "%s", sink->file);
  return BL_OK;
}

bl_status bl_sink_write(bl_sink *sink, const bl_batch *batch, bl_error *error) {
  int64_t n_events = batch->subsets[batch->schema->columns[sink->columns[0]].subset].n_events;
  if (n_events == 0) return BL_OK;
  for (size_t i = 0; i < sink->n_columns; i++) {
    bl_column column = sink->columns[i];
    sink->values[i] = (bl_values){
        .offsets = sink->spec.branches[i].jagged ? bl_batch_offsets(batch, column) : NULL,
        .data = bl_batch_data(batch, column, BL_HOST),
        .valid = batch->valid[column],
    };
  }
  BL_TRY_IN(sink->writer->write(sink->writer, n_events, sink->values, error), error, "%s",
            sink->file);
  sink->n_events += n_events;
  return BL_OK;
}

bl_status bl_sink_finish(bl_sink *sink, bl_error *error) {
  BL_TRY_IN(sink->writer->finish(sink->writer, error), error, "%s", sink->file);
  return BL_OK;
}

void bl_sink_release(bl_sink *sink) {
  if (sink->writer) sink->writer->free(sink->writer);
  sink->writer = NULL;
}
