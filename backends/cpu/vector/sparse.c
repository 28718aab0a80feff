/* The product for an a that is rich in zeros, as after a ReLU. Each row of a adds up the rows of b
 * for its other values only. Every multiply-add then needs a load, which a processor keeps up with
 * while the block of b stays in the first cache. */
#include "gemm.h"

enum { VECTORS = BL_SPARSE_VECTORS, WIDTH = VECTORS * LANES };
enum { DEPTH = LANES == 16 ? 32 : 64, ROWS = 64 };

/* Up to ROWS rows of a and c, without gaps in either, and up to DEPTH rows of one panel of b. */
typedef struct block {
  const float *a, *b, *start;
  float *c;
  int64_t a_row, c_row, start_row;
  int64_t rows, depth;
  bool relu;
} block;

BL_INLINE uint64_t nonzeros(const float *a, int64_t depth) {
  uint64_t zeros = 0;
#pragma GCC unroll 8
  for (int64_t k = 0; k < depth; k += LANES)
    zeros |= lane_bits((vi)load_some(a + k, 1, depth - k) == 0) << k;
  return ~zeros & UINT64_MAX >> (64 - depth);
}

BL_INLINE void run_row(int vectors, const block *p, int64_t i, uint64_t left) {
  const float *a = p->a + i * p->a_row;
  vf sums[VECTORS];
#define EACH_VECTOR _Pragma("GCC unroll 8") for (int64_t v = 0; v < vectors; v++)
  EACH_VECTOR sums[v] = load(p->start + i * p->start_row + v * LANES);
  __asm__("" : "+r"(a));
  for (int count = __builtin_popcountll(left); count > 0; count--, left &= left - 1) {
    uint64_t k = (unsigned)__builtin_ctzll(left);
    const float *b = p->b + k * WIDTH;
    __asm__("" : "+r"(b)); /* these keep the compiler from addresses that cost more */
    EACH_VECTOR sums[v] = fma_of(splat(a[k]), load(b + v * LANES), sums[v]);
  }
  if (p->relu) EACH_VECTOR sums[v] = rectified(sums[v]);
  EACH_VECTOR store(p->c + i * p->c_row + v * LANES, sums[v]);
#undef EACH_VECTOR
}

/* With the masks made beforehand, a row's end is known long before its sums are. */
static void run_block(block p, int64_t vectors) {
  uint64_t masks[ROWS];
  for (int64_t i = 0; i < p.rows; i++) {
    const float *a = p.a + i * p.a_row;
    masks[i] = p.depth == DEPTH       ? nonzeros(a, DEPTH)
               : p.depth == DEPTH / 2 ? nonzeros(a, DEPTH / 2)
                                      : nonzeros(a, p.depth);
  }
  switch (vectors) {
#define CASE(n)                                                       \
  case n:                                                             \
    for (int64_t i = 0; i < p.rows; i++) run_row(n, &p, i, masks[i]); \
    break;
    CASE(1)
    CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
        default : break;
  }
}

static bl_matrix from_on(bl_matrix matrix, int64_t row, int64_t column) {
  matrix.data += row * matrix.row + column * matrix.column;
  return matrix;
}

static void finish(const bl_gemm *g, bl_matrix c, bl_matrix add, int64_t rows, int64_t width) {
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0; j < width; j += LANES) {
      float *at = c.data + i * c.row + j;
      vf sum = load(at) + load_some(from_on(add, i, j).data, add.column, width - j);
      store(at, g->relu ? rectified(sum) : sum);
    }
  }
}

/* Rows `first` on, by the panel at column `j`. What has gaps goes through a buffer. */
static void run_panel(const bl_gemm *g, int64_t first, int64_t rows, int64_t j) {
  _Alignas(4 * LANES) float a_buffer[ROWS * DEPTH], c_buffer[ROWS * WIDTH];
  int64_t width = least(g->n - j, WIDTH);
  bool in_place = g->c.column == 1 && width % LANES == 0;
  bl_matrix c = in_place ? from_on(g->c, first, j) : (bl_matrix){c_buffer, WIDTH, 1, 0};
  block p = {.start = g->bias + j, .c = c.data, .c_row = c.row, .rows = rows};
  for (int t = 0; t < g->n_taps; t++) {
    for (int64_t k = 0; k < g->k; k += DEPTH) {
      bl_matrix a = from_on(g->a, first, k);
      a.data += g->taps[t].a;
      p.depth = least(g->k - k, DEPTH);
      if (a.column != 1) copy_matrix((bl_matrix){a_buffer, DEPTH, 1, 0}, a, rows, p.depth);
      p.a = a.column == 1 ? a.data : a_buffer;
      p.a_row = a.column == 1 ? a.row : DEPTH;
      p.b = g->b.data + j / WIDTH * g->b.panels + g->taps[t].b + k * WIDTH;
      p.relu = g->relu && !g->add.data && t == g->n_taps - 1 && k + DEPTH >= g->k;
      run_block(p, (width + LANES - 1) / LANES);
      p.start = c.data;
      p.start_row = c.row;
    }
  }
  if (g->add.data) finish(g, c, from_on(g->add, first, j), rows, width);
  if (!in_place) copy_matrix(from_on(g->c, first, j), c, rows, width);
}

void ISA(bl_cpu_sparse_gemm)(const bl_gemm *g) {
  int64_t blocks = (g->m + ROWS - 1) / ROWS;
  int64_t rows = (g->m + blocks - 1) / blocks;
  for (int64_t j = 0; j < g->n; j += WIDTH) {
    for (int64_t i = 0; i < g->m; i += rows) run_panel(g, i, least(g->m - i, rows), j);
  }
}
