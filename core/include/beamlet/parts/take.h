/* Copying values along a map. */
#ifndef BEAMLET_PARTS_TAKE_H
#define BEAMLET_PARTS_TAKE_H

#include "beamlet/parts/shared.h"

/* A row has `width` units of `size` bytes. One that the map leaves out gets `absent` in each. The
 * marks may be NULL: `to_valid` if none can be missing, and `valid` if none is. */
BL_KERNEL(take_units, i, (void *, to), (uint8_t *, to_valid), (const void *, from),
          (const uint8_t *, valid), (const int64_t *, map), (int64_t, width), (int, size),
          (int64_t, absent)) {
  int64_t row = width == 1 ? i : i / width;
  int64_t unit = i - row * width;
  int64_t there = map[row];
  if (there < 0) {
    bl_store_bits(to, i, (uint64_t)absent, size);
  } else {
    bl_move_value(to, i, from, there * width + unit, size);
  }
  if (to_valid && unit == 0) to_valid[row] = there >= 0 && (!valid || valid[there]);
}

#endif
