/* Tasks that go along one dimension. A thread takes a whole line, in order, so no result depends on
 * how the work is shared. */
#ifndef BEAMLET_DEVICE_LINES_H
#define BEAMLET_DEVICE_LINES_H

#include "beamlet/device/elements.h"

/* The cores of a task's operands at one turn of its loop. Strides count elements. */
typedef struct bl_lines {
  char *at[4];
  int64_t strides[4];
  int64_t n; /* of operand 1 */
} bl_lines;

#define BL_AT(type, lines, operand, i) \
  ((type *)(lines)->at[operand])[(i) * (lines)->strides[operand]]

/* `op` is one that reduces or scatters. */
BL_INLINE float bl_combine(bl_op op, float old, float value) {
  if (op == BL_ADD) return old + value;
  if (op == BL_MUL) return old * value;
  return old != old || (op == BL_MAX ? old > value : old < value) ? old : value;
}

BL_INLINE int64_t bl_combine_whole(bl_op op, int64_t old, int64_t value) {
  return op == BL_ADD   ? bl_whole_op(BL_ADD, true, old, value, 0)
         : op == BL_MUL ? bl_whole_op(BL_MUL, true, old, value, 0)
                        : bl_whole_op(op == BL_MAX ? BL_MAX : BL_MIN, true, old, value, 0);
}

typedef enum bl_summand { BL_VALUE, BL_SQUARE, BL_POWER } bl_summand;

/* The sum of x - centre, its square, or exp of `scale` times it. Short stretches are added in
 * float32, and their sums in float64, so a long line loses no digits. */
BL_INLINE float bl_line_sum(const bl_lines *l, bl_summand what, float centre, float scale) {
  enum { STRETCH = 64 };
  double total = 0;
  BL_ROLLED
  for (int64_t first = 0; first < l->n; first += STRETCH) {
    int count = l->n - first < STRETCH ? (int)(l->n - first) : STRETCH;
    const float *x = &BL_AT(float, l, 1, first);
    float sum = 0;
    BL_UNROLLED_4
    for (int i = 0; i < count; i++) {
      float offset = x[i * l->strides[1]] - centre;
      sum += what == BL_VALUE ? offset : what == BL_SQUARE ? offset * offset : expf(offset * scale);
    }
    total += sum;
  }
  return (float)total;
}

BL_INLINE float bl_line_fold(const bl_lines *l, bl_op op) {
  float result = op == BL_MAX ? -INFINITY : op == BL_MIN ? INFINITY : 1;
  for (int64_t i = 0; i < l->n; i++) result = bl_combine(op, result, BL_AT(float, l, 1, i));
  return result;
}

BL_INLINE void bl_line_softmax(const bl_lines *l, bl_softmax kind, float scale) {
  float most = bl_line_fold(l, BL_MAX);
  bool excluded = kind == BL_SAFE_SOFTMAX && most == -INFINITY;
  float sum = bl_line_sum(l, BL_POWER, most, scale);
  float factor = kind == BL_LOG_SOFTMAX ? logf(sum) : 1 / sum;
  BL_ROLLED
  for (int64_t i = 0; i < l->n; i++) {
    float shifted = (BL_AT(float, l, 1, i) - most) * scale;
    BL_AT(float, l, 0, i) = kind == BL_LOG_SOFTMAX ? shifted - factor
                            : excluded             ? 0
                                                   : expf(shifted) * factor;
  }
}

/* The result may be x itself, so a group is read before any of it is written, and its loads
 * overlap. */
BL_INLINE void bl_line_norm(const bl_lines *l, bl_norm kind, float epsilon, bool relu) {
  enum { GROUP = 4 };
  float mean = kind == BL_LAYER_NORM ? bl_line_sum(l, BL_VALUE, 0, 0) / (float)l->n : 0;
  float factor = 1 / sqrtf(bl_line_sum(l, BL_SQUARE, mean, 0) / (float)l->n + epsilon);
  float *at[4];
  BL_UNROLLED
  for (int o = 0; o < 4; o++) at[o] = (float *)l->at[o];
  BL_ROLLED
  for (int64_t left = l->n; left > 0; left -= GROUP) {
    int count = left < GROUP ? (int)left : GROUP;
    float y[GROUP];
    BL_UNROLLED
    for (int i = 0; i < GROUP; i++) {
      y[i] = i < count ? (*at[1] - mean) * factor * *at[2] + *at[3] : 0;
      BL_UNROLLED
      for (int o = 1; o < 4; o++) at[o] += l->strides[o];
    }
    BL_UNROLLED
    for (int i = 0; i < GROUP; i++, at[0] += l->strides[0]) {
      if (i < count) *at[0] = relu && y[i] < 0 ? 0 : y[i];
    }
  }
}

