/* Dense layers, convolutions and matrix products, as calls of the one product. */
#include "gemm.h"
#include "loop.h"

enum { Y, X, WEIGHTS, BIAS, ADD };

/* Positions that have the same weights: a dimension of the loop, or a run of an image's. */
typedef struct run {
  int64_t count;
  int64_t steps[BL_MAX_OPERANDS];
} run;

/* For outputs from `first` on: the window's entries that fall inside the input, and how many
 * outputs have just those. */
typedef struct reach {
  int64_t first_tap, end_tap, count;
} reach;

static reach reach_at(const bl_window *w, int64_t length, int64_t first) {
  int64_t start = first * w->stride - w->padding;
  int64_t end_tap = start >= length ? 0 : (length - start + w->dilation - 1) / w->dilation;
  return (reach){start < 0 ? (-start + w->dilation - 1) / w->dilation : 0,
                 end_tap < w->size ? end_tap : w->size, 1};
}

static reach reach_from(const bl_window *w, int64_t length, int64_t first, int64_t end) {
  reach r = reach_at(w, length, first);
  for (; first + r.count < end; r.count++) {
    reach next = reach_at(w, length, first + r.count);
    if (next.first_tap != r.first_tap || next.end_tap != r.end_tap) break;
  }
  return r;
}

static int64_t panel_width(const bl_primitive *p) {
  return p->sparse ? BL_SPARSE_VECTORS * LANES : LANES;
}

/* Puts the positions in the vectors where they lie in order and fill one; otherwise the outputs. */
static bool positions_in_lanes(const bl_launch *launch, const run *r) {
  bool in_order = r->steps[X] == 1 && (!launch->operands[ADD].data || r->steps[ADD] == 1);
  return r->steps[Y] == 1 && r->count >= LANES && (in_order || launch->primitive->n_windows == 0);
}

/* `runs` are three dimensions of positions, and each tap has its offsets into x and the weights. */
static void multiply(const bl_launch *launch, float *const *at, run *runs, bl_tap *taps,
                     int n_taps) {
  const bl_primitive *p = launch->primitive;
  const bl_operand *o = launch->operands;
  int last = p->n_windows;
  int64_t k = o[X].shape[last];
  int64_t all_taps = 1;
  for (int i = 0; i < last; i++) all_taps *= p->windows[i].size;
  bool lanes = !p->sparse && positions_in_lanes(launch, &runs[0]);
  for (int i = 1; !lanes && i < 3; i++) {
    run longest = runs[i].count > runs[0].count ? runs[i] : runs[0];
    if (runs[i].count > runs[0].count) runs[i] = runs[0];
    runs[0] = longest;
  }
  for (int t = 0; lanes && t < n_taps; t++) taps[t] = (bl_tap){taps[t].b, taps[t].a};
  bl_gemm g = {.k = k,
               .bias = at[BIAS],
               .relu = p->relu,
               .paired = p->paired,
               .taps = taps,
               .n_taps = n_taps};
  bl_matrix *matrices[BL_MAX_OPERANDS] = {[Y] = &g.c, [X] = lanes ? &g.b : &g.a, [ADD] = &g.add};
  *(lanes ? &g.n : &g.m) = runs[0].count;
  *(lanes ? &g.m : &g.n) = o[Y].shape[last];
  *(lanes ? &g.a : &g.b) =
      (bl_matrix){at[WEIGHTS], lanes ? 1 : LANES, lanes ? LANES : 1, all_taps * k * panel_width(p)};
  for (int64_t i = 0; i < runs[2].count; i++) {
    for (int64_t j = 0; j < runs[1].count; j++) {
      for (int own = 0; own < BL_MAX_OPERANDS; own++) {
        if (!matrices[own] || !at[own]) continue;
        int64_t channel = o[own].strides[last];
        int64_t position = runs[0].steps[own];
        *matrices[own] = (bl_matrix){at[own] + i * runs[2].steps[own] + j * runs[1].steps[own],
                                     lanes ? channel : position, lanes ? position : channel, 0};
      }
      (p->sparse && n_taps ? ISA(bl_cpu_sparse_gemm) : ISA(bl_cpu_gemm))(&g);
    }
  }
}

