/* The events that Beamlet and its peers are both given: raw arrays. */
#ifndef BEAMLET_BENCH_SAMPLE_H
#define BEAMLET_BENCH_SAMPLE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One input of a model. In its file: these numbers, the offsets, and then the columns. */
typedef struct sample_header {
  int64_t collection, n_events, n_rows;
  int64_t n_columns;      /* 0 for a single column, which adds no dimension to the tensor */
  int64_t is_index;       /* int64, not float32 */
  int64_t rank, shape[3]; /* of an element */
  int64_t row_bytes;      /* of one column */
} sample_header;

typedef struct sample {
  sample_header head;
  int64_t *offsets;
  char *values;
} sample;

/* The arrays last as long as the process. */
bool sample_read(sample *s, const char *path);

#ifdef __cplusplus
}
#endif

#endif
