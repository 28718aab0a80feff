#include "gemm.h"

#include "beamlet/backend.h"
#include "elements.h"

/* A tile's sums, with one row of b and one value of a, fill the registers. Where there are 16 of
 * those, two vectors lose less between one tile and the next than three do. */
enum { USUAL_VECTORS = LANES == 16 ? 3 : 2, VECTORS = 4, WIDTH = VECTORS * LANES };
enum { MOST_ROWS = 8, FEW_ROWS = 3, CACHED_WEIGHTS = 16384 };
/* So that a panel of b stays in the first cache, and a block of a in the second. */
enum { DEPTH = 16384 / 4 / (USUAL_VECTORS * LANES) / 8 * 8, BLOCK_ROWS = 288, EDGE_ROWS = 48 };

/* Builds that are only for tests would take several times as long. */
#if defined(BL_EMULATE) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

BL_INLINE int rows_for(int vectors) {
  return vectors == VECTORS ? FEW_ROWS : LANES == 16 || vectors == 1 ? MOST_ROWS : 12 / vectors;
}

typedef enum start { FROM_ZERO, BIAS_BY_ROW, BIAS_BY_COLUMN, FROM_C } start;

/* Some rows of a, times up to VECTORS vectors of b. The last vector may overlap the one before. */
typedef struct panel {
  const bl_gemm *g;
  int64_t k;
  const float *a, *b, *add, *bias;
  float *c;
  int64_t a_row, a_column, a_panels, b_row, c_row, add_row;
  int64_t repeats; /* further panels like it that follow, in place */
  int64_t stride;  /* in bytes, of the fetching ahead */
  int64_t b_at[VECTORS], c_at[VECTORS];
  start start;
  bool relu;
} panel;

/* What a tile may take for granted. Where k is 16, each branch between two tiles costs 3%. */
enum {
  PACKED_A =
      1, /* a is packed weights with a bias, the vectors are in order, and there is one tap */
  PACKED_B = 2, /* likewise b */
  BARE = 4,     /* one tap, nothing to add, and a start from such a bias, or else from zero */
  PAIRED = 8,
  PACKED = PACKED_A | PACKED_B
};

/* Large weights come from memory, so while a panel of them is used, its tiles fetch the next. */
BL_INLINE void tile(int rows, int vectors, int kind, const panel *p, int64_t i) {
  const bl_gemm *g = p->g;
  const bool bare = kind & BARE, one_tap = kind & (PACKED | BARE), fetches = kind == PACKED_B;
  const start start = !bare             ? p->start
                      : kind & PACKED_A ? BIAS_BY_ROW
                      : kind & PACKED_B ? BIAS_BY_COLUMN
                                        : FROM_ZERO;
  const int64_t a_row = kind & PACKED_A ? 1 : p->a_row;
  const int64_t a_column = kind & PACKED_A ? LANES : p->a_column;
  const int64_t b_row = kind & PACKED_B ? LANES : p->b_row;
  int64_t b_at[VECTORS] = {0};
  int64_t c_at[VECTORS] = {0};
  for (int64_t v = 1; v < vectors; v++) {
    b_at[v] = kind & PACKED_A ? v * LANES : p->b_at[v];
    c_at[v] = kind & PACKED ? v * LANES : p->c_at[v];
  }
  /* A tile may span two panels, but begins at an even row, so no pair of rows does. */
  int64_t a_at[MOST_ROWS];
  UNROLLED
  for (int r = 0; r < rows; r++) {
    uint64_t row = (uint64_t)i + r;
    a_at[r] = r % 2 ? a_at[r - 1] + a_row
              : one_tap && !(kind & PACKED_A)
                  ? (i + r) * a_row
                  : (int64_t)(row / LANES * p->a_panels + row % LANES * a_row);
  }
  vf sums[MOST_ROWS][VECTORS];
#define EACH_SUM UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
  float *c = p->c + i * p->c_row;
  if (!(kind & PACKED_B) && start == BIAS_BY_ROW) {
    EACH_SUM sums[r][v] = splat(p->bias[i + r]);
  } else if (!(kind & PACKED_A) && start == BIAS_BY_COLUMN) {
    EACH_SUM sums[r][v] = load(p->bias + (int64_t)v * LANES);
  } else if (kind & PACKED || start == FROM_C) {
    EACH_SUM sums[r][v] = load(c + r * p->c_row + c_at[v]);
  } else {
    EACH_SUM sums[r][v] = splat(0);
  }
  const char *ahead =
      (const char *)(p->b + vectors * b_at[1]) + i / rows_for(vectors) * p->k * p->stride;
  UNROLLED
  for (int r = 0; fetches && r < rows; r++) __builtin_prefetch(c + (rows + r) * p->c_row);
  for (int t = 0; t < (one_tap ? 1 : g->n_taps); t++) {
    const float *a = p->a + (one_tap ? 0 : g->taps[t].a);
    const float *b = p->b + (one_tap ? 0 : g->taps[t].b);
    for (int64_t k = p->k; k > 0; k--, a += a_column, b += b_row) {
      vf from_b[VECTORS];
      UNROLLED
      for (int v = 0; v < vectors; v++) {
        from_b[v] = load(b + b_at[v]);
        if (fetches) __builtin_prefetch(ahead + b_at[v] * sizeof *b, 0, 2);
      }
      ahead += p->stride;
      EACH_SUM sums[r][v] =
          (kind & PAIRED ? dot_pairs : fma_of)(splat(a[a_at[r]]), from_b[v], sums[r][v]);
    }
  }
  if (!bare && p->add) EACH_SUM sums[r][v] += load(p->add + (i + r) * p->add_row + c_at[v]);
  if (kind != BARE && p->relu) EACH_SUM sums[r][v] = rectified(sums[r][v]);
  EACH_SUM store(c + r * p->c_row + c_at[v], sums[r][v]);
#undef EACH_SUM
}

