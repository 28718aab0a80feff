/* A job's collections and columns, and where each column lies in a batch. */
#ifndef BEAMLET_DATA_SCHEMA_H
#define BEAMLET_DATA_SCHEMA_H

#include "beamlet/module.h"

enum { BL_NO_COLUMN = -1, BL_NO_BLOCK = -1 };

/* A subset is those events of a batch that pass some cuts. A module runs on one subset, and its
 * columns have rows for those events alone. */
enum { BL_ALL_EVENTS = 0 };

typedef enum bl_side { BL_HOST, BL_DEVICE } bl_side;

typedef struct bl_column_def {
  const char *name;
  const char *member; /* the name within its collection */
  int collection;
  int subset;
  bl_type type;
  bool nullable;
  bool hidden;    /* the planner's own; its name is only for messages */
  bool from_file; /* its values are a file's, so as row numbers they know nothing of `select` */
  int link;       /* the collection whose row numbers it holds, or BL_EVENTS for none */
  const char *unreadable; /* what the file holds there, if Beamlet cannot */
  const char *where;      /* the place in the job file that makes it; NULL for the source's */
  /* Itself, or for a converted copy, the column that it copies. Both are missing in the same
   * rows. */
  bl_column origin;
  bl_column rows; /* a column whose maker sets the offsets of this one, or BL_NO_COLUMN */

  /* Set by the planner. */
  bool needed;
  bl_column previous, next; /* its neighbours in the block */
  int block;
  int slot; /* its place there */
} bl_column_def;

/* Columns of one collection and type, in one buffer, at equal distances. */
typedef struct bl_block {
  int collection;
  int subset;
  size_t row_bytes; /* of one column */
  int n_columns;
  /* Blocks that are copied from or to the device together form a *lot*: they lie one after the
   * other in one buffer on each side, so that one copy moves them all. */
  int lot;  /* its first block, or BL_NO_BLOCK for one that stays on its side */
  int next; /* in the lot */
} bl_block;

/* Where a collection's rows come from. */
typedef struct bl_lineage {
  const char *where; /* the place in the job file that makes it; NULL for the source's */
  int subset;        /* it has no rows in other events */
  bl_column rows;    /* a column whose maker sets its offsets, or BL_NO_COLUMN */
  /* For one that `select` makes, `rows` is its map into this collection. Else BL_EVENTS. */
  int selected_from;
  bl_column index; /* the same, as event-local row numbers */
  bl_column per;   /* its link to the parents within which it was selected, or BL_NO_COLUMN */
} bl_lineage;

/* Entries of a list of columns that also follow each other in a block. With few rows a batch and
 * hundreds of columns, it pays to look up only the first. */
typedef struct bl_stretch {
  size_t first, end;
} bl_stretch;

typedef struct bl_name_index bl_name_index;

typedef struct bl_schema {
  bl_arena *arena;
  const char **collections;
  bl_lineage *lineages; /* by collection */
  size_t n_collections;
  int *wider; /* by subset: the one that it was cut from */
  size_t n_subsets;
  bl_column_def *columns;
  size_t n_columns;
  bl_name_index *names; /* of those; copies of the schema share it */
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
int bl_schema_add_collection(bl_schema *schema, const char *name);
/* Finds a collection, or names the nearest. */
BL_MUST_USE bl_status bl_schema_require_collection(const bl_schema *schema, const char *name,
                                                   int *collection, bl_error *error);
/* The first collection in a chain of selections. */
int bl_schema_unselected(const bl_schema *schema, int collection);
/* Whether each event of one subset is sure to be in another. */
bool bl_schema_within(const bl_schema *schema, int subset, int other);
/* Finds a column that can be read, or says why not. */
BL_MUST_USE bl_status bl_schema_require(const bl_schema *schema, const char *name,
                                        bl_column *column, bl_error *error);
/* Once the blocks are laid out: divides a list into stretches, and ends with an empty one. */
const bl_stretch *bl_schema_stretches(const bl_schema *schema, const bl_column *columns, size_t n);
/* Appends the nearest column name to a message. */
void bl_schema_suggest(const bl_schema *schema, const char *name, bl_error *error);

#endif
