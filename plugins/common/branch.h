/* What all formats say of a branch, and where they keep the provenance. */
#ifndef BEAMLET_COMMON_BRANCH_H
#define BEAMLET_COMMON_BRANCH_H

#include "beamlet/format.h"

#define BL_PROVENANCE_KEY "beamlet"

/* Puts "column Jet.pt: " before a failure's message, and returns `status`. */
static inline bl_status bl_branch_blame(const bl_branch *branch, bl_status status,
                                        bl_error *error) {
  if (status == BL_OK) return status;
  bl_error_prefix(error, "column %s%s%s", branch->collection ? branch->collection : "",
                  branch->collection ? "." : "", branch->name);
  return status;
}

#endif
