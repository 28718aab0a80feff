/* Batches find their rows' cells in parallel. The weights are added in input order, so the sums are
 * the same at any thread count and batch size. */
#include "modules/histogram.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "beamlet/expression.h"
#include "config/node.h"
#include "modules/builtin.h"
#include "plan/identity.h"
#include "plan/setup.h"

enum { MOST_CELLS = 1 << 22, SKIPPED = -1 };

typedef struct filler {
  const bl_node *of, *bins, *range, *weight;
  const char *file;

  bl_histogram histogram;
  bl_column inputs[BL_MAX_AXES + 1]; /* the weight is last */
  size_t n_inputs;
  bl_column cells;
  bl_counter entries, missing;
} filler;

static const bl_param PARAMS[] = {
    BL_PARAM(filler, of, NODE, "an expression, or a list of up to 3", .takes = "text|[text]"),
    BL_PARAM(filler, bins, NODE,
             "their number, or their edges; for a list of expressions, a list of those",
             .takes = "integer|[number|[number]]"),
    BL_PARAM(filler, range, NODE, "[lower, upper] for a number of bins; likewise",
             .takes = "[number|null|[number]]", .fallback = ""),
    BL_PARAM(filler, weight, NODE, "an expression", .takes = "text", .fallback = ""),
    BL_PARAM(filler, file, NEW_FILE, "JSON, which the `hist` package reads", .fallback = ""),
    {0},
};

static bl_status read_rising(bl_setup *setup, const bl_node *list, double **numbers,
                             bl_error *error) {
  double *x = *numbers = BL_NEW(setup->plan->arena, double, list->n_items);
  bool good = list->kind == BL_NODE_LIST && list->n_items > 1;
  for (size_t i = 0; good && i < list->n_items; i++) {
    const char *text = list->items[i]->text;
    good =
        text && bl_parse_float(text, &x[i]) && isfinite(x[i] - x[0]) && (i == 0 || x[i] > x[i - 1]);
  }
  bl_setup_at(setup, list);
  return good ? BL_OK
              : BL_FAIL(error, BL_ERR_CONFIG, "expected a list of finite numbers that rise");
}

static bl_status read_axis(bl_setup *setup, const bl_node *bins, const bl_node *range,
                           bl_histogram_axis *axis, bl_error *error) {
  bool has_range = range && range->kind != BL_NODE_NULL;
  double *edges = NULL;
  bl_setup_at(setup, bins);
  if (bins->kind == BL_NODE_LIST && !has_range) {
    BL_TRY(read_rising(setup, bins, &edges, error));
    axis->edges = edges;
    axis->bins = (int64_t)bins->n_items - 1;
    return BL_OK;
  }
  if (!bins->text || !bl_parse_int(bins->text, &axis->bins) || axis->bins < 1 || !has_range ||
      range->n_items != 2) {
    return BL_FAIL(
        error, BL_ERR_CONFIG,
        "an axis takes a number of bins and a range, as in `bins: 20` and `range: [0, 100]`, "
        "or only edges, as in `bins: [0, 10, 100]`");
  }
  BL_TRY(read_rising(setup, range, &edges, error));
  axis->lower = edges[0];
  axis->upper = edges[1];
  return BL_OK;
}

/* With a list of expressions, `bins` and `range` have an entry for each. */
static bl_status read_axes(filler *f, bl_setup *setup, const bl_node *const *values,
                           bl_error *error) {
  bl_histogram *h = &f->histogram;
  bool listed = f->of->kind == BL_NODE_LIST;
  bl_setup_at(setup, f->bins);
  if (h->n_axes == 0 || h->n_axes > BL_MAX_AXES ||
      (listed && (f->bins->n_items != h->n_axes || (f->range && f->range->n_items != h->n_axes)))) {
    return BL_FAIL(
        error, BL_ERR_CONFIG,
        "a list in 'of' takes 1 to %d expressions, each with an entry in 'bins' and 'range'",
        BL_MAX_AXES);
  }
  h->n_cells = 1;
  for (size_t a = 0; a < h->n_axes; a++) {
    h->axes[a].label = values[a]->text;
    BL_TRY(read_axis(setup, listed ? f->bins->items[a] : f->bins,
                     listed && f->range ? f->range->items[a] : f->range, &h->axes[a], error));
    if (h->axes[a].bins > MOST_CELLS || (h->n_cells *= h->axes[a].bins + 2) > MOST_CELLS) {
      return BL_FAIL(error, BL_ERR_CONFIG, "a histogram may have %d bins in all", MOST_CELLS);
    }
  }
  return BL_OK;
}

