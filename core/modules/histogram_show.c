/* A histogram as JSON, and as text. */
#include <math.h>
#include <stdlib.h>

#include "beamlet/job.h"
#include "modules/histogram.h"

enum { FORMAT_VERSION = 1 };

static json_t *axis_json(const bl_histogram_axis *axis) {
  json_t *json =
      json_pack("{ss sb sb sb s{ss}}", "type", axis->edges ? "variable" : "regular", "underflow", 1,
                "overflow", 1, "circular", 0, "metadata", "label", axis->label);
  if (!axis->edges) {
    json_object_update_new(json, json_pack("{sf sf sI}", "lower", axis->lower, "upper", axis->upper,
                                           "bins", (json_int_t)axis->bins));
    return json;
  }
  json_t *edges = json_array();
  for (int64_t i = 0; i <= axis->bins; i++) json_array_append_new(edges, json_real(axis->edges[i]));
  json_object_set_new(json, "edges", edges);
  return json;
}

/* Nested lists, from this axis on. It moves the cursor past their cells. */
static json_t *cells_json(const bl_histogram *h, size_t axis, bool squares,
                          const bl_cell **cursor) {
  if (axis == h->n_axes || axis == BL_MAX_AXES) {
    const bl_cell *cell = (*cursor)++;
    return json_real(squares ? cell->squares : cell->weight);
  }
  json_t *list = json_array();
  for (int64_t i = 0; i < h->axes[axis].bins + 2; i++) {
    json_array_append_new(list, cells_json(h, axis + 1, squares, cursor));
  }
  return list;
}

json_t *bl_histogram_json(const bl_histogram *h, const char *name) {
  json_t *axes = json_array();
  for (size_t a = 0; a < h->n_axes; a++) json_array_append_new(axes, axis_json(&h->axes[a]));
  return json_pack("{si s{s{ss si}} s{ss} so s{ss so so}}", "uhi_schema", 1, "writer_info",
                   "beamlet", "version", bl_version(), "format_version", FORMAT_VERSION, "metadata",
                   "name", name, "axes", axes, "storage", "type", "weighted", "values",
                   cells_json(h, 0, false, &(const bl_cell *){h->cells}), "variances",
                   cells_json(h, 0, true, &(const bl_cell *){h->cells}));
}

static json_t *writer_of(const json_t *json) {
  return json_object_get(json_object_get(json, "writer_info"), "beamlet");
}

/* As text, since the format has no room there for an object. */
void bl_histogram_set_shard(json_t *json, json_t *shard) {
  char *text = shard ? json_dumps(shard, JSON_COMPACT) : NULL;
  json_object_del(writer_of(json), "shard");
  if (text) json_object_set_new(writer_of(json), "shard", json_string(text));
  free(text);
  json_decref(shard);
}

json_t *bl_histogram_shard(const json_t *json) {
  const char *text = json_string_value(json_object_get(writer_of(json), "shard"));
  return text ? json_loads(text, 0, NULL) : NULL;
}

static double edge_of(const bl_histogram_axis *axis, int64_t i) {
  if (axis->edges) return axis->edges[i];
  double share = (double)i / (double)axis->bins;
  return (1 - share) * axis->lower + share * axis->upper;
}

/* Of the first axis's cells from `first` to `end`. */
static double sum_of(const bl_histogram *h, int64_t first, int64_t end) {
  int64_t inner = h->n_cells / (h->axes[0].bins + 2);
  double sum = 0;
  for (int64_t i = first * inner; i < end * inner; i++) sum += h->cells[i].weight;
  return sum;
}

const char *bl_histogram_draw(bl_arena *arena, const bl_histogram *h) {
  enum { MOST_LINES = 25 };
  static const char BAR[] = "########################################";
  const bl_histogram_axis *axis = h->axes;
  int64_t step = (axis->bins + MOST_LINES - 1) / MOST_LINES;
  int64_t ends[MOST_LINES];
  double sums[MOST_LINES];
  double highest = 0;
  int64_t n = 0;
  for (; n * step < axis->bins; n++) {
    ends[n] = (n + 1) * step < axis->bins ? (n + 1) * step : axis->bins;
    sums[n] = sum_of(h, n * step + 1, ends[n] + 1);
    highest = fmax(highest, sums[n]);
  }
  const char *text = bl_arena_printf(arena, "%s; underflow %.6g, overflow %.6g", axis->label,
                                     sum_of(h, 0, 1), sum_of(h, axis->bins + 1, axis->bins + 2));
  for (int64_t i = 0; i < n; i++) {
    int length = sums[i] > 0 ? (int)lround(sums[i] / highest * (double)(sizeof BAR - 1)) : 0;
    text = bl_arena_printf(arena, "%s\n    %10.4g to %-10.4g %12.6g %.*s", text,
                           edge_of(axis, i * step), edge_of(axis, ends[i]), sums[i], length, BAR);
  }
  return text;
}