static run loop_run(const bl_launch *launch, int dim) {
  run r = {.count = launch->loop[dim]};
  for (int o = 0; o < BL_MAX_OPERANDS; o++) r.steps[o] = launch->operands[o].loop[dim];
  return r;
}

/* An image, as rectangles in which the same taps fall inside it. The padding is never multiplied.
 */
static void convolve(const bl_launch *launch, const bl_cursor *c) {
  static const bl_window NONE = {1, 1, 0, 1};
  const bl_primitive *p = launch->primitive;
  const bl_operand *o = launch->operands;
  bool flat = p->n_windows == 1;
  const bl_window *w[2] = {&p->windows[0], flat ? &NONE : &p->windows[1]};
  int64_t tap_size = o[X].shape[p->n_windows] * panel_width(p);
  reach r[2];
  int64_t first[2];
  for (first[0] = 0; first[0] < o[Y].shape[0]; first[0] += r[0].count) {
    r[0] = reach_from(w[0], o[X].shape[0], first[0], o[Y].shape[0]);
    for (first[1] = 0; first[1] < (flat ? 1 : o[Y].shape[1]); first[1] += r[1].count) {
      r[1] = flat ? (reach){0, 1, 1} : reach_from(w[1], o[X].shape[1], first[1], o[Y].shape[1]);
      bl_tap taps[BL_MAX_TAPS];
      int n_taps = 0;
      for (int64_t i = r[0].first_tap; i < r[0].end_tap; i++) {
        for (int64_t j = r[1].first_tap; j < r[1].end_tap; j++) {
          taps[n_taps++] = (bl_tap){
              (first[0] * w[0]->stride - w[0]->padding + i * w[0]->dilation) * o[X].strides[0] +
                  (first[1] * w[1]->stride - w[1]->padding + j * w[1]->dilation) * o[X].strides[1],
              (i * w[1]->size + j) * tap_size};
        }
      }
      run runs[3] = {loop_run(launch, 0), {.count = r[1].count}, {.count = r[0].count}};
      float *at[BL_MAX_OPERANDS];
      for (int own = 0; own < BL_MAX_OPERANDS; own++) {
        at[own] = (float *)c->at[own];
        for (int d = 0; at[own] && own != WEIGHTS && own != BIAS && d < 2; d++) {
          runs[2 - d].steps[own] = o[own].strides[d] * (own == X ? w[d]->stride : 1);
          if (own != X) at[own] += first[d] * o[own].strides[d];
        }
      }
      multiply(launch, at, runs, taps, n_taps);
    }
  }
}

bl_status ISA(bl_cpu_dense)(const bl_launch *launch, bl_error *error) {
  (void)error;
  bool image = launch->primitive->n_windows > 0;
  BL_EACH(c, launch, image ? 1 : 2) {
    if (image) {
      convolve(launch, &c);
    } else {
      run runs[3] = {loop_run(launch, 0), loop_run(launch, 1), {.count = 1}};
      multiply(launch, (float *const *)c.at, runs, &(bl_tap){0, 0}, 1);
    }
  }
  return BL_OK;
}

static bl_matrix matrix_of(const bl_operand *operand, char *data, bool transposed) {
  return (bl_matrix){(float *)data, operand->strides[transposed], operand->strides[!transposed], 0};
}

/* The vectors follow the result, so a column-major one is computed as its transpose. */
bl_status ISA(bl_cpu_matmul)(const bl_launch *launch, bl_error *error) {
  const bl_operand *o = launch->operands;
  if (o[1].shape[1] != o[2].shape[0])
    return BL_FAIL(error, BL_ERR_MODULE, "its factors' sizes do not fit");
  bool t = o[0].strides[0] == 1 && (o[0].strides[1] != 1 || o[0].shape[1] == 1);
  bl_gemm g = {.m = o[0].shape[t],
               .n = o[0].shape[!t],
               .k = o[1].shape[1],
               .taps = &(bl_tap){0, 0},
               .n_taps = 1};
  BL_EACH(c, launch, 0) {
    g.c = matrix_of(&o[0], c.at[0], t);
    g.a = matrix_of(&o[1 + t], c.at[1 + t], t);
    g.b = matrix_of(&o[2 - t], c.at[2 - t], t);
    ISA(bl_cpu_gemm)(&g);
  }
  return BL_OK;
}
