/* Tasks that take one element at a time: BL_COPY and BL_MAP. */
#ifndef BEAMLET_DEVICE_ELEMENTS_H
#define BEAMLET_DEVICE_ELEMENTS_H

#include <math.h>

#include "beamlet/device/team.h"
#include "beamlet/whole.h"

#define BL_REAL float
#define BL_MATH(name) name##f
#include "beamlet/device/real.h"

#define BL_REAL double
#define BL_MATH(name) name
#include "beamlet/device/real.h"

/* `from` is the dtype of a copy's operand, and BL_ANY_DTYPE for an operator. */
BL_INLINE void bl_map_one(const bl_team *team, bl_op op, bl_dtype dtype, bl_dtype from,
                          char *const *at) {
  if (dtype == BL_F32 && (from == BL_ANY_DTYPE || from == BL_F32)) {
    *(float *)at[0] = bl_real_opf(op, *(float *)at[1], *(float *)at[2], *(float *)at[3]);
  } else if (from != BL_ANY_DTYPE) {
    bl_convert_value(at[0], dtype, 0, at[1], from, 0);
  } else if (dtype == BL_F64) {
    *(double *)at[0] = bl_real_op(op, *(double *)at[1], *(double *)at[2], *(double *)at[3]);
  } else if (bl_op_divides(op) && *(int64_t *)at[2] == 0) {
    bl_report(team, BL_ZERO_DIVISOR, 0, 0);
    *(int64_t *)at[0] = 0;
  } else {
    *(int64_t *)at[0] =
        bl_whole_op(op, dtype == BL_I64, *(int64_t *)at[1], *(int64_t *)at[2], *(int64_t *)at[3]);
  }
}

/* The operators that stand between the layers of a network. */
/* clang-format off */
#define BL_USUAL_OPS(X) \
  X(BL_RELU) X(BL_TANH) X(BL_SIGMOID) X(BL_SILU) X(BL_GELU) X(BL_ELU) X(BL_LEAKY) X(BL_ADD) \
  X(BL_SUB) X(BL_MUL) X(BL_MAX) X(BL_MIN)
/* clang-format on */

/* Where float32 operands are on the chip, or the same for all rows, a thread takes four rows of the
 * tile at once, even past its last. Returns false for any other task. */
BL_INLINE bool bl_map_on_chip(const bl_team *team, bl_op op) {
  const bl_launch *launch = &team->task->launch;
  const bl_origin *origins = team->task->origins;
  int b = launch->n_operands - 1;
  bool b_on_chip = origins[b].kind == BL_ON_CHIP;
#define BL_IS(usual) || op == (usual)
  if (origins[0].kind != BL_ON_CHIP || origins[1].kind != BL_ON_CHIP || launch->rank != 2 ||
      (!b_on_chip && launch->operands[b].loop[0] != 0) || launch->operands[0].dtype != BL_F32 ||
      !(false BL_USUAL_OPS(BL_IS))) {
    return false;
  }
#undef BL_IS
  int groups = (int)team->work->tile / 4; /* which divides the threads */
  int row = (int)team->thread % groups * 4;
  int lines = (int)launch->loop[1];
  float *at[3];
  int64_t steps[3];
  BL_UNROLLED
  for (int o = 0; o < 3; o++) {
    at[o] = (float *)bl_start_of(team, o < 2 ? o : b) + (o < 2 || b_on_chip ? row : 0);
    steps[o] = launch->operands[o < 2 ? o : b].loop[1];
  }
  BL_ROLLED
  for (int j = (int)team->thread / groups; j < lines; j += (int)team->threads / groups) {
    const float *second = at[2] + j * steps[2];
    bl_four x = *(const bl_four *)(at[1] + j * steps[1]);
    bl_four y = {{*second, *second, *second, *second}};
    if (b_on_chip) y = *(const bl_four *)second;
    switch (op) {
#define BL_CASE(usual)                                                                      \
  case usual:                                                                               \
    BL_UNROLLED for (int r = 0; r < 4; r++) x.v[r] = bl_real_opf(usual, x.v[r], y.v[r], 0); \
    break;
      BL_USUAL_OPS(BL_CASE)
#undef BL_CASE
    default: break;
    }
    *(bl_four *)(at[0] + j * steps[0]) = x;
  }
  return true;
}

/* Neighbouring threads take neighbours along the innermost dimension. Element i of line j is found
 * without a division, where the loop has two dimensions. Operands that are lacking repeat the
 * first. */
BL_INLINE void bl_run_map(const bl_team *team) {
  const bl_launch *launch = &team->task->launch;
  bool copies = team->task->primitive.kernel == BL_COPY;
  bl_op op = copies ? BL_SET : (bl_op)team->task->primitive.op;
  if (bl_map_on_chip(team, op)) return;
  bl_dtype dtype = launch->operands[0].dtype;
  bl_dtype from = copies ? launch->operands[1].dtype : BL_ANY_DTYPE;
  bool flat = launch->rank == 2;
  int n = launch->n_operands;
  int64_t length = bl_size_here(team, launch->loop[0]);
  int64_t lines = bl_turns(team, 1);
  if (length == 0) return;
  char *start[4];
  int64_t along[4];
  int64_t across[4];
  BL_UNROLLED
  for (int o = 0; o < 4; o++) {
    const bl_operand *operand = &launch->operands[o < n ? o : 1];
    start[o] = bl_start_of(team, o < n ? o : 1);
    along[o] = operand->loop[0] * operand->size;
    across[o] = flat ? operand->loop[1] * operand->size : 0;
  }
  int64_t j = team->thread;
  int64_t j_step = team->threads;
  int64_t i = bl_digit(&j, length);
  int64_t i_step = bl_digit(&j_step, length);
  while (j < lines) {
    char *at[4];
    if (!flat) bl_locate(team, 1, j, 4, start);
    BL_UNROLLED
    for (int o = 0; o < 4; o++)
      at[o] = (o < n ? start[o] : start[1]) + i * along[o] + j * across[o];
    bl_map_one(team, op, dtype, from, at);
    i += i_step;
    j += j_step + (i >= length);
    if (i >= length) i -= length;
  }
}

#endif
