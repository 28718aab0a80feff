/* BL_DENSE and BL_MATMUL.
 *
 * In a dense layer, 32 neighbouring threads take 32 rows through one panel of 32 outputs. Number
 * 4g + t of them keeps rows 4g to 4g + 3 by outputs 8t to 8t + 7 in its registers. They depend on
 * each other only on tensor cores. */
#ifndef BEAMLET_DEVICE_PRODUCTS_H
#define BEAMLET_DEVICE_PRODUCTS_H

#include "beamlet/device/cores.h"
#include "beamlet/device/team.h"

enum { BL_Y, BL_X, BL_WEIGHTS, BL_BIAS, BL_ADDED };

/* One thread's factors. */
typedef struct bl_factors {
  const float *x; /* at its first row */
  int64_t row_step, feature_step, k;
  int64_t last;         /* the last row that exists, counted from its first; it may be negative */
  const float *weights; /* the panel: [k, BL_PANEL] */
  int g, t;
} bl_factors;

/* Rows that do not exist give results that are never stored. */
BL_INLINE bl_four bl_load_rows(const bl_factors *f, bool on_chip, int64_t feature) {
  const float *x = f->x + feature * f->feature_step;
  if (on_chip) return *(const bl_four *)x;
  bl_four rows;
  BL_UNROLLED
  for (int r = 0; r < 4; r++) rows.v[r] = x[(r < f->last ? r : f->last) * f->row_step];
  return rows;
}

BL_INLINE void bl_multiply(const bl_factors *f, bool on_chip, float (*sums)[8]) {
  const bl_four *weights = (const bl_four *)f->weights + 2 * (int64_t)f->t;
  BL_UNROLLED_4
  for (int64_t i = 0; i < f->k; i++, weights += BL_PANEL / 4) {
    bl_four x = bl_load_rows(f, on_chip, i);
    bl_four w[2] = {weights[0], weights[1]};
    BL_UNROLLED
    for (int r = 0; r < 4; r++) {
      BL_UNROLLED
      for (int j = 0; j < 8; j++) sums[r][j] += x.v[r] * w[j / 4].v[j % 4];
    }
  }
}

#ifdef BL_HAS_CORES
/* What thread (g, t) brings to the eight steps of the sum from `first` on: for steps t and t + 4,
 * the caller's four rows, and the weights of outputs 4g to 4g + 3. */
BL_INLINE void bl_load_steps(const bl_factors *f, bool on_chip, int g, int t, int64_t first,
                             bl_four *x, bl_four *w) {
  BL_UNROLLED
  for (int half = 0; half < 2; half++) {
    int64_t i = first + t + 4 * (int64_t)half;
    bl_four zeros = {{0, 0, 0, 0}};
    x[half] = i < f->k ? bl_load_rows(f, on_chip, i) : zeros;
    w[half] = i < f->k ? ((const bl_four *)f->weights)[i * (BL_PANEL / 4) + g] : zeros;
  }
}

/* Eight instructions for eight steps. In number (r, j), A's rows g and g + 8 are rows 4g + r and
 * 4g + r + 1, and B's column g is output 4g + j. So C's columns 2t and 2t + 1 are outputs 8t + j
 * and 8t + 4 + j. */
BL_INLINE void bl_multiply_on_cores(const bl_factors *f, bool on_chip, bl_precision precision,
                                    float (*sums)[8]) {
  BL_ROLLED
  for (int64_t first = 0; first < f->k; first += 8) {
    bl_four x[BL_SOURCES][2];
    bl_four w[BL_SOURCES][2];
    BL_UNROLLED
    for (int s = 0; s < BL_SOURCES; s++) {
      int thread = bl_source(4 * f->g + f->t, s);
      bl_load_steps(f, on_chip, thread / 4, thread % 4, first, x[s], w[s]);
    }
    BL_UNROLLED
    for (int i = 0; i < 8; i++) {
      int r = i / 4 * 2;
      int j = i % 4;
      float *c[] = {&sums[r][j], &sums[r][4 + j], &sums[r + 1][j], &sums[r + 1][4 + j]};
      bl_fragments all[BL_SOURCES];
      BL_UNROLLED
      for (int s = 0; s < BL_SOURCES; s++) {
        bl_fragments own = {{x[s][0].v[r], x[s][0].v[r + 1], x[s][1].v[r], x[s][1].v[r + 1]},
                            {w[s][0].v[j], w[s][1].v[j]}};
        all[s] = own;
      }
      bl_mma(precision, all, c);
    }
  }
}
#endif

