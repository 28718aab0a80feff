/* What editors and shells are told: the JSON Schema of job files, and the names on offer. */
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/registry.h"
#include "base/stored.h"
#include "beamlet/job.h"
#include "config/keys.h"
#include "config/params.h"
#include "modules/builtin.h"

/* An editor's YAML gives each scalar a type, while Beamlet reads the text, quoted or not. */
#define VARIABLE "\\$\\{"
#define DIGITS "^[-+]?([0-9_.]+([eE][-+]?[0-9]+)?|0[xX][0-9a-fA-F]+"
static const char INTEGER[] = DIGITS ")$|" VARIABLE;
static const char NUMBER[] = DIGITS "|\\.?([iI][nN][fF](inity)?|[nN][aA][nN]))$|" VARIABLE;
static const char BOOL[] =
    "^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$"
    "|" VARIABLE;

typedef struct writer {
  bl_arena *arena;
  bl_registry *registry;
  json_t *definitions;
} writer;

static json_t *reference(const writer *w, const char *name) {
  return json_pack("{ss}", "$ref", bl_arena_printf(w->arena, "#/definitions/%s", name));
}

static json_t *typed_or_spelt(const char *type, const char *pattern) {
  return json_pack("{s[ss] ss}", "type", type, "string", "pattern", pattern);
}

/* The value that an editor sees where a user types this. */
static json_t *typed(const char *text) {
  int64_t integer = 0;
  double real = 0;
  if (bl_parse_int(text, &integer)) return json_integer(integer);
  if (bl_parse_float(text, &real) && isfinite(real)) return json_real(real);
  if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0) return json_boolean(*text == 't');
  return bl_json_bytes(text);
}

static json_t *one_of_words(const writer *w, const char *const *words) {
  json_t *values = json_array();
  for (; *words; words++) {
    json_t *value = typed(*words);
    if (!json_is_string(value)) json_array_append_new(values, json_string(*words));
    json_array_append_new(values, value);
  }
  return json_pack("{s[{so} o]}", "anyOf", "enum", values, reference(w, "variable"));
}

/* Reads a parameter's `takes`, up to its end or a closing bracket. */
static json_t *read_takes(const writer *w, const char **text) {
  json_t *ways = json_array();
  for (bool more = true; more; *text += more) {
    size_t length = strcspn(*text, "|[]{}");
    const char *word = bl_arena_printf(w->arena, "%.*s", (int)length, *text);
    json_t *way = NULL;
    *text += length;
    if (**text == '[' || **text == '{') {
      bool list = *(*text)++ == '[';
      way = json_pack("{ss so}", "type", list ? "array" : "object",
                      list ? "items" : "additionalProperties", read_takes(w, text));
      *text += **text != '\0';
    } else if (json_object_get(w->definitions, word)) {
      way = reference(w, word);
    } else {
      way = one_of_words(w, (const char *[]){word, NULL});
    }
    json_array_append_new(ways, way);
    more = **text == '|';
  }
  return json_pack("{so}", "anyOf", ways);
}

static json_t *value_of(const writer *w, const bl_param *param) {
  const char *takes = param->takes;
  if (takes) return read_takes(w, &takes);
  switch (param->kind) {
  case BL_PARAM_NODE: return json_object();
  case BL_PARAM_BOOL: return reference(w, "bool");
  case BL_PARAM_FLOAT: return reference(w, "number");
  case BL_PARAM_CHOICE: return one_of_words(w, param->choices);
  case BL_PARAM_INT:
    return json_pack("{s[o] sI}", "allOf", reference(w, "integer"), "minimum",
                     (json_int_t)param->least);
  default: return reference(w, "text");
  }
}

/* A key without a value counts as left out. */
static void add_keys(const writer *w, const bl_param *params, json_t *mapping) {
  for (const bl_param *param = params; param && param->name; param++) {
    json_t *ways = json_pack("[o]", value_of(w, param));
    json_t *key =
        json_pack("{so* so}", "description", bl_json_bytes(param->description), "anyOf", ways);
    if (param->fallback) {
      json_array_append_new(ways, json_pack("{ss}", "type", "null"));
      if (*param->fallback) json_object_set_new(key, "default", typed(param->fallback));
    } else {
      json_array_append_new(json_object_get(mapping, "required"), bl_json_bytes(param->name));
    }
    bl_json_put(json_object_get(mapping, "properties"), param->name, key);
  }
}

static json_t *mapping_of(const writer *w, const bl_param *params, const bl_param *others) {
  json_t *mapping = json_pack("{ss s{} s[] sb}", "type", "object", "properties", "required",
                              "additionalProperties", false);
  add_keys(w, params, mapping);
  add_keys(w, others, mapping);
  return mapping;
}

static bl_status names_of(const writer *w, bl_kind kind, const char ***names, bl_error *error) {
  const char **offered = NULL;
  size_t n_offered = 0, n = 0;
  BL_TRY(bl_registry_names(w->registry, kind, &offered, &n_offered, error));
  *names = NULL;
  for (size_t i = 0; kind == BL_BACKEND && BL_USUAL_BACKENDS[i]; i++) {
    *BL_PUSH(w->arena, *names, n) = BL_USUAL_BACKENDS[i];
  }
  for (size_t i = 0, n_usual = n; i < n_offered; i++) {
    bool usual = false;
    for (size_t j = 0; j < n_usual; j++) usual |= strcmp(offered[i], (*names)[j]) == 0;
    if (!usual) *BL_PUSH(w->arena, *names, n) = offered[i];
  }
  *BL_PUSH(w->arena, *names, n) = NULL;
  return BL_OK;
}

