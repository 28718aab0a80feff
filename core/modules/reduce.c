/* On the host each row goes to its parent through a map. Unlike a loop over each event's few rows,
 * that has no branch to mispredict, and it serves links too. */
#include "modules/reduce.h"

#include "beamlet/parts/reduce.h"
#include "modules/groups.h"
#include "modules/rows.h"

typedef struct reduction {
  bl_reduction how;
  bl_column values, parents, rows, events, result;
} reduction;

/* The rows of one batch. Slot 0 of what is kept for the parents takes the rows without one. */
typedef struct job {
  const void *values;
  const int64_t *parents;
  int64_t n_rows, n_parents;
  void *slots;
} job;

BL_INLINE void sum_as(const job *j, bl_dtype dtype) {
  for (int64_t i = 0; i < j->n_rows; i++) {
    if (bl_dtype_is_float(dtype)) {
      ((double *)j->slots)[j->parents[i] + 1] += bl_load_double(j->values, dtype, i);
    } else {
      ((uint64_t *)j->slots)[j->parents[i] + 1] +=
          dtype ? (uint64_t)bl_load_int(j->values, dtype, i) : 1;
    }
  }
}

/* A slot holds the best key so far and its row, or row -1 before the first. A narrow key has room
 * for the row in its low half, so that one maximum finds both. */
BL_INLINE void find_as(const job *j, bl_dtype dtype, bool greatest, bool packed) {
  bl_keyed *slots = j->slots;
  for (int64_t p = 0; p <= j->n_parents; p++) slots[p] = (bl_keyed){INT64_MIN, -1};
  for (int64_t i = 0; i < j->n_rows; i++) {
    bl_keyed *slot = &slots[j->parents[i] + 1];
    int64_t key = bl_winning_key(j->values, dtype, i, greatest);
    if (packed) {
      key = (key | UINT32_MAX) - i;
      slot->key = key > slot->key ? key : slot->key;
      continue;
    }
    int64_t better = -(int64_t)((key > slot->key) | (slot->row < 0));
    slot->key ^= (slot->key ^ key) & better;
    slot->row ^= (slot->row ^ i) & better;
  }
  for (int64_t p = 0; packed && p <= j->n_parents; p++) {
    slots[p].row = slots[p].key == INT64_MIN ? -1 : ~slots[p].key & UINT32_MAX;
  }
}

BL_INLINE void accumulate_as(const job *j, bl_reduction how, bl_dtype dtype) {
  bool packed = dtype == BL_F32 && j->n_rows < UINT32_MAX;
  switch (how) {
  case BL_LEAST_ROW: find_as(j, dtype, false, packed); break;
  case BL_GREATEST_ROW: find_as(j, dtype, true, packed); break;
  default: sum_as(j, dtype);
  }
}

/* The job is a copy, which no store can alias. */
static void accumulate(job j, bl_reduction how, bl_dtype dtype) {
  switch (dtype) {
  case BL_ANY_DTYPE: sum_as(&j, BL_ANY_DTYPE); break;
  case BL_BOOL: accumulate_as(&j, how, BL_BOOL); break;
  case BL_F32: accumulate_as(&j, how, BL_F32); break;
  case BL_F64: accumulate_as(&j, how, BL_F64); break;
  default: accumulate_as(&j, how, dtype);
  }
}

static bl_status store_rows(const reduction *r, bl_batch *batch, const job *j, bl_error *error) {
  const bl_keyed *best = (const bl_keyed *)j->slots + 1;
  const int64_t *offsets = bl_batch_offsets(batch, r->rows);
  const int64_t *events = BL_VALUES(int64_t, batch, r->events);
  int64_t *result = BL_VALUES(int64_t, batch, r->result);
  BL_TRY(bl_batch_add_valid(batch, r->result, error));
  uint8_t *valid = batch->valid[r->result];
  for (int64_t p = 0; p < j->n_parents; p++) {
    valid[p] = best[p].row >= 0;
    result[p] = best[p].row >= 0 ? best[p].row - offsets[events[p]] : 0;
  }
  return BL_OK;
}

static bl_status spread_missing(const reduction *r, bl_batch *batch, const job *j,
                                bl_error *error) {
  const uint8_t *valid = r->values == BL_NO_COLUMN ? NULL : bl_batch_valid(batch, r->values);
  if (valid && !batch->valid[r->result]) BL_TRY(bl_batch_start_valid(batch, r->result, error));
  for (int64_t i = 0; valid && i < j->n_rows; i++) {
    if (j->parents[i] >= 0) batch->valid[r->result][j->parents[i]] &= valid[i];
  }
  bl_batch_trim_valid(batch, r->result);
  return BL_OK;
}

static bl_status count_in_events(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const reduction *r = self;
  const int64_t *offsets = NULL;
  BL_TRY(bl_part_offsets(batch, r->rows, &offsets, error));
  return count_rows(bl_batch_stream(batch), bl_batch_events(batch),
                    BL_VALUES(int64_t, batch, r->result), offsets, offsets + 1, error);
}

