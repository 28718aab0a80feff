/* Names for the leaves of PyTorch's nested inputs and outputs. */
#include <string.h>

#include "file/readers.h"

typedef struct walk {
  bl_arena *arena;
  const char **names;
  size_t n_names;
} walk;

static const json_t *children_of(const json_t *node) {
  return json_object_get(node, "children_spec");
}

/* A mapping's keys, as a new reference to a list; NULL for anything else. */
static json_t *keys_of(const json_t *node) {
  const char *context = json_string_value(json_object_get(node, "context"));
  json_t *keys = context ? json_loads(context, 0, NULL) : NULL;
  if (json_is_array(keys) && json_array_size(keys) == json_array_size(children_of(node)))
    return keys;
  json_decref(keys);
  return NULL;
}

/* `name` is NULL until some level has given one. */
static void add_leaves(walk *w, const json_t *node, const char *name) {
  if (!json_is_string(json_object_get(node, "type"))) {
    *BL_PUSH(w->arena, w->names, w->n_names) = name;
    return;
  }
  json_t *keys = keys_of(node);
  for (size_t i = 0; i < json_array_size(children_of(node)); i++) {
    const json_t *key = json_array_get(keys, i);
    const char *part = json_string_value(key);
    if (!part && (name || key)) {
      part = bl_arena_printf(w->arena, "%lld", key ? json_integer_value(key) : (json_int_t)i);
    }
    add_leaves(
        w, json_array_get(children_of(node), i),
        part ? bl_arena_printf(w->arena, "%s%s%s", name ? name : "", name ? "." : "", part) : NULL);
  }
  json_decref(keys);
}

static const char *argument_name(bl_arena *arena, const json_t *arguments, size_t i) {
  const char *name = json_string_value(json_array_get(arguments, i));
  return name ? bl_arena_printf(arena, "%s", name) : NULL;
}

bl_status bl_read_leaves(bl_arena *arena, const char *spec, bool call, const json_t *arguments,
                         const char ***names, size_t *n_names, bl_error *error) {
  json_t *tree = spec ? json_loads(spec, 0, NULL) : NULL;
  const json_t *root = json_array_get(tree, 1);
  walk w = {.arena = arena};
  bool good = json_is_object(root) && (!call || json_array_size(children_of(root)) == 2);
  if (good && call) {
    const json_t *positional = children_of(json_array_get(children_of(root), 0));
    for (size_t i = 0; i < json_array_size(positional); i++) {
      add_leaves(&w, json_array_get(positional, i), argument_name(arena, arguments, i));
    }
    add_leaves(&w, json_array_get(children_of(root), 1), NULL);
  } else if (good) {
    add_leaves(&w, root, NULL);
  }
  json_decref(tree);
  *names = w.names;
  *n_names = w.n_names;
  return good ? BL_OK : BL_MALFORMED(error, "signature");
}
