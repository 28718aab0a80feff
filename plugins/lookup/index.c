#include "index.h"

#include <math.h>
#include <stdlib.h>

#include "beamlet/element.h"

/* The nodes of a level count from 1, and 0 is none. Those of the last level are the rows. Queries
 * go through a level in chunks, one step for all at a time, so that their loads overlap. */
enum { ROOT = 1, CHUNK = 256 };

typedef struct entry {
  int64_t key;
  bl_row parent, node;
} entry;

typedef struct bin {
  double low, high;
  bl_row parent, node;
  double reach; /* the largest value that it takes when they are clamped */
} bin;

typedef struct level {
  bl_dimension dimension;
  /* First keys that lie close together: the node of each from `least` on, and then one 0. */
  bl_row *direct;
  int64_t least;
  uint64_t span;
  /* Other keys: a hash table. */
  entry *entries;
  int bits;
  /* Bins, in order. A parent has those from first[parent] to first[parent + 1]. Parent 0 has one,
   * which holds nothing. */
  bin *bins;
  bl_row *first;
  double *lows; /* of the bins, closer together */
  bl_row most_bins;
  bool alike; /* all parents have that many */
} level;

struct bl_index {
  size_t n_levels;
  level levels[];
};

static entry *home_of(const level *l, bl_row parent, int64_t key) {
  uint64_t mixed = ((uint64_t)key + (uint64_t)parent * 0xc2b2ae3d27d4eb4fU) * 0x9e3779b97f4a7c15U;
  return &l->entries[((mixed ^ (mixed >> 32)) * 0x9e3779b97f4a7c15U) >> (64 - l->bits)];
}

/* The key's entry, or the empty one where it would go. */
static entry *probe(const level *l, entry *e, bl_row parent, int64_t key) {
  while (((e->key ^ key) | (e->parent ^ parent)) && e->node) {
    if (++e == l->entries + ((size_t)1 << l->bits)) e = l->entries;
  }
  return e;
}

/* ---- Building. `nodes` has each row's node of the level before, and gets that of this one. ----
 */

static bl_status twice(bl_row a, bl_row b, bl_error *error) {
  return BL_FAIL(error, BL_ERR_INPUT, "rows %d and %d have the same keys and bins", a - 1, b - 1);
}

static bl_status check_column(const bl_table_column *column, bool key, bl_error *error) {
  bool real = bl_dtype_is_float(column->type.dtype);
  if (column->type.rank > 0 || (key && real)) {
    return BL_FAIL(error, BL_ERR_INPUT, "column %s is %s, but must hold %s", column->name,
                   bl_type_label(&column->type).text, key ? "integers" : "numbers");
  }
  for (bl_row row = 1; row <= column->n_rows && (column->valid || !key); row++) {
    double value = key ? 0 : bl_load_double(column->data, column->type.dtype, row);
    const char *fault = column->valid && !column->valid[row] ? "missing"
                        : isnan(value)                       ? "NaN"
                        : !real && fabs(value) >= 0x1p53     ? "too large for an edge"
                                                             : NULL;
    if (fault)
      return BL_FAIL(error, BL_ERR_INPUT, "%s is %s in row %d", column->name, fault, row - 1);
  }
  return BL_OK;
}

static int64_t key_at(const bl_table_column *keys, bl_row row) {
  return bl_load_int(keys->data, keys->type.dtype, row);
}

