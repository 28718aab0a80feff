/* Reads an Arrow IPC file or stream through a memory map, a part of a record batch at a time. */
#include "formats.h"
#include "infile.h"
#include "ipc_column.h"
#include "shim/arrow.h"

/* The system maps up to 2 MiB at a fault, so forgetting at every step would map most pages twice.
 */
enum { STEPS_KEPT = 4 };

typedef struct pick {
  const bl_branch *branch;
  bl_ipc_column *column;
  size_t child; /* of a record batch */
} pick;

typedef struct ipc_reader {
  bl_reader base;
  bl_arena *arena;
  bl_infile file;
  unsigned n_steps; /* through the map */
  bl_ipc_input *input;
  bl_file_schema schema;
  size_t n_fields;
  int64_t *lengths; /* of the record batches */
  size_t n_batches;

  bl_workers *workers;
  pick *picks;
  const int **paths; /* to those, from a record batch */
  size_t n_picks;

  size_t next_batch;
  struct ArrowArray batch;
  int64_t first; /* the next event, counted from the start of the batch */
  int64_t left;  /* of the batch's events */
  double bytes;  /* of its picked columns, decoded */

  /* The arguments of the tasks. */
  int64_t stride;
  bl_values *values;
} ipc_reader;

static void release_batch(ipc_reader *r) {
  if (r->batch.release) r->batch.release(&r->batch);
}

/* Called at each step through the file, to keep memory flat. */
static bl_status forget(ipc_reader *r, bl_error *error) {
  return ++r->n_steps % STEPS_KEPT ? BL_OK : bl_infile_map(&r->file, error);
}

/* Reads the next record batch into `batch`, or only passes over it. */
static bl_status advance(ipc_reader *r, bool wanted, bl_error *error) {
  release_batch(r);
  /* Only in a file is a batch passed over without touching it. */
  if (wanted || r->file.kind == BL_INFILE_IPC_STREAM) BL_TRY(forget(r, error));
  size_t b = r->next_batch++;
  BL_TRY_IN(bl_ipc_input_read(r->input, wanted ? &r->batch : NULL, error), error,
            "record batch %zu", b);
  return BL_OK;
}

static const int *path_to(const bl_leaf *leaf, size_t child, bl_arena *arena) {
  int *path = BL_NEW(arena, int, (size_t)leaf->n_steps + 1);
  path[0] = (int)child;
  for (int s = 1; s < leaf->n_steps; s++) path[s] = (int)leaf->steps[s].child;
  path[leaf->n_steps] = -1;
  return path;
}

static bl_status start(bl_reader *base, const size_t *picked, size_t n_picked, int64_t first_event,
                       bl_workers *workers, bl_error *error) {
  ipc_reader *r = (ipc_reader *)base;
  r->workers = workers;
  r->picks = BL_NEW(r->arena, pick, n_picked);
  r->paths = BL_NEW(r->arena, const int *, n_picked);
  int *fields = BL_NEW(r->arena, int, n_picked);
  size_t n_fields = 0;
  size_t *children =
      BL_NEW(r->arena, size_t, r->n_fields); /* by field; first, whether it is used */
  for (size_t p = 0; p < n_picked; p++) children[r->schema.leaves[picked[p]].steps[0].child] = 1;
  for (size_t field = 0; field < r->n_fields; field++) {
    if (!children[field]) continue;
    children[field] = n_fields;
    fields[n_fields++] = (int)field;
  }
  for (size_t p = 0; p < n_picked; p++) {
    const bl_leaf *leaf = &r->schema.leaves[picked[p]];
    size_t child = children[leaf->steps[0].child];
    r->picks[p] = (pick){leaf->branch, bl_ipc_column_new(leaf, r->arena), child};
    r->paths[p] = path_to(leaf, child, r->arena);
  }
  r->n_picks = n_picked;
  BL_TRY(bl_ipc_input_pick(r->input, fields, n_fields, error));

  r->next_batch = 0;
  r->first = first_event;
  while (r->next_batch < r->n_batches && r->first >= r->lengths[r->next_batch]) {
    r->first -= r->lengths[r->next_batch];
    BL_TRY(advance(r, false, error));
  }
  return BL_OK;
}

static bl_status unpack(ipc_reader *r, bl_error *error) {
  size_t n_buffers = 0;
  release_batch(r);
  BL_TRY(bl_ipc_input_find(r->input, r->paths, r->n_picks, &n_buffers, error));
  return bl_parallel(r->workers, n_buffers, bl_ipc_input_unpack, r->input, error);
}

static bl_status open_batch(ipc_reader *r, bl_error *error) {
  size_t b = r->next_batch;
  BL_TRY_IN(unpack(r, error), error, "record batch %zu", b);
  BL_TRY(advance(r, true, error));
  if (r->batch.length != r->lengths[b]) {
    return BL_DAMAGED(error, "its footer does not match record batch %zu", b);
  }
  r->left = r->batch.length - r->first;
  r->bytes = 0;
  for (const pick *p = r->picks; p < r->picks + r->n_picks; p++) {
    r->bytes += bl_ipc_column_open(p->column, r->batch.children[p->child]);
  }
  return BL_OK;
}

