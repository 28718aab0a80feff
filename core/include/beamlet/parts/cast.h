/* The check before a conversion of integers. */
#ifndef BEAMLET_PARTS_CAST_H
#define BEAMLET_PARTS_CAST_H

#include "beamlet/parts/shared.h"

BL_INLINE bool bl_is_negative(int64_t value, bl_dtype dtype) {
  return value < 0 && dtype != BL_U64;
}

/* A row has `width` values. The fault's detail is the value's number. */
BL_KERNEL(find_misfit, i, (const void *, values), (bl_dtype, dtype), (const uint8_t *, valid),
          (int64_t, width), (int64_t, least), (uint64_t, most), (int64_t *, fault),
          (int64_t, base)) {
  int64_t value = bl_load_int(values, dtype, i);
  if (bl_is_negative(value, dtype) ? value >= least : (uint64_t)value <= most) return;
  if (!valid || valid[i / width]) bl_atomic_min(fault, base + i);
}

#endif
