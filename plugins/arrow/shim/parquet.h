/* The calls that the plugin makes into libparquet. None throws or starts a thread. */
#ifndef BEAMLET_ARROW_SHIM_PARQUET_H
#define BEAMLET_ARROW_SHIM_PARQUET_H

#include <arrow/c/abi.h>

#include "../scratch.h"
#include "beamlet/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct bl_parquet_file bl_parquet_file;

typedef struct bl_parquet_footer {
  int64_t n_events;
  int n_groups;
  int n_columns;
} bl_parquet_footer;

/* Reads the footer alone. The caller releases `schema`. */
BL_MUST_USE bl_status bl_parquet_file_new(const char *path, bl_parquet_file **file,
                                          bl_parquet_footer *footer, struct ArrowSchema *schema,
                                          bl_error *error);
void bl_parquet_file_free(bl_parquet_file *file);
BL_MUST_USE bl_status bl_parquet_group_events(const bl_parquet_file *file, int group,
                                              int64_t *n_events, bl_error *error);

/* One column of one row group. Different threads may use different chunks of a file. */
typedef struct bl_parquet_chunk bl_parquet_chunk;

typedef struct bl_parquet_layout {
  /* The physical type, with BL_F16 for two raw bytes, and BL_ANY_DTYPE for what is no number. */
  bl_dtype stored;
  int max_definition;
  int max_repetition;
  int64_t n_levels;
} bl_parquet_layout;

BL_MUST_USE bl_status bl_parquet_chunk_new(const bl_parquet_file *file, int group, int column,
                                           bl_parquet_chunk **chunk, bl_parquet_layout *layout,
                                           bl_error *error);
/* Decodes up to `*n_levels` levels, none at the end or for an empty page, and the values of those
 * that are not null. A kind of level whose maximum is 0 is left untouched. BL_F16 values come as
 * pointers, which last until the next call. */
BL_MUST_USE bl_status bl_parquet_chunk_read(bl_parquet_chunk *chunk, int64_t *n_levels,
                                            int16_t *definitions, int16_t *repetitions,
                                            int64_t *n_values, void *values, bl_error *error);
void bl_parquet_chunk_free(bl_parquet_chunk *chunk);

/* The values are those of the format. */
typedef enum bl_parquet_encoding {
  BL_PARQUET_PLAIN = 0,
  BL_PARQUET_RLE = 3,
  BL_PARQUET_DELTA = 5,
  BL_PARQUET_SPLIT = 9
} bl_parquet_encoding;

/* Delta-encodes int64 or else int32 values into `to`, from `*end` on, and moves `*end` past them.
 */
BL_MUST_USE bl_status bl_parquet_delta(bool wide, const void *values, int count, bl_scratch *to,
                                       size_t *end, bl_error *error);

/* What the footer says about a chunk of zstd-compressed data pages. */
typedef struct bl_parquet_entry {
  int64_t n_events;
  int64_t n_levels;
  int64_t offset;
  int64_t size;
  int64_t plain_size;
  int32_t n_pages;
  bl_parquet_encoding encoding;
} bl_parquet_entry;

/* Serialises a footer, with its length and magic. `entries` has every column of each row group. */
BL_MUST_USE bl_status bl_parquet_footer_write(const struct ArrowSchema *schema,
                                              const bl_parquet_entry *entries, size_t n_groups,
                                              bl_scratch *to, size_t *size, bl_error *error);

#ifdef __cplusplus
}
#endif

#endif
