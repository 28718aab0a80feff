/* A sink's keys: its files and its columns. */
#include "io/sink.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "config/keys.h"
#include "config/node.h"
#include "config/params.h"

enum { ANY_LAYOUT, TTREE, RNTUPLE };
static const char *const LAYOUTS[] = {"auto", "ttree", "rntuple", NULL};

const bl_param BL_SINK_PARAMS[] = {
    BL_PARAM(bl_sink, file, TEXT, "the output file, whose extension picks the format"),
    BL_PARAM(bl_sink, keep, NODE, "patterns of the columns to write", .takes = "text|[text]",
             .fallback = ""),
    BL_PARAM(bl_sink, drop, NODE, "patterns of columns to leave out", .takes = "text|[text]",
             .fallback = ""),
    BL_PARAM(bl_sink, when, NODE, "a condition on the events to write", .takes = "text",
             .fallback = ""),
    BL_PARAM(bl_sink, friend, BOOL, "writes every input event, with a `passed` flag",
             .fallback = "false"),
    BL_PARAM(bl_sink, fill, NODE, "what ROOT output holds for a missing value",
             .takes = "text|{text}", .fallback = ""),
    BL_PARAM(bl_sink, copy, NODE, "other trees of the inputs to carry over", .takes = "text|[text]",
             .fallback = ""),
    BL_PARAM(bl_sink, tree, TEXT, "the name of the tree in ROOT output", .fallback = ""),
    {.name = "format",
     .offset = offsetof(bl_sink, layout),
     .kind = BL_PARAM_CHOICE,
     .description = "what ROOT output is",
     .fallback = "auto",
     .choices = LAYOUTS},
    {0},
};

static bl_status check_fill(const bl_sink *sink, bl_error *error) {
  const bl_node *fill = sink->fill;
  bool is_map = fill && fill->kind == BL_NODE_MAP;
  for (size_t i = 0; fill && i < (is_map ? fill->n_items : 1); i++) {
    const bl_node *value = is_map ? fill->items[i] : fill;
    if (value->text && bl_constant_dtype(value->text)) continue;
    return BL_FAIL(error, BL_ERR_CONFIG,
                   "%s: %s: 'fill' takes a number, or a mapping from patterns to numbers",
                   value->where, sink->name);
  }
  return BL_OK;
}

static bl_status read_tree_keys(bl_sink *sink, bl_arena *arena, bl_error *error) {
  const char *key = sink->copy ? "copy" : sink->tree ? "tree" : sink->layout ? "format" : NULL;
  if (key && !sink->format->tree_reader_new) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: %s: '%s' is about trees, and a .%s file has none",
                   bl_node_get(sink->node, key)->where, sink->name, key, sink->format->name);
  }
  const bl_node *const *copied = NULL;
  size_t n = 0;
  BL_TRY(bl_node_texts(&sink->copy, &copied, &n, error));
  const char **names = BL_NEW(arena, const char *, n + 1);
  names[0] = sink->tree ? sink->tree : "Events";
  for (size_t i = 1; i <= n; i++) {
    names[i] = copied[i - 1]->text;
    for (size_t j = 0; j < i; j++) {
      if (strcmp(names[i], names[j]) != 0) continue;
      return BL_FAIL(error, BL_ERR_CONFIG, "%s: %s: the output would have two trees named %s",
                     copied[i - 1]->where, sink->name, names[i]);
    }
  }
  sink->spec = (bl_writer_spec){.tree = names[0],
                                .rntuple = sink->layout == RNTUPLE,
                                .copied_trees = names + 1,
                                .n_copied_trees = n};
  return BL_OK;
}

static const char *path_for(const char *file, const bl_input *input, bl_arena *arena) {
  const char *stem = bl_path_stem(arena, input->path, &(char *){NULL}), *path = "";
  for (const char *mark; (mark = strstr(file, BL_INPUT_MARK));
       file = mark + strlen(BL_INPUT_MARK)) {
    path = bl_arena_printf(arena, "%s%.*s%s", path, (int)(mark - file), file, stem);
  }
  return bl_arena_printf(arena, "%s%s", path, file);
}

