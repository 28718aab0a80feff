/* The columns of a table, in memory. Each is held once, however many modules use it. */
#ifndef BEAMLET_LOOKUP_COLUMNS_H
#define BEAMLET_LOOKUP_COLUMNS_H

#include "beamlet/module.h"

/* Rows count from 1. Row 0 stands for none: it holds zeros, and is missing. */
typedef int32_t bl_row;

typedef struct bl_table_column {
  const char *name;
  bl_type type;
  size_t row_bytes;
  bl_row n_rows;
  char *data;
  uint8_t *valid; /* NULL if no other row is missing */
} bl_table_column;

/* A column that a module needs, and where the job names it. */
typedef struct bl_wanted {
  const char *name;
  const bl_node *node;
  const bl_table_column **column;
} bl_wanted;

/* Sets each `*column`, which the job owns. `*identity` is the same for files with the same bytes.
 */
BL_MUST_USE bl_status bl_table_load(bl_setup *setup, const char *path, const bl_wanted *wanted,
                                    size_t n_wanted, const char **identity, bl_error *error);

/* Copies the values of some rows to a dense array. */
void bl_table_take(const bl_table_column *column, const bl_row *rows, int64_t n, void *to);
void bl_table_take_valid(const bl_table_column *column, const bl_row *rows, int64_t n,
                         uint8_t *valid);

/* Makes room for `size` bytes in a buffer from malloc, without keeping what it holds. */
typedef struct bl_room {
  void *data;
  size_t size;
} bl_room;

BL_MUST_USE bl_status bl_room_make(bl_room *room, size_t size, bl_error *error);

#define BL_NO_MEMORY(error) BL_FAIL(error, BL_ERR_MODULE, "out of memory")

#endif
