/* Some rows of a table, kept on a device. All streams share them. */
#ifndef BEAMLET_LOOKUP_CACHE_H
#define BEAMLET_LOOKUP_CACHE_H

#include "columns.h"

/* A column of the table, and the job's column that it fills. */
typedef struct bl_fetched {
  const bl_table_column *from;
  bl_column to;
} bl_fetched;

typedef struct bl_cache_spec {
  const bl_fetched *columns;
  size_t n_columns;
  bl_row capacity;
  bool no_evict;
  bl_counter hits, misses, evictions;
} bl_cache_spec;

typedef struct bl_cache bl_cache;

/* Lowers the capacity if the device has no room for it. Free `*cache` even if this fails. */
BL_MUST_USE bl_status bl_cache_new(const bl_device *device, bl_cache_spec *spec, bl_cache **cache,
                                   bl_error *error);
/* Gives its memory back to the device for good. Any thread may call it. */
void bl_cache_drop(void *cache);
/* When the device is idle. Takes NULL. */
void bl_cache_free(bl_cache *cache);

/* Enqueues filling the batch's columns with these rows. Any thread may call it. */
BL_MUST_USE bl_status bl_cache_fetch(bl_cache *cache, bl_batch *batch, const bl_row *rows,
                                     int64_t n, bl_error *error);

#endif