BL_INLINE void bl_multiply_as(const bl_factors *f, bool on_chip, bl_precision precision,
                              float (*sums)[8]) {
#ifdef BL_HAS_CORES
  /* A constant precision lets the compiler round each value once. */
  if (precision == BL_ROUND_FP16) bl_multiply_on_cores(f, on_chip, BL_ROUND_FP16, sums);
  if (precision == BL_ROUND_BF16) bl_multiply_on_cores(f, on_chip, BL_ROUND_BF16, sums);
  if (precision == BL_ROUND_TF32) bl_multiply_on_cores(f, on_chip, BL_ROUND_TF32, sums);
  if (precision != BL_FP32) return;
#endif
  (void)precision;
  if (f->last < 0) return;
  if (on_chip) {
    bl_multiply(f, true, sums);
  } else {
    bl_multiply(f, false, sums);
  }
}

/* The places of a convolution's result, or of its window. */
BL_INLINE int64_t bl_places(const bl_team *team, bool of_window) {
  const bl_primitive *p = &team->task->primitive;
  int64_t places = 1;
  BL_ROLLED
  for (int d = 0; d < p->n_windows; d++)
    places *= of_window ? p->windows[d].size : bl_core_size(team, BL_Y, d);
  return places;
}

/* Moves the result, and what is added to it, to a place. */
BL_INLINE void bl_move_to_place(const bl_team *team, int64_t place, char **at) {
  const bl_operand *o = team->task->launch.operands;
  BL_ROLLED
  for (int d = team->task->primitive.n_windows; d-- > 0;) {
    int64_t bytes = bl_digit(&place, bl_core_size(team, BL_Y, d)) * (int64_t)sizeof(float);
    at[BL_Y] += bytes * o[BL_Y].strides[d];
    if (at[BL_ADDED]) at[BL_ADDED] += bytes * o[BL_ADDED].strides[d];
  }
}

/* Finds what a tap of the window at a place reads in x. False if that is padding. */
BL_INLINE bool bl_find_tap(const bl_team *team, int64_t place, int64_t tap, int64_t *offset) {
  const bl_primitive *p = &team->task->primitive;
  *offset = 0;
  BL_ROLLED
  for (int d = p->n_windows; d-- > 0;) {
    const bl_window *w = &p->windows[d];
    int64_t index = bl_digit(&place, bl_core_size(team, BL_Y, d)) * w->stride - w->padding +
                    bl_digit(&tap, w->size) * w->dilation;
    if (index < 0 || index >= bl_core_size(team, BL_X, d)) return false;
    *offset += index * team->task->launch.operands[BL_X].strides[d];
  }
  return true;
}

/* `at` is at the thread's first row, and `first` its first output. */
BL_INLINE void bl_store_sums(const bl_team *team, char *const *at, int64_t first, int64_t last_row,
                             float (*sums)[8]) {
  const bl_operand *o = team->task->launch.operands;
  int last = team->task->primitive.n_windows;
  bool relu = team->task->primitive.relu;
  bool on_chip = team->task->origins[BL_Y].kind == BL_ON_CHIP;
  int64_t m = o[BL_Y].shape[last];
  int64_t row_step = o[BL_Y].loop[0];
  int64_t feature_step = o[BL_Y].strides[last];
  BL_UNROLLED
  for (int j = 0; j < 8; j++) {
    if (first + j >= m) continue;
    float *y = (float *)at[BL_Y] + (first + j) * feature_step;
    bl_four rows;
    BL_UNROLLED
    for (int r = 0; r < 4; r++) {
      float sum = sums[r][j];
      if (at[BL_ADDED] && r <= last_row) {
        sum +=
            ((const float *)
                 at[BL_ADDED])[r * o[BL_ADDED].loop[0] + (first + j) * o[BL_ADDED].strides[last]];
      }
      rows.v[r] = relu && sum < 0 ? 0 : sum;
      if (!on_chip && r <= last_row) y[r * row_step] = rows.v[r];
    }
    if (on_chip) *(bl_four *)y = rows;
  }
}

/* The rows are the innermost dimension of the loop. Threads come in whole groups of BL_PANEL, which
 * take the same turns of every loop here. */
