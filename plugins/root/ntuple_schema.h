/* From an RNTuple's fields to branches, by the rules for Parquet's. */
#ifndef BEAMLET_ROOT_NTUPLE_SCHEMA_H
#define BEAMLET_ROOT_NTUPLE_SCHEMA_H

#include "beamlet/format.h"
#include "shim/root.h"

/* The fields that hold a branch. */
typedef struct bl_ntuple_leaf {
  const bl_nfield *numbers;
  const bl_nfield *collection; /* NULL unless it is jagged */
} bl_ntuple_leaf;

typedef struct bl_ntuple_schema {
  bl_branch *branches;
  bl_ntuple_leaf *leaves;
  size_t n_branches;
} bl_ntuple_schema;

bl_ntuple_schema bl_ntuple_schema_of(const bl_nlayout *layout, bl_arena *arena);

#endif
