#include "columns.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "beamlet/format.h"

static void release_column(void *object) {
  bl_table_column *column = object;
  free(column->data);
  free(column->valid);
}

static bl_status find_branch(const bl_reader *reader, const char *name, size_t *found,
                             bl_error *error) {
  bl_nearest nearest = {.wanted = name};
  for (*found = 0; *found < reader->n_branches; ++*found) {
    const bl_branch *branch = &reader->branches[*found];
    if (branch->collection) continue;
    bl_nearest_try(&nearest, branch->name);
    if (strcmp(branch->name, name) != 0) continue;
    if (!branch->unreadable) return BL_OK;
    return BL_FAIL(error, BL_ERR_INPUT, "column %s cannot be read: %s", name, branch->unreadable);
  }
  bl_error_set(error, "it has no column '%s'", name);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

/* Lists of one length are arrays: pandas and awkward save an embedding so. */
static bl_status allocate(bl_table_column *column, const bl_values *first, bl_error *error) {
  bl_type *type = &column->type;
  if (first->offsets) {
    if (type->rank == BL_MAX_RANK - 1)
      return BL_FAIL(error, BL_ERR_INPUT, "it is nested too deeply");
    memmove(type->shape + 1, type->shape, (size_t)type->rank++ * sizeof *type->shape);
    type->shape[0] = first->offsets[1] - first->offsets[0];
  }
  column->row_bytes = bl_type_size(type);
  if (column->row_bytes == 0) return BL_FAIL(error, BL_ERR_INPUT, "its row 0 is an empty list");
  column->data = calloc((size_t)column->n_rows + 1, column->row_bytes);
  return column->data ? BL_OK : BL_NO_MEMORY(error);
}

static bl_status mark_missing(bl_table_column *column, int64_t row, bl_error *error) {
  if (!column->valid) {
    if (!(column->valid = calloc((size_t)column->n_rows + 1, 1))) return BL_NO_MEMORY(error);
    memset(column->valid + 1, 1, (size_t)column->n_rows);
  }
  column->valid[row + 1] = 0;
  return BL_OK;
}

static bl_status append(bl_table_column *column, const bl_values *values, int64_t done, int64_t n,
                        bl_error *error) {
  if (!column->data) BL_TRY(allocate(column, values, error));
  const int64_t *offsets = values->offsets;
  int64_t length = offsets ? column->type.shape[0] : 1;
  int64_t first = offsets ? offsets[0] : 0;
  for (int64_t i = 0; offsets && i < n; i++) {
    if (offsets[i + 1] - offsets[i] == length) continue;
    return BL_FAIL(error, BL_ERR_INPUT,
                   "row %" PRId64 " has %" PRId64 " values, but row 0 has %" PRId64, done + i,
                   offsets[i + 1] - offsets[i], length);
  }
  memcpy(column->data + (size_t)(done + 1) * column->row_bytes,
         (const char *)values->data + (size_t)first * (column->row_bytes / (size_t)length),
         (size_t)n * column->row_bytes);
  for (int64_t i = 0; values->valid && i < n * length; i++) {
    if (!values->valid[first + i]) BL_TRY(mark_missing(column, done + i / length, error));
  }
  return BL_OK;
}

static bl_status read_columns(bl_arena *arena, bl_reader *reader, const size_t *picked,
                              bl_table_column **columns, size_t n_columns, bl_error *error) {
  bl_values *values = BL_NEW(arena, bl_values, n_columns);
  BL_TRY(reader->start(reader, picked, n_columns, 0, NULL, error));
  for (int64_t done = 0, n = 0; done < reader->n_events; done += n) {
    BL_TRY(reader->next(reader, &n, values, error));
    if (n == 0 || n > reader->n_events - done) {
      return BL_FAIL(error, BL_ERR_INPUT, "it has another number of rows than it says");
    }
    for (size_t c = 0; c < n_columns; c++) {
      if (!reader->branches[picked[c]].jagged) values[c].offsets = NULL;
      BL_TRY_IN(append(columns[c], &values[c], done, n, error), error, "column %s",
                columns[c]->name);
    }
  }
  return BL_OK;
}

static bl_status load(bl_setup *setup, bl_reader *reader, const char *identity,
                      const bl_wanted *wanted, size_t n_wanted, bl_error *error) {
  bl_arena *arena = bl_setup_arena(setup);
  size_t *picked = BL_NEW(arena, size_t, n_wanted);
  bl_table_column **fresh = BL_NEW(arena, bl_table_column *, n_wanted);
  size_t n_fresh = 0;
  if (reader->n_events == 0 || reader->n_events >= INT32_MAX - 1) {
    return BL_FAIL(error, BL_ERR_INPUT, "it has %" PRId64 " rows, and a table needs 1 to %d",
                   reader->n_events, INT32_MAX - 2);
  }
  for (const bl_wanted *w = wanted; w < wanted + n_wanted; w++) {
    const char *key = bl_arena_printf(arena, "column %s of table %s", w->name, identity);
    void **shared = bl_setup_shared_host(setup, key, release_column);
    if (!*shared) {
      bl_setup_at(setup, w->node);
      BL_TRY(find_branch(reader, w->name, &picked[n_fresh], error));
      *shared = fresh[n_fresh] = BL_NEW(arena, bl_table_column, 1);
      *fresh[n_fresh] = (bl_table_column){w->name, reader->branches[picked[n_fresh]].type,
                                          .n_rows = (bl_row)reader->n_events};
      n_fresh++;
    }
    *w->column = *shared;
  }
  bl_setup_at(setup, bl_setup_param(setup, "table"));
  return n_fresh ? read_columns(arena, reader, picked, fresh, n_fresh, error) : BL_OK;
}

bl_status bl_table_load(bl_setup *setup, const char *path, const bl_wanted *wanted, size_t n_wanted,
                        const char **identity, bl_error *error) {
  bl_reader *reader = NULL;
  bl_setup_at(setup, bl_setup_param(setup, "table"));
  BL_TRY_IN(bl_reader_open(bl_setup_registry(setup), path, &reader, error), error, "%s", path);
  bl_status status = bl_setup_file(setup, path, identity, error);
  if (status == BL_OK) {
    status = load(setup, reader, *identity, wanted, n_wanted, error);
    if (status != BL_OK) bl_error_prefix(error, "%s", path);
  }
  reader->free(reader);
  return status;
}

/* With a constant size, each copy is one instruction. */
static inline __attribute__((always_inline)) void take(char *to, const char *from, size_t size,
                                                       const bl_row *rows, int64_t n) {
  enum { AHEAD = 16 };
  for (int64_t i = 0; i < n; i++) {
    if (size > 8 && i + AHEAD < n) __builtin_prefetch(from + (size_t)rows[i + AHEAD] * size);
    memcpy(to + (size_t)i * size, from + (size_t)rows[i] * size, size);
  }
}

void bl_table_take(const bl_table_column *column, const bl_row *rows, int64_t n, void *to) {
  switch (column->row_bytes) {
  case 1: take(to, column->data, 1, rows, n); break;
  case 2: take(to, column->data, 2, rows, n); break;
  case 4: take(to, column->data, 4, rows, n); break;
  case 8: take(to, column->data, 8, rows, n); break;
  default: take(to, column->data, column->row_bytes, rows, n);
  }
}

void bl_table_take_valid(const bl_table_column *column, const bl_row *rows, int64_t n,
                         uint8_t *valid) {
  if (column->valid) {
    take((char *)valid, (const char *)column->valid, 1, rows, n);
  } else {
    for (int64_t i = 0; i < n; i++) valid[i] = rows[i] != 0;
  }
}

bl_status bl_room_make(bl_room *room, size_t size, bl_error *error) {
  if (room->data && size <= room->size) return BL_OK;
  free(room->data);
  room->size = size + size / 2 + 1;
  return (room->data = malloc(room->size)) ? BL_OK : BL_NO_MEMORY(error);
}