BL_INLINE void bl_run_dense(const bl_team *team) {
  const bl_operand *o = team->task->launch.operands;
  int last = team->task->primitive.n_windows;
  int64_t rows = bl_size_here(team, team->task->launch.loop[0]);
  int64_t strips = (rows + BL_PANEL - 1) / BL_PANEL;
  int64_t panels = (o[BL_Y].shape[last] + BL_PANEL - 1) / BL_PANEL;
  int64_t taps = bl_places(team, true);
  BL_EACH_ITEM(item, team,
               BL_PANEL * panels * strips * bl_turns(team, 1) * bl_places(team, false)) {
    bl_factors f;
    char *at[BL_MAX_OPERANDS];
    int64_t rest = item / BL_PANEL;
    int64_t panel = bl_digit(&rest, panels);
    f.g = (int)(item % BL_PANEL / 4);
    f.t = (int)(item % 4);
    int64_t row = bl_digit(&rest, strips) * BL_PANEL + 4 * (int64_t)f.g;
    int64_t place = bl_locate(team, 1, rest, BL_MAX_OPERANDS, at);
    bl_move_to_place(team, place, at);
    at[BL_Y] += row * o[BL_Y].loop[0] * (int64_t)sizeof(float);
    if (at[BL_ADDED]) at[BL_ADDED] += row * o[BL_ADDED].loop[0] * (int64_t)sizeof(float);
    f.row_step = o[BL_X].loop[0];
    f.feature_step = o[BL_X].strides[last];
    f.k = o[BL_X].shape[last];
    f.last = rows - 1 - row;
    int64_t first = panel * BL_PANEL + 8 * (int64_t)f.t;
    float sums[4][8];
    BL_UNROLLED
    for (int i = 0; i < 32; i++) sums[i / 8][i % 8] = ((const float *)at[BL_BIAS])[first + i % 8];
    BL_ROLLED
    for (int64_t tap = 0, offset = 0; tap < taps; tap++) {
      if (!bl_find_tap(team, place, tap, &offset)) continue;
      f.x = (const float *)at[BL_X] + offset + row * f.row_step;
      f.weights = (const float *)at[BL_WEIGHTS] + (panel * taps + tap) * f.k * BL_PANEL;
      bl_multiply_as(&f, team->task->origins[BL_X].kind == BL_ON_CHIP, team->work->precision, sums);
    }
    bl_store_sums(team, at, first, f.last, sums);
  }
}

BL_INLINE void bl_run_depthwise(const bl_team *team) {
  const bl_operand *o = team->task->launch.operands;
  int last = team->task->primitive.n_windows;
  int64_t taps = bl_places(team, true);
  BL_EACH_ITEM(item, team, bl_turns(team, 0) * o[BL_Y].shape[last] * bl_places(team, false)) {
    char *at[BL_MAX_OPERANDS];
    int64_t place = bl_locate(team, 0, item, BL_MAX_OPERANDS, at);
    int64_t channel = bl_digit(&place, o[BL_Y].shape[last]);
    bl_move_to_place(team, place, at);
    const float *x = (const float *)at[BL_X] + channel * o[BL_X].strides[last];
    const float *weights =
        (const float *)at[BL_WEIGHTS] + channel / BL_PANEL * taps * BL_PANEL + channel % BL_PANEL;
    float sum = ((const float *)at[BL_BIAS])[channel];
    BL_ROLLED
    for (int64_t tap = 0, offset = 0; tap < taps; tap++) {
      if (bl_find_tap(team, place, tap, &offset)) sum += x[offset] * weights[tap * BL_PANEL];
    }
    if (at[BL_ADDED]) sum += ((const float *)at[BL_ADDED])[channel * o[BL_ADDED].strides[last]];
    ((float *)at[BL_Y])[channel * o[BL_Y].strides[last]] =
        team->task->primitive.relu && sum < 0 ? 0 : sum;
  }
}

/* A thread takes four results of one row. Neighbours take the next turns of the loop, unless the
 * result's rows lie closer. */
BL_INLINE void bl_run_matmul(const bl_team *team) {
  const bl_operand *o = team->task->launch.operands;
  int64_t m = bl_core_size(team, 0, 0);
  int64_t n = bl_core_size(team, 0, 1);
  int64_t k = bl_core_size(team, 1, 1);
  bool rows_first = o[0].loop[0] != 1;
  BL_EACH_ITEM(item, team, bl_turns(team, 0) * m * ((n + 3) / 4)) {
    if (k != bl_core_size(team, 2, 0)) {
      bl_report(team, BL_OTHER_LENGTHS, 0, 0);
      return;
    }
    char *at[3];
    int64_t rest = item;
    int64_t row = rows_first ? bl_digit(&rest, m) : 0;
    rest = bl_locate(team, 0, rest, 3, at);
    if (!rows_first) row = bl_digit(&rest, m);
    int64_t first = 4 * rest;
    const float *a = (const float *)at[1] + row * o[1].strides[0];
    const float *b[4];
    float sums[4] = {0, 0, 0, 0};
    int64_t a_step = o[1].strides[1];
    int64_t b_step = o[2].strides[0];
    BL_UNROLLED
    for (int j = 0; j < 4; j++)
      b[j] = (const float *)at[2] + (first + j < n ? first + j : first) * o[2].strides[1];
    for (int64_t i = 0; i < k; i++) {
      BL_UNROLLED
      for (int j = 0; j < 4; j++) sums[j] += a[i * a_step] * b[j][i * b_step];
    }
    BL_UNROLLED
    for (int j = 0; j < 4; j++) {
      if (first + j < n)
        ((float *)at[0])[row * o[0].strides[0] + (first + j) * o[0].strides[1]] = sums[j];
    }
  }
}

#endif