/* Few rows make too few chains to hide the latency, so the last two tiles share what is left. */
BL_INLINE void tiles(int vectors, int kind, const panel *p, int64_t m) {
  const int most = rows_for(vectors);
  int64_t i = 0;
  for (; most > FEW_ROWS && (m - i == most || m - i >= most + (most > 4 ? 4 : 0)); i += most)
    tile(most, vectors, kind, p, i);
  for (; most > 4 && m - i >= 4 && (m - i != 5 || !(kind & PACKED_A)); i += 4)
    tile(4, vectors, kind, p, i);
  if (kind & PACKED_A && m - i == 5) tile(5, vectors, kind, p, i);
  if (m - i == 3) tile(3, vectors, kind, p, i);
  if (m - i == 2) tile(2, vectors, kind, p, i);
  if (m - i == 1) tile(1, vectors, kind, p, i);
}

/* With its own copy of the panel, the compiler knows that no store changes that. */
BL_INLINE void panels(int vectors, int kind, panel p, int64_t m) {
  const int64_t width = (int64_t)vectors * LANES;
  const int64_t b_step = p.g->b.panels ? vectors * p.g->b.panels : width;
  if (kind == PACKED_B) p.stride = (int64_t)sizeof(vf) * rows_for(vectors) / m + 1;
  for (int64_t left = p.repeats;; left--, p.b += b_step, p.c += width) {
    tiles(vectors, kind, &p, m);
    if (left == 0) return;
    if (p.add) p.add += width;
    if (p.start == BIAS_BY_COLUMN) p.bias += width;
  }
}

#define TILES(name, vectors, kind)                                        \
  static __attribute__((noinline)) void name(const panel *p, int64_t m) { \
    panels(vectors, kind, *p, m);                                         \
  }
TILES(bare_tiles_by_row, USUAL_VECTORS, PACKED_A | BARE)
TILES(tiles_by_row, USUAL_VECTORS, PACKED_A)
TILES(bare_tiles_by_column, USUAL_VECTORS, PACKED_B | BARE)
TILES(tiles_by_column, USUAL_VECTORS, PACKED_B)
TILES(bare_tiles_of_2, 2, BARE)
TILES(bare_tiles_of_3, 3, BARE)
TILES(tiles_of_1, 1, 0)
TILES(tiles_of_2, 2, 0)
TILES(tiles_of_3, 3, 0)
TILES(tiles_of_4, 4, 0)
#if HAS_BFLOAT16
TILES(paired_tiles_of_1, 1, PAIRED)
TILES(paired_tiles_of_2, 2, PAIRED)
TILES(paired_tiles_of_3, 3, PAIRED)
#endif

static void run_tiles(const panel *p, int64_t vectors, int64_t m) {
  const bl_gemm *g = p->g;
#if HAS_BFLOAT16
  if (g->paired) {
    (vectors == 3 ? paired_tiles_of_3 : vectors == 2 ? paired_tiles_of_2 : paired_tiles_of_1)(p, m);
    return;
  }
#endif
  bool one_tap = g->n_taps == 1 && !g->taps->a && !g->taps->b;
  bool usual = vectors == USUAL_VECTORS && p->c_at[vectors - 1] == (vectors - 1) * LANES;
  if (one_tap && usual && g->a.panels && g->bias) {
    (p->start != FROM_C && !p->add ? bare_tiles_by_row : tiles_by_row)(p, m);
  } else if (one_tap && usual && g->b.panels && g->bias) {
    bool small = g->k * g->n <= CACHED_WEIGHTS;
    (p->start != FROM_C && !p->add && small ? bare_tiles_by_column : tiles_by_column)(p, m);
  } else if (one_tap && vectors > 1 && p->start == FROM_ZERO && !g->a.panels && !g->b.panels &&
             !p->add && !p->relu) {
    (vectors == 2 ? bare_tiles_of_2 : bare_tiles_of_3)(p, m);
  } else {
    (vectors == 1   ? tiles_of_1
     : vectors == 2 ? tiles_of_2
     : vectors == 3 ? tiles_of_3
                    : tiles_of_4)(p, m);
  }
}

