/* The calls that the plugin makes into libparquet. None throws or starts a thread. */
#ifndef BEAMLET_ARROW_SHIM_PARQUET_H
#define BEAMLET_ARROW_SHIM_PARQUET_H

#include <arrow/c/abi.h>

#include "beamlet/tensor.h"
#include "chunk.h"
#include "scratch.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The type in which Parquet keeps numbers of `dtype`. */
static inline bl_dtype bl_parquet_stored(bl_dtype dtype) {
  if (dtype == BL_BOOL || dtype >= BL_F16) return dtype;
  return bl_dtype_size(dtype) == 8 ? BL_I64 : BL_I32;
}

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

/* Encodes levels, none above `max`, as a data page holds them. */
BL_MUST_USE bl_status bl_parquet_encode_levels(const int16_t *levels, int count, int max,
                                               bl_scratch *to, size_t *size, bl_error *error);
/* Encodes values of a stored type into `to`, from `*end` on, and moves `*end` past them. Floats are
 * split into a plane for each of their bytes. BL_F16 values go in as pointers. */
BL_MUST_USE bl_status bl_parquet_encode_values(bl_dtype stored, const void *values, int count,
                                               bl_scratch *to, size_t *end, bl_error *error);

/* A data page without its header: repetition levels, definition levels and values, in zstd. */
typedef struct bl_parquet_body {
  bl_scratch memory;
  size_t size, plain_size;
  int n_levels;
} bl_parquet_body;

/* A Parquet file being written. */
typedef struct bl_parquet_output bl_parquet_output;

/* Borrows `schema`. Free `*output` even after a failure. */
BL_MUST_USE bl_status bl_parquet_output_new(const char *path, const struct ArrowSchema *schema,
                                            bl_parquet_output **output, bl_error *error);
/* Each of these two writes the next column chunk of a row group. A chunk's `count` is of levels,
 * and its facts are its uncompressed size and its number of pages. */
BL_MUST_USE bl_status bl_parquet_output_write(bl_parquet_output *output,
                                              const bl_parquet_body *bodies, size_t n_bodies,
                                              bl_chunk *chunk, bl_error *error);
BL_MUST_USE bl_status bl_parquet_output_put(bl_parquet_output *output, bl_chunk *chunk,
                                            const uint8_t *bytes, bl_error *error);
BL_MUST_USE bl_status bl_parquet_output_end_group(bl_parquet_output *output, int64_t n_events,
                                                  bl_error *error);
/* Lists the chunks of a file with the output's columns and encodings. */
BL_MUST_USE bl_status bl_parquet_output_list(const bl_parquet_output *output, const char *path,
                                             bl_chunks *chunks, bl_error *error);
/* The schema is the same but for its metadata, which the file gets. */
BL_MUST_USE bl_status bl_parquet_output_finish(bl_parquet_output *output,
                                               const struct ArrowSchema *schema, bl_error *error);
void bl_parquet_output_free(bl_parquet_output *output);

#ifdef __cplusplus
}
#endif

#endif