/* Defines `name` as a mapping whose keys depend on its `type`, and NAME_type as the known types. */
static bl_status define_typed(const writer *w, const char *name, bl_kind kind,
                              const bl_param *common, bl_error *error) {
  const char **names = NULL, *known = bl_arena_printf(w->arena, "%s_type", name);
  BL_TRY(names_of(w, kind, &names, error));
  json_t *any = mapping_of(w, common, NULL), *cases = json_array();
  json_object_set_new(w->definitions, known, one_of_words(w, names));
  json_object_set_new(w->definitions, name, any);
  json_object_del(any, "additionalProperties");
  json_object_set_new(any, "allOf", cases);
  for (; *names; names++) {
    const void *item = NULL;
    BL_TRY(bl_registry_require(w->registry, kind, *names, &item, error));
    bl_entry entry = bl_catalogue_entry(kind, item);
    json_t *mapping = mapping_of(w, entry.params, common);
    json_object_set_new(mapping, "description", bl_json_bytes(entry.description));
    json_array_append_new(cases,
                          json_pack("{s{s{s{so}} s[s]} so}", "if", "properties", "type", "const",
                                    bl_json_bytes(*names), "required", "type", "then", mapping));
  }
  return BL_OK;
}

/* A job with `plugins` may have types that are unknown here. */
static json_t *known_types(const writer *w) {
  return json_pack("{s{s{s{so}} s{s{s{so}}}}}", "properties", "source", "properties", "type",
                   reference(w, "source_type"), "modules", "additionalProperties", "properties",
                   "type", reference(w, "module_type"));
}

static bl_status define(const writer *w, bl_error *error) {
  json_t *d = w->definitions;
  const char **backends = NULL;
  BL_TRY(names_of(w, BL_BACKEND, &backends, error));
  json_object_set_new(d, "variable", json_pack("{ss ss}", "type", "string", "pattern", VARIABLE));
  json_object_set_new(d, "text", json_pack("{s[sss]}", "type", "string", "number", "boolean"));
  json_object_set_new(d, "bool", typed_or_spelt("boolean", BOOL));
  json_object_set_new(d, "integer", typed_or_spelt("integer", INTEGER));
  json_object_set_new(d, "number", typed_or_spelt("number", NUMBER));
  json_object_set_new(d, "null", json_pack("{ss}", "type", "null"));
  json_object_set_new(d, "empty", json_pack("{ss si}", "type", "array", "maxItems", 0));
  json_object_set_new(d, "backend", one_of_words(w, backends));
  json_object_set_new(d, "tensor",
                      json_pack("{s{ss} so so}", "if", "type", "object", "then",
                                mapping_of(w, BL_FORM_PARAMS, NULL), "else",
                                read_takes(w, &(const char *){"text|[text]"})));
  json_object_set_new(d, "cluster", mapping_of(w, BL_RESOURCE_PARAMS, NULL));
  json_object_set_new(d, "sink", mapping_of(w, BL_SINK_PARAMS, NULL));
  json_object_set_new(d, "module_type", json_true()); /* which the keys refer to */
  json_object_set_new(d, "source_type", json_true());
  BL_TRY(define_typed(w, "module", BL_MODULE, BL_MODULE_KEYS, error));
  BL_TRY(define_typed(w, "source", BL_GENERATOR, BL_SOURCE_KEYS, error));
  json_array_append_new(json_object_get(json_object_get(d, "source"), "allOf"),
                        json_pack("{s{s[s]} so}", "if", "required", "type", "else",
                                  mapping_of(w, BL_FILES_PARAMS, BL_SOURCE_KEYS)));
  return BL_OK;
}

bl_status bl_print_schema(FILE *out, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  writer w = {arena, bl_registry_new(arena), json_object()};
  bl_status status = define(&w, error);
  if (status == BL_OK) {
    json_t *schema =
        json_pack("{ss ss s{s[s]} so}", "$schema", "http://json-schema.org/draft-07/schema#",
                  "title", "A Beamlet job", "if", "required", "plugins", "else", known_types(&w));
    json_t *job = mapping_of(&w, BL_JOB_PARAMS, BL_JOB_KEYS);
    json_object_update(schema, job);
    json_object_set(schema, "definitions", w.definitions);
    if (json_dumpf(schema, out, JSON_INDENT(1)) != 0 || fputc('\n', out) < 0 || fflush(out) != 0)
      status = BL_FAIL(error, BL_ERR_OUTPUT, "cannot write the schema");
    json_decref(job);
    json_decref(schema);
  }
  json_decref(w.definitions);
  bl_arena_free(arena);
  return status;
}

bl_status bl_list_names(bl_listing what, void (*take)(void *context, const char *name),
                        void *context, bl_error *error) {
  static const bl_kind KINDS[] = {[BL_MODULE_TYPES] = BL_MODULE,
                                  [BL_SOURCE_TYPES] = BL_GENERATOR,
                                  [BL_BACKEND_NAMES] = BL_BACKEND};
  bl_arena *arena = bl_arena_new();
  const char **names = NULL;
  bl_status status =
      names_of(&(writer){arena, .registry = bl_registry_new(arena)}, KINDS[what], &names, error);
  for (; status == BL_OK && *names; names++) take(context, *names);
  bl_arena_free(arena);
  return status;
}
