/* Reducing the rows of each parent. They are taken in order, so a sum has the CPU's bits. */
#ifndef BEAMLET_PARTS_REDUCE_H
#define BEAMLET_PARTS_REDUCE_H

#include "beamlet/parts/shared.h"

/* The greatest of these keys wins, and of equal ones the first. */
BL_INLINE int64_t bl_winning_key(const void *values, bl_dtype dtype, int64_t row, bool greatest) {
  int64_t key = bl_sort_key(values, dtype, row);
  return greatest || (bl_dtype_is_float(dtype) && key == INT64_MAX) ? key : ~key;
}

BL_KERNEL(count_rows, p, (int64_t *, counts), (const int64_t *, begins), (const int64_t *, ends)) {
  counts[p] = ends[p] - begins[p];
}

/* A sum of floats has their dtype, and any other is int64. `to_valid` is NULL if `valid` is. */
BL_KERNEL(sum_rows, p, (void *, sums), (uint8_t *, to_valid), (const void *, values),
          (bl_dtype, dtype), (const uint8_t *, valid), (const int64_t *, rows),
          (const int64_t *, begins), (const int64_t *, ends)) {
  double real = 0;
  uint64_t whole = 0;
  uint8_t present = 1;
  for (int64_t i = begins[p], end = ends[p]; i < end; i++) {
    int64_t row = rows ? rows[i] : i;
    if (bl_dtype_is_float(dtype)) {
      real += bl_load_double(values, dtype, row);
    } else {
      whole += (uint64_t)bl_load_int(values, dtype, row);
    }
    if (valid) present &= valid[row];
  }
  if (bl_dtype_is_float(dtype)) {
    bl_convert_value(sums, dtype, p, &real, BL_F64, 0);
  } else {
    ((uint64_t *)sums)[p] = whole;
  }
  if (to_valid) to_valid[p] = present;
}

/* `events` are those of the parents, and `offsets` those of the rows. */
BL_KERNEL(find_winners, p, (int64_t *, winners), (uint8_t *, to_valid), (const void *, values),
          (bl_dtype, dtype), (const uint8_t *, valid), (const int64_t *, rows),
          (const int64_t *, begins), (const int64_t *, ends), (bool, greatest),
          (const int64_t *, events), (const int64_t *, offsets)) {
  bl_keyed best = {0, -1};
  uint8_t present = 1;
  for (int64_t i = begins[p], end = ends[p]; i < end; i++) {
    int64_t row = rows ? rows[i] : i;
    bl_keyed own = {bl_winning_key(values, dtype, row, greatest), row};
    if (best.row < 0 || own.key > best.key) best = own;
    if (valid) present &= valid[row];
  }
  winners[p] = best.row < 0 ? 0 : best.row - offsets[events[p]];
  to_valid[p] = present && best.row >= 0;
}

#endif
