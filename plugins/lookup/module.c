/* Rows are always found on the host, which has the marks of missing values and steers the cache. */
#include <stdlib.h>

#include "beamlet/kernel.h"
#include "lookup.h"

static const char *const OUTSIDE[] = {"missing", "clamp", "error", NULL}; /* by bl_outside */

static const bl_param PARAMS[] = {
    BL_PARAM(bl_lookup, table, TEXT, "a Parquet or Arrow file"),
    BL_PARAM(bl_lookup, key, NODE,
             "integer columns of the table, each with the expression to match",
             .takes = "text|[text]|{text}", .fallback = ""),
    BL_PARAM(bl_lookup, bins, NODE,
             "names, each with the expression that must lie from NAME_low to below NAME_high",
             .takes = "text|[text]|{text|{text}}", .fallback = ""),
    BL_PARAM(bl_lookup, outside, CHOICE, "what a value in no bin gives; required with bins",
             .fallback = "", .choices = OUTSIDE),
    BL_PARAM(bl_lookup, columns, NODE, "the new columns, each with the table's column",
             .takes = "text|[text]|{text}"),
    BL_PARAM(bl_lookup, cache_bytes, INT, "the most memory on a device for rows of the table",
             .fallback = "256_000_000"),
    BL_PARAM(bl_lookup, no_evict, BOOL, "a full cache keeps the rows that it has",
             .fallback = "false"),
    {0},
};

static bl_status set_up(void *self, bl_setup *setup, bl_error *error) {
  bl_lookup *m = self;
  BL_TRY(bl_lookup_bind(m, setup, error));
  bl_setup_note(setup, "table_rows", "%d", m->fetched[0].from->n_rows);
  m->not_found = bl_setup_counter(setup, "not_found");
  return BL_OK;
}

static bl_status prepare(void *self, bl_setup *setup, bl_error *error) {
  bl_lookup *m = self;
  const bl_device *device = bl_setup_device(setup);
  if (device->backend->host) return BL_OK;
  bl_row n_rows = m->fetched[0].from->n_rows;
  int64_t row_bytes = (int64_t)m->fetched[0].from->row_bytes;
  for (size_t i = 1; i < m->n_fetched; i++) row_bytes += (int64_t)m->fetched[i].from->row_bytes;
  bl_row capacity =
      m->cache_bytes / row_bytes < n_rows ? (bl_row)(m->cache_bytes / row_bytes) : n_rows;
  m->cache_spec = (bl_cache_spec){m->fetched, m->n_fetched, capacity, .no_evict = m->no_evict};
  m->cache_spec.hits = bl_setup_counter(setup, "cache_hits");
  m->cache_spec.misses = bl_setup_counter(setup, "cache_misses");
  m->cache_spec.evictions = bl_setup_counter(setup, "cache_evictions");
  BL_TRY(bl_cache_new(device, &m->cache_spec, &m->cache, error));
  bl_setup_note(setup, "cache_rows", "%d", m->cache_spec.capacity);
  bl_setup_on_shortage(setup, bl_cache_drop, m->cache);
  return BL_OK;
}

static void release(void *self) {
  bl_cache_free(((bl_lookup *)self)->cache);
}

static void state_release(const void *self, void *own) {
  (void)self;
  free(((bl_room *)own)->data);
}

static bl_status find_rows(const bl_lookup *m, bl_room *rows, bl_batch *batch, int64_t n,
                           bl_error *error) {
  bl_query queries[BL_MAX_DIMENSIONS];
  int64_t failed = 0;
  for (size_t d = 0; d < m->n_dimensions; d++) {
    queries[d] =
        (bl_query){bl_batch_host_tensor(batch, m->inputs[d]), bl_batch_valid(batch, m->inputs[d])};
  }
  BL_TRY(bl_room_make(rows, (size_t)n * sizeof(bl_row), error));
  if (bl_index_find(m->index, queries, n, (bl_outside)m->outside, rows->data, &failed, error) ==
      BL_OK) {
    return BL_OK;
  }
  bl_batch_blame_row(batch, m->inputs[0], failed);
  return BL_FAIL(error, BL_ERR_MODULE, "%s of %s", error->message, m->table);
}

static bl_status fetch_rows(const void *self, void *own, bl_batch *batch, bl_error *error) {
  const bl_lookup *m = self;
  bl_room *room = own;
  int64_t n = bl_batch_host_tensor(batch, m->inputs[0]).shape[0];
  BL_TRY(find_rows(m, room, batch, n, error));
  const bl_row *rows = room->data;
  int64_t not_found = 0;
  for (int64_t i = 0; i < n; i++) not_found += rows[i] == 0;
  bl_batch_count(batch, m->not_found, not_found);
  for (const bl_fetched *f = m->fetched; f < m->fetched + m->n_fetched; f++) {
    if (not_found || f->from->valid)
      bl_table_take_valid(f->from, rows, n, bl_batch_valid(batch, f->to));
    if (!m->cache) bl_table_take(f->from, rows, n, bl_batch_tensor(batch, f->to).data);
  }
  return m->cache && n ? bl_cache_fetch(m->cache, batch, rows, n, error) : BL_OK;
}

static const bl_module LOOKUP = {
    .name = "lookup",
    .description = "Fetches rows of a table, by keys or by bins",
    .params = PARAMS,
    .size = sizeof(bl_lookup),
    .state_size = sizeof(bl_room),
    .devices = BL_KERNEL_DEVICES,
    .setup = set_up,
    .prepare = prepare,
    .release = release,
    .state_release = state_release,
    .batch = fetch_rows,
    .follows = true,
};

BL_PLUGIN({BL_MODULE, &LOOKUP});
