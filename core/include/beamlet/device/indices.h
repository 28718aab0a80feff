/* Tasks that make or follow indices. Every index is checked. */
#ifndef BEAMLET_DEVICE_INDICES_H
#define BEAMLET_DEVICE_INDICES_H

#include "beamlet/device/lines.h"

BL_INLINE bool bl_index_fits(const bl_team *team, int64_t *index, int64_t size) {
  if ((uint64_t)*index < (uint64_t)size) return true;
  if (team->task->primitive.wrap && *index < 0 && *index >= -size) {
    *index += size;
    return true;
  }
  bl_report(team, BL_BAD_INDEX, *index, size);
  return false;
}

/* BL_GATHER and BL_IOTA. */
BL_INLINE void bl_run_gather(const bl_team *team) {
  int size = (int)team->task->launch.operands[0].size;
  BL_EACH_ITEM(item, team, bl_turns(team, 0) * bl_core_size(team, 0, 0)) {
    bl_lines l;
    int64_t i = bl_locate_lines(team, item, &l);
    if (team->task->primitive.kernel == BL_IOTA) {
      BL_AT(int64_t, &l, 0, i) = i;
      continue;
    }
    int64_t index = BL_AT(int64_t, &l, 2, i);
    if (bl_index_fits(team, &index, l.n))
      bl_move_value(l.at[0], i * l.strides[0], l.at[1], index * l.strides[1], size);
  }
}

/* Several threads share a line: each reads all its indices, and takes those with its own last bits.
 * So each place gets its values in order, from one thread, and no atomics are needed. */
BL_INLINE void bl_run_scatter(const bl_team *team) {
  enum { MOST_SHARES = 32 };
  const bl_operand *y = team->task->launch.operands;
  bl_op op = (bl_op)team->task->primitive.op;
  int64_t places = bl_core_size(team, 0, 0);
  int64_t turns = bl_turns(team, 0);
  int64_t shares = 1;
  while (shares < MOST_SHARES && 2 * shares * turns <= team->threads) shares *= 2;
  BL_EACH_ITEM(item, team, turns * shares) {
    bl_lines l;
    int64_t share = bl_locate_lines(team, item, &l);
    if (l.n != bl_core_size(team, 2, 0)) {
      bl_report(team, BL_OTHER_LENGTHS, 0, 0);
      return;
    }
    for (int64_t i = 0; i < l.n; i++) {
      int64_t index = BL_AT(int64_t, &l, 1, i);
      if (!bl_index_fits(team, &index, places)) break;
      if ((index & (shares - 1)) != share) continue;
      if (op == BL_SET) {
        bl_move_value(l.at[0], index * l.strides[0], l.at[2], i * l.strides[2], (int)y->size);
      } else if (y->dtype == BL_I64) {
        int64_t *old = &BL_AT(int64_t, &l, 0, index);
        *old = bl_combine_whole(op, *old, BL_AT(int64_t, &l, 2, i));
      } else {
        float *old = &BL_AT(float, &l, 0, index);
        *old = bl_combine(op, *old, BL_AT(float, &l, 2, i));
      }
    }
  }
}

#endif
