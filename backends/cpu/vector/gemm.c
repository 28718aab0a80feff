#include "gemm.h"

#include "beamlet/backend.h"
#include "elements.h"

/* A tile's sums, with one row of b and one value of a, fill the registers. */
enum { ROWS = LANES == 16 ? 8 : 4, MOST_ROWS = 8, VECTORS = 3, WIDTH = VECTORS * LANES };
/* So that a panel of b stays in the first cache, and a block of a in the second. */
enum { DEPTH = 16384 / 4 / WIDTH / 8 * 8, BLOCK_ROWS = 256, EDGE_ROWS = 32 };

typedef enum start { FROM_ZERO, BIAS_BY_ROW, BIAS_BY_COLUMN, FROM_C } start;

/* Some rows of a, times up to VECTORS vectors of b. The last vector may overlap the one before. */
typedef struct panel {
  const bl_gemm *g;
  int64_t k;
  const float *a, *b, *add, *bias;
  float *c;
  int64_t a_panels, b_row, c_row;
  int64_t b_at[VECTORS], c_at[VECTORS];
  start start;
  bool relu;
} panel;

/* A `plain` panel is the usual one of a dense layer, for which most of the addressing is constant:
 * packed weights by whole vectors in order, with one tap and a bias. */
BL_INLINE void tile(int rows, int vectors, bool paired, bool plain, const panel *p, int64_t i) {
  const bl_gemm *g = p->g;
  const int64_t a_row = plain ? 1 : g->a.row;
  const int64_t a_column = plain ? LANES : g->a.column;
  int64_t b_at[VECTORS] = {0};
  int64_t c_at[VECTORS] = {0};
  for (int64_t v = 1; v < vectors; v++) {
    b_at[v] = plain ? v * LANES : p->b_at[v];
    c_at[v] = plain ? v * LANES : p->c_at[v];
  }
  vf sums[MOST_ROWS][VECTORS];
#define EACH_SUM                                         \
  _Pragma("GCC unroll 8") for (int r = 0; r < rows; r++) \
      _Pragma("GCC unroll 3") for (int v = 0; v < vectors; v++)
  float *c = p->c + i * p->c_row;
  if (p->start == BIAS_BY_ROW) {
    EACH_SUM sums[r][v] = splat(p->bias[i + r]);
  } else if (!plain && p->start == BIAS_BY_COLUMN) {
    EACH_SUM sums[r][v] = load(p->bias + (int64_t)v * LANES);
  } else if (plain || p->start == FROM_C) {
    EACH_SUM sums[r][v] = load(c + r * p->c_row + c_at[v]);
  } else {
    EACH_SUM sums[r][v] = splat(0);
  }
  const float *first = p->a + (uint64_t)i / LANES * p->a_panels + (uint64_t)i % LANES * a_row;
  for (int t = 0; t < (plain ? 1 : g->n_taps); t++) {
    const float *a = first + (plain ? 0 : g->taps[t].a);
    const float *b = p->b + (plain ? 0 : g->taps[t].b);
    for (int64_t k = p->k; k > 0; k--, a += a_column, b += p->b_row) {
      vf from_b[VECTORS];
#pragma GCC unroll 3
      for (int v = 0; v < vectors; v++) from_b[v] = load(b + b_at[v]);
      EACH_SUM sums[r][v] =
          (paired ? dot_pairs : fma_of)(splat(a[r * a_row]), from_b[v], sums[r][v]);
    }
  }
  if (p->add) EACH_SUM sums[r][v] += load(p->add + (i + r) * g->add.row + c_at[v]);
  if (p->relu) EACH_SUM sums[r][v] = rectified(sums[r][v]);
  EACH_SUM store(c + r * p->c_row + c_at[v], sums[r][v]);
#undef EACH_SUM
}

/* With its own copy of the panel, the compiler knows that no store changes that. */
BL_INLINE void tiles(int vectors, bool paired, bool plain, panel p, int64_t m) {
  int64_t i = 0;
  /* One vector makes too few chains to hide the latency, unless there are more rows. */
  for (; vectors == 1 && LANES > ROWS && i + MOST_ROWS <= m; i += MOST_ROWS)
    tile(MOST_ROWS, 1, paired, plain, &p, i);
  for (; i + ROWS <= m; i += ROWS) tile(ROWS, vectors, paired, plain, &p, i);
  if (ROWS > 4 && (m & 4)) tile(4, vectors, paired, plain, &p, i), i += 4;
  if ((m & 3) == 3) tile(3, vectors, paired, plain, &p, i);
  if ((m & 3) == 2) tile(2, vectors, paired, plain, &p, i);
  if ((m & 3) == 1) tile(1, vectors, paired, plain, &p, i);
}

#define TILES(name, vectors, paired, plain)                               \
  static __attribute__((noinline)) void name(const panel *p, int64_t m) { \
    tiles(vectors, paired, plain, *p, m);                                 \
  }
TILES(plain_tiles, 3, false, true)
TILES(tiles_of_3, 3, false, false)
TILES(tiles_of_2, 2, false, false)
TILES(tiles_of_1, 1, false, false)
#if HAS_BFLOAT16
TILES(paired_tiles_of_3, 3, true, false)
TILES(paired_tiles_of_2, 2, true, false)
TILES(paired_tiles_of_1, 1, true, false)
#endif

static void run_tiles(const panel *p, int64_t vectors, int64_t m) {
  const bl_gemm *g = p->g;
#if HAS_BFLOAT16
  if (g->paired) {
    (vectors == 3 ? paired_tiles_of_3 : vectors == 2 ? paired_tiles_of_2 : paired_tiles_of_1)(p, m);
    return;
  }
#endif
  bool plain = g->a.panels && g->bias && p->c_at[2] == (int64_t)2 * LANES && g->n_taps == 1 &&
               !g->taps->a && !g->taps->b;
  (vectors == 1 ? tiles_of_1 : vectors == 2 ? tiles_of_2 : plain ? plain_tiles : tiles_of_3)(p, m);
}

