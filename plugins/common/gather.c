#include "gather.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "branch.h"

/* The bytes that `count` of a call's events, from `first` on, add to the group. */
static size_t weigh(const bl_gather *g, const bl_values *values, int64_t first, int64_t count) {
  size_t bytes = 0;
  for (const bl_field *field = g->fields; field < g->fields + g->n_fields; field++) {
    const int64_t *offsets = values[field->first].offsets;
    int64_t rows = field->jagged ? offsets[first + count] - offsets[first] : count;
    bytes += (size_t)rows * field->row_size + (field->jagged ? (size_t)count * sizeof *offsets : 0);
  }
  return bytes;
}

/* The fewest of `count` events that fill the group, or all of them. */
static int64_t fill(const bl_gather *g, const bl_values *values, int64_t first, int64_t count) {
  size_t room = g->limit - g->bytes;
  if (weigh(g, values, first, count) < room) return count;
  for (int64_t too_few = 0; count - too_few > 1;) {
    int64_t middle = too_few + (count - too_few) / 2;
    if (weigh(g, values, first, middle) < room) {
      too_few = middle;
    } else {
      count = middle;
    }
  }
  return count;
}

static bl_status append_rows(bl_gathered *column, const bl_values *values, size_t first,
                             size_t count, bl_error *error) {
  size_t size = column->row_size, before = (size_t)column->rows;
  BL_TRY(bl_scratch_reserve(&column->data, (before + count) * size, BL_ERR_OUTPUT, error));
  uint8_t *data = column->data.bytes + before * size;
  if (count) memcpy(data, (const uint8_t *)values->data + first * size, count * size);
  column->rows += (int64_t)count;

  bool has_missing = values->valid && memchr(values->valid + first, 0, count);
  if (!column->branch->nullable) {
    return has_missing ? BL_FAIL(error, BL_ERR_OUTPUT, "a value is missing, but none may be")
                       : BL_OK;
  }
  BL_TRY(bl_scratch_reserve(&column->valid, before + count, BL_ERR_OUTPUT, error));
  uint8_t *valid = memset(column->valid.bytes + before, 1, count);
  for (size_t row = 0; has_missing && row < count; row++) {
    if (values->valid[first + row]) continue;
    valid[row] = 0;
    memset(data + row * size, 0, size);
    column->missing++;
  }
  return BL_OK;
}

static bl_status append_field(bl_gather *g, bl_field *field, const bl_values *values, int64_t first,
                              int64_t count, bl_error *error) {
  if (field->jagged) {
    size_t size = (size_t)(g->n_events + count + 1) * sizeof(int64_t);
    BL_TRY(bl_scratch_reserve(&field->offsets, size, BL_ERR_OUTPUT, error));
    const int64_t *from = values[field->first].offsets + first;
    int64_t *to = (int64_t *)field->offsets.bytes + g->n_events;
    int64_t shift = g->columns[field->first].rows - from[0];
    for (int64_t e = 0; e <= count; e++) to[e] = from[e] + shift;
    first = from[0];
    count = from[count] - first;
  }
  for (size_t c = field->first; c < field->first + field->count; c++) {
    bl_status status = append_rows(&g->columns[c], &values[c], (size_t)first, (size_t)count, error);
    BL_TRY(bl_branch_blame(g->columns[c].branch, status, error));
  }
  return BL_OK;
}

void bl_gather_start_saving(const bl_gather *g) {
  int file = open(g->spec->path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
  close(file);
}

static bl_status write_events(bl_writer *base, int64_t n_events, const bl_values *values,
                              bl_error *error) {
  bl_gather *g = (bl_gather *)base;
  for (int64_t first = 0, count; first < n_events; first += count) {
    count = fill(g, values, first, n_events - first);
    for (size_t f = 0; f < g->n_fields; f++) {
      BL_TRY(append_field(g, &g->fields[f], values, first, count, error));
    }
    g->n_events += count;
    g->bytes += weigh(g, values, first, count);
    if (g->bytes < g->limit) continue;
    BL_TRY(bl_gather_flush(g, error));
    bl_gather_start_saving(g);
  }
  return BL_OK;
}

bl_status bl_gather_flush(bl_gather *g, bl_error *error) {
  if (g->n_events == 0) return BL_OK;
  BL_TRY(g->flush(g, error));
  bl_chunks_end_group(&g->written, g->n_events);
  g->n_events = 0;
  g->bytes = 0;
  for (size_t c = 0; c < g->n_columns; c++) g->columns[c].rows = g->columns[c].missing = 0;
  return BL_OK;
}

bl_status bl_gather_init(bl_gather *g, const bl_writer_spec *spec, bl_error *error) {
  g->base.write = write_events;
  g->written.arena = g->arena;
  g->spec = spec;
  g->n_columns = spec->n_branches;
  g->columns = BL_NEW(g->arena, bl_gathered, g->n_columns);
  g->fields = BL_NEW(g->arena, bl_field, g->n_columns);
  bl_field *field = NULL;
  for (size_t c = 0; c < g->n_columns; c++) {
    const bl_branch *branch = &spec->branches[c];
    const char *name = branch->jagged ? branch->collection : branch->name;
    if (!field || !field->jagged || !branch->jagged || strcmp(field->name, name) != 0) {
      for (size_t f = 0; f < g->n_fields; f++) {
        if (!(branch->jagged || g->fields[f].jagged) || strcmp(g->fields[f].name, name) != 0)
          continue;
        return BL_FAIL(error, BL_ERR_OUTPUT,
                       "a column and a collection are both named '%s'; keep only one", name);
      }
      field = &g->fields[g->n_fields++];
      *field = (bl_field){.name = name, .jagged = branch->jagged, .first = c};
    }
    g->columns[c] = (bl_gathered){.branch = branch, .row_size = bl_type_size(&branch->type)};
    field->count++;
    field->row_size += g->columns[c].row_size + branch->nullable;
  }
  return BL_OK;
}

void bl_gather_release(bl_gather *g) {
  bl_scratch_release(&g->copied);
  for (size_t f = 0; f < g->n_fields; f++) bl_scratch_release(&g->fields[f].offsets);
  for (size_t c = 0; c < g->n_columns; c++) {
    bl_scratch_release(&g->columns[c].data);
    bl_scratch_release(&g->columns[c].valid);
  }
}
