#include "config/node.h"

#include <stdlib.h>
#include <string.h>

#include "config/yaml.h"

static bl_node **find_entry(const bl_node *map, const char *key) {
  for (size_t i = 0; map && map->kind == BL_NODE_MAP && i < map->n_items; i++) {
    if (strcmp(map->items[i]->key, key) == 0) return &map->items[i];
  }
  return NULL;
}

const bl_node *bl_node_get(const bl_node *map, const char *key) {
  bl_node **entry = find_entry(map, key);
  return entry ? *entry : NULL;
}

static bl_status descend(bl_arena *arena, bl_node **node, const char *key, const char *where,
                         bl_error *error) {
  bl_node *parent = *node;
  if (parent->kind == BL_NODE_LIST) {
    char *end = NULL;
    size_t index = strtoul(key, &end, 10);
    if (*end || index >= parent->n_items) {
      return BL_FAIL(error, BL_ERR_CONFIG, "%s: '%s' is no index of a list with %zu items", where,
                     key, parent->n_items);
    }
    *node = parent->items[index];
    return BL_OK;
  }
  if (parent->kind == BL_NODE_TEXT) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: '%s' is a single value, and has no key '%s'", where,
                   parent->text, key);
  }
  parent->kind = BL_NODE_MAP;
  parent->text = NULL;
  bl_node **entry = find_entry(parent, key);
  if (!entry) {
    entry = BL_PUSH(arena, parent->items, parent->n_items);
    *entry = BL_NEW(arena, bl_node, 1);
    **entry = (bl_node){.key = key, .where = where};
  }
  *node = *entry;
  return BL_OK;
}

bl_status bl_node_set(bl_arena *arena, bl_node *root, const char *assignment, bl_error *error) {
  char *text = bl_arena_printf(arena, "%s", assignment);
  char *keys = strsep(&text, "=");
  if (!text) return BL_FAIL(error, BL_ERR_CONFIG, "--set takes KEY=VALUE, not '%s'", assignment);
  const char *where = bl_arena_printf(arena, "--set %s", keys);
  bl_node *node = root;
  for (int depth = 0; keys; depth++) {
    const char *key = strsep(&keys, ".");
    if (!*key || depth == BL_YAML_MAX_DEPTH) {
      return BL_FAIL(error, BL_ERR_CONFIG, "%s: not a dotted key like modules.tagger.model", where);
    }
    BL_TRY(descend(arena, &node, key, where, error));
  }
  /* A file name may hold "#" or ": ", so only lists, mappings and quoted text are read as YAML. */
  bl_node plain = {.kind = BL_NODE_TEXT, .where = where, .text = text};
  bl_node *value = &plain;
  if (strchr("[{\"'", text[0]) || strcmp(text, "null") == 0) {
    BL_TRY(bl_yaml_read_text(arena, text, where, &value, error));
  }
  value->key = node->key;
  *node = *value;
  return BL_OK;
}

const char *bl_expand_home(bl_arena *arena, const char *text) {
  const char *home = strncmp(text, "~/", 2) == 0 ? getenv("HOME") : NULL;
  return home ? bl_arena_printf(arena, "%s%s", home, text + 1) : text;
}

bl_status bl_node_expand(bl_arena *arena, bl_node *node, bl_error *error) {
  for (size_t i = 0; i < node->n_items; i++) BL_TRY(bl_node_expand(arena, node->items[i], error));
  if (node->kind != BL_NODE_TEXT) return BL_OK;
  node->text = bl_expand_home(arena, node->text);
  if (!strstr(node->text, "${")) return BL_OK;
  const char *done = "";
  const char *rest = node->text;
  for (const char *start; (start = strstr(rest, "${"));) {
    int before = (int)(start - rest);
    if (before > 0 && start[-1] == '$') {
      done = bl_arena_printf(arena, "%s%.*s{", done, before, rest);
      rest = start + 2;
      continue;
    }
    const char *end = strchr(start, '}');
    if (!end) return BL_FAIL(error, BL_ERR_CONFIG, "%s: ${ has no closing }", node->where);
    const char *name = bl_arena_printf(arena, "%.*s", (int)(end - start - 2), start + 2);
    const char *value = getenv(name);
    if (!value) {
      return BL_FAIL(error, BL_ERR_CONFIG, "%s: the environment variable %s is not set",
                     node->where, name);
    }
    done = bl_arena_printf(arena, "%s%.*s%s", done, before, rest, value);
    rest = end + 1;
  }
  node->text = bl_arena_printf(arena, "%s%s", done, rest);
  return BL_OK;
}

bl_status bl_node_texts(const bl_node *const *node, const bl_node *const **texts, size_t *n_texts,
                        bl_error *error) {
  bool list = *node && (*node)->kind == BL_NODE_LIST;
  *texts = list ? (const bl_node *const *)(*node)->items : node;
  *n_texts = list ? (*node)->n_items : *node != NULL;
  for (size_t i = 0; i < *n_texts; i++) {
    if ((*texts)[i]->kind != BL_NODE_TEXT) {
      return BL_FAIL(error, BL_ERR_CONFIG, "%s: '%s' takes text, or a list of texts",
                     (*texts)[i]->where, (*node)->key);
    }
  }
  return BL_OK;
}

json_t *bl_node_json(const bl_node *node) {
  if (node->kind == BL_NODE_NULL) return json_null();
  if (node->kind == BL_NODE_TEXT) return json_string(node->text);
  json_t *json = node->kind == BL_NODE_MAP ? json_object() : json_array();
  for (size_t i = 0; i < node->n_items; i++) {
    json_t *item = bl_node_json(node->items[i]);
    if (node->kind == BL_NODE_MAP) {
      json_object_set_new(json, node->items[i]->key, item);
    } else {
      json_array_append_new(json, item);
    }
  }
  return json;
}
