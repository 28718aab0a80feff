#include "data/schema.h"

#include <string.h>

/* A hash table that only grows. An entry is a guess, which the column's name must confirm. */
typedef struct name_entry {
  uint32_t hash; /* 0 for a free one */
  bl_column column;
} name_entry;

struct bl_name_index {
  name_entry *entries;
  size_t count, room; /* a power of two */
};

enum { FIRST_ROOM = 64 };

/* FNV-1a. */
static uint32_t hash_of(const char *name) {
  uint32_t hash = 2166136261U;
  for (; *name; name++) hash = (hash ^ (unsigned char)*name) * 16777619U;
  return hash | 1U << 31;
}

static void put_entry(bl_name_index *index, name_entry entry) {
  size_t i = entry.hash & (index->room - 1);
  while (index->entries[i].hash) i = (i + 1) & (index->room - 1);
  index->entries[i] = entry;
  index->count++;
}

static void index_name(bl_schema *schema, const char *name, bl_column column) {
  bl_name_index *index = schema->names, old = *index;
  if (2 * old.count >= old.room) {
    *index = (bl_name_index){BL_NEW(schema->arena, name_entry, 4 * old.room), 0, 4 * old.room};
    for (size_t i = 0; i < old.room; i++) {
      if (old.entries[i].hash) put_entry(index, old.entries[i]);
    }
  }
  put_entry(index, (name_entry){hash_of(name), column});
}

void bl_schema_init(bl_schema *schema, bl_arena *arena) {
  *schema = (bl_schema){.arena = arena, .names = BL_NEW(arena, bl_name_index, 1)};
  *schema->names = (bl_name_index){BL_NEW(arena, name_entry, FIRST_ROOM), 0, FIRST_ROOM};
  bl_schema_add_collection(schema, "the event");
  *BL_PUSH(arena, schema->wider, schema->n_subsets) = BL_ALL_EVENTS;
}

int bl_schema_add_collection(bl_schema *schema, const char *name) {
  size_t count = schema->n_collections;
  *BL_PUSH(schema->arena, schema->lineages, count) =
      (bl_lineage){.rows = BL_NO_COLUMN, .per = BL_NO_COLUMN};
  *BL_PUSH(schema->arena, schema->collections, schema->n_collections) =
      bl_arena_printf(schema->arena, "%s", name);
  return (int)count - 1;
}

bl_status bl_schema_require_collection(const bl_schema *schema, const char *name, int *collection,
                                       bl_error *error) {
  *collection = bl_schema_find_collection(schema, name);
  if (*collection >= 0) return BL_OK;
  bl_nearest nearest = {.wanted = name};
  for (size_t i = BL_EVENTS + 1; i < schema->n_collections; i++) {
    bl_nearest_try(&nearest, schema->collections[i]);
  }
  bl_error_set(error, "unknown collection '%s'", name);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

int bl_schema_unselected(const bl_schema *schema, int collection) {
  while (schema->lineages[collection].selected_from) {
    collection = schema->lineages[collection].selected_from;
  }
  return collection;
}

bool bl_schema_within(const bl_schema *schema, int subset, int other) {
  while (subset > other) subset = schema->wider[subset];
  return subset == other;
}

int bl_schema_find_collection(const bl_schema *schema, const char *name) {
  for (size_t i = BL_EVENTS + 1; i < schema->n_collections; i++) {
    if (strcmp(schema->collections[i], name) == 0) return (int)i;
  }
  return -1;
}

bl_column bl_schema_find(const bl_schema *schema, const char *name) {
  const name_entry *entries = schema->names->entries;
  uint32_t hash = hash_of(name);
  size_t mask = schema->names->room - 1, first = schema->n_columns;
  for (size_t i = hash & mask; entries[i].hash; i = (i + 1) & mask) {
    size_t column = (size_t)entries[i].column;
    if (entries[i].hash != hash || column >= first) continue;
    const bl_column_def *def = &schema->columns[column];
    if (!def->hidden && strcmp(def->name, name) == 0) first = column;
  }
  return first < schema->n_columns ? (bl_column)first : BL_NO_COLUMN;
}

bl_column bl_schema_add(bl_schema *schema, const char *collection, const char *member,
                        const bl_type *type) {
  bl_arena *arena = schema->arena;
  int index = collection ? bl_schema_find_collection(schema, collection) : BL_EVENTS;
  if (index < 0) index = bl_schema_add_collection(schema, collection);
  const char *name = collection ? bl_arena_printf(arena, "%s.%s", collection, member)
                                : bl_arena_printf(arena, "%s", member);
  bl_column column = (bl_column)schema->n_columns;
  *BL_PUSH(arena, schema->columns, schema->n_columns) = (bl_column_def){
      .name = name,
      .member = name + strlen(name) - strlen(member),
      .collection = index,
      .type = *type,
      .from_file = true,
      .origin = column,
      .rows = BL_NO_COLUMN,
      .previous = BL_NO_COLUMN,
      .next = BL_NO_COLUMN,
      .block = -1,
  };
  index_name(schema, name, column);
  return column;
}

const bl_stretch *bl_schema_stretches(const bl_schema *schema, const bl_column *columns, size_t n) {
  bl_stretch *all = BL_NEW(schema->arena, bl_stretch, n + 1), *s = all;
  for (size_t i = 0; i < n; i++) {
    if (i && schema->columns[columns[i - 1]].next != columns[i]) (++s)->first = i;
    s->end = i + 1;
  }
  return all;
}

void bl_schema_suggest(const bl_schema *schema, const char *name, bl_error *error) {
  bl_nearest nearest = {.wanted = name};
  for (size_t i = 0; i < schema->n_columns; i++) {
    if (!schema->columns[i].hidden) bl_nearest_try(&nearest, schema->columns[i].name);
  }
  bl_nearest_suggest(&nearest, error);
}

bl_status bl_schema_require(const bl_schema *schema, const char *name, bl_column *column,
                            bl_error *error) {
  *column = bl_schema_find(schema, name);
  if (*column == BL_NO_COLUMN) {
    bl_error_set(error, "unknown column '%s'", name);
    bl_schema_suggest(schema, name, error);
    return BL_ERR_CONFIG;
  }
  const char *unreadable = schema->columns[*column].unreadable;
  if (!unreadable) return BL_OK;
  return BL_FAIL(error, BL_ERR_INPUT, "column %s cannot be read: it is %s", name, unreadable);
}
