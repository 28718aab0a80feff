#include "data/rename.h"

#include <string.h>

enum { MOST_STARS = 4 };

typedef struct span {
  const char *text;
  int length;
} span;

static size_t count_stars(const char *text) {
  size_t count = 0;
  for (; *text; text++) count += *text == '*';
  return count;
}

bl_status bl_renames_init(bl_renames *renames, const bl_node *map, bl_arena *arena,
                          bl_error *error) {
  *renames = (bl_renames){0};
  if (!map) return BL_OK;
  for (size_t i = 0; i < map->n_items; i++) {
    const bl_node *rule = map->items[i];
    size_t stars = count_stars(rule->key);
    if (rule->kind == BL_NODE_TEXT && *rule->text && count_stars(rule->text) == stars &&
        stars <= MOST_STARS)
      continue;
    return BL_FAIL(error, BL_ERR_CONFIG,
                   "%s: rename: '%s' needs a new name with as many *, at most %d", rule->where,
                   rule->key, MOST_STARS);
  }
  *renames = (bl_renames){(const bl_node *const *)map->items, map->n_items,
                          BL_NEW(arena, bool, map->n_items)};
  return BL_OK;
}

/* Each star takes as little as it can. */
static bool match(const char *pattern, const char *name, span *stars) {
  for (; *pattern && *pattern != '*'; pattern++, name++) {
    if (*pattern != *name) return false;
  }
  if (!*pattern) return !*name;
  for (*stars = (span){name, 0}; !match(pattern + 1, name + stars->length, stars + 1);
       stars->length++) {
    if (!name[stars->length]) return false;
  }
  return true;
}

static const char *substitute(const char *pattern, const span *stars, bl_arena *arena) {
  const char *name = "";
  for (const char *star; (star = strchr(pattern, '*')); pattern = star + 1, stars++) {
    name = bl_arena_printf(arena, "%s%.*s%.*s", name, (int)(star - pattern), pattern, stars->length,
                           stars->text);
  }
  return bl_arena_printf(arena, "%s%s", name, pattern);
}

const char *bl_rename(const bl_renames *renames, const char *column, const char *branch,
                      const char *collection, bl_arena *arena) {
  const char *renamed = NULL;
  for (size_t i = 0; i < renames->n_rules; i++) {
    const char *from = renames->rules[i]->key, *to = renames->rules[i]->text, *name = NULL;
    span stars[MOST_STARS] = {0};
    if (match(from, column, stars) || match(from, branch, stars)) {
      name = substitute(to, stars, arena);
    } else if (collection && strcmp(from, collection) == 0) {
      name = bl_arena_printf(arena, "%s%s", to, column + strlen(collection));
    }
    if (!renamed) renamed = name;
    /* A file may have the new names already. */
    renames->met[i] |= name || (*to != '*' && match(to, column, stars)) ||
                       (collection && strcmp(to, collection) == 0);
  }
  return renamed;
}
