#include "modules/groups.h"

#include "beamlet/parts/groups.h"
#include "modules/rows.h"

bl_status bl_fill(bl_batch *batch, int64_t *numbers, int64_t n, int64_t value, bl_error *error) {
  return fill_numbers(bl_batch_stream(batch), n, numbers, value, error);
}

bl_status bl_scan(bl_batch *batch, int64_t *numbers, int64_t n, bl_error *error) {
  const bl_stream *stream = bl_batch_stream(batch);
  int64_t n_chunks = (n + BL_SCAN_CHUNK - 1) / BL_SCAN_CHUNK;
  int64_t *bases = NULL;
  if (n_chunks > 1) {
    BL_TRY(BL_SCRATCH(batch, bases, n_chunks, error));
    BL_TRY(sum_chunks(stream, n_chunks, bases, numbers, n, error));
    BL_TRY(bl_scan(batch, bases, n_chunks, error));
  }
  return scan_chunks(stream, n_chunks, numbers, bases, n, error);
}

bl_status bl_event_groups(bl_batch *batch, bl_column column, const int64_t *events,
                          bl_groups *groups, bl_error *error) {
  const int64_t *offsets = NULL;
  int64_t *map = NULL;
  BL_TRY(bl_part_offsets(batch, column, &offsets, error));
  if (!events) {
    BL_TRY(BL_SCRATCH(batch, map, bl_batch_rows(batch, column), error));
    BL_TRY(bl_spread_events(batch, column, NULL, map, error));
  }
  *groups = (bl_groups){NULL, events ? events : map, offsets, offsets + 1};
  return BL_OK;
}

/* No group is longer than its event, so the host knows how many passes are enough. */
static int64_t longest_event(const bl_batch *batch, bl_column column) {
  const int64_t *offsets = bl_batch_offsets(batch, column);
  int64_t longest = 0;
  for (int64_t e = 0, n = bl_batch_events(batch); e < n; e++) {
    if (offsets[e + 1] - offsets[e] > longest) longest = offsets[e + 1] - offsets[e];
  }
  return longest;
}

/* A merge sort, in which each item finds its own place. */
static bl_status sort_into(bl_batch *batch, const bl_groups *g, bl_column key, int64_t *rows,
                           bl_error *error) {
  const bl_stream *stream = bl_batch_stream(batch);
  bl_tensor values = bl_batch_tensor(batch, key);
  int64_t n = values.shape[0];
  int64_t longest = longest_event(batch, key);
  bl_keyed *from = NULL;
  bl_keyed *to = NULL;
  BL_TRY(BL_SCRATCH(batch, from, n, error));
  if (longest > BL_SORT_TILE) BL_TRY(BL_SCRATCH(batch, to, n, error));
  BL_TRY(load_items(stream, n, from, g->rows, values.data, values.dtype, *bl_part_valid(batch, key),
                    error));
  int64_t length = BL_SORT_TILE;
  for (; length < longest; length *= 2) {
    bl_keyed *sorted = to;
    BL_TRY(sort_pass(stream, n, sorted, NULL, from, g->parents, g->begins, g->ends, length, error));
    to = from;
    from = sorted;
  }
  return sort_pass(stream, n, NULL, rows, from, g->parents, g->begins, g->ends, length, error);
}

bl_status bl_groups_sort(bl_batch *batch, bl_groups *groups, bl_column key, bl_error *error) {
  int64_t *rows = NULL;
  BL_TRY(BL_SCRATCH(batch, rows, bl_batch_rows(batch, key), error));
  BL_TRY(sort_into(batch, groups, key, rows, error));
  groups->rows = rows;
  return BL_OK;
}

bl_status bl_groups_by(bl_batch *batch, bl_column map, bl_column parent, bl_groups *groups,
                       bl_error *error) {
  const int64_t *parents = BL_VALUES(int64_t, batch, map);
  int64_t n = bl_batch_rows(batch, map);
  int64_t n_parents = bl_batch_rows(batch, parent);
  if (batch->schema->columns[parent].collection == BL_EVENTS)
    return bl_event_groups(batch, map, parents, groups, error);
  int64_t *rows = batch->groupings[map]; /* and after them the begins and the ends */
  if (!rows) {
    BL_TRY(bl_batch_keep(batch, BL_ON_DEVICE, (size_t)(n + 2 * n_parents) * sizeof *rows,
                         (void **)&rows, error));
    BL_TRY(bl_event_groups(batch, map, NULL, groups, error));
    BL_TRY(sort_into(batch, groups, map, rows, error));
    BL_TRY(bl_fill(batch, rows + n, 2 * n_parents, 0, error));
    BL_TRY(find_bounds(bl_batch_stream(batch), n, rows + n, rows + n + n_parents, rows, parents, n,
                       error));
    batch->groupings[map] = rows;
  }
  *groups = (bl_groups){rows, parents, rows + n, rows + n + n_parents};
  return BL_OK;
}
