/* Prepares Parquet data pages for the library's encoders. Its column writer takes nearly twice as
 * long, since it encodes a collection's levels again for each column, and cannot share one column
 * between threads. */
#ifndef BEAMLET_ARROW_PARQUET_PAGE_H
#define BEAMLET_ARROW_PARQUET_PAGE_H

#include "gather.h"
#include "shim/parquet.h"

enum { BL_REPETITIONS, BL_DEFINITIONS, BL_LEVEL_KINDS };

typedef struct bl_parquet_levels {
  size_t pages_back; /* if not 0, an earlier page of the same array has these levels */
  bl_scratch memory;
  size_t size;
} bl_parquet_levels;

/* Whole events of one column. */
typedef struct bl_parquet_page {
  const bl_gathered *column;
  const int64_t *offsets; /* of the group, if the column is jagged */
  int64_t first, n_events;
  bl_parquet_levels levels[BL_LEVEL_KINDS];
  bl_parquet_body *body; /* the result, which starts as {0} and is the caller's to release */
} bl_parquet_page;

/* Sets `n_events` to as many events before `end` as suit one page, and at least one. Columns with
 * the same offsets and shape are cut alike, whatever their numbers. */
BL_MUST_USE bl_status bl_parquet_page_cut(bl_parquet_page *page, int64_t end, bl_error *error);
BL_MUST_USE bl_status bl_parquet_page_encode_levels(bl_parquet_page *page, bl_error *error);
/* Needs the levels of this page, and of those that it shares with. */
BL_MUST_USE bl_status bl_parquet_page_encode_body(const bl_parquet_page *page, bl_error *error);
void bl_parquet_page_release(bl_parquet_page *page);

#endif
