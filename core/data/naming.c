#include "data/naming.h"

#include <stdlib.h>
#include <string.h>

/* The length of the collection's name at the start of a jagged branch's. A counter decides where
 * there is one, since `nProton_multiRP` makes `Proton_multiRP_xi` no column of `Proton`. */
static size_t collection_length(const char *name, const char *const *counted, size_t n_counted) {
  size_t longest = 0;
  for (size_t i = 0; i < n_counted; i++) {
    size_t length = strlen(counted[i]);
    if (length > longest && strncmp(name, counted[i], length) == 0 &&
        (name[length] == '_' || name[length] == '\0')) {
      longest = length;
    }
  }
  if (longest) return longest;
  size_t lead = strspn(name, "_");
  return lead + strcspn(name + lead, "_.");
}

static int compare_columns(const void *a, const void *b) {
  return strcmp((*(bl_column_def *const *)a)->name, (*(bl_column_def *const *)b)->name);
}

static void mark_ambiguous(bl_schema *schema) {
  bl_column_def **sorted = BL_NEW(schema->arena, bl_column_def *, schema->n_columns);
  for (size_t i = 0; i < schema->n_columns; i++) sorted[i] = &schema->columns[i];
  qsort(sorted, schema->n_columns, sizeof(bl_column_def *), compare_columns);
  for (size_t i = 1; i < schema->n_columns; i++) {
    if (compare_columns(&sorted[i - 1], &sorted[i]) != 0) continue;
    sorted[i - 1]->unreadable = sorted[i]->unreadable = "the name of more than one branch";
  }
}

/* The counters' names, without their first letter. */
typedef struct counters {
  const char **names;
  size_t count;
} counters;

/* Gives a jagged branch its collection, unless it has one. */
static void group(bl_branch *b, const counters *counted, bl_arena *arena) {
  if (!b->jagged || b->collection) return;
  size_t length = collection_length(b->name, counted->names, counted->count);
  b->collection = bl_arena_printf(arena, "%.*s", (int)length, b->name);
  b->name = b->name[length] ? b->name + length + 1 : "value";
}

static const char *full_name(const bl_branch *b, bl_arena *arena) {
  return b->collection ? bl_arena_printf(arena, "%s.%s", b->collection, b->name) : b->name;
}

static bl_branch name_branch(const bl_branch *stored, const counters *counted,
                             const bl_renames *renames, bl_arena *arena) {
  bl_branch b = *stored;
  group(&b, counted, arena);
  if (!renames || renames->n_rules == 0) return b;
  const char *name =
      bl_rename(renames, full_name(&b, arena), full_name(stored, arena), b.collection, arena);
  if (!name) return b;
  const char *dot = b.jagged ? strchr(name, '.') : NULL;
  b.collection = dot ? bl_arena_printf(arena, "%.*s", (int)(dot - name), name) : NULL;
  b.name = dot ? dot + 1 : name;
  group(&b, counted, arena);
  return b;
}

void bl_name_branches(bl_schema *schema, const bl_branch *branches, size_t n_branches,
                      const bl_renames *renames) {
  bl_arena *arena = schema->arena;
  counters counted = {0};
  for (const bl_branch *b = branches; b < branches + n_branches; b++) {
    if (!b->jagged && (b->name[0] == 'n' || b->name[0] == 'N')) {
      *BL_PUSH(arena, counted.names, counted.count) = b->name + 1;
    }
  }
  for (const bl_branch *b = branches; b < branches + n_branches; b++) {
    bl_branch named = name_branch(b, &counted, renames, arena);
    bl_column column = bl_schema_add(schema, named.collection, named.name, &b->type);
    schema->columns[column].nullable = b->nullable;
    if (b->unreadable) {
      schema->columns[column].unreadable = bl_arena_printf(arena, "%s", b->unreadable);
    }
  }
  mark_ambiguous(schema);
}
