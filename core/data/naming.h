/* From a file's branches to collections and columns, whichever layout the file has. */
#ifndef BEAMLET_DATA_NAMING_H
#define BEAMLET_DATA_NAMING_H

#include "beamlet/format.h"
#include "data/rename.h"
#include "data/schema.h"

/* Adds one column for each branch, in order, to a schema that has none. `renames` may be NULL. */
void bl_name_branches(bl_schema *schema, const bl_branch *branches, size_t n_branches,
                      const bl_renames *renames);

#endif
