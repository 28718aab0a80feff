/* The `histogram` module's axes and contents. */
#ifndef BEAMLET_MODULES_HISTOGRAM_H
#define BEAMLET_MODULES_HISTOGRAM_H

#include <jansson.h>

#include "beamlet/module.h"

enum { BL_MAX_AXES = 3 };

/* Cell 0 is the underflow, and cell `bins` + 1 the overflow. */
typedef struct bl_histogram_axis {
  const char *label;
  int64_t bins;
  double lower, upper;
  const double *edges; /* NULL if the bins are equal */
} bl_histogram_axis;

typedef struct bl_cell {
  double weight, squares;
} bl_cell;

typedef struct bl_histogram {
  bl_histogram_axis axes[BL_MAX_AXES];
  size_t n_axes;
  bl_cell *cells; /* the last axis varies fastest */
  int64_t n_cells;
} bl_histogram;

/* In version 1 of the Unified Histogram Interface's format. */
json_t *bl_histogram_json(const bl_histogram *histogram, const char *name);
/* Takes over the label of a shard, or with NULL removes it. */
void bl_histogram_set_shard(json_t *json, json_t *shard);
/* A new reference to that, or NULL. */
json_t *bl_histogram_shard(const json_t *json);
/* Lines of text, with the first axis summed over the others. */
const char *bl_histogram_draw(bl_arena *arena, const bl_histogram *histogram);

#endif
