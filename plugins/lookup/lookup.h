/* The `lookup` module. */
#ifndef BEAMLET_LOOKUP_LOOKUP_H
#define BEAMLET_LOOKUP_LOOKUP_H

#include "cache.h"
#include "index.h"

enum { BL_MAX_DIMENSIONS = 16 };

typedef struct bl_lookup {
  /* Parameters. */
  const char *table;
  const bl_node *key, *bins, *columns;
  int outside; /* a bl_outside */
  int64_t cache_bytes;
  bool no_evict;

  bl_dimension dimensions[BL_MAX_DIMENSIONS]; /* the keys, and then the bins */
  bl_column inputs[BL_MAX_DIMENSIONS];
  size_t n_dimensions;
  bl_fetched *fetched;
  size_t n_fetched;
  const bl_index *index;
  bl_counter not_found;
  bl_cache_spec cache_spec;
  bl_cache *cache; /* NULL on the host */
} bl_lookup;

/* Reads the parameters and the table, and declares the module's columns. */
BL_MUST_USE bl_status bl_lookup_bind(bl_lookup *m, bl_setup *setup, bl_error *error);

#endif
