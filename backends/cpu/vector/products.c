/* Dense layers, convolutions and matrix products, as calls of the one product. */
#include "gemm.h"
#include "loop.h"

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
  bool lanes = positions_in_lanes(launch, &runs[0]);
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
      (bl_matrix){at[WEIGHTS], lanes ? 1 : LANES, lanes ? LANES : 1, all_taps * k * LANES};
  for (int64_t i = 0; i < runs[2].count; i++) {
    for (int64_t j = 0; j < runs[1].count; j++) {
      for (int own = 0; own < BL_MAX_OPERANDS; own++) {
        if (!matrices[own] || !at[own]) continue;
        int64_t channel = o[own].strides[last];
        int64_t position = runs[0].steps[own];
        *matrices[own] = (bl_matrix){at[own] + i * runs[2].steps[own] + j * runs[1].steps[own],
                                     lanes ? channel : position, lanes ? position : channel, 0};
      }
      OWN_ISA(bl_cpu_gemm)(&g);
    }
  }
}

/* One vector of a depthwise convolution: `count` channels from this one on, or else that many
 * positions of this channel. `lane` has each operand's stride between them. */
BL_INLINE void sum_taps(const bl_launch *launch, bool of_channels, bool whole, float *const *at,
                        const int64_t *lane, int64_t count, const bl_tap *taps, int n_taps) {
  vf sum = of_channels ? load(at[BIAS]) : splat(*at[BIAS]);
  for (const bl_tap *t = taps; t < taps + n_taps; t++) {
    vf weights = of_channels ? load(at[WEIGHTS] + t->b) : splat(at[WEIGHTS][t->b]);
    sum =
        fma_of(whole ? load(at[X] + t->a) : load_some(at[X] + t->a, lane[X], count), weights, sum);
  }
  if (at[ADD]) sum += load_some(at[ADD], lane[ADD], count);
  store_some(at[Y], lane[Y], count, launch->primitive->relu ? rectified(sum) : sum);
}

/* As `multiply`, where each output has one channel of its own. */
static void multiply_channels(const bl_launch *launch, float *const *at, run *runs, bl_tap *taps,
                              int n_taps) {
  const bl_primitive *p = launch->primitive;
  int64_t panel = p->windows[0].size * (p->n_windows > 1 ? p->windows[1].size : 1) * LANES;
  run channels = {.count = launch->operands[Y].shape[p->n_windows]};
  for (int o = 0; o < BL_MAX_OPERANDS; o++)
    channels.steps[o] = o == WEIGHTS || o == BIAS ? 0 : launch->operands[o].strides[p->n_windows];
  bool of_channels = runs[0].steps[Y] != 1;
  const run *lanes = of_channels ? &channels : &runs[0];
  for (int64_t place = 0; place < runs[2].count * runs[1].count; place++) {
    int64_t i = place / runs[1].count;
    int64_t j = place % runs[1].count;
    for (int64_t n = 0; n < runs[0].count; n += of_channels ? 1 : LANES) {
      float *start[BL_MAX_OPERANDS];
      for (int o = 0; o < BL_MAX_OPERANDS; o++)
        start[o] = at[o]
                       ? at[o] + i * runs[2].steps[o] + j * runs[1].steps[o] + n * runs[0].steps[o]
                       : NULL;
      for (int64_t c = 0; c < channels.count; c += of_channels ? LANES : 1) {
        float *own[] = {start[Y] + c * channels.steps[Y], start[X] + c * channels.steps[X],
                        at[WEIGHTS] + c / LANES * panel + c % LANES, at[BIAS] + c,
                        at[ADD] ? start[ADD] + c * channels.steps[ADD] : NULL};
        int64_t count = lanes->count - (of_channels ? c : n);
        if (count < LANES || lanes->steps[X] != 1) {
          sum_taps(launch, of_channels, false, own, lanes->steps, count, taps, n_taps);
        } else if (of_channels) {
          sum_taps(launch, true, true, own, lanes->steps, LANES, taps, n_taps);
        } else {
          sum_taps(launch, false, true, own, lanes->steps, LANES, taps, n_taps);
        }
      }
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
  int64_t tap_size = (p->depthwise ? 1 : o[X].shape[p->n_windows]) * LANES;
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
      (p->depthwise ? multiply_channels : multiply)(launch, at, runs, taps, n_taps);
    }
  }
}

bl_status OWN_ISA(bl_cpu_dense)(const bl_launch *launch, bl_error *error) {
  (void)error;
  if (launch->primitive->sparse) return ISA(bl_cpu_sparse)(launch), BL_OK;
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
bl_status OWN_ISA(bl_cpu_matmul)(const bl_launch *launch, bl_error *error) {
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
    OWN_ISA(bl_cpu_gemm)(&g);
  }
  return BL_OK;
}
