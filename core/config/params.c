#include "config/params.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const KIND_NAMES[] = {
    [BL_PARAM_BOOL] = "true or false",
    [BL_PARAM_INT] = "a whole number",
    [BL_PARAM_FLOAT] = "a number",
    [BL_PARAM_TEXT] = "text",
    [BL_PARAM_CHOICE] = "one of",
    [BL_PARAM_NODE] = "YAML",
    [BL_PARAM_INPUT] = "a column",
    [BL_PARAM_OUTPUT] = "the name of a new column",
    [BL_PARAM_NEW_FILE] = "a file to write",
};

enum { NUMBER_LENGTH = 64 };

/* Drops the underscores of 100_000, and the dot of YAML's .inf and .nan. */
static bool plain_number(const char *text, char plain[NUMBER_LENGTH]) {
  size_t n = 0;
  for (; *text && n < NUMBER_LENGTH - 1; text++) {
    if (*text != '_' && !(*text == '.' && text[1] && strchr("iInN", text[1]))) plain[n++] = *text;
  }
  plain[n] = '\0';
  return n > 0 && !*text;
}

bool bl_parse_float(const char *text, double *value) {
  char plain[NUMBER_LENGTH];
  char *end = NULL;
  if (!plain_number(text, plain)) return false;
  errno = 0;
  *value = strtod(plain, &end);
  return !*end && errno == 0;
}

bool bl_parse_int(const char *text, int64_t *value) {
  char plain[NUMBER_LENGTH];
  char *end = NULL;
  if (!plain_number(text, plain)) return false;
  errno = 0;
  *value = strtoll(plain, &end, 10);
  if (!*end) return errno == 0;
  double real = 0;
  if (!bl_parse_float(text, &real) || real != floor(real) || fabs(real) >= 0x1p53) return false;
  *value = (int64_t)real;
  return true;
}

static bool parse_bool(const char *text, bool *value) {
  static const char *const WORDS[] = {"false", "true", "no", "yes", "off", "on"};
  for (size_t i = 0; i < BL_COUNT(WORDS); i++) {
    if (strcasecmp(text, WORDS[i]) != 0) continue;
    *value = i % 2;
    return true;
  }
  return false;
}

static bool parse_choice(const bl_param *param, const char *text, int *value) {
  for (*value = 0; param->choices[*value]; ++*value) {
    if (strcmp(text, param->choices[*value]) == 0) return true;
  }
  return false;
}

static bool parse_text(const bl_param *param, const char *text, void *member) {
  switch (param->kind) {
  case BL_PARAM_BOOL: return parse_bool(text, member);
  case BL_PARAM_INT: return bl_parse_int(text, member) && *(int64_t *)member >= param->least;
  case BL_PARAM_FLOAT: return bl_parse_float(text, member);
  case BL_PARAM_CHOICE: return parse_choice(param, text, member);
  case BL_PARAM_TEXT: *(const char **)member = text; return true;
  default: return true;
  }
}

/* Appends what the parameter takes, such as "a whole number, 1 or more". */
static void append_kind(const bl_param *param, bl_error *text) {
  bl_error_append(text, "%s", KIND_NAMES[param->kind]);
  if (param->kind == BL_PARAM_INT && param->least > INT64_MIN) {
    bl_error_append(text, ", %" PRId64 " or more", param->least);
  }
  for (size_t i = 0; param->kind == BL_PARAM_CHOICE && param->choices[i]; i++) {
    bl_error_append(text, "%s %s", i ? "," : "", param->choices[i]);
  }
}

static const bl_node *given(const bl_param *param, const bl_node *map) {
  const bl_node *node = bl_node_get(map, param->name);
  return node && node->kind != BL_NODE_NULL ? node : NULL;
}

const char *bl_param_text(const bl_param *param, const bl_node *map) {
  const bl_node *node = given(param, map);
  if (node) return node->text;
  return param->fallback && *param->fallback ? param->fallback : NULL;
}

static bl_status refuse(const bl_node *node, const char *owner, bl_error *error) {
  if (owner) bl_error_prefix(error, "%s: %s", node->where, owner);
  return BL_ERR_CONFIG;
}

static bl_status parse_one(const bl_param *param, const bl_node *map, const char *owner,
                           void *member, bl_error *error) {
  const bl_node *node = given(param, map);
  if (!node && !param->fallback) {
    bl_error_set(error, "'%s' is required: %s", param->name, param->description);
    return refuse(map, owner, error);
  }
  if (param->kind == BL_PARAM_NODE) {
    *(const bl_node **)member = node;
    return BL_OK;
  }
  const char *text = bl_param_text(param, map);
  if (text ? parse_text(param, text, member) : !node) return BL_OK;
  bl_error_set(error, "'%s' takes ", param->name);
  append_kind(param, error);
  if (text) {
    bl_error_append(error, ", not '%s'", text);
  } else {
    bl_error_append(error, ", not a %s", node->kind == BL_NODE_LIST ? "list" : "mapping");
  }
  return refuse(node ? node : map, owner, error);
}

static bool declares(const bl_param *params, bl_nearest *key) {
  for (const bl_param *param = params; param && param->name; param++) {
    if (strcmp(param->name, key->wanted) == 0) return true;
    bl_nearest_try(key, param->name);
  }
  return false;
}

static bl_status check_key(const bl_param *params, const bl_param *others, const bl_node *entry,
                           const char *owner, bl_error *error) {
  bl_nearest nearest = {.wanted = entry->key};
  if (declares(params, &nearest) || declares(others, &nearest)) return BL_OK;
  bl_error_set(error, "unknown key '%s'", entry->key);
  bl_nearest_suggest(&nearest, error);
  return refuse(entry, owner, error);
}

bl_status bl_params_parse(const bl_param *params, const bl_node *map, const bl_param *others,
                          const char *owner, void *target, bl_error *error) {
  if (map->kind != BL_NODE_MAP) {
    bl_error_set(error, "expected a mapping of keys to values");
    if (map->text && strchr(map->text, ':'))
      bl_error_append(error, "; a plain space must follow each colon in '%s'", map->text);
    return refuse(map, owner, error);
  }
  for (size_t i = 0; i < map->n_items; i++) {
    BL_TRY(check_key(params, others, map->items[i], owner, error));
  }
  for (const bl_param *param = params; param && param->name; param++) {
    BL_TRY(parse_one(param, map, owner, (char *)target + param->offset, error));
  }
  return BL_OK;
}

void bl_params_print(const bl_param *params, FILE *out) {
  for (const bl_param *param = params; param && param->name; param++) {
    bl_error kind = {""};
    append_kind(param, &kind);
    if (param->dtype) bl_error_append(&kind, ", %s", bl_dtype_name(param->dtype));
    if (!param->fallback) {
      bl_error_append(&kind, "; required");
    } else if (*param->fallback) {
      bl_error_append(&kind, "; default %s", param->fallback);
    }
    fprintf(out, "  %-12s %s\n  %-12s (%s)\n", param->name, param->description, "", kind.message);
  }
}
