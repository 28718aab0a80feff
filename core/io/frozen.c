/* A survey, as a submission stores it. */
#include <errno.h>
#include <string.h>

#include "base/stored.h"
#include "io/shard.h"

static json_t *append(json_t *list, json_t *item) {
  if (json_array_append_new(list, item) == 0) return list;
  json_decref(list);
  return NULL;
}

json_t *bl_columns_freeze(const bl_source *source) {
  const bl_schema *schema = source->schema;
  json_t *list = json_array();
  for (size_t c = 0; list && c < source->n_origins; c++) {
    const bl_column_def *def = &schema->columns[c];
    const char *collection = def->collection ? schema->collections[def->collection] : NULL;
    list = append(
        list, json_pack("{ss* ss so* sb sI so*}", "collection", collection, "name", def->member,
                        "type", def->unreadable ? NULL : bl_json_of_type(&def->type), "nullable",
                        def->nullable, "lacking", (json_int_t)source->origins[c].n_lacking,
                        "unreadable", bl_json_bytes(def->unreadable)));
  }
  return list;
}

json_t *bl_inputs_freeze(const bl_input *inputs, size_t n_inputs) {
  json_t *list = json_array();
  for (const bl_input *input = inputs; list && input < inputs + n_inputs; input++) {
    list = append(list,
                  json_pack("{ss ss* sI sI sI sb so*}", "path", input->path, "fingerprint",
                            input->fingerprint, "events", (json_int_t)input->n_events, "first",
                            (json_int_t)input->first, "end", (json_int_t)input->end, "begun_here",
                            input->begun_here, "skipped", bl_json_bytes(input->skipped)));
  }
  return list;
}

static bl_status damaged(bl_error *error) {
  return BL_FAIL(error, BL_ERR_CONFIG, "the submission is damaged");
}

static const char *text_or_null(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

/* A file may be fetched again, as after a bad transfer, but may not become another. */
static bl_status check_input(bl_input *input, bl_arena *arena, bl_error *error) {
  const char *local = bl_local_path(arena, input->path);
  struct stat info;
  if (!local || !input->fingerprint) return BL_OK;
  if (stat(local, &info) != 0) return BL_FAIL(error, BL_ERR_INPUT, "%s", strerror(errno));
  input->stamp = bl_arena_printf(arena, "%s", bl_file_stamp(&info).text);
  const char *found = bl_file_fingerprint(arena, local);
  if (strcmp(found, input->fingerprint) == 0) return BL_OK;
  return BL_FAIL(error, BL_ERR_INPUT, "%s",
                 *found ? "it has changed since the job was submitted" : strerror(errno));
}

bl_status bl_inputs_thaw(bl_source *source, const json_t *inputs, bl_error *error) {
  if (!json_is_array(inputs)) return damaged(error);
  source->n_inputs = json_array_size(inputs);
  source->inputs = BL_NEW(source->schema->arena, bl_input, source->n_inputs);
  for (size_t i = 0; i < source->n_inputs; i++) {
    const json_t *item = json_array_get(inputs, i);
    bl_input *input = &source->inputs[i];
    *input = (bl_input){.path = bl_json_text(item, "path"),
                        .fingerprint = text_or_null(item, "fingerprint"),
                        .n_events = bl_json_int(item, "events"),
                        .first = bl_json_int(item, "first"),
                        .end = bl_json_int(item, "end"),
                        .begun_here = bl_json_flag(item, "begun_here"),
                        .skipped = text_or_null(item, "skipped")};
    if (input->first < 0 || input->first > input->end || input->end > input->n_events)
      return damaged(error);
    source->n_events += input->end - input->first;
    if (!bl_input_used(input)) continue;
    bl_status status = check_input(input, source->schema->arena, error);
    if (status != BL_OK) bl_error_prefix(error, "%s", input->path);
    BL_TRY(bl_source_excuse(source, input, status, error));
  }
  return BL_OK;
}

bl_status bl_columns_thaw(bl_source *source, const json_t *columns, bl_error *error) {
  bl_schema *schema = source->schema;
  for (size_t c = 0; c < json_array_size(columns); c++) {
    const json_t *item = json_array_get(columns, c);
    const char *unreadable = text_or_null(item, "unreadable");
    bl_type type = {0};
    if (!unreadable && !bl_type_of_json(json_object_get(item, "type"), &type))
      return damaged(error);
    bl_column column =
        bl_schema_add(schema, text_or_null(item, "collection"), bl_json_text(item, "name"), &type);
    bl_column_def *def = &schema->columns[column];
    def->nullable = bl_json_flag(item, "nullable");
    def->unreadable = unreadable;
    *BL_PUSH(schema->arena, source->origins, source->n_origins) =
        (bl_origin){.first = "another input",
                    .lacking = "an input",
                    .n_lacking = (size_t)bl_json_int(item, "lacking"),
                    .fallback = bl_pattern_entry(source->defaults, def->name)};
  }
  return BL_OK;
}
