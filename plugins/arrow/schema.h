/* Turns a file's Arrow schema into branches, each with the path of fields that leads to it. */
#ifndef BEAMLET_ARROW_SCHEMA_H
#define BEAMLET_ARROW_SCHEMA_H

#include <arrow/c/abi.h>

#include "beamlet/arena.h"
#include "branch.h"

typedef enum bl_path_step_kind {
  BL_PATH_STRUCT,
  BL_PATH_LIST,
  BL_PATH_ARRAY,
  BL_PATH_NUMBER
} bl_path_step_kind;

/* One field on the way to a branch's numbers. */
typedef struct bl_path_step {
  bl_path_step_kind kind;
  bool nullable;
  /* Of a list, the bytes in an offset. Of a fixed-size array, its length. */
  int64_t size;
  int64_t child; /* which of its parent's children this is */
} bl_path_step;

/* The steps are: structs, at most one list, structs, arrays, and last the number. */
typedef struct bl_leaf {
  const bl_branch *branch;
  const bl_path_step *steps;
  int n_steps;
  int64_t column;       /* in a Parquet file */
  int64_t elements;     /* numbers in a row */
  bl_dtype index_dtype; /* if the numbers are dictionary-encoded */
} bl_leaf;

typedef struct bl_file_schema {
  bl_branch *branches;
  bl_leaf *leaves; /* one for each branch; an unreadable branch has no steps */
  size_t n_branches;
  int64_t n_columns; /* that a Parquet file has for these fields */
  const char *provenance;
} bl_file_schema;

/* Copies what it needs into `arena`, and releases `arrow`. */
void bl_file_schema_init(bl_file_schema *schema, struct ArrowSchema *arrow, bl_arena *arena);

/* The C data interface's format string. */
const char *bl_dtype_format(bl_dtype dtype);

#define BL_PARTLY_NULL(error) \
  BL_FAIL(error, BL_ERR_INPUT, "a fixed-size array has both null and present elements")

#endif
