/* BL_DENSE for an x that is rich in zeros, as after a ReLU. Each position adds up the weights of
 * its other values only, in the order of the taps and the channels. Every multiply-add then needs a
 * load, which a processor keeps up with while a block of weights stays in the first cache. */
#include "gemm.h"
#include "loop.h"

enum { VECTORS = BL_SPARSE_VECTORS, WIDTH = VECTORS * LANES };
enum { DEPTH = LANES == 16 ? 32 : 64, POSITIONS = 64 };

typedef struct position {
  float *x, *y, *add;
  int64_t corner[2];  /* of its window, which may lie in the padding */
  const float *start; /* its sums so far, or the bias */
  float *sums;
} position;

/* A position's channels for one block of weights. */
typedef struct row {
  const float *x, *start;
  float *sums;
  uint64_t nonzeros;
} row;

BL_INLINE uint64_t find_nonzeros(const float *x, int64_t depth) {
  uint64_t zeros = 0;
#pragma GCC unroll 8
  for (int64_t k = 0; k < depth; k += LANES)
    zeros |= lane_bits((vi)load_some(x + k, 1, depth - k) == 0) << k;
  return ~zeros & (depth < 64 ? (1ULL << depth) - 1 : UINT64_MAX);
}

BL_INLINE void run_row(int vectors, row r, const float *weights, bool relu) {
  vf sums[VECTORS];
  __asm__("" : "+r"(r.x));
#define EACH_VECTOR _Pragma("GCC unroll 8") for (int64_t v = 0; v < vectors; v++)
  EACH_VECTOR sums[v] = load(r.start + v * LANES);
  for (int count = __builtin_popcountll(r.nonzeros); count > 0; count--) {
    uint64_t k = (unsigned)__builtin_ctzll(r.nonzeros);
    const float *own = weights + k * WIDTH;
    __asm__("" : "+r"(own)); /* else each load gets an index register, which costs */
    EACH_VECTOR sums[v] = fma_of(splat(r.x[k]), load(own + v * LANES), sums[v]);
    r.nonzeros &= r.nonzeros - 1;
  }
  if (relu) EACH_VECTOR sums[v] = rectified(sums[v]);
  EACH_VECTOR store(r.sums + v * LANES, sums[v]);
#undef EACH_VECTOR
}

static void run_rows(const row *rows, int64_t n, int64_t vectors, const float *weights, bool relu) {
  switch (vectors) {
#define CASE(count)                                                         \
  case count:                                                               \
    for (int64_t i = 0; i < n; i++) run_row(count, rows[i], weights, relu); \
    break;
    /* clang-format off */
    CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
    /* clang-format on */
#undef CASE
        default : break;
  }
}

typedef struct block {
  const bl_launch *launch;
  bl_window windows[2];
  int64_t lengths[2], strides[2]; /* of x's image */
  position positions[POSITIONS];
  int64_t n_positions;
  _Alignas(4 * LANES) float sums[POSITIONS][WIDTH], channels[POSITIONS][DEPTH];
} block;

/* The positions at which a tap falls inside the image, with the channels from `k` on. As their
 * zeros are found beforehand, a row's end is known long before its sums are. */
static int64_t find_rows(block *b, int64_t tap, int64_t k, row *rows) {
  const bl_operand *x = &b->launch->operands[X];
  int64_t stride = x->strides[b->launch->primitive->n_windows];
  int64_t depth = least(x->shape[b->launch->primitive->n_windows] - k, DEPTH);
  int64_t down = tap / b->windows[1].size * b->windows[0].dilation;
  int64_t right = tap % b->windows[1].size * b->windows[1].dilation;
  bool image = b->launch->primitive->n_windows > 0;
  int64_t n = 0;
  for (position *p = b->positions, *end = p + b->n_positions; p < end; p++) {
    const float *values = p->x + k * stride;
    if (image) {
      int64_t i = p->corner[0] + down;
      int64_t j = p->corner[1] + right;
      if ((uint64_t)i >= (uint64_t)b->lengths[0] || (uint64_t)j >= (uint64_t)b->lengths[1])
        continue;
      values += i * b->strides[0] + j * b->strides[1];
    }
    for (int64_t c = 0; stride != 1 && c < depth; c++) b->channels[n][c] = values[c * stride];
    if (stride != 1) values = b->channels[n];
    rows[n++] = (row){values, p->start, p->sums,
                      depth == DEPTH ? find_nonzeros(values, DEPTH) : find_nonzeros(values, depth)};
    p->start = p->sums;
  }
  return n;
}