/* Where c's vectors cannot be written in place, they go through a buffer. */
static void run_edge(panel p, int64_t vectors, int64_t m, int64_t width) {
  const bl_gemm *g = p.g;
  float buffer[EDGE_ROWS][WIDTH];
  float *c = p.c;
  const float *add = p.add;
  bool relu = p.relu;
  p.c = buffer[0];
  p.c_row = WIDTH;
  p.add = NULL;
  p.relu = false;
  for (int64_t v = 0; v < VECTORS; v++) p.c_at[v] = v * LANES;
  for (int64_t first = 0; first < m; first += EDGE_ROWS) {
    int64_t rows = least(m - first, EDGE_ROWS);
    for (int64_t i = 0; p.start == FROM_C && i < rows; i++) {
      for (int64_t j = 0; j < width; j += LANES) {
        store(buffer[i] + j,
              load_some(c + (first + i) * g->c.row + j * g->c.column, g->c.column, width - j));
      }
    }
    run_tiles(&p, vectors, rows);
    for (int64_t i = first; i < first + rows; i++) {
      for (int64_t j = 0; j < width; j += LANES) {
        vf sum = load(buffer[i - first] + j);
        if (add)
          sum += load_some(add + i * g->add.row + j * g->add.column, g->add.column, width - j);
        store_some(c + i * g->c.row + j * g->c.column, g->c.column, width - j,
                   relu ? rectified(sum) : sum);
      }
    }
    p.a += EDGE_ROWS / LANES * p.a_panels;
    if (p.start == BIAS_BY_ROW) p.bias += EDGE_ROWS;
  }
}

/* Columns `first` on, `width` of them, of the rows and the depth that `p` begins at. */
static void run_panel(panel p, int64_t m, int64_t first, int64_t width) {
  const bl_gemm *g = p.g;
  int64_t vectors = (width + LANES - 1) / LANES;
  bool whole = width % LANES == 0;
  bool in_place = g->b.panels || (g->b.column == 1 && width >= LANES);
  bool overlaps =
      !whole && !g->b.panels && in_place && g->c.column == 1 && (!p.add || g->add.column == 1);
  in_place &= whole || overlaps || g->b.panels;
  _Alignas(BL_ALIGNMENT) float packed[DEPTH][WIDTH];
  p.b += g->b.panels ? first / LANES * g->b.panels : first * g->b.column;
  p.c += first * g->c.column;
  if (p.add) p.add += first * g->add.column;
  if (p.start == BIAS_BY_COLUMN) p.bias += first;
  for (int64_t v = 0; v < VECTORS; v++) {
    p.c_at[v] = overlaps && v == vectors - 1 ? width - LANES : v * LANES;
    p.b_at[v] = g->b.panels ? v * g->b.panels : p.c_at[v];
  }
  if (!in_place) {
    bool turns = g->b.row == 1 && whole;
    bl_cpu_plane plane = {
        {(char *)packed, (const char *)p.b, 1, g->b.column, width}, WIDTH, 1, p.k};
    if (turns) bl_cpu_convert_plane(plane, BL_F32, BL_F32, bl_cpu_convert_line);
    for (int64_t k = 0; !turns && k < p.k; k++) {
      for (int64_t j = 0; j < width; j += LANES) {
        store(packed[k] + j,
              load_some(p.b + k * g->b.row + j * g->b.column, g->b.column, width - j));
      }
    }
    p.b = packed[0];
    p.b_row = WIDTH;
  }
  if (overlaps || (whole && g->c.column == 1 && (!p.add || g->add.column == 1))) {
    run_tiles(&p, vectors, m);
  } else {
    run_edge(p, vectors, m, width);
  }
}

/* Never leaves a last panel of one vector, which is slow and has nothing to overlap. */
static int64_t next_width(int64_t left) {
  return left <= WIDTH ? left : left <= WIDTH + LANES ? WIDTH - LANES : WIDTH;
}

void ISA(bl_cpu_gemm)(const bl_gemm *g) {
  int64_t blocks = g->n_taps == 1 ? (g->k + DEPTH - 1) / DEPTH : 1;
  int64_t depth = blocks > 1 ? (g->k + blocks - 1) / blocks : g->k;
  start first = !g->bias ? FROM_ZERO : g->b.panels ? BIAS_BY_COLUMN : BIAS_BY_ROW;
  int64_t a_panels = g->a.panels ? g->a.panels : LANES * g->a.row;
  for (int64_t i = 0; i < g->m; i += BLOCK_ROWS) {
    for (int64_t k = 0; k == 0 || k < g->k; k += depth + !depth) {
      bool last = k + depth >= g->k;
      panel p = {.g = g,
                 .k = least(depth, g->k - k),
                 .a = g->a.data + i / LANES * a_panels + k * g->a.column,
                 .b = g->b.data + k * g->b.row,
                 .add = last && g->add.data ? g->add.data + i * g->add.row : NULL,
                 .bias = first == BIAS_BY_ROW ? g->bias + i : g->bias,
                 .c = g->c.data + i * g->c.row,
                 .a_panels = a_panels,
                 .b_row = g->b.row,
                 .c_row = g->c.row,
                 .start = k ? FROM_C : first,
                 .relu = last && g->relu};
      for (int64_t j = 0, width = 0; j < g->n; j += width) {
        width = next_width(g->n - j);
        run_panel(p, least(g->m - i, BLOCK_ROWS), j, width);
      }
    }
  }
}
