/* Reads the FlatBuffers tables in which Arrow IPC describes its data. Every access is checked: one
 * out of bounds gives zeroes and sets `damaged`, so a caller need look only once, at the end. */
#ifndef BEAMLET_ARROW_FLATBUFFER_H
#define BEAMLET_ARROW_FLATBUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct bl_flat {
  const uint8_t *bytes;
  int64_t size;
  bool damaged;
} bl_flat;

/* A table is its position in the bytes. 0 is an absent one, all of whose fields are absent. */
typedef int64_t bl_flat_table;

typedef struct bl_flat_vector {
  int64_t first; /* the position of its first item */
  int64_t count;
} bl_flat_vector;

/* The signed integer of `width` bytes at a position. */
int64_t bl_flat_at(bl_flat *flat, int64_t position, int width);
/* The table that the offset at a position points to. Position 0 gives the root. */
bl_flat_table bl_flat_follow(bl_flat *flat, int64_t position);

/* Fields by number. An absent one is zero, or empty. */
int64_t bl_flat_integer(bl_flat *flat, bl_flat_table table, int field, int width);
bl_flat_table bl_flat_child(bl_flat *flat, bl_flat_table table, int field);
bl_flat_vector bl_flat_items(bl_flat *flat, bl_flat_table table, int field, int item_size);

#endif
