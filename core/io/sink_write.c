/* Writing a sink's files. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/stored.h"
#include "io/sink.h"

static bl_branch branch_of(const bl_sink *sink, const bl_schema *schema, size_t i) {
  const bl_column_def *def = &schema->columns[sink->columns[i]];
  bool jagged = def->collection != BL_EVENTS;
  return (bl_branch){.collection = jagged ? schema->collections[def->collection] : NULL,
                     .name = def->member,
                     .jagged = jagged,
                     .nullable = def->nullable && !sink->format->needs_fill,
                     .type = def->type};
}

json_t *bl_sink_layout(const bl_sink *sink, const bl_schema *schema) {
  json_t *columns = json_object(), *copied = json_array();
  for (size_t i = 0; i < sink->n_columns; i++) {
    bl_branch b = branch_of(sink, schema, i);
    bl_json_put(columns, schema->columns[sink->columns[i]].name,
                json_pack("[o? o o b]", bl_json_bytes(b.collection), bl_json_bytes(b.name),
                          bl_json_of_type(&b.type), b.nullable));
  }
  for (size_t i = 0; i < sink->spec.n_copied_trees; i++) {
    json_array_append_new(copied, bl_json_bytes(sink->spec.copied_trees[i]));
  }
  return json_pack("{so so sb so}", "columns", columns, "tree", bl_json_bytes(sink->spec.tree),
                   "rntuple", sink->spec.rntuple, "copy", copied);
}

bool bl_spec_of_layout(bl_arena *arena, const json_t *layout, bl_writer_spec *spec) {
  json_t *columns = json_object_get(layout, "columns"), *item = NULL;
  const json_t *copied = json_object_get(layout, "copy");
  bl_branch *branches = BL_NEW(arena, bl_branch, json_object_size(columns));
  const char **trees = BL_NEW(arena, const char *, json_array_size(copied)), *name = NULL;
  *spec = (bl_writer_spec){.branches = branches,
                           .tree = bl_json_text(layout, "tree"),
                           .rntuple = bl_json_flag(layout, "rntuple"),
                           .copied_trees = trees};
  json_object_foreach(columns, name, item) {
    bl_branch *b = &branches[spec->n_branches++];
    *b = (bl_branch){.collection = json_string_value(json_array_get(item, 0)),
                     .name = json_string_value(json_array_get(item, 1)),
                     .nullable = json_is_true(json_array_get(item, 3))};
    b->jagged = b->collection;
    if (!b->name || !bl_type_of_json(json_array_get(item, 2), &b->type)) return false;
  }
  json_array_foreach(copied, spec->n_copied_trees, item) {
    if (!(trees[spec->n_copied_trees] = json_string_value(item))) return false;
  }
  return spec->n_branches > 0;
}

void bl_sink_start(bl_sink *sink, const bl_schema *schema, bl_workers *workers) {
  bl_branch *branches = BL_NEW(schema->arena, bl_branch, sink->n_columns);
  for (size_t i = 0; i < sink->n_columns; i++) branches[i] = branch_of(sink, schema, i);
  sink->values = BL_NEW(schema->arena, bl_values, sink->n_columns);
  sink->stretches = bl_schema_stretches(schema, sink->columns, sink->n_columns);
  sink->spec.branches = branches;
  sink->spec.n_branches = sink->n_columns;
  sink->spec.workers = workers;
}

bl_status bl_sink_open(bl_sink *sink, size_t input, bl_error *error) {
  sink->output = sink->outputs[sink->per_input ? input : 0];
  sink->spec.path = sink->output->temporary;
  sink->n_files++;
  BL_TRY_IN(sink->format->writer_new(&sink->spec, &sink->writer, error), error, "%s",
            sink->output->path);
  return BL_OK;
}

/* In place, since nothing else looks at the values that are marked as missing. */
static bl_status fill_missing(const bl_sink *sink, bl_batch *batch, bl_column column,
                              const bl_place *place, bl_error *error) {
  const bl_column_def *def = &batch->schema->columns[column];
  const uint8_t *valid = batch->valid[column];
  size_t rows = (size_t)bl_batch_rows(batch, column), size = bl_type_size(&def->type);
  const uint8_t *first = memchr(valid, 0, rows);
  if (!first) return BL_OK;
  const bl_node *fill = sink->fill;
  if (fill && fill->kind == BL_NODE_MAP) fill = bl_pattern_entry(fill, def->name);
  bl_constant value;
  if (fill && bl_constant_parse(fill->text, def->type.dtype, &value)) {
    char *data = bl_batch_data(batch, column, BL_HOST);
    for (size_t row = (size_t)(first - valid); row < rows; row++) {
      if (!valid[row]) bl_constant_fill(&value, data + row * size, size);
    }
    return BL_OK;
  }
  batch->subset = def->subset;
  bl_batch_blame_row(batch, column, first - valid);
  bl_error_set(error, "%s is missing in event %" PRId64 " of %s", def->name,
               place->event + batch->blamed, place->input->path);
  if (fill) {
    bl_error_append(error,
                    ", and %s cannot hold the `fill` %s; give one for each pattern, "
                    "as in {\"%s\": 0, \"*\": %s}",
                    bl_dtype_name(def->type.dtype), fill->text, def->name, fill->text);
  } else {
    bl_error_append(error, ", which a .%s file cannot say; give the sink a `fill`",
                    sink->format->name);
  }
  return BL_ERR_OUTPUT;
}