static bl_status reduce_on_device(const reduction *r, bl_batch *batch, bl_error *error) {
  const bl_stream *stream = bl_batch_stream(batch);
  int64_t n = bl_batch_rows(batch, r->result);
  void *result = BL_VALUES(char, batch, r->result);
  bl_groups g;
  BL_TRY(bl_groups_by(batch, r->parents, r->result, &g, error));
  if (r->how == BL_COUNT_ROWS) return count_rows(stream, n, result, g.begins, g.ends, error);
  bl_tensor values = bl_batch_tensor(batch, r->values);
  const uint8_t *valid = *bl_part_valid(batch, r->values);
  if (valid || r->how != BL_SUM_ROWS) BL_TRY(bl_part_add_valid(batch, r->result, error));
  uint8_t *own = *bl_part_valid(batch, r->result);
  if (r->how == BL_SUM_ROWS) {
    return sum_rows(stream, n, result, own, values.data, values.dtype, valid, g.rows, g.begins,
                    g.ends, error);
  }
  const int64_t *offsets = NULL;
  BL_TRY(bl_part_offsets(batch, r->rows, &offsets, error));
  return find_winners(stream, n, result, own, values.data, values.dtype, valid, g.rows, g.begins,
                      g.ends, r->how == BL_GREATEST_ROW, BL_VALUES(int64_t, batch, r->events),
                      offsets, error);
}

static bl_status reduce_rows(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const reduction *r = self;
  if (batch->side == BL_DEVICE) return reduce_on_device(r, batch, error);
  bl_tensor result = bl_batch_tensor(batch, r->result);
  bl_tensor values = r->values == BL_NO_COLUMN ? (bl_tensor){0} : bl_batch_tensor(batch, r->values);
  job j = {values.data, BL_VALUES(int64_t, batch, r->parents), bl_batch_rows(batch, r->parents),
           result.shape[0], NULL};
  size_t bytes =
      (size_t)(j.n_parents + 1) * (r->how >= BL_LEAST_ROW ? sizeof(bl_keyed) : sizeof(int64_t));
  BL_TRY(bl_batch_scratch(batch, bytes, &j.slots, error));
  memset(j.slots, 0, bytes);
  accumulate(j, r->how, values.dtype);
  if (r->how >= BL_LEAST_ROW) {
    BL_TRY(store_rows(r, batch, &j, error));
  } else {
    const bl_stream *stream = bl_batch_stream(batch);
    bl_tensor sums = result;
    sums.data = (int64_t *)j.slots + 1;
    sums.dtype = bl_dtype_is_float(result.dtype) ? BL_F64 : BL_I64;
    BL_TRY(stream->device->backend->convert(stream, &result, &sums, error));
  }
  return spread_missing(r, batch, &j, error);
}

bl_status bl_group_by_link(bl_setup *setup, bl_column link, bl_grouping *grouping,
                           bl_error *error) {
  const bl_column_def *def = bl_setup_def(setup, link);
  *grouping = (bl_grouping){def->collection, def->link, BL_NO_COLUMN};
  if (!def->link || def->collection == BL_EVENTS) {
    return BL_FAIL(
        error, BL_ERR_CONFIG,
        "`per` takes a collection's link, which %s is not; the source's `links` declares them",
        def->name);
  }
  return bl_map_by_index(setup, link, grouping->parents, &grouping->map, error);
}

bl_column bl_group_map(bl_setup *setup, const bl_grouping *grouping) {
  return grouping->map == BL_NO_COLUMN ? bl_map_to_events(setup, grouping->collection)
                                       : grouping->map;
}

bl_column bl_reduce_rows(bl_setup *setup, const char *name, bl_reduction how, bl_column values,
                         const bl_grouping *grouping) {
  static const bl_module REDUCE = {
      .name = "reduce", .size = sizeof(reduction), .devices = "*", .batch = reduce_rows};
  static const bl_module COUNT = {
      .name = "count", .size = sizeof(reduction), .devices = "*", .batch = count_in_events};
  const char *key = bl_setup_key(
      setup, "reduce", how, how == BL_COUNT_ROWS ? grouping->collection : values, grouping->map);
  bl_column result = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &result)) return result;
  bool counts = how == BL_COUNT_ROWS && grouping->parents == BL_EVENTS;
  bl_setup part = counts ? bl_part_as(setup, &COUNT, BL_COUNTS) : bl_part_new(setup, &REDUCE);
  reduction *r = part.instance->self;
  bl_type type = {.dtype = BL_I64};
  *r = (reduction){how, BL_NO_COLUMN, BL_NO_COLUMN,
                   .rows = bl_use_rows(&part, grouping->collection)};
  if (how != BL_COUNT_ROWS) r->values = bl_setup_use(&part, values);
  if (!counts) r->parents = bl_setup_use(&part, bl_group_map(setup, grouping));
  if (how >= BL_LEAST_ROW)
    r->events = bl_setup_use(&part, bl_map_to_events(setup, grouping->parents));
  if (how == BL_SUM_ROWS && bl_dtype_is_float(bl_setup_def(setup, values)->type.dtype)) {
    type = bl_setup_def(setup, values)->type;
  }
  r->result = bl_setup_make(&part, name, grouping->parents, &type);
  if (how >= BL_LEAST_ROW) bl_setup_def(setup, r->result)->link = grouping->collection;
  bl_setup_def(setup, r->result)->nullable =
      how >= BL_LEAST_ROW || (how == BL_SUM_ROWS && bl_setup_def(setup, values)->nullable);
  bl_part_add(&part);
  return bl_setup_remember(setup, key, r->result);
}
