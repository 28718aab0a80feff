/* From a TTree's leaves to branches, and how each lies in its baskets. */
#ifndef BEAMLET_ROOT_TREE_SCHEMA_H
#define BEAMLET_ROOT_TREE_SCHEMA_H

#include "beamlet/format.h"
#include "shim/root.h"

/* A Float16_t or Double32_t is stored in one of the last three ways. */
typedef enum bl_coding { BL_CODED_PLAIN, BL_CODED_FLOAT, BL_CODED_RANGE, BL_CODED_BITS } bl_coding;

typedef struct bl_leaf_layout {
  const bl_tleaf *leaf;
  bl_coding coding;
  size_t width;      /* of a stored number */
  size_t row_size;   /* stored */
  size_t header;     /* the bytes of an entry before its rows */
  size_t entry_size; /* unless the branch is jagged */
  bool sized;        /* the header ends with the number of rows */
} bl_leaf_layout;

typedef struct bl_tree_schema {
  bl_branch *branches;
  bl_leaf_layout *layouts;
  size_t n_branches;
} bl_tree_schema;

bl_tree_schema bl_tree_schema_of(const bl_tleaf *leaves, size_t n_leaves, bl_arena *arena);
/* The entries at which every branch begins a basket, in rising order. Unlike the clusters that a
 * tree declares, these are right whatever program wrote it. */
size_t bl_tree_clusters(const bl_tleaf *leaves, size_t n_leaves, bl_arena *arena,
                        const int64_t **starts);

#endif
