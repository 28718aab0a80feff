#include "config/yaml.h"

#include <errno.h>
#include <string.h>
#include <yaml.h>

static const char NO_BREAK_SPACE[] = "\xc2\xa0";

typedef struct anchor {
  const char *name;
  const bl_node *node;
} anchor;

typedef struct reader {
  bl_arena *arena;
  yaml_parser_t parser;
  yaml_event_t event;
  const char *name;
  bool numbered; /* places have line numbers */
  anchor *anchors;
  size_t n_anchors;
  size_t n_nodes;
  const bl_node *splittable; /* the last item, if it is unquoted text inside [] or {} */
  bl_error *error;
} reader;

static const char *place(const reader *r, yaml_mark_t mark) {
  return r->numbered ? bl_arena_printf(r->arena, "%s:%zu", r->name, mark.line + 1) : r->name;
}

static bl_status advance(reader *r) {
  yaml_event_delete(&r->event);
  const yaml_parser_t *p = &r->parser;
  if (yaml_parser_parse(&r->parser, &r->event)) return BL_OK;
  if (p->error == YAML_READER_ERROR) {
    return BL_FAIL(r->error, BL_ERR_CONFIG, "%s: cannot be read as UTF-8 text: %s at byte %zu",
                   r->name, p->problem, p->problem_offset);
  }
  bl_error_set(r->error, "%s: invalid YAML: %s", place(r, p->problem_mark),
               p->problem ? p->problem : "out of memory");
  if (p->context) bl_error_append(r->error, " %s", p->context);
  if (p->context && strstr(p->context, "flow")) {
    bl_error_append(
        r->error,
        "; inside [] or {}, quote any text that has brackets or commas, or use a block list");
  } else if (p->problem && strstr(p->problem, "cannot start any token")) {
    bl_error_append(r->error, "; indent with spaces, and quote text that starts with @, %% or `");
  } else if (p->problem && strstr(p->problem, "mapping values are not allowed")) {
    bl_error_append(r->error,
                    "; check the indentation, that a plain space follows the colon in the line "
                    "before, and that text with \": \" is quoted");
  } else if (p->context && strstr(p->context, "alias")) {
    bl_error_append(r->error, "; quote a pattern that starts with *");
  }
  return BL_ERR_CONFIG;
}

static bl_status new_node(reader *r, int depth, bl_node **node) {
  const char *where = place(r, r->event.start_mark);
  if (depth > BL_YAML_MAX_DEPTH) {
    return BL_FAIL(r->error, BL_ERR_CONFIG, "%s: nested more than %d deep", where,
                   BL_YAML_MAX_DEPTH);
  }
  if (++r->n_nodes > BL_YAML_MAX_NODES) {
    return BL_FAIL(r->error, BL_ERR_CONFIG, "%s: more than %d values, counting those of aliases",
                   where, BL_YAML_MAX_NODES);
  }
  *node = BL_NEW(r->arena, bl_node, 1);
  (*node)->where = where;
  return BL_OK;
}

static bl_status copy_node(reader *r, const bl_node *from, int depth, bl_node **copy) {
  BL_TRY(new_node(r, depth, copy));
  bl_node *node = *copy;
  *node = (bl_node){.kind = from->kind, .where = from->where, .key = from->key, .text = from->text};
  for (size_t i = 0; i < from->n_items; i++) {
    BL_TRY(copy_node(r, from->items[i], depth + 1, BL_PUSH(r->arena, node->items, node->n_items)));
  }
  return BL_OK;
}

static bl_status read_alias(reader *r, int depth, bl_node **node) {
  const char *name = (const char *)r->event.data.alias.anchor;
  for (size_t i = r->n_anchors; i-- > 0;) {
    if (strcmp(r->anchors[i].name, name) == 0) return copy_node(r, r->anchors[i].node, depth, node);
  }
  return BL_FAIL(r->error, BL_ERR_CONFIG,
                 "%s: *%s refers to no earlier anchor; quote a pattern that starts with *",
                 place(r, r->event.start_mark), name);
}

