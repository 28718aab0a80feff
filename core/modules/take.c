/* Copies values along a map. */
#include <string.h>

#include "beamlet/parts/take.h"
#include "modules/rows.h"

typedef struct take {
  bl_column values, map, result;
  bool chains; /* the values are a map too */
} take;

/* A row that the map leaves out gets bytes of `absent`. Gaps come at random, so a number is picked
 * without a branch. */
BL_INLINE void copy_rows(char *restrict to, const char *from, const int64_t *map, int64_t rows,
                         size_t size, bool gaps, int absent) {
  const int64_t nothing = absent;
#pragma GCC unroll 4
  for (int64_t i = 0; i < rows; i++, to += size) {
    if (gaps && size <= sizeof nothing) {
      const char *sources[] = {from + (size_t)(map[i] & ~(map[i] >> 63)) * size,
                               (const char *)&nothing};
      memcpy(to, sources[map[i] < 0], size);
    } else if (gaps && map[i] < 0) {
      memset(to, absent, size);
    } else {
      memcpy(to, from + (size_t)map[i] * size, size);
    }
  }
}

BL_INLINE void copy_sized(char *to, const char *from, const int64_t *map, int64_t rows, size_t size,
                          bool gaps, int absent) {
  switch (size) {
  case 1: copy_rows(to, from, map, rows, 1, gaps, absent); break;
  case 2: copy_rows(to, from, map, rows, 2, gaps, absent); break;
  case 4: copy_rows(to, from, map, rows, 4, gaps, absent); break;
  case 8: copy_rows(to, from, map, rows, 8, gaps, absent); break;
  default: copy_rows(to, from, map, rows, size, gaps, absent);
  }
}

static void copy(void *to, const void *from, const int64_t *map, int64_t rows, size_t size,
                 bool gaps, int absent) {
  if (gaps) {
    copy_sized(to, from, map, rows, size, true, absent);
  } else {
    copy_sized(to, from, map, rows, size, false, 0);
  }
}

static bool has_gaps(const int64_t *map, int64_t rows) {
  int64_t signs = 0;
  for (int64_t i = 0; i < rows; i++) signs |= map[i];
  return signs < 0;
}

/* A device cannot tell the host in time whether a map has gaps, so one that can is taken to. */
static bl_status take_on_device(const take *t, bl_batch *batch, bl_error *error) {
  const bl_column_def *columns = batch->schema->columns;
  const uint8_t *valid = *bl_part_valid(batch, t->values);
  size_t bytes = bl_type_size(&columns[t->result].type);
  int size = 1 << __builtin_ctzl(bytes | sizeof(int64_t));
  int64_t width = (int64_t)bytes / size;
  if (!t->chains && (valid || columns[t->map].nullable))
    BL_TRY(bl_part_add_valid(batch, t->result, error));
  return take_units(bl_batch_stream(batch), bl_batch_rows(batch, t->result) * width,
                    BL_VALUES(char, batch, t->result), *bl_part_valid(batch, t->result),
                    BL_VALUES(char, batch, t->values), valid, BL_VALUES(int64_t, batch, t->map),
                    width, size, -t->chains, error);
}

static bl_status take_rows(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const take *t = self;
  if (batch->side == BL_DEVICE) return take_on_device(t, batch, error);
  const bl_column_def *columns = batch->schema->columns;
  const int64_t *map = BL_VALUES(int64_t, batch, t->map);
  const uint8_t *valid = bl_batch_valid(batch, t->values);
  int64_t rows = bl_batch_rows(batch, t->result);
  bool gaps = columns[t->map].nullable && has_gaps(map, rows);
  copy(BL_VALUES(char, batch, t->result), BL_VALUES(char, batch, t->values), map, rows,
       bl_type_size(&columns[t->result].type), gaps, -t->chains);
  if (t->chains || (!valid && !gaps)) return BL_OK;
  BL_TRY(bl_batch_add_valid(batch, t->result, error));
  uint8_t *own = batch->valid[t->result];
  if (valid) {
    copy(own, valid, map, rows, 1, gaps, 0);
  } else {
    for (int64_t i = 0; i < rows; i++) own[i] = map[i] >= 0;
  }
  bl_batch_trim_valid(batch, t->result);
  return BL_OK;
}

static const bl_module TAKE = {
    .name = "take", .size = sizeof(take), .devices = "*", .batch = take_rows};

static bl_column add(bl_setup *setup, const char *name, bl_column values, bl_column map,
                     bool chains) {
  const char *key = bl_setup_key(setup, "take", values, map, 0);
  bl_column result = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &result)) return result;
  bl_setup part = bl_part_as(setup, &TAKE, BL_COPIES);
  take *t = part.instance->self;
  bl_column_def from = *bl_setup_def(setup, values);
  bl_setup_add_use(&part, values, BL_USE_VALUES); /* which may be of another subset */
  *t = (take){values, bl_setup_use(&part, map),
              bl_setup_make(&part, name, bl_setup_def(setup, map)->collection, &from.type), chains};
  bl_setup_def(setup, t->result)->link = from.link;
  bl_setup_def(setup, t->result)->from_file = from.from_file;
  bl_setup_def(setup, t->result)->nullable = from.nullable || bl_setup_def(setup, map)->nullable;
  bl_part_add(&part);
  return bl_setup_remember(setup, key, t->result);
}

bl_column bl_take_rows(bl_setup *setup, const char *name, bl_column values, bl_column map) {
  return add(setup, name, values, map, false);
}

bl_column bl_chain_maps(bl_setup *setup, bl_column map, bl_column further) {
  return add(setup, bl_setup_def(setup, map)->name, further, map, true);
}