static void finish(const block *b, int64_t first, int64_t width) {
  const bl_primitive *primitive = b->launch->primitive;
  int64_t y_stride = b->launch->operands[Y].strides[primitive->n_windows];
  int64_t add_stride = b->launch->operands[ADD].strides[primitive->n_windows];
  for (const position *p = b->positions; p < b->positions + b->n_positions; p++) {
    for (int64_t j = 0; j < width; j += LANES) {
      vf sum = load(p->start + j);
      if (p->add) sum += load_some(p->add + (first + j) * add_stride, add_stride, width - j);
      store_some(p->y + (first + j) * y_stride, y_stride, width - j,
                 primitive->relu ? rectified(sum) : sum);
    }
  }
}

/* Outputs `first` on, as many as a panel of the weights has. */
static void run_panel(block *b, int64_t first) {
  row rows[POSITIONS];
  const bl_primitive *p = b->launch->primitive;
  const bl_operand *o = b->launch->operands;
  int64_t depth = o[X].shape[p->n_windows];
  int64_t taps = b->windows[0].size * b->windows[1].size;
  int64_t width = least(o[Y].shape[p->n_windows] - first, WIDTH);
  bool direct = p->n_windows == 0 && !o[ADD].data && o[Y].strides[0] == 1 && width % LANES == 0;
  for (int64_t i = 0; i < b->n_positions; i++) {
    b->positions[i].start = (const float *)o[BIAS].data + first;
    b->positions[i].sums = direct ? b->positions[i].y + first : b->sums[i];
  }
  for (int64_t tap = 0; tap < taps; tap++) {
    for (int64_t k = 0; k < depth; k += DEPTH) {
      const float *weights =
          (const float *)o[WEIGHTS].data + first * taps * depth + (tap * depth + k) * WIDTH;
      run_rows(rows, find_rows(b, tap, k, rows), (width + LANES - 1) / LANES, weights,
               direct && p->relu && k + DEPTH >= depth);
    }
  }
  if (!direct) finish(b, first, width);
}

static void run_block(block *b) {
  int64_t outputs = b->launch->operands[Y].shape[b->launch->primitive->n_windows];
  for (int64_t first = 0; b->n_positions && first < outputs; first += WIDTH) run_panel(b, first);
  b->n_positions = 0;
}

void ISA(bl_cpu_sparse)(const bl_launch *launch) {
  const bl_primitive *p = launch->primitive;
  const bl_operand *o = launch->operands;
  block b;
  int64_t counts[2];
  b.launch = launch;
  b.n_positions = 0;
  for (int d = 0; d < 2; d++) {
    bool real = d < p->n_windows;
    b.windows[d] = real ? p->windows[d] : (bl_window){1, 1, 0, 1};
    b.lengths[d] = real ? o[X].shape[d] : 1;
    b.strides[d] = real ? o[X].strides[d] : 0;
    counts[d] = real ? o[Y].shape[d] : 1;
  }
  const bl_operand y = o[Y], add = o[ADD];
  int64_t x_step = o[X].loop[0];
  BL_EACH(c, launch, 1) {
    for (int64_t place = 0; place < counts[0] * counts[1]; place++) {
      int64_t i = place / counts[1];
      int64_t j = place % counts[1];
      for (int64_t n = 0; n < launch->loop[0]; n++) {
        position *next = &b.positions[b.n_positions++];
        next->x = (float *)c.at[X] + n * x_step;
        next->y = (float *)c.at[Y] + n * y.loop[0] + i * y.strides[0] + j * y.strides[1];
        next->add = add.data ? (float *)c.at[ADD] + n * add.loop[0] + i * add.strides[0] +
                                   j * add.strides[1]
                             : NULL;
        next->corner[0] = i * b.windows[0].stride - b.windows[0].padding;
        next->corner[1] = j * b.windows[1].stride - b.windows[1].padding;
        if (b.n_positions == POSITIONS) run_block(&b);
      }
    }
  }
  run_block(&b);
}
