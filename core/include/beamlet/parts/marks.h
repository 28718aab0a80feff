/* Marks of missing values. */
#ifndef BEAMLET_PARTS_MARKS_H
#define BEAMLET_PARTS_MARKS_H

#include "beamlet/parts/shared.h"

BL_KERNEL(mark_both, i, (uint8_t *, valid), (const uint8_t *, a), (const uint8_t *, b)) {
  valid[i] = a[i] & b[i];
}

/* The fault's detail is the row. */
BL_KERNEL(find_missing, i, (const uint8_t *, valid), (int64_t *, fault), (int64_t, base)) {
  if (!valid[i]) bl_atomic_min(fault, base + i);
}

#endif
