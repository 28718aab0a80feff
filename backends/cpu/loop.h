/* Stepping through the outer dimensions of a launch's loop. */
#ifndef BEAMLET_CPU_LOOP_H
#define BEAMLET_CPU_LOOP_H

#include "beamlet/primitive.h"

typedef struct bl_cursor {
  char *at[BL_MAX_OPERANDS];
  int64_t index[BL_MAX_RANK + 1];
  bool more;
} bl_cursor;

static inline bl_cursor bl_cursor_start(const bl_launch *launch) {
  bl_cursor cursor = {.more = true};
  for (int i = 0; i < launch->n_operands; i++) cursor.at[i] = launch->operands[i].data;
  return cursor;
}

static inline void bl_cursor_step(bl_cursor *cursor, const bl_launch *launch, int inner) {
  for (int d = inner; d < launch->rank; d++) {
    bool wraps = ++cursor->index[d] == launch->loop[d];
    int64_t steps = wraps ? 1 - launch->loop[d] : 1;
    for (int i = 0; i < launch->n_operands; i++) {
      const bl_operand *operand = &launch->operands[i];
      if (operand->data) cursor->at[i] += steps * operand->loop[d] * operand->size;
    }
    if (!wraps) return;
    cursor->index[d] = 0;
  }
  cursor->more = false;
}

/* The body does the first `inner` dimensions itself. */
#define BL_EACH(cursor, launch, inner)                            \
  for (bl_cursor cursor = bl_cursor_start(launch); (cursor).more; \
       bl_cursor_step(&(cursor), launch, inner))

#endif