static bl_status allocate_keys(level *l, bool first, bl_error *error) {
  const bl_table_column *keys = l->dimension.low;
  int64_t most = l->least = key_at(keys, 1);
  for (bl_row row = 2; row <= keys->n_rows; row++) {
    int64_t key = key_at(keys, row);
    if (key < l->least) l->least = key;
    if (key > most) most = key;
  }
  uint64_t range = (uint64_t)most - (uint64_t)l->least;
  if (first && range < 8 * (uint64_t)keys->n_rows + 4096) {
    l->span = range + 1;
    l->direct = calloc(l->span + 1, sizeof *l->direct);
  } else {
    /* A small table can afford to be nearly empty, which saves mispredicted probes. */
    l->bits = 64 - __builtin_clzl((unsigned long)keys->n_rows) + (keys->n_rows < 4096 ? 3 : 1);
    l->entries = calloc((size_t)1 << l->bits, sizeof *l->entries);
  }
  return l->direct || l->entries ? BL_OK : BL_NO_MEMORY(error);
}

/* A node is numbered like the first row that has it. */
static bl_status build_keys(level *l, bool first, bool last, bl_row *nodes, bl_error *error) {
  enum { AHEAD = 16 };
  const bl_table_column *keys = l->dimension.low;
  BL_TRY(allocate_keys(l, first, error));
  for (bl_row row = 1; row <= keys->n_rows; row++) {
    int64_t key = key_at(keys, row);
    bl_row *node = NULL;
    if (l->direct) {
      node = &l->direct[(uint64_t)key - (uint64_t)l->least];
    } else {
      if (row <= keys->n_rows - AHEAD) {
        __builtin_prefetch(home_of(l, nodes[row + AHEAD], key_at(keys, row + AHEAD)));
      }
      entry *e = probe(l, home_of(l, nodes[row], key), nodes[row], key);
      *e = (entry){key, nodes[row], e->node};
      node = &e->node;
    }
    if (*node && last) return twice(*node, row, error);
    if (!*node) *node = row;
    nodes[row] = *node;
  }
  return BL_OK;
}

static int compare_bins(const void *left, const void *right) {
  const bin *a = left;
  const bin *b = right;
  if (a->parent != b->parent) return a->parent < b->parent ? -1 : 1;
  if (a->low != b->low) return a->low < b->low ? -1 : 1;
  if (a->high != b->high) return a->high < b->high ? -1 : 1;
  return a->node < b->node ? -1 : a->node > b->node;
}

static bl_status sort_bins(level *l, const bl_row *nodes, bl_error *error) {
  const bl_table_column *low = l->dimension.low;
  const bl_table_column *high = l->dimension.high;
  l->bins = calloc((size_t)low->n_rows + 1, sizeof *l->bins);
  l->first = calloc((size_t)low->n_rows + 2, sizeof *l->first);
  l->lows = calloc((size_t)low->n_rows + 1, sizeof *l->lows);
  if (!l->bins || !l->first || !l->lows) return BL_NO_MEMORY(error);
  for (bl_row row = 1; row <= low->n_rows; row++) {
    bin *b = &l->bins[row];
    *b = (bin){bl_load_double(low->data, low->type.dtype, row),
               bl_load_double(high->data, high->type.dtype, row), nodes[row], .node = row};
    if (b->low < b->high) continue;
    return BL_FAIL(error, BL_ERR_INPUT, "%s is not below %s in row %d", low->name, high->name,
                   row - 1);
  }
  qsort(l->bins + 1, (size_t)low->n_rows, sizeof *l->bins, compare_bins);
  return BL_OK;
}

static bl_status build_bins(level *l, bool last, bl_row *nodes, bl_error *error) {
  bl_row n_rows = l->dimension.low->n_rows;
  BL_TRY(sort_bins(l, nodes, error));
  bin *kept = l->bins;
  l->first[1] = 1;
  for (const bin *b = l->bins + 1; b <= l->bins + n_rows; b++) {
    bool sibling = b->parent == kept->parent;
    bool same = sibling && b->low == kept->low && b->high == kept->high;
    if (same && last) return twice(kept->node, b->node, error);
    if (!same && sibling && b->low < kept->high) {
      return BL_FAIL(error, BL_ERR_INPUT, "the %s bins of rows %d and %d overlap%s",
                     l->dimension.name, kept->node - 1, b->node - 1,
                     last ? "" : "; if they depend on another coordinate, list that one first");
    }
    if (!same) {
      if (sibling) kept->reach = nextafter(kept->high, -INFINITY);
      *++kept = *b;
      kept->reach = INFINITY;
      l->lows[kept - l->bins] = kept->low;
      l->first[kept->parent + 1]++;
    }
    nodes[b->node] = kept->node;
  }
  l->alike = true;
  for (bl_row parent = ROOT; parent <= n_rows; parent++) {
    bl_row count = l->first[parent + 1];
    l->alike &= !count || !l->most_bins || count == l->most_bins;
    if (count > l->most_bins) l->most_bins = count;
    l->first[parent + 1] += l->first[parent];
  }
  return BL_OK;
}

