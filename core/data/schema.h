/* A job's collections and columns, and where each column lies in a batch. */
#ifndef BEAMLET_DATA_SCHEMA_H
#define BEAMLET_DATA_SCHEMA_H

#include "beamlet/module.h"

enum { BL_NO_COLUMN = -1 };

typedef enum bl_side { BL_HOST, BL_DEVICE } bl_side;

typedef struct bl_column_def {
  const char *name;
  const char *member; /* the name within its collection */
  int collection;
  bl_type type;
  bool nullable;
  const char *unreadable; /* what the file holds there, if Beamlet cannot */
  const char *where;      /* the place in the job file that makes it; NULL for the source's */
  /* Itself, or for a converted copy, which has no name of its own, the column that it copies.
   * Both are missing in the same rows. */
  bl_column origin;
  bl_side made_on;

  /* Set by the planner. */
  bool needed;
  bl_column previous, next; /* its neighbours in the block */
  int block;
  int slot; /* its place there */
} bl_column_def;

/* Columns of one collection and type, in one buffer, at equal distances. */
typedef struct bl_block {
  int collection;
  size_t row_bytes; /* of one column */
  int n_columns;
  bool pinned; /* it is copied from or to the device */
} bl_block;

typedef struct bl_schema {
  bl_arena *arena;
  const char **collections;
  size_t n_collections;
  bl_column_def *columns;
  size_t n_columns;
  bl_block *blocks;
  size_t n_blocks;
} bl_schema;

void bl_schema_init(bl_schema *schema, bl_arena *arena);
/* -1 if there is none of that name. */
int bl_schema_find_collection(const bl_schema *schema, const char *name);
bl_column bl_schema_find(const bl_schema *schema, const char *name);
/* Adds a column, and its collection if that is new. `collection` is NULL for the events. */
bl_column bl_schema_add(bl_schema *schema, const char *collection, const char *member,
                        const bl_type *type);
/* Finds a column that can be read, or says why not. */
BL_MUST_USE bl_status bl_schema_require(const bl_schema *schema, const char *name,
                                        bl_column *column, bl_error *error);
/* Appends the nearest column name to a message. */
void bl_schema_suggest(const bl_schema *schema, const char *name, bl_error *error);

#endif