static bl_status read_scalar(reader *r, bl_node *node) {
  static const char *const NULLS[] = {"", "~", "null", "Null", "NULL"};
  const char *tag = (const char *)r->event.data.scalar.tag;
  if (tag && *tag == '!') {
    return BL_FAIL(r->error, BL_ERR_CONFIG,
                   "%s: YAML takes %s for a tag; write `not` for negation, or quote the text",
                   node->where, tag);
  }
  node->kind = BL_NODE_TEXT;
  char *text = bl_arena_printf(r->arena, "%s", (const char *)r->event.data.scalar.value);
  size_t length = strlen(text);
  node->text = text;
  if (length != r->event.data.scalar.length) {
    return BL_FAIL(r->error, BL_ERR_CONFIG, "%s: text holds a NUL character", node->where);
  }
  /* After | or >, YAML keeps the last line's end, which nobody means as part of a name. */
  while (r->event.data.scalar.style >= YAML_LITERAL_SCALAR_STYLE && length &&
         text[length - 1] == '\n')
    text[--length] = '\0';
  for (size_t i = 0; i < BL_COUNT(NULLS) && r->event.data.scalar.plain_implicit; i++) {
    if (strcmp(node->text, NULLS[i]) == 0) node->kind = BL_NODE_NULL;
  }
  return BL_OK;
}

/* Adds the entries that `map` lacks from a mapping, or from a list of them. */
static bl_status merge(reader *r, bl_node *map, const bl_node *from) {
  if (from->kind != BL_NODE_MAP && from->kind != BL_NODE_LIST) {
    return BL_FAIL(r->error, BL_ERR_CONFIG, "%s: << takes a mapping", from->where);
  }
  for (size_t i = 0; i < from->n_items; i++) {
    if (from->kind == BL_NODE_LIST) {
      BL_TRY(merge(r, map, from->items[i]));
    } else if (!bl_node_get(map, from->items[i]->key)) {
      *BL_PUSH(r->arena, map->items, map->n_items) = from->items[i];
    }
  }
  return BL_OK;
}

static bl_status read_node(reader *r, int depth, bl_node **result);

/* Inside [] or {}, YAML splits unquoted text at every comma, as in [atan2(y, x)]. This gives the
 * rest back to a last item whose brackets are still open. */
static bool rejoin(reader *r, bl_node *parent, const char *rest) {
  enum { LONGEST = 4096 };
  bl_node *last = parent->n_items ? parent->items[parent->n_items - 1] : NULL;
  if (!last || last != r->splittable || !rest || strlen(last->text) > LONGEST) return false;
  int open = 0;
  for (const char *c = last->text; *c; c++) open += (*c == '(') - (*c == ')');
  if (open > 0) last->text = bl_arena_printf(r->arena, "%s, %s", last->text, rest);
  return open > 0;
}

/* After an item of a list or mapping is read. */
static void note_item(reader *r, bool flow, const bl_node *item) {
  bool plain = r->event.type == YAML_SCALAR_EVENT && r->event.data.scalar.plain_implicit;
  r->splittable = flow && plain ? item : NULL;
}