static bl_status read_column(void *context, size_t p, bl_error *error) {
  ipc_reader *r = context;
  bl_status status =
      bl_ipc_column_read(r->picks[p].column, r->first, r->stride, &r->values[p], error);
  return bl_branch_blame(r->picks[p].branch, status, error);
}

static bl_status next(bl_reader *base, int64_t *n_events, bl_values *values, bl_error *error) {
  ipc_reader *r = (ipc_reader *)base;
  *n_events = 0;
  if (r->left > 0) BL_TRY(forget(r, error));
  while (r->left == 0) {
    if (r->next_batch == r->n_batches) return BL_OK;
    BL_TRY(open_batch(r, error));
  }
  r->stride = bl_infile_stride(r->left, r->batch.length, r->bytes);
  r->values = values;
  BL_TRY_IN(bl_parallel(r->workers, r->n_picks, read_column, r, error), error, "record batch %zu",
            r->next_batch - 1);
  r->left -= r->stride;
  r->first = r->left ? r->first + r->stride : 0;
  *n_events = r->stride;
  return BL_OK;
}

static void reader_free(bl_reader *base) {
  ipc_reader *r = (ipc_reader *)base;
  for (size_t p = 0; p < r->n_picks; p++) bl_ipc_column_release(r->picks[p].column);
  release_batch(r);
  bl_ipc_input_free(r->input);
  bl_infile_release(&r->file);
  bl_arena_free(r->arena);
}

/* No footer holds the lengths, so they come from the messages. Those of a file should form a stream
 * too, but not every writer's do, and then its other batches get length 0 for now. */
static bl_status scan(ipc_reader *r, size_t n_listed, bl_error *error) {
  bool is_stream = r->file.kind == BL_INFILE_IPC_STREAM;
  for (;;) {
    int64_t length;
    bl_status status = bl_ipc_input_scan(r->input, &length, error);
    if (status != BL_OK && is_stream) return status;
    if (status != BL_OK || length < 0) break;
    *BL_PUSH(r->arena, r->lengths, r->n_batches) = length;
    BL_TRY(forget(r, error));
  }
  if (!is_stream && r->n_batches > n_listed) {
    return BL_DAMAGED(error, "its footer leaves out a record batch");
  }
  while (r->n_batches < n_listed) BL_PUSH(r->arena, r->lengths, r->n_batches);
  return BL_OK;
}

/* A batch of length 0 might never be read, so its first field is asked whether that is true. */
static bl_status count_events(ipc_reader *r, bl_error *error) {
  BL_TRY(bl_ipc_input_pick(r->input, &(int){0}, r->n_fields > 0, error));
  for (size_t b = 0; b < r->n_batches; b++) {
    if (r->lengths[b] == 0) {
      while (r->next_batch <= b) BL_TRY(advance(r, r->next_batch == b, error));
      r->lengths[b] = r->batch.length;
    }
    if (r->lengths[b] < 0 ||
        __builtin_add_overflow(r->base.n_events, r->lengths[b], &r->base.n_events)) {
      return BL_DAMAGED(error, "record batch %zu has an impossible length", b);
    }
  }
  release_batch(r);
  return BL_OK;
}

static bl_status open_file(ipc_reader *r, const char *path, bl_error *error) {
  BL_TRY(bl_infile_init(&r->file, path, BL_INFILE_IPC_FILE | BL_INFILE_IPC_STREAM, error));
  BL_TRY(bl_infile_map(&r->file, error));
  struct ArrowSchema schema;
  size_t n_listed;
  BL_TRY(bl_ipc_input_new(r->file.bytes, r->file.size, r->file.kind == BL_INFILE_IPC_STREAM,
                          &r->input, &schema, &n_listed, error));
  r->n_fields = (size_t)schema.n_children;
  bl_file_schema_init(&r->schema, &schema, r->arena);
  r->base = (bl_reader){.n_branches = r->schema.n_branches,
                        .branches = r->schema.branches,
                        .provenance = r->schema.provenance,
                        .start = start,
                        .next = next,
                        .free = reader_free};
  BL_TRY(scan(r, n_listed, error));
  return count_events(r, error);
}

bl_status bl_ipc_reader_new(const char *path, bl_reader **reader, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  ipc_reader *r = BL_NEW(arena, ipc_reader, 1);
  r->arena = arena;
  bl_status status = open_file(r, path, error);
  *reader = status == BL_OK ? &r->base : NULL;
  if (status != BL_OK) reader_free(&r->base);
  return status;
}

size_t bl_ipc_group_starts(bl_reader *reader, bl_arena *arena, const int64_t **starts) {
  const ipc_reader *r = (ipc_reader *)reader;
  return bl_starts_of(r->lengths, r->n_batches, arena, starts);
}
