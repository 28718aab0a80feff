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

void bl_name_branches(bl_schema *schema, const bl_branch *branches, size_t n_branches) {
  bl_arena *arena = schema->arena;
  const char **counted = NULL;
  size_t n_counted = 0;
  for (const bl_branch *b = branches; b < branches + n_branches; b++) {
    if (!b->jagged && (b->name[0] == 'n' || b->name[0] == 'N')) {
      *BL_PUSH(arena, counted, n_counted) = b->name + 1;
    }
  }
  for (const bl_branch *b = branches; b < branches + n_branches; b++) {
    const char *collection = b->collection;
    const char *member = b->name;
    if (b->jagged && !collection) {
      size_t length = collection_length(b->name, counted, n_counted);
      collection = bl_arena_printf(arena, "%.*s", (int)length, b->name);
      member = b->name[length] ? b->name + length + 1 : "value";
    }
    bl_column column = bl_schema_add(schema, collection, member, &b->type);
    schema->columns[column].nullable = b->nullable;
    if (b->unreadable) {
      schema->columns[column].unreadable = bl_arena_printf(arena, "%s", b->unreadable);
    }
  }
  mark_ambiguous(schema);
}
