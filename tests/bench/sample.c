#include "sample.h"

#include <stdio.h>
#include <stdlib.h>

static void *read_array(FILE *file, int64_t count, size_t size) {
  void *data = malloc((size_t)count * size + 1);
  if (data && fread(data, size, (size_t)count, file) == (size_t)count) return data;
  free(data);
  return NULL;
}

bool sample_read(sample *s, const char *path) {
  FILE *file = fopen(path, "rb");
  const sample_header *h = &s->head;
  *s = (sample){0};
  if (file && fread(&s->head, sizeof s->head, 1, file) == 1) {
    int64_t count = h->n_rows * (h->n_columns ? h->n_columns : 1);
    s->offsets = read_array(file, h->n_events + 1, sizeof(int64_t));
    if (s->offsets) s->values = read_array(file, count, (size_t)h->row_bytes);
  }
  if (file) fclose(file);
  return s->values;
}