static bl_status add_for_input(bl_sink *sink, const bl_source *source, size_t i, bl_files *files,
                               bl_error *error) {
  const char *path = path_for(sink->file, &source->inputs[i], files->arena);
  bl_status status = bl_files_add_output(files, path, BL_OF_INPUT, &sink->outputs[i], error);
  if (status == BL_OK) sink->outputs[i]->unused = true;
  for (size_t j = 0; status != BL_OK && j < i; j++) {
    if (strcmp(path, sink->outputs[j]->path) != 0) continue;
    return BL_FAIL(error, BL_ERR_CONFIG, "both %s and %s would be written to %s",
                   source->inputs[j].path, source->inputs[i].path, path);
  }
  return status;
}

static bl_status add_outputs(bl_sink *sink, const bl_source *source, bl_files *files,
                             bl_error *error) {
  sink->per_input = strstr(sink->file, BL_INPUT_MARK);
  sink->outputs = BL_NEW(files->arena, bl_output *, source->n_inputs + 1);
  if (bl_is_url(sink->file)) return BL_FAIL(error, BL_ERR_CONFIG, "an output cannot be a URL");
  if (!sink->per_input)
    return bl_files_add_output(files, sink->file, BL_OF_JOB, sink->outputs, error);
  if (source->generator)
    return BL_FAIL(error, BL_ERR_CONFIG, BL_INPUT_MARK " needs a source of files");
  for (size_t i = 0; i < source->n_inputs; i++)
    BL_TRY(add_for_input(sink, source, i, files, error));
  return BL_OK;
}

void bl_sink_mark_outputs(const bl_sink *sink, const bl_source *source) {
  for (size_t i = 0; sink->per_input && i < source->n_inputs; i++) {
    sink->outputs[i]->unused = !bl_input_used(&source->inputs[i]);
  }
}

bl_status bl_sink_init(bl_sink *sink, const bl_node *node, const bl_source *source,
                       bl_registry *registry, bl_files *files, bl_error *error) {
  *sink = (bl_sink){.name = node->key, .where = node->where, .node = node};
  BL_TRY(bl_params_parse(BL_SINK_PARAMS, node, NULL, sink->name, sink, error));
  const char *where = bl_node_get(node, "file")->where;
  BL_TRY_IN(bl_format_of(files->arena, registry, sink->file, &sink->format, error), error,
            "%s: %s: %s", where, sink->name, sink->file);
  if (!sink->format->writer_new) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: %s: events cannot be written as .%s", where,
                   sink->name, sink->format->name);
  }
  BL_TRY(check_fill(sink, error));
  BL_TRY(read_tree_keys(sink, files->arena, error));
  sink->spec.copied_files = sink->copied_files =
      BL_NEW(files->arena, const char *, source->n_inputs);
  BL_TRY_IN(add_outputs(sink, source, files, error), error, "%s: %s", where, sink->name);
  return BL_OK;
}

bl_status bl_sink_check_copies(const bl_sink *sink, const bl_source *source, bl_error *error) {
  for (const bl_input *input = source->inputs; input < source->inputs + source->n_inputs; input++) {
    for (size_t c = 0; input->begun_here && !input->skipped && c < sink->spec.n_copied_trees; c++) {
      bl_nearest nearest = {.wanted = sink->spec.copied_trees[c]};
      bool found = false;
      for (size_t t = 0; t < input->n_trees; t++) {
        found |= strcmp(input->trees[t], nearest.wanted) == 0;
        bl_nearest_try(&nearest, input->trees[t]);
      }
      if (found) continue;
      bl_error_set(error, "%s: %s: %s has no tree %s to copy", sink->copy->where, sink->name,
                   input->path, nearest.wanted);
      bl_nearest_suggest(&nearest, error);
      return BL_ERR_INPUT;
    }
  }
  return BL_OK;
}

/* A collection's name stands for all its columns. */
static bool matches(const bl_schema *schema, bl_column column, const char *pattern) {
  const bl_column_def *def = &schema->columns[column];
  return !def->hidden && (strcmp(pattern, def->name) == 0 || fnmatch(pattern, def->name, 0) == 0 ||
                          (def->collection != BL_EVENTS &&
                           strcmp(pattern, schema->collections[def->collection]) == 0));
}

static bl_status no_match(const bl_sink *sink, const char *where, const char *pattern,
                          const char *key, const bl_schema *schema, bl_error *error) {
  bl_error_set(error, "%s: %s: '%s' in %s matches no column", where, sink->name, pattern, key);
  bl_schema_suggest(schema, pattern, error);
  return BL_ERR_CONFIG;
}

