/* One leaf of a TTree, decoded from its baskets for one range of entries after another. */
#ifndef BEAMLET_ROOT_TREE_COLUMN_H
#define BEAMLET_ROOT_TREE_COLUMN_H

#include "input.h"
#include "scratch.h"
#include "tree_schema.h"

/* A basket's entries. They are followed by their offsets, if their sizes differ. */
typedef struct bl_basket {
  const uint8_t *bytes;
  size_t size, data_size;
  int32_t key_size; /* which offsets include */
  int32_t n_entries;
} bl_basket;

/* A basket that the next range needs. Those of a local file are read when they are decoded. */
typedef struct bl_wanted {
  int index;
  bool loaded;      /* by ROOT, which makes it `basket` */
  bl_basket basket; /* without its bytes */
  size_t at;        /* in the column's `fetched` */
} bl_wanted;

typedef struct bl_tree_column {
  const bl_branch *branch;
  const bl_leaf_layout *layout;
  bl_tbaskets baskets;

  bl_wanted *wanted;
  size_t n_wanted;
  bl_scratch fetched;

  int index; /* of `basket`; the one before the first that is needed, until that is read */
  bl_basket basket;
  bl_scratch unpacked;
  bl_scratch offsets, data; /* of the range */
} bl_tree_column;

/* The column has `branch` and `layout`, and is otherwise zero. */
BL_MUST_USE bl_status bl_tree_column_start(bl_tree_column *column, const bl_root_input *input,
                                           int64_t n_entries, int64_t first, bl_error *error);
/* Lists the baskets that entries up to `end` need. The caller then fetches those of a remote file
 * that are not `loaded`. One thread at a time, of all the file's columns. */
BL_MUST_USE bl_status bl_tree_column_plan(bl_tree_column *column, const bl_root_input *input,
                                          int64_t end, bl_error *error);
/* On any thread. */
BL_MUST_USE bl_status bl_tree_column_read(bl_tree_column *column, const bl_root_input *input,
                                          int64_t first, int64_t end, bl_values *values,
                                          bl_error *error);
void bl_tree_column_release(bl_tree_column *column);

#endif