/* Where c's vectors cannot be written in place, they go through a buffer. */
static void run_edge(panel p, int64_t vectors, int64_t m, int64_t width) {
  const bl_gemm *g = p.g;
  float buffer[EDGE_ROWS][WIDTH];
  float *c = p.c;
  const int64_t step = g->c.column;
  const float *add = p.add;
  bool relu = p.relu && add;
  p.c = buffer[0];
  p.c_row = WIDTH;
  p.add = NULL;
  p.relu &= !add;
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
      float *sums = buffer[i - first];
      for (int64_t j = 0; add && j < width; j += LANES) {
        vf sum = load(sums + j) +
                 load_some(add + i * g->add.row + j * g->add.column, g->add.column, width - j);
        store(sums + j, relu ? rectified(sum) : sum);
      }
      float *to = c + i * g->c.row;
      UNROLLED
      for (int64_t j = 0; j < width; j++) to[j * step] = sums[j];
    }
    p.a += EDGE_ROWS / LANES * p.a_panels;
    if (p.start == BIAS_BY_ROW) p.bias += EDGE_ROWS;
  }
}

/* Columns `first` on, `width` of them, of the rows and the depth that `p` begins at. */
static void run_panel(const panel *block, int64_t m, int64_t first, int64_t width) {
  panel p = *block;
  const bl_gemm *g = p.g;
  int64_t vectors = (width + LANES - 1) / LANES;
  bool whole = width % LANES == 0;
  bool in_place = g->b.panels || (g->b.column == 1 && width >= LANES);
  bool overlaps =
      !whole && !g->b.panels && in_place && g->c.column == 1 && (!p.add || g->add.column == 1);
  in_place &= whole || overlaps || g->b.panels;
  _Alignas(BL_ALIGNMENT) float packed[DEPTH * 3 * LANES];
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
        {(char *)packed, (const char *)p.b, 1, g->b.column, width}, vectors * LANES, 1, p.k};
    if (turns) bl_cpu_convert_plane(plane, BL_F32, BL_F32, bl_cpu_convert_line);
    for (int64_t k = 0; !turns && k < p.k; k++) {
      for (int64_t j = 0; j < width; j += LANES) {
        store(packed + k * vectors * LANES + j,
              load_some(p.b + k * g->b.row + j * g->b.column, g->b.column, width - j));
      }
    }
    p.b = packed;
    p.b_row = vectors * LANES;
  }
  if (overlaps || (whole && g->c.column == 1 && (!p.add || g->add.column == 1))) {
    run_tiles(&p, vectors, m);
  } else {
    run_edge(p, vectors, m, width);
  }
}

/* Never leaves a last panel of one vector, which is slow and has nothing to overlap. */
static int64_t next_width(int64_t left, int64_t usual) {
  if (left <= usual || left <= (int64_t)3 * LANES) return left;
  return left <= usual + LANES ? usual - LANES : usual;
}

void OWN_ISA(bl_cpu_gemm)(const bl_gemm *g) {
  /* Few rows read each weight once, so they need no blocks, but more vectors for enough chains. */
  bool few = g->m <= FEW_ROWS && g->b.panels && !g->paired;
  int64_t blocks = g->n_taps == 1 && !few ? (g->k + DEPTH - 1) / DEPTH : 1;
  int64_t depth = blocks > 1 ? (g->k + blocks - 1) / blocks : g->k;
  int64_t usual = few ? WIDTH : USUAL_VECTORS * LANES;
  bool in_place =
      (g->b.panels || g->b.column == 1) && g->c.column == 1 && (!g->add.data || g->add.column == 1);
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
                 .a_row = g->a.row,
                 .a_column = g->a.column,
                 .a_panels = a_panels,
                 .b_row = g->b.row,
                 .c_row = g->c.row,
                 .add_row = g->add.row,
                 .start = k ? FROM_C : first,
                 .relu = last && g->relu};
      for (int64_t j = 0, width = 0; j < g->n; j += width) {
        width = next_width(g->n - j, usual);
        int64_t beyond = g->n - j - width;
        if (beyond % usual) beyond -= LANES + 1; /* as next_width does */
        p.repeats = in_place && width == usual && beyond > 0 ? beyond / usual : 0;
        run_panel(&p, least(g->m - i, BLOCK_ROWS), j, width);
        j += p.repeats * width;
      }
    }
  }
}
