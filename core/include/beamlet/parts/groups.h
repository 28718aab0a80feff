/* Sorting within groups, and running sums. For what a group is, see core/modules/groups.h. */
#ifndef BEAMLET_PARTS_GROUPS_H
#define BEAMLET_PARTS_GROUPS_H

#include "beamlet/parts/shared.h"

enum { BL_SORT_TILE = 64, BL_SCAN_CHUNK = 32 };

BL_KERNEL(fill_numbers, i, (int64_t *, numbers), (int64_t, value)) {
  numbers[i] = value;
}

/* An item has the complement of its row if its value is missing. */
BL_INLINE int64_t bl_row_of(bl_keyed item) {
  return item.row < 0 ? ~item.row : item.row;
}

BL_INLINE bool bl_goes_before(bl_keyed a, bl_keyed b) {
  return (a.row < 0) != (b.row < 0) ? b.row < 0 : a.key < b.key;
}

BL_KERNEL(load_items, i, (bl_keyed *, items), (const int64_t *, rows), (const void *, values),
          (bl_dtype, dtype), (const uint8_t *, valid)) {
  int64_t row = rows ? rows[i] : i;
  bool present = !valid || valid[row];
  items[i].key = present ? bl_sort_key(values, dtype, row) : 0;
  items[i].row = present ? row : ~row;
}

/* Whether the item at place j goes before `own`, which is at place i. Ties keep their order. */
BL_INLINE bool bl_precedes(const bl_keyed *items, int64_t j, bl_keyed own, int64_t i) {
  return j < i ? !bl_goes_before(own, items[j]) : bl_goes_before(items[j], own);
}

/* Where item i goes when the items from `first` to `end` are sorted. */
BL_INLINE int64_t bl_place_by_counting(const bl_keyed *items, int64_t i, int64_t first,
                                       int64_t end) {
  bl_keyed own = items[i];
  int64_t place = first;
  for (int64_t j = first; j < end; j++) place += bl_precedes(items, j, own, i);
  return place;
}

/* The same, if those before `middle` are sorted, and so are the others. */
BL_INLINE int64_t bl_place_by_merging(const bl_keyed *items, int64_t i, int64_t first,
                                      int64_t middle, int64_t end) {
  bl_keyed own = items[i];
  int64_t low = i < middle ? middle : first;
  for (int64_t high = i < middle ? end : middle; low < high;) {
    int64_t j = low + (high - low) / 2;
    if (bl_precedes(items, j, own, i)) {
      low = j + 1;
    } else {
      high = j;
    }
  }
  return i + low - middle;
}

/* Sorts each stretch of `length` items of a group: a power of two, from BL_SORT_TILE on. Beyond
 * that, their halves must be sorted. The last pass has `rows`, and fills them instead of `to`. */
BL_KERNEL(sort_pass, i, (bl_keyed *, to), (int64_t *, rows), (const bl_keyed *, from),
          (const int64_t *, parents), (const int64_t *, begins), (const int64_t *, ends),
          (int64_t, length)) {
  int64_t row = bl_row_of(from[i]);
  int64_t parent = parents[row];
  int64_t place = i;
  if (parent >= 0) {
    int64_t first = i - ((i - begins[parent]) & (length - 1));
    int64_t end = bl_lesser(first + length, ends[parent]);
    place = length == BL_SORT_TILE
                ? bl_place_by_counting(from, i, first, end)
                : bl_place_by_merging(from, i, first, bl_lesser(first + length / 2, end), end);
  }
  if (rows) {
    rows[place] = row;
  } else {
    to[place] = from[i];
  }
}

/* For `n` rows that come parent by parent. It leaves a parent without rows as it is. */
BL_KERNEL(find_bounds, i, (int64_t *, begins), (int64_t *, ends), (const int64_t *, rows),
          (const int64_t *, parents), (int64_t, n)) {
  int64_t parent = parents[rows[i]];
  if (parent < 0) return;
  if (i == 0 || parents[rows[i - 1]] != parent) begins[parent] = i;
  if (i == n - 1 || parents[rows[i + 1]] != parent) ends[parent] = i + 1;
}

BL_KERNEL(sum_chunks, c, (int64_t *, sums), (const int64_t *, numbers), (int64_t, n)) {
  int64_t sum = 0;
  for (int64_t i = c * BL_SCAN_CHUNK; i < bl_lesser((c + 1) * BL_SCAN_CHUNK, n); i++)
    sum += numbers[i];
  sums[c] = sum;
}

/* Replaces each number by the sum of those before it. `bases` has that for each chunk's first. */
BL_KERNEL(scan_chunks, c, (int64_t *, numbers), (const int64_t *, bases), (int64_t, n)) {
  int64_t sum = bases ? bases[c] : 0;
  for (int64_t i = c * BL_SCAN_CHUNK; i < bl_lesser((c + 1) * BL_SCAN_CHUNK, n); i++) {
    int64_t own = numbers[i];
    numbers[i] = sum;
    sum += own;
  }
}

#endif
