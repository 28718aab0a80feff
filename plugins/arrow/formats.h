/* The readers and writers that this plugin offers. */
#ifndef BEAMLET_ARROW_FORMATS_H
#define BEAMLET_ARROW_FORMATS_H

#include "beamlet/format.h"

bl_status bl_parquet_reader_new(const char *path, bl_reader **reader, bl_error *error);
bl_status bl_parquet_writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error);
bl_status bl_ipc_reader_new(const char *path, bl_reader **reader, bl_error *error);
bl_status bl_ipc_writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error);
size_t bl_parquet_group_starts(bl_reader *reader, bl_arena *arena, const int64_t **starts);
size_t bl_ipc_group_starts(bl_reader *reader, bl_arena *arena, const int64_t **starts);

/* Where groups of these lengths begin. */
static inline size_t bl_starts_of(const int64_t *lengths, size_t count, bl_arena *arena,
                                  const int64_t **starts) {
  int64_t *sums = BL_NEW(arena, int64_t, count + 1);
  for (size_t i = 0; i < count; i++) sums[i + 1] = sums[i] + lengths[i];
  *starts = sums;
  return count;
}

#endif
