/* Reads an RNTuple, a part of a cluster at a time. ROOT decodes it, and since one of its readers
 * serves one thread, the columns are dealt out to several. */
#include <stdlib.h>

#include "branch.h"
#include "input.h"
#include "ntuple_schema.h"
#include "scratch.h"

enum { MOST_LANES = 8, STRIDE_BYTES = 2 << 20, MOST_STRIDE = 1 << 16 };

typedef struct column {
  const bl_branch *branch;
  const bl_ntuple_leaf *leaf;
  bl_nview *numbers;
  /* The first column of its collection, which alone has the next two. NULL unless it is jagged. */
  struct column *leader;
  bl_nview *collection;
  bl_scratch offsets; /* from 0 */
  int64_t first_row;  /* in the cluster */
} column;

typedef struct ntuple_reader {
  bl_reader base;
  bl_root_input *input;
  bl_nlayout layout;
  bl_ntuple_schema schema;
  bl_ntuple *lanes[MOST_LANES]; /* column p is read through lane p % n_lanes */
  size_t n_lanes;

  bl_workers *workers;
  column *columns;
  size_t n_columns;
  const bl_ncluster *cluster;
  int64_t first, count; /* the range being read, within the cluster */
  int64_t stride;
  bl_values *values;
} ntuple_reader;

static bl_status add_column(ntuple_reader *r, size_t branch, bl_error *error) {
  bl_ntuple *lane = r->lanes[r->n_columns % r->n_lanes];
  column *c = &r->columns[r->n_columns++];
  *c = (column){.branch = &r->schema.branches[branch], .leaf = &r->schema.leaves[branch]};
  const bl_nfield *collection = c->leaf->collection;
  BL_TRY(bl_ntuple_view(lane, c->leaf->numbers, &c->numbers, error));
  if (!collection) return BL_OK;
  c->leader = r->columns;
  while (!c->leader->leader || c->leader->leaf->collection->source != collection->source)
    c->leader++;
  return c->leader == c ? bl_ntuple_view(lane, collection, &c->collection, error) : BL_OK;
}

static bl_status start(bl_reader *base, const size_t *picked, size_t n_picked, int64_t first_event,
                       bl_workers *workers, bl_error *error) {
  ntuple_reader *r = (ntuple_reader *)base;
  r->workers = workers;
  r->columns = BL_NEW(r->input->arena, column, n_picked);
  /* A lane costs more than it gains on a small file. */
  bool several = workers && (double)base->n_events * (double)n_picked > STRIDE_BYTES / 4.0;
  for (; several && r->n_lanes < MOST_LANES && r->n_lanes < n_picked; r->n_lanes++) {
    BL_TRY(bl_ntuple_clone(r->lanes[0], &r->lanes[r->n_lanes], error));
  }
  for (size_t p = 0; p < n_picked; p++) {
    BL_TRY(bl_branch_blame(&r->schema.branches[picked[p]], add_column(r, picked[p], error), error));
  }
  r->cluster = r->layout.clusters;
  while (r->cluster->first + r->cluster->n_entries <= first_event) r->cluster++;
  r->first = first_event - r->cluster->first;
  r->stride = MOST_STRIDE / 64;
  return BL_OK;
}

static bl_status read_offsets(ntuple_reader *r, column *c, bl_error *error) {
  size_t size = (size_t)(r->count + 1) * sizeof(int64_t);
  BL_TRY(bl_scratch_reserve(&c->offsets, size, BL_ERR_INPUT, error));
  int64_t *offsets = (int64_t *)c->offsets.bytes;
  BL_TRY(bl_nview_offsets(c->collection, r->cluster->id, r->first, r->count, offsets, error));
  c->first_row = offsets[0];
  bool bad = offsets[0] < 0 || offsets[r->count] > INT32_MAX * (int64_t)16;
  for (int64_t e = 0; e < r->count; e++) bad |= offsets[e + 1] < offsets[e];
  if (bad) return BL_DAMAGED(error, "its offsets are out of order");
  for (int64_t e = 0; e <= r->count; e++) offsets[e] -= c->first_row;
  return BL_OK;
}

static int64_t rows_of(const column *c, int64_t n_events) {
  return c->leader ? ((const int64_t *)c->leader->offsets.bytes)[n_events] : n_events;
}

static bl_status read_numbers(ntuple_reader *r, const column *c, bl_values *values,
                              bl_error *error) {
  const bl_type *type = &c->branch->type;
  int64_t each = (int64_t)(bl_type_size(type) / bl_dtype_size(type->dtype));
  int64_t first = c->leader ? c->leader->first_row : r->first, rows = rows_of(c, r->count);
  *values = (bl_values){c->leader ? (const int64_t *)c->leader->offsets.bytes : NULL, "", NULL};
  if (rows == 0) return BL_OK;
  return bl_nview_values(c->numbers, r->cluster->id, first * each, rows * each, &values->data,
                         error);
}

