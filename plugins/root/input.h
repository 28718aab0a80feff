/* A ROOT file that is known to be complete, and its trees. */
#ifndef BEAMLET_ROOT_INPUT_H
#define BEAMLET_ROOT_INPUT_H

#include <string.h>

#include "beamlet/format.h"
#include "infile.h"
#include "shim/root.h"

typedef struct bl_root_input {
  bl_arena *arena;
  bl_infile local;  /* its descriptor is -1 for a URL */
  const char *name; /* by which ROOT opens it */
  bl_tfile *file;
  int64_t size;
  bl_tkey *trees; /* TTrees and RNTuples */
  const char **tree_names;
  size_t n_trees;
  const char *provenance;
} bl_root_input;

BL_MUST_USE bl_status bl_root_input_new(const char *path, bl_root_input **input, bl_error *error);
void bl_root_input_free(bl_root_input *input);
/* Finds the tree of that name, or with NULL the one that holds the events. */
BL_MUST_USE bl_status bl_root_input_choose(const bl_root_input *input, const char *name,
                                           const bl_tkey **tree, bl_error *error);

static inline bool bl_is_ntuple(const bl_tkey *key) {
  return strcmp(key->class_name, "ROOT::RNTuple") == 0;
}

/* These give a reader, which owns the input, even when they fail. */
BL_MUST_USE bl_status bl_tree_reader_new(bl_root_input *input, const char *path, bl_reader **reader,
                                         bl_error *error);
BL_MUST_USE bl_status bl_ntuple_reader_new(bl_root_input *input, const char *path,
                                           bl_reader **reader, bl_error *error);
/* The first takes either kind of reader. */
size_t bl_root_group_starts(bl_reader *reader, bl_arena *arena, const int64_t **starts);
size_t bl_ntuple_group_starts(bl_reader *reader, bl_arena *arena, const int64_t **starts);

#endif
