/* Reads an Arrow IPC file or stream, a part of a record batch at a time. */
#include "formats.h"
#include "ipc_column.h"

typedef struct pick {
  const bl_leaf *leaf;
  bl_ipc_column *column;
  int64_t dictionary;
} pick;

typedef struct ipc_reader {
  bl_reader base;
  bl_arena *arena;
  bl_ipc_index index;

  bl_workers *workers;
  pick *picks;
  size_t n_picks;

  size_t next_message;
  size_t n_batches; /* opened or skipped */
  bl_ipc_batch batch, dictionary;
  int64_t first; /* the next event, counted from the start of the batch */
  int64_t left;  /* of the batch's events */
  double bytes;  /* of its picked columns, decoded */

  /* The arguments of the tasks. */
  int64_t stride;
  bl_values *values;
} ipc_reader;

static bl_status start(bl_reader *base, const size_t *picked, size_t n_picked, int64_t first_event,
                       bl_workers *workers, bl_error *error) {
  (void)error;
  ipc_reader *r = (ipc_reader *)base;
  r->workers = workers;
  r->picks = BL_NEW(r->arena, pick, n_picked);
  r->n_picks = n_picked;
  for (size_t p = 0; p < n_picked; p++) {
    const bl_leaf *leaf = &r->index.schema.leaves[picked[p]];
    r->picks[p] =
        (pick){leaf, bl_ipc_column_new(leaf, r->arena), bl_ipc_dictionary_id(&r->index, leaf)};
  }
  r->first = first_event;
  return BL_OK;
}

static bl_status apply_dictionary(ipc_reader *r, const bl_ipc_message *message, bl_error *error) {
  static const bl_position one_number = {.nodes = 1, .buffers = 2};
  for (pick *p = r->picks; p < r->picks + r->n_picks; p++) {
    if (!p->leaf->index_dtype || p->dictionary != message->dictionary) continue;
    bl_status status = bl_ipc_batch_open(&r->dictionary, message, &one_number, error);
    if (status == BL_OK) status = bl_ipc_column_learn(p->column, &r->dictionary, error);
    BL_TRY(bl_branch_blame(p->leaf->branch, status, error));
  }
  return BL_OK;
}

static bl_status open_batch(ipc_reader *r, const bl_ipc_message *message, bl_error *error) {
  if (r->first >= message->length) {
    r->first -= message->length;
    return BL_OK;
  }
  r->left = message->length - r->first;
  r->bytes = 0;
  BL_TRY(bl_ipc_batch_open(&r->batch, message, &r->index.schema.end, error));
  for (pick *p = r->picks; p < r->picks + r->n_picks; p++) {
    bl_status status = bl_ipc_column_open(p->column, &r->batch, &r->bytes, error);
    BL_TRY(bl_branch_blame(p->leaf->branch, status, error));
  }
  return bl_ipc_batch_load(&r->batch, r->workers, error);
}

static bl_status read_column(void *context, size_t p, bl_error *error) {
  ipc_reader *r = context;
  bl_status status =
      bl_ipc_column_read(r->picks[p].column, r->first, r->stride, &r->values[p], error);
  return bl_branch_blame(r->picks[p].leaf->branch, status, error);
}

static bl_status next(bl_reader *base, int64_t *n_events, bl_values *values, bl_error *error) {
  ipc_reader *r = (ipc_reader *)base;
  *n_events = 0;
  while (r->left == 0) {
    if (r->next_message == r->index.n_messages) return BL_OK;
    const bl_ipc_message *message = &r->index.messages[r->next_message++];
    if (message->is_dictionary) {
      BL_TRY_IN(apply_dictionary(r, message, error), error, "dictionary");
    } else {
      r->n_batches++;
      BL_TRY_IN(open_batch(r, message, error), error, "record batch %zu", r->n_batches - 1);
    }
  }
  r->stride = bl_infile_stride(r->left, r->batch.message.length, r->bytes);
  r->values = values;
  BL_TRY_IN(bl_parallel(r->workers, r->n_picks, read_column, r, error), error, "record batch %zu",
            r->n_batches - 1);
  r->left -= r->stride;
  r->first = r->left ? r->first + r->stride : 0;
  *n_events = r->stride;
  return BL_OK;
}

static void reader_free(bl_reader *base) {
  ipc_reader *r = (ipc_reader *)base;
  for (size_t p = 0; p < r->n_picks; p++) bl_ipc_column_release(r->picks[p].column);
  bl_ipc_batch_release(&r->batch);
  bl_ipc_batch_release(&r->dictionary);
  bl_ipc_index_release(&r->index);
  bl_arena_free(r->arena);
}

bl_status bl_ipc_reader_new(const char *path, bl_reader **reader, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  ipc_reader *r = BL_NEW(arena, ipc_reader, 1);
  r->arena = arena;
  r->batch.input = r->dictionary.input = &r->index.input;
  bl_status status = bl_ipc_index_init(&r->index, path, arena, error);
  r->base = (bl_reader){.n_events = r->index.n_events,
                        .n_branches = r->index.schema.n_branches,
                        .branches = r->index.schema.branches,
                        .provenance = r->index.schema.provenance,
                        .start = start,
                        .next = next,
                        .free = reader_free};
  *reader = status == BL_OK ? &r->base : NULL;
  if (status != BL_OK) reader_free(&r->base);
  return status;
}