static bl_status lane_offsets(void *context, size_t lane, bl_error *error) {
  ntuple_reader *r = context;
  for (size_t p = lane; p < r->n_columns; p += r->n_lanes) {
    column *c = &r->columns[p];
    if (c->leader == c) BL_TRY(bl_branch_blame(c->branch, read_offsets(r, c, error), error));
  }
  return BL_OK;
}

static bl_status lane_numbers(void *context, size_t lane, bl_error *error) {
  ntuple_reader *r = context;
  for (size_t p = lane; p < r->n_columns; p += r->n_lanes) {
    const column *c = &r->columns[p];
    BL_TRY(bl_branch_blame(c->branch, read_numbers(r, c, &r->values[p], error), error));
  }
  return BL_OK;
}

static double bytes_of(const ntuple_reader *r, int64_t n_events) {
  double bytes = 0;
  for (const column *c = r->columns; c < r->columns + r->n_columns; c++) {
    bytes += (double)rows_of(c, n_events) * (double)bl_type_size(&c->branch->type);
  }
  return bytes;
}

static bl_status next(bl_reader *base, int64_t *n_events, bl_values *values, bl_error *error) {
  ntuple_reader *r = (ntuple_reader *)base;
  r->first += r->count;
  *n_events = r->count = 0;
  if (r->cluster->first + r->first == base->n_events) return BL_OK;
  for (; r->first == r->cluster->n_entries; r->cluster++) r->first = 0;
  int64_t left = r->cluster->n_entries - r->first;
  r->count = left < r->stride ? left : r->stride;
  r->values = values;
  BL_TRY(bl_parallel(r->workers, r->n_lanes, lane_offsets, r, error));
  /* The offsets tell how large these events are, which is the best guess for the next. */
  r->stride = bl_infile_stride(MOST_STRIDE, r->count, bytes_of(r, r->count));
  if (r->count > r->stride) r->count = r->stride;
  *n_events = r->count;
  return bl_parallel(r->workers, r->n_lanes, lane_numbers, r, error);
}

static void reader_free(bl_reader *base) {
  ntuple_reader *r = (ntuple_reader *)base;
  for (size_t p = 0; p < r->n_columns; p++) bl_scratch_release(&r->columns[p].offsets);
  for (size_t i = 0; i < MOST_LANES; i++) bl_ntuple_free(r->lanes[i]);
  bl_root_input_free(r->input);
}

static int compare_clusters(const void *a, const void *b) {
  int64_t x = ((const bl_ncluster *)a)->first, y = ((const bl_ncluster *)b)->first;
  return (x > y) - (x < y);
}

static bl_status sort_clusters(bl_nlayout *layout, bl_error *error) {
  qsort(layout->clusters, layout->n_clusters, sizeof(bl_ncluster), compare_clusters);
  int64_t total = 0;
  bool bad = false;
  for (const bl_ncluster *c = layout->clusters; c < layout->clusters + layout->n_clusters; c++) {
    bad |= c->first != total || c->n_entries < 0 ||
           __builtin_add_overflow(total, c->n_entries, &total);
  }
  if (!bad && total == layout->n_entries) return BL_OK;
  return BL_DAMAGED(error, "its clusters do not hold its entries");
}

bl_status bl_ntuple_reader_new(bl_root_input *input, const char *path, bl_reader **reader,
                               bl_error *error) {
  ntuple_reader *r = BL_NEW(input->arena, ntuple_reader, 1);
  *r = (ntuple_reader){
      .base = {.start = start, .next = next, .free = reader_free}, .input = input, .n_lanes = 1};
  *reader = &r->base;
  BL_TRY(bl_ntuple_open(input->name, path, &r->lanes[0], error));
  BL_TRY(bl_ntuple_layout(r->lanes[0], input->arena, &r->layout, error));
  BL_TRY(sort_clusters(&r->layout, error));
  r->schema = bl_ntuple_schema_of(&r->layout, input->arena);
  r->base.n_events = r->layout.n_entries;
  r->base.branches = r->schema.branches;
  r->base.n_branches = r->schema.n_branches;
  return BL_OK;
}

size_t bl_ntuple_group_starts(bl_reader *reader, bl_arena *arena, const int64_t **starts) {
  const bl_nlayout *layout = &((ntuple_reader *)reader)->layout;
  int64_t *firsts = BL_NEW(arena, int64_t, layout->n_clusters);
  for (size_t i = 0; i < layout->n_clusters; i++) firsts[i] = layout->clusters[i].first;
  *starts = firsts;
  return layout->n_clusters;
}