static bl_status build(bl_index *index, bl_row *nodes, bl_error *error) {
  for (size_t d = 0; d < index->n_levels; d++) {
    level *l = &index->levels[d];
    bool last = d + 1 == index->n_levels;
    BL_TRY(check_column(l->dimension.low, !l->dimension.high, error));
    if (l->dimension.high) BL_TRY(check_column(l->dimension.high, false, error));
    BL_TRY(l->dimension.high ? build_bins(l, last, nodes, error)
                             : build_keys(l, d == 0, last, nodes, error));
  }
  return BL_OK;
}

bl_status bl_index_new(const bl_dimension *dimensions, size_t n_dimensions, bl_index **index,
                       bl_error *error) {
  bl_row n_rows = dimensions[0].low->n_rows;
  bl_index *fresh = *index = calloc(1, sizeof *fresh + n_dimensions * sizeof(level));
  if (!fresh) return BL_NO_MEMORY(error);
  fresh->n_levels = n_dimensions;
  for (size_t d = 0; d < n_dimensions; d++) fresh->levels[d].dimension = dimensions[d];
  bl_row *nodes = malloc(((size_t)n_rows + 1) * sizeof *nodes);
  if (!nodes) return BL_NO_MEMORY(error);
  for (bl_row row = 0; row <= n_rows; row++) nodes[row] = ROOT;
  bl_status status = build(fresh, nodes, error);
  free(nodes);
  return status;
}

void bl_index_free(void *index) {
  bl_index *own = index;
  for (level *l = own->levels; l < own->levels + own->n_levels; l++) {
    free(l->direct);
    free(l->entries);
    free(l->bins);
    free(l->first);
    free(l->lows);
  }
  free(own);
}

/* ---- Finding ---- */

/* Gives the usual dtypes loops of their own. */
#define LOAD(to, load, values, start, n)                                                        \
  switch ((values)->dtype) {                                                                    \
  case BL_I32:                                                                                  \
    for (int i = 0; i < (n); i++) (to)[i] = load((values)->data, BL_I32, (start) + i);          \
    break;                                                                                      \
  case BL_I64:                                                                                  \
    for (int i = 0; i < (n); i++) (to)[i] = load((values)->data, BL_I64, (start) + i);          \
    break;                                                                                      \
  case BL_F32:                                                                                  \
    for (int i = 0; i < (n); i++) (to)[i] = load((values)->data, BL_F32, (start) + i);          \
    break;                                                                                      \
  default:                                                                                      \
    for (int i = 0; i < (n); i++) (to)[i] = load((values)->data, (values)->dtype, (start) + i); \
  }

static void find_keys(const level *l, const bl_tensor *values, int64_t start, int n,
                      bl_row *nodes) {
  int64_t keys[CHUNK];
  LOAD(keys, bl_load_int, values, start, n)
  /* A uint64 above INT64_MAX has the bits of a negative number, but is not that number. */
  if ((values->dtype == BL_U64) != (l->dimension.low->type.dtype == BL_U64)) {
    for (int i = 0; i < n; i++) nodes[i] = keys[i] < 0 ? 0 : nodes[i];
  }
  if (l->direct) {
    for (int i = 0; i < n; i++) {
      uint64_t place = (uint64_t)keys[i] - (uint64_t)l->least;
      nodes[i] *= l->direct[place < l->span ? place : l->span]; /* of ROOT, or of 0 */
    }
    return;
  }
  entry *homes[CHUNK];
  for (int i = 0; i < n; i++) __builtin_prefetch(homes[i] = home_of(l, nodes[i], keys[i]));
  for (int i = 0; i < n; i++) nodes[i] = probe(l, homes[i], nodes[i], keys[i])->node;
}