static bl_status set_up(void *self, bl_setup *setup, bl_error *error) {
  filler *f = self;
  const bl_node *const *values = NULL;
  const bl_node *nodes[BL_COUNT(f->inputs)];
  BL_TRY(bl_node_texts(&f->of, &values, &f->histogram.n_axes, error));
  BL_TRY(read_axes(f, setup, values, error));
  for (; f->n_inputs < f->histogram.n_axes; f->n_inputs++) nodes[f->n_inputs] = values[f->n_inputs];
  if (f->weight) nodes[f->n_inputs++] = f->weight;
  BL_TRY(bl_setup_features(setup, nodes, f->n_inputs, BL_F64, true, f->inputs, error));
  for (size_t i = 0; i < f->n_inputs; i++) {
    if (bl_setup_def(setup, f->inputs[i])->type.rank == 0) continue;
    return BL_FAIL(error, BL_ERR_CONFIG, "%s is an array, but a number is needed", nodes[i]->text);
  }
  f->cells = bl_setup_make(setup, "cells", bl_setup_def(setup, f->inputs[0])->collection,
                           &(bl_type){.dtype = BL_I32});
  f->entries = bl_setup_counter(setup, "entries");
  f->missing = bl_setup_counter(setup, "missing");
  f->histogram.cells = calloc((size_t)f->histogram.n_cells, sizeof(bl_cell));
  bl_setup_keep(setup, f->histogram.cells, (size_t)f->histogram.n_cells * sizeof(bl_cell));
  return f->histogram.cells ? BL_OK : BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
}

/* With the arithmetic of Boost.Histogram, so that a value on an edge goes where `hist` puts it. NaN
 * is an overflow. */
static int32_t cell_of(const bl_histogram_axis *axis, double x) {
  if (!axis->edges) {
    double z = (x - axis->lower) / (axis->upper - axis->lower);
    return (int32_t)(z < 1 ? z >= 0 ? (int64_t)(z * (double)axis->bins) + 1 : 0 : axis->bins + 1);
  }
  const double *first = axis->edges;
  int64_t n = axis->bins + 1;
  for (; n > 1; n -= n / 2) first += x < first[n / 2] ? 0 : n / 2;
  return (int32_t)(first - axis->edges) + !(x < *first);
}

static bl_status find_cells(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state, (void)error;
  const filler *f = self;
  int64_t rows = bl_batch_rows(batch, f->cells);
  int32_t *cells = BL_VALUES(int32_t, batch, f->cells);
  memset(cells, 0, (size_t)rows * sizeof *cells);
  for (size_t a = 0; a < f->histogram.n_axes; a++) {
    const bl_histogram_axis axis = f->histogram.axes[a];
    const double *x = BL_VALUES(double, batch, f->inputs[a]);
    for (int64_t i = 0; i < rows; i++)
      cells[i] = cells[i] * (int32_t)(axis.bins + 2) + cell_of(&axis, x[i]);
  }
  for (size_t input = 0; input < f->n_inputs; input++) {
    const uint8_t *valid = bl_batch_valid(batch, f->inputs[input]);
    for (int64_t i = 0; valid && i < rows; i++) cells[i] = valid[i] ? cells[i] : SKIPPED;
  }
  return BL_OK;
}

static bl_status add_weights(void *self, bl_batch *batch, bl_error *error) {
  filler *f = self;
  int64_t rows = bl_batch_rows(batch, f->cells);
  const int32_t *cells = BL_VALUES(int32_t, batch, f->cells);
  const double *weights = f->weight ? BL_VALUES(double, batch, f->inputs[f->n_inputs - 1]) : NULL;
  int64_t entries = 0;
  for (int64_t i = 0; i < rows; i++) {
    if (cells[i] == SKIPPED) continue;
    double weight = weights ? weights[i] : 1;
    bl_cell *cell = &f->histogram.cells[cells[i]];
    cell->weight += weight;
    cell->squares += weight * weight;
    entries++;
    if (isfinite(cell->squares)) continue;
    bl_batch_blame_row(batch, f->cells, i);
    return BL_FAIL(error, BL_ERR_MODULE, "a weight is %g, so its bin has no finite sum", weight);
  }
  bl_batch_count(batch, f->entries, entries);
  bl_batch_count(batch, f->missing, rows - entries);
  return BL_OK;
}

static bl_status finish(void *self, bl_setup *setup, bl_error *error) {
  const filler *f = self;
  bl_setup_note(setup, "summary", "%s", bl_histogram_draw(setup->plan->arena, &f->histogram));
  if (!f->file) return BL_OK;
  json_t *json = bl_histogram_json(&f->histogram, setup->instance->name);
  json_t *shard = bl_shard_label(setup->plan, setup->instance->name);
  if (shard) bl_histogram_set_shard(json, shard);
  int failure = json_dump_file(json, f->file, JSON_COMPACT) == 0 ? 0 : errno;
  json_decref(json);
  if (!failure) return BL_OK;
  return BL_FAIL(error, BL_ERR_OUTPUT, "%s: cannot write: %s", bl_setup_param(setup, "file")->text,
                 strerror(failure));
}

static void release(void *self) {
  free(((filler *)self)->histogram.cells);
}

const bl_module bl_histogram_module = {
    .name = "histogram",
    .description = "Fills a weighted histogram, draws it and saves it",
    .params = PARAMS,
    .size = sizeof(filler),
    .side_effect = true,
    .setup = set_up,
    .release = release,
    .batch = find_cells,
    .collect = add_weights,
    .finish = finish,
};
