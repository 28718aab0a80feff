/* Encodes Parquet data pages. The library's column writer takes several times as long, mostly for
 * levels, and cannot share one column between threads. */
#ifndef BEAMLET_ARROW_PARQUET_PAGE_H
#define BEAMLET_ARROW_PARQUET_PAGE_H

#include "gather.h"
#include "shim/parquet.h"

/* Whole events of one column. */
typedef struct bl_parquet_page {
  const bl_gathered *column;
  const int64_t *offsets; /* of the group, if the column is jagged */
  int64_t first, n_events;

  /* The result, header included, which lies somewhere in `memory`. */
  bl_scratch memory;
  const uint8_t *bytes;
  size_t size, plain_size;
  int64_t n_levels;
} bl_parquet_page;

bl_parquet_encoding bl_parquet_encoding_of(bl_dtype dtype);

/* Sets `n_events` to as many events before `end` as suit one page, and at least one. */
void bl_parquet_page_cut(bl_parquet_page *page, int64_t end);
BL_MUST_USE bl_status bl_parquet_page_encode(bl_parquet_page *page, bl_error *error);

#endif
