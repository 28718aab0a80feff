/* Making maps from events, indices and links. */
#ifndef BEAMLET_PARTS_MAPS_H
#define BEAMLET_PARTS_MAPS_H

#include "beamlet/parts/shared.h"

/* From each row to its event, or with `firsts`, to the rows that count up from the event's. */
BL_KERNEL(spread_events, i, (int64_t *, map), (const int64_t *, offsets), (int64_t, n_events),
          (const int64_t *, firsts)) {
  int64_t event = 0;
  for (int64_t end = n_events; end - event > 1;) {
    int64_t middle = event + (end - event) / 2;
    if (offsets[middle] <= i) {
      event = middle;
    } else {
      end = middle;
    }
  }
  map[i] = !firsts ? event : firsts[event] < 0 ? -1 : firsts[event] + i - offsets[event];
}

/* A row of the event whose offsets are at `range`, or -1. Gaps come at random, so without a branch.
 */
BL_INLINE int64_t bl_row_in(const int64_t *range, int64_t local) {
  uint64_t row = (uint64_t)local;
  return (int64_t)((uint64_t)range[0] + row) | -(int64_t)(row >= (uint64_t)(range[1] - range[0]));
}

BL_KERNEL(find_nth, e, (int64_t *, map), (const int64_t *, offsets), (int64_t, nth)) {
  map[e] = bl_row_in(offsets + e, nth);
}

#define BL_FOLLOW_KERNEL(name, as)                                                              \
  BL_KERNEL(name, i, (int64_t *, map), (const void *, index), (bl_dtype, dtype),                \
            (const uint8_t *, valid), (const int64_t *, events), (const int64_t *, offsets)) {  \
    (void)dtype;                                                                                \
    map[i] =                                                                                    \
        bl_row_in(offsets + events[i], bl_load_int(index, as, i)) | (valid ? valid[i] - 1 : 0); \
  }

BL_FOLLOW_KERNEL(follow_int32, BL_I32)
BL_FOLLOW_KERNEL(follow_int64, BL_I64)
BL_FOLLOW_KERNEL(follow_any, dtype)

BL_KERNEL(invert_map, i, (int64_t *, map), (const int64_t *, forward)) {
  map[forward[i]] = i;
}

/* The fault's detail is the row. */
BL_KERNEL(localize_map, i, (int64_t *, local), (const int64_t *, map), (const int64_t *, events),
          (const int64_t *, offsets), (int64_t *, fault), (int64_t, base)) {
  int64_t row = map[i];
  local[i] = row - offsets[events[i]];
  if (row < 0) bl_atomic_min(fault, base + i);
}

#endif