static bl_status read_map(reader *r, int depth, bl_node *map) {
  enum { MAX_KEYS = 10000 }; /* the search for duplicates is quadratic */
  const bl_node *merged = NULL;
  bool flow = r->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
  map->kind = BL_NODE_MAP;
  BL_TRY(advance(r));
  while (r->event.type != YAML_MAPPING_END_EVENT) {
    bl_node *key = NULL;
    bl_node *value = NULL;
    BL_TRY(read_node(r, depth + 1, &key));
    if (!key->text) return BL_FAIL(r->error, BL_ERR_CONFIG, "%s: a key must be text", key->where);
    if (strncmp(key->text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0) {
      return BL_FAIL(
          r->error, BL_ERR_CONFIG,
          "%s: indented with no-break spaces, as text from a web page may be; use plain ones",
          key->where);
    }
    if (map->n_items == MAX_KEYS) {
      return BL_FAIL(r->error, BL_ERR_CONFIG, "%s: more than %d keys", key->where, MAX_KEYS);
    }
    bool merging = strcmp(key->text, "<<") == 0;
    const bl_node *earlier = merging ? merged : bl_node_get(map, key->text);
    if (earlier) {
      return BL_FAIL(r->error, BL_ERR_CONFIG, "%s: duplicate key '%s', first at %s", key->where,
                     key->text, earlier->where);
    }
    BL_TRY(advance(r));
    BL_TRY(read_node(r, depth + 1, &value));
    value->key = key->text;
    value->where = key->where;
    if (merging) {
      merged = value;
    } else if (value->kind != BL_NODE_NULL || !rejoin(r, map, key->text)) {
      *BL_PUSH(r->arena, map->items, map->n_items) = value;
      note_item(r, flow, value);
    }
    BL_TRY(advance(r));
  }
  return merged ? merge(r, map, merged) : BL_OK;
}

static bl_status read_list(reader *r, int depth, bl_node *list) {
  bool flow = r->event.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
  list->kind = BL_NODE_LIST;
  BL_TRY(advance(r));
  while (r->event.type != YAML_SEQUENCE_END_EVENT) {
    bl_node *item = NULL;
    BL_TRY(read_node(r, depth + 1, &item));
    if (!rejoin(r, list, item->text)) {
      *BL_PUSH(r->arena, list->items, list->n_items) = item;
      note_item(r, flow, item);
    }
    BL_TRY(advance(r));
  }
  return BL_OK;
}

/* Reads the node that starts at the current event, and stops at its last. */
static bl_status read_node(reader *r, int depth, bl_node **result) {
  yaml_event_type_t type = r->event.type;
  if (type == YAML_ALIAS_EVENT) return read_alias(r, depth, result);
  BL_TRY(new_node(r, depth, result));
  const yaml_char_t *label = type == YAML_SCALAR_EVENT ? r->event.data.scalar.anchor
                             : type == YAML_MAPPING_START_EVENT
                                 ? r->event.data.mapping_start.anchor
                                 : r->event.data.sequence_start.anchor;
  const char *name = label ? bl_arena_printf(r->arena, "%s", (const char *)label) : NULL;
  BL_TRY(type == YAML_SCALAR_EVENT          ? read_scalar(r, *result)
         : type == YAML_MAPPING_START_EVENT ? read_map(r, depth, *result)
                                            : read_list(r, depth, *result));
  if (name) *BL_PUSH(r->arena, r->anchors, r->n_anchors) = (anchor){name, *result};
  return BL_OK;
}

static bl_status read_document(reader *r, bl_node **root) {
  BL_TRY(advance(r));
  BL_TRY(advance(r));
  if (r->event.type == YAML_STREAM_END_EVENT) return new_node(r, 0, root);
  BL_TRY(advance(r));
  BL_TRY(read_node(r, 0, root));
  BL_TRY(advance(r));
  BL_TRY(advance(r));
  if (r->event.type == YAML_STREAM_END_EVENT) return BL_OK;
  return BL_FAIL(r->error, BL_ERR_CONFIG, "%s: a second YAML document; a file holds one job",
                 place(r, r->event.start_mark));
}

static bl_status read_and_release(reader *r, bl_node **root) {
  bl_status status = read_document(r, root);
  yaml_event_delete(&r->event);
  yaml_parser_delete(&r->parser);
  return status;
}

bl_status bl_yaml_read_file(bl_arena *arena, const char *path, bl_node **root, bl_error *error) {
  FILE *file = fopen(path, "rbe");
  if (!file) return BL_FAIL(error, BL_ERR_CONFIG, "%s: %s", path, strerror(errno));
  reader r = {.arena = arena, .name = path, .numbered = true, .error = error};
  yaml_parser_initialize(&r.parser);
  yaml_parser_set_input_file(&r.parser, file);
  bl_status status = read_and_release(&r, root);
  fclose(file);
  return status;
}

bl_status bl_yaml_read_text(bl_arena *arena, const char *text, const char *where, bl_node **root,
                            bl_error *error) {
  reader r = {.arena = arena, .name = where, .error = error};
  yaml_parser_initialize(&r.parser);
  yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, strlen(text));
  return read_and_release(&r, root);
}