/* Integers are also reduced here. Reals run in float64, as in PyTorch. */
BL_INLINE void bl_line_scan(const bl_lines *l, bl_op op, bl_dtype dtype, bool reduces) {
  double real = op == BL_MUL;
  int64_t whole = op == BL_MAX ? INT64_MIN : op == BL_MIN ? INT64_MAX : op == BL_MUL;
  BL_ROLLED
  for (int64_t i = 0; i < l->n; i++) {
    if (dtype == BL_I64) {
      whole = bl_combine_whole(op, whole, BL_AT(int64_t, l, 1, i));
      if (!reduces) BL_AT(int64_t, l, 0, i) = whole;
    } else {
      real = op == BL_MUL ? real * BL_AT(float, l, 1, i) : real + BL_AT(float, l, 1, i);
      BL_AT(float, l, 0, i) = (float)real;
    }
  }
  if (reduces) BL_AT(int64_t, l, 0, 0) = whole;
}

/* Whether the value at place a comes after that at b. `flip` turns the values' order round. */
BL_INLINE bool bl_comes_after(const bl_lines *l, bool whole, int64_t flip, int64_t a, int64_t b) {
  bl_dtype dtype = whole ? BL_I64 : BL_F32;
  int64_t first = bl_sort_key(l->at[1], dtype, a * l->strides[1]) ^ flip;
  int64_t second = bl_sort_key(l->at[1], dtype, b * l->strides[1]) ^ flip;
  return first != second ? first > second : a > b;
}

/* Puts `place` into the heap of `size` places that the result holds, at `node` or below. */
BL_INLINE void bl_sift(const bl_lines *l, bool whole, int64_t flip, int64_t size, int64_t node,
                       int64_t place) {
  BL_ROLLED
  for (int64_t child = 2 * node + 1; child < size; node = child, child = 2 * node + 1) {
    child += child + 1 < size && bl_comes_after(l, whole, flip, BL_AT(int64_t, l, 0, child + 1),
                                                BL_AT(int64_t, l, 0, child));
    if (!bl_comes_after(l, whole, flip, BL_AT(int64_t, l, 0, child), place)) break;
    BL_AT(int64_t, l, 0, node) = BL_AT(int64_t, l, 0, child);
  }
  BL_AT(int64_t, l, 0, node) = place;
}

/* The result is a heap of the best k so far, with the worst on top, and is then sorted in place. */
BL_INLINE void bl_line_sort(const bl_lines *l, bool whole, int64_t flip, int64_t k) {
  BL_ROLLED
  for (int64_t i = k; i-- > 0;) bl_sift(l, whole, flip, k, i, i);
  BL_ROLLED
  for (int64_t i = k; k > 0 && i < l->n; i++) {
    if (bl_comes_after(l, whole, flip, BL_AT(int64_t, l, 0, 0), i))
      bl_sift(l, whole, flip, k, 0, i);
  }
  BL_ROLLED
  for (int64_t size = k - 1; size > 0; size--) {
    int64_t last = BL_AT(int64_t, l, 0, size);
    BL_AT(int64_t, l, 0, size) = BL_AT(int64_t, l, 0, 0);
    bl_sift(l, whole, flip, size, 0, last);
  }
}

BL_INLINE void bl_line_reduce(const bl_team *team, const bl_lines *l, bl_op op, bl_dtype dtype) {
  if (l->n == 0 && (op == BL_MAX || op == BL_MIN)) bl_report(team, BL_NO_VALUES, op, 0);
  if (dtype == BL_I64) {
    bl_line_scan(l, op, BL_I64, true);
  } else {
    BL_AT(float, l, 0, 0) = op == BL_ADD ? bl_line_sum(l, BL_VALUE, 0, 0) : bl_line_fold(l, op);
  }
}

/* Returns the digits of `item` that the loop does not take. */
BL_INLINE int64_t bl_locate_lines(const bl_team *team, int64_t item, bl_lines *l) {
  BL_UNROLLED
  for (int o = 0; o < 4; o++) l->strides[o] = team->task->launch.operands[o].strides[0];
  l->n = bl_core_size(team, 1, 0);
  return bl_locate(team, 0, item, 4, l->at);
}

BL_INLINE void bl_run_lines(const bl_team *team) {
  const bl_primitive *p = &team->task->primitive;
  bl_dtype dtype = team->task->launch.operands[1].dtype;
  int64_t k = bl_core_size(team, 0, 0);
  BL_EACH_ITEM(item, team, bl_turns(team, 0)) {
    bl_lines l;
    bl_locate_lines(team, item, &l);
    switch (p->kernel) {
    case BL_REDUCE: bl_line_reduce(team, &l, (bl_op)p->op, dtype); break;
    case BL_SOFTMAX: bl_line_softmax(&l, (bl_softmax)p->op, p->number); break;
    case BL_NORM: bl_line_norm(&l, (bl_norm)p->op, p->number, p->relu); break;
    case BL_SCAN: bl_line_scan(&l, (bl_op)p->op, dtype, false); break;
    case BL_SORT:
      if (k > l.n) bl_report(team, BL_FEW_VALUES, k, l.n);
      if (k <= l.n) bl_line_sort(&l, dtype == BL_I64, p->op == BL_MAX ? -1 : 0, k);
      break;
    default: /* BL_GIVE_SIZE */
      BL_AT(int64_t, &l, 0, 0) = l.n + team->task->launch.operands[1].shape[1];
    }
  }
}

#endif
