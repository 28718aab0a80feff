/* Compaction, for `select`. A place is that of a row in `rows`, or without those, the row. */
#ifndef BEAMLET_PARTS_SELECT_H
#define BEAMLET_PARTS_SELECT_H

#include "beamlet/parts/shared.h"

/* For n + 1 places: 1 for a row that passes and has a parent. The pointers to const may be NULL. */
BL_KERNEL(flag_passing, i, (int64_t *, flags), (int64_t *, n_missing), (const int64_t *, rows),
          (const uint8_t *, passes), (const uint8_t *, valid), (const int64_t *, parents),
          (int64_t, n)) {
  flags[i] = 0;
  if (i == n) return;
  int64_t row = rows ? rows[i] : i;
  bool present = !valid || valid[row];
  if (present && passes && !passes[row]) return;
  if (present && (!parents || parents[row] >= 0)) {
    flags[i] = 1;
  } else {
    bl_atomic_add(n_missing, 1);
  }
}

/* Likewise for the first that pass of each parent. `before` counts those before each place. */
BL_KERNEL(flag_first, i, (int64_t *, flags), (const int64_t *, before), (const int64_t *, rows),
          (const int64_t *, parents), (const int64_t *, begins), (int64_t, limit), (int64_t, n)) {
  flags[i] = i < n && before[i + 1] > before[i] &&
             before[i] - before[begins[parents[rows ? rows[i] : i]]] < limit;
}

BL_KERNEL(count_kept, e, (int64_t *, offsets), (const int64_t *, before), (const int64_t *, from)) {
  offsets[e] = before[from[e]];
}

BL_KERNEL(list_kept, i, (int64_t *, map), (const int64_t *, before), (const int64_t *, rows)) {
  if (before[i + 1] > before[i]) map[before[i]] = rows ? rows[i] : i;
}

#endif
