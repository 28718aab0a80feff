#include "flatbuffer.h"

#include <string.h>

int64_t bl_flat_at(bl_flat *flat, int64_t position, int width) {
  if (position < 0 || position > flat->size - width) {
    flat->damaged = true;
    return 0;
  }
  uint64_t bits = 0;
  memcpy(&bits, flat->bytes + position, (size_t)width);
  int unused = 64 - 8 * width;
  return (int64_t)(bits << unused) >> unused;
}

bl_flat_table bl_flat_follow(bl_flat *flat, int64_t position) {
  return position + (uint32_t)bl_flat_at(flat, position, 4);
}

/* A field's position, or 0. A table begins with the distance back to a list of these. */
static int64_t locate(bl_flat *flat, bl_flat_table table, int field) {
  if (!table) return 0;
  int64_t list = table - bl_flat_at(flat, table, 4);
  int slot = 4 + 2 * field;
  if (slot + 2 > (uint16_t)bl_flat_at(flat, list, 2)) return 0;
  uint16_t distance = (uint16_t)bl_flat_at(flat, list + slot, 2);
  return distance ? table + distance : 0;
}

int64_t bl_flat_integer(bl_flat *flat, bl_flat_table table, int field, int width) {
  int64_t position = locate(flat, table, field);
  return position ? bl_flat_at(flat, position, width) : 0;
}

bl_flat_table bl_flat_child(bl_flat *flat, bl_flat_table table, int field) {
  int64_t position = locate(flat, table, field);
  return position ? bl_flat_follow(flat, position) : 0;
}

bl_flat_vector bl_flat_items(bl_flat *flat, bl_flat_table table, int field, int item_size) {
  int64_t position = bl_flat_child(flat, table, field);
  if (!position) return (bl_flat_vector){0};
  bl_flat_vector vector = {position + 4, (uint32_t)bl_flat_at(flat, position, 4)};
  if (vector.first + vector.count * item_size <= flat->size) return vector;
  flat->damaged = true;
  return (bl_flat_vector){0};
}