/* Gives each column that matches the number of the first pattern that it matches, from 1. */
static bl_status rank(const bl_sink *sink, const bl_node *const *list, const bl_schema *schema,
                      size_t *ranks, size_t *n_patterns, bl_error *error) {
  const bl_node *const *patterns = NULL;
  BL_TRY(bl_node_texts(list, &patterns, n_patterns, error));
  for (size_t p = 0; p < *n_patterns; p++) {
    /* The name of a column that can be read is that of no other. */
    const char *text = patterns[p]->text;
    bool plain = !strpbrk(text, "*?[\\") && bl_schema_find_collection(schema, text) < 0;
    bl_column only = plain ? bl_schema_find(schema, text) : BL_NO_COLUMN;
    bool matched = only != BL_NO_COLUMN && !schema->columns[only].unreadable;
    if (matched && !ranks[only]) ranks[only] = p + 1;
    for (size_t c = matched ? schema->n_columns : 0; c < schema->n_columns; c++) {
      if (!matches(schema, (bl_column)c, text)) continue;
      matched = true;
      if (!ranks[c]) ranks[c] = p + 1;
    }
    if (!matched) return no_match(sink, patterns[p]->where, text, (*list)->key, schema, error);
  }
  return BL_OK;
}

static bl_status check_fill_patterns(const bl_sink *sink, const bl_schema *schema,
                                     bl_error *error) {
  for (size_t i = 0; sink->fill && i < sink->fill->n_items; i++) {
    const bl_node *entry = sink->fill->items[i];
    bool matched = bl_schema_find(schema, entry->key) != BL_NO_COLUMN;
    for (size_t c = 0; !matched && c < schema->n_columns; c++) {
      matched = fnmatch(entry->key, schema->columns[c].name, 0) == 0;
    }
    if (!matched) return no_match(sink, entry->where, entry->key, "fill", schema, error);
  }
  return BL_OK;
}

typedef struct ranked {
  size_t rank;
  bl_column column;
} ranked;

static int compare_ranked(const void *a, const void *b) {
  const ranked *x = a, *y = b;
  return x->rank != y->rank ? (x->rank > y->rank) - (x->rank < y->rank) : x->column - y->column;
}

/* Keeps the order, but a collection's columns all follow its first. */
static bl_status add_columns(bl_sink *sink, const bl_schema *schema, const ranked *chosen, size_t n,
                             bl_error *error) {
  size_t *sizes = BL_NEW(schema->arena, size_t, schema->n_collections);
  size_t *next = BL_NEW(schema->arena, size_t, schema->n_collections); /* 0 before the first */
  sink->columns = BL_NEW(schema->arena, bl_column, n + 1);             /* with `passed` */
  for (size_t i = 0; i < n; i++) sizes[schema->columns[chosen[i].column].collection]++;
  for (size_t i = 0; i < n; i++) {
    const bl_column_def *def = &schema->columns[chosen[i].column];
    if (def->unreadable) {
      return BL_FAIL(error, BL_ERR_INPUT, "%s: %s: column %s cannot be read: it is %s; drop it",
                     sink->where, sink->name, def->name, def->unreadable);
    }
    if (def->collection == BL_EVENTS || !next[def->collection]) {
      next[def->collection] = sink->n_columns;
      sink->n_columns += def->collection == BL_EVENTS ? 1 : sizes[def->collection];
    }
    sink->columns[next[def->collection]++] = chosen[i].column;
  }
  return BL_OK;
}

bl_status bl_sink_select(bl_sink *sink, const bl_schema *schema, bl_error *error) {
  size_t *kept = BL_NEW(schema->arena, size_t, schema->n_columns);
  size_t *dropped = BL_NEW(schema->arena, size_t, schema->n_columns);
  size_t n_keep = 0;
  size_t n_drop = 0;
  BL_TRY(rank(sink, &sink->keep, schema, kept, &n_keep, error));
  BL_TRY(rank(sink, &sink->drop, schema, dropped, &n_drop, error));
  BL_TRY(check_fill_patterns(sink, schema, error));
  ranked *chosen = BL_NEW(schema->arena, ranked, schema->n_columns);
  size_t n = 0;
  for (bl_column c = 0; c < (bl_column)schema->n_columns; c++) {
    if ((sink->keep && !kept[c]) || dropped[c] || schema->columns[c].hidden) continue;
    chosen[n++] = (ranked){kept[c], c};
  }
  qsort(chosen, n, sizeof *chosen, compare_ranked);
  if (n) return add_columns(sink, schema, chosen, n, error);
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: %s: no column is kept", sink->where, sink->name);
}
