/* The source's `rename`: a mapping from old names to new ones, in which `*` stands for any text. */
#ifndef BEAMLET_DATA_RENAME_H
#define BEAMLET_DATA_RENAME_H

#include "beamlet/arena.h"
#include "beamlet/param.h"

typedef struct bl_renames {
  const bl_node *const *rules;
  size_t n_rules;
  /* By rule: whether any name so far has matched either of its sides. */
  bool *met;
} bl_renames;

/* `map` may be NULL. */
BL_MUST_USE bl_status bl_renames_init(bl_renames *renames, const bl_node *map, bl_arena *arena,
                                      bl_error *error);
/* The new name by the first rule that matches a column's name, its branch's, or its collection's,
 * which may be NULL. NULL if none does. */
const char *bl_rename(const bl_renames *renames, const char *column, const char *branch,
                      const char *collection, bl_arena *arena);

#endif