/* Gives the last bin of each parent that starts at or below x, or else its first. */
static void search(const level *l, const double *x, const bl_row *parents, int n, bl_row *places) {
  const double *lows = l->lows;
  for (int i = 0; i < n; i++) places[i] = l->first[parents[i]];
  if (l->alike) { /* the same steps suit all, and parent 0 may stray into the next one's bins */
    for (bl_row left = l->most_bins, half; (half = left / 2); left -= half) {
      for (int i = 0; i < n; i++) places[i] += half & -(lows[places[i] + half] <= x[i]);
    }
    return;
  }
  bl_row left[CHUNK];
  for (int i = 0; i < n; i++) left[i] = l->first[parents[i] + 1] - places[i];
  for (bl_row most = l->most_bins; most > 1; most -= most / 2) {
    for (int i = 0; i < n; i++) {
      bl_row half = left[i] >> 1;
      places[i] += half & -(lows[places[i] + half] <= x[i]);
      left[i] -= half;
    }
  }
}

/* Returns the first query that is in error, or `n`. */
static int find_bins(const level *l, const bl_tensor *values, int64_t start, int n,
                     bl_outside outside, bl_row *nodes) {
  double x[CHUNK];
  bl_row places[CHUNK];
  bl_row found[CHUNK];
  LOAD(x, bl_load_double, values, start, n)
  search(l, x, nodes, n, places);
  const bin *bins = l->bins;
  if (outside == BL_OUTSIDE_CLAMP) { /* only NaN and the gaps are left out */
    for (int i = 0; i < n; i++) found[i] = bins[places[i]].node & -(x[i] <= bins[places[i]].reach);
  } else {
    for (int i = 0; i < n; i++) {
      const bin *b = &bins[places[i]];
      found[i] = b->node & -((x[i] >= b->low) & (x[i] < b->high));
    }
  }
  for (int i = 0; outside == BL_OUTSIDE_ERROR && i < n; i++) {
    if (nodes[i] && !found[i]) return i;
  }
  for (int i = 0; i < n; i++) nodes[i] = nodes[i] ? found[i] : 0;
  return n;
}

bl_status bl_index_find(const bl_index *index, const bl_query *queries, int64_t n,
                        bl_outside outside, bl_row *rows, int64_t *failed, bl_error *error) {
  for (int64_t start = 0; start < n; start += CHUNK) {
    int count = n - start < CHUNK ? (int)(n - start) : CHUNK;
    bl_row *nodes = rows + start;
    for (int i = 0; i < count; i++) nodes[i] = ROOT;
    for (const bl_query *query = queries; query < queries + index->n_levels; query++) {
      for (int i = 0; query->valid && i < count; i++) nodes[i] &= query->valid[start + i] != 0;
    }
    for (size_t d = 0; d < index->n_levels; d++) {
      const level *l = &index->levels[d];
      const bl_tensor *values = &queries[d].values;
      if (!l->bins) {
        find_keys(l, values, start, count, nodes);
        continue;
      }
      int lost = find_bins(l, values, start, count, outside, nodes);
      if (lost == count) continue;
      *failed = start + lost;
      return BL_FAIL(error, BL_ERR_MODULE, "%s is %.9g, which is in no bin", l->dimension.name,
                     bl_load_double(values->data, values->dtype, *failed));
    }
  }
  return BL_OK;
}
