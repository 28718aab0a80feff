/* Reads a Parquet file, a part of a row group at a time. */
#include "formats.h"
#include "infile.h"
#include "parquet_column.h"

typedef struct parquet_reader {
  bl_reader base;
  bl_arena *arena;
  bl_parquet_file *file;
  bl_file_schema schema;
  int64_t *group_events;
  int n_groups;

  bl_workers *workers;
  size_t n_picked;
  const bl_branch **picked;
  bl_parquet_column **columns;

  int group;    /* being read, or the one before the next to open */
  int64_t left; /* of its events */
  double bytes; /* of its picked columns, decoded */
  int64_t skip; /* events still to drop before the first that is wanted */

  /* The arguments of the tasks. */
  int64_t stride;
  bl_values *values;
} parquet_reader;

static bl_status start(bl_reader *base, const size_t *picked, size_t n_picked, int64_t first_event,
                       bl_workers *workers, bl_error *error) {
  (void)error;
  parquet_reader *r = (parquet_reader *)base;
  r->workers = workers;
  r->n_picked = n_picked;
  r->picked = BL_NEW(r->arena, const bl_branch *, n_picked);
  r->columns = BL_NEW(r->arena, bl_parquet_column *, n_picked);
  for (size_t p = 0; p < n_picked; p++) {
    r->picked[p] = &r->schema.branches[picked[p]];
    r->columns[p] = bl_parquet_column_new(&r->schema.leaves[picked[p]], r->arena);
  }
  r->group = -1;
  r->skip = first_event;
  while (r->group + 1 < r->n_groups && r->skip >= r->group_events[r->group + 1]) {
    r->skip -= r->group_events[++r->group];
  }
  return BL_OK;
}

static bl_status open_group(parquet_reader *r, bl_error *error) {
  r->left = r->group_events[++r->group];
  r->bytes = 0;
  for (size_t p = 0; p < r->n_picked && r->left > 0; p++) {
    bl_status status =
        bl_parquet_column_open(r->columns[p], r->file, r->group, r->left, &r->bytes, error);
    BL_TRY(bl_branch_blame(r->picked[p], status, error));
  }
  return BL_OK;
}

static bl_status read_column(void *context, size_t p, bl_error *error) {
  parquet_reader *r = context;
  bl_status status = bl_parquet_column_read(r->columns[p], r->stride, &r->values[p], error);
  return bl_branch_blame(r->picked[p], status, error);
}

/* Decodes some of the row group's next `most` events. */
static bl_status advance(parquet_reader *r, int64_t most, bl_error *error) {
  r->stride = bl_infile_stride(most, r->group_events[r->group], r->bytes);
  r->left -= r->stride;
  BL_TRY_IN(bl_parallel(r->workers, r->n_picked, read_column, r, error), error, "row group %d",
            r->group);
  return BL_OK;
}

static bl_status next(bl_reader *base, int64_t *n_events, bl_values *values, bl_error *error) {
  parquet_reader *r = (parquet_reader *)base;
  *n_events = 0;
  while (r->left == 0) {
    if (r->group + 1 == r->n_groups) return BL_OK;
    BL_TRY_IN(open_group(r, error), error, "row group %d", r->group);
  }
  r->values = values;
  for (; r->skip > 0; r->skip -= r->stride) BL_TRY(advance(r, r->skip, error));
  BL_TRY(advance(r, r->left, error));
  *n_events = r->stride;
  return BL_OK;
}

static void reader_free(bl_reader *base) {
  parquet_reader *r = (parquet_reader *)base;
  for (size_t p = 0; p < r->n_picked; p++) bl_parquet_column_release(r->columns[p]);
  bl_parquet_file_free(r->file);
  bl_arena_free(r->arena);
}

static bl_status read_footer(parquet_reader *r, const char *path, bl_error *error) {
  /* The library's own messages do not tell a wrong file from a damaged one. */
  bl_infile input;
  bl_status status = bl_infile_init(&input, path, BL_INFILE_PARQUET, error);
  bl_infile_release(&input);
  BL_TRY(status);

  bl_parquet_footer footer;
  struct ArrowSchema schema;
  BL_TRY(bl_parquet_file_new(path, &r->file, &footer, &schema, error));
  bl_file_schema_init(&r->schema, &schema, r->arena);
  if (r->schema.n_columns != footer.n_columns) {
    return BL_DAMAGED(error, "its Parquet and Arrow schemas disagree");
  }

  r->n_groups = footer.n_groups;
  r->group_events = BL_NEW(r->arena, int64_t, r->n_groups);
  int64_t total = 0;
  bool bad = false;
  for (int g = 0; g < r->n_groups; g++) {
    BL_TRY(bl_parquet_group_events(r->file, g, &r->group_events[g], error));
    bad |= r->group_events[g] < 0 || __builtin_add_overflow(total, r->group_events[g], &total);
  }
  if (bad || total != footer.n_events) {
    return BL_DAMAGED(error, "its row groups do not have as many events as the footer says");
  }
  r->base =
      (bl_reader){total, r->schema.n_branches, r->schema.branches, r->schema.provenance, start,
                  next,  reader_free};
  return BL_OK;
}

bl_status bl_parquet_reader_new(const char *path, bl_reader **reader, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  parquet_reader *r = BL_NEW(arena, parquet_reader, 1);
  r->arena = arena;
  bl_status status = read_footer(r, path, error);
  *reader = status == BL_OK ? &r->base : NULL;
  if (status != BL_OK) reader_free(&r->base);
  return status;
}

size_t bl_parquet_group_starts(bl_reader *reader, bl_arena *arena, const int64_t **starts) {
  const parquet_reader *r = (parquet_reader *)reader;
  return bl_starts_of(r->group_events, (size_t)r->n_groups, arena, starts);
}