static bl_status write_events(bl_sink *sink, bl_batch *batch, const bl_place *place,
                              bl_error *error) {
  int64_t n_events = batch->subsets[batch->schema->columns[sink->columns[0]].subset].n_events;
  if (n_events == 0) return BL_OK;
  bool fills = sink->format->needs_fill;
  for (const bl_stretch *s = sink->stretches; s->end; s++) {
    bl_column first = sink->columns[s->first];
    const bl_column_def *def = &batch->schema->columns[first];
    const int64_t *offsets = def->collection == BL_EVENTS ? NULL : bl_batch_offsets(batch, first);
    const char *data = bl_batch_data(batch, first, BL_HOST);
    size_t pitch = batch->blocks[def->block].pitch;
    for (size_t i = s->first, end = s->end; i < end; i++, data += pitch) {
      const uint8_t *valid = batch->valid[sink->columns[i]];
      if (valid && fills) BL_TRY(fill_missing(sink, batch, sink->columns[i], place, error));
      sink->values[i] =
          (bl_values){.offsets = offsets, .data = data, .valid = fills ? NULL : valid};
    }
  }
  sink->n_events += n_events;
  return sink->writer->write(sink->writer, n_events, sink->values, error);
}

bl_status bl_sink_write(bl_sink *sink, bl_batch *batch, const bl_place *place, bl_error *error) {
  BL_TRY_IN(write_events(sink, batch, place, error), error, "%s", sink->output->path);
  return BL_OK;
}

void bl_sink_copy_from(bl_sink *sink, const bl_input *inputs, size_t n_inputs) {
  sink->spec.n_copied_files = 0;
  for (const bl_input *input = inputs; input < inputs + n_inputs; input++) {
    if (input->begun_here && !input->skipped)
      sink->copied_files[sink->spec.n_copied_files++] = input->path;
  }
}

bl_status bl_sink_close(bl_sink *sink, bl_error *error) {
  BL_TRY_IN(sink->writer->finish(sink->writer, error), error, "%s", sink->output->path);
  sink->output->closed = true;
  bl_sink_release(sink);
  return BL_OK;
}

void bl_sink_release(bl_sink *sink) {
  if (sink->writer) sink->writer->free(sink->writer);
  free(sink->provenance);
  sink->writer = NULL;
  sink->provenance = NULL;
}
