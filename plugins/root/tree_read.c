/* Reads a TTree, a range of entries at a time and one column to a task. */
#include <stdlib.h>

#include "branch.h"
#include "tree_column.h"

enum { REQUEST_BYTES = 64 << 20, REQUEST_BASKETS = 1024 };

/* A basket of a remote file, and where it goes. */
typedef struct request {
  const bl_tplace *place;
  uint8_t *to;
} request;

typedef struct tree_reader {
  bl_reader base;
  bl_root_input *input;
  bl_tleaf *leaves;
  size_t n_leaves;
  bl_tree_schema schema;

  bl_workers *workers;
  bl_tree_column *columns;
  size_t n_columns;
  double bytes; /* of those, decompressed */
  bl_scratch requests, answer;

  int64_t first, end; /* the range being read */
  bl_values *values;
} tree_reader;

static bl_status start(bl_reader *base, const size_t *picked, size_t n_picked, int64_t first_event,
                       bl_workers *workers, bl_error *error) {
  tree_reader *r = (tree_reader *)base;
  r->workers = workers;
  r->end = first_event;
  r->columns = BL_NEW(r->input->arena, bl_tree_column, n_picked);
  for (size_t p = 0; p < n_picked; p++) {
    bl_tree_column *c = &r->columns[r->n_columns++];
    c->branch = &r->schema.branches[picked[p]];
    c->layout = &r->schema.layouts[picked[p]];
    bl_status status = bl_tree_column_start(c, r->input, base->n_events, first_event, error);
    BL_TRY(bl_branch_blame(c->branch, status, error));
    r->bytes += (double)c->baskets.bytes;
  }
  return BL_OK;
}

static int compare_requests(const void *a, const void *b) {
  int64_t x = ((const request *)a)->place->position, y = ((const request *)b)->place->position;
  return (x > y) - (x < y);
}

/* Reads the first few of `*count` baskets in one round trip, and says how many. */
static bl_status fetch_some(tree_reader *r, const request *requests, size_t *count,
                            bl_error *error) {
  long long positions[REQUEST_BASKETS];
  int32_t sizes[REQUEST_BASKETS];
  size_t n = 0, total = 0;
  for (; n < *count && n < REQUEST_BASKETS; n++) {
    positions[n] = requests[n].place->position;
    sizes[n] = requests[n].place->size;
    if (n > 0 && total + (size_t)sizes[n] > REQUEST_BYTES) break;
    total += (size_t)sizes[n];
  }
  BL_TRY(bl_scratch_reserve(&r->answer, total, BL_ERR_INPUT, error));
  BL_TRY(bl_tfile_read(r->input->file, positions, sizes, (int)n, r->answer.bytes, error));
  for (size_t i = 0, at = 0; i < n; at += (size_t)sizes[i++]) {
    memcpy(requests[i].to, r->answer.bytes + at, (size_t)sizes[i]);
  }
  *count = n;
  return BL_OK;
}

static bl_status fetch(tree_reader *r, bl_error *error) {
  size_t n = 0;
  for (const bl_tree_column *c = r->columns; c < r->columns + r->n_columns; c++) {
    BL_TRY(
        bl_scratch_reserve(&r->requests, (n + c->n_wanted) * sizeof(request), BL_ERR_INPUT, error));
    for (const bl_wanted *w = c->wanted; w < c->wanted + c->n_wanted; w++) {
      request one = {&c->baskets.places[w->index], c->fetched.bytes + w->at};
      if (!w->loaded) ((request *)r->requests.bytes)[n++] = one;
    }
  }
  request *requests = (request *)r->requests.bytes;
  qsort(requests, n, sizeof *requests, compare_requests);
  for (size_t done = 0, count; done < n; done += count) {
    count = n - done;
    BL_TRY(fetch_some(r, requests + done, &count, error));
  }
  return BL_OK;
}

static bl_status read_column(void *context, size_t p, bl_error *error) {
  tree_reader *r = context;
  bl_tree_column *c = &r->columns[p];
  bl_status status = bl_tree_column_read(c, r->input, r->first, r->end, &r->values[p], error);
  return bl_branch_blame(c->branch, status, error);
}

static bl_status next(bl_reader *base, int64_t *n_events, bl_values *values, bl_error *error) {
  tree_reader *r = (tree_reader *)base;
  r->first = r->end;
  *n_events = bl_infile_stride(base->n_events - r->first, base->n_events, r->bytes);
  if (*n_events == 0) return BL_OK;
  r->end += *n_events;
  r->values = values;
  for (bl_tree_column *c = r->columns; c < r->columns + r->n_columns; c++) {
    BL_TRY(bl_branch_blame(c->branch, bl_tree_column_plan(c, r->input, r->end, error), error));
  }
  if (r->input->local.descriptor < 0) BL_TRY(fetch(r, error));
  return bl_parallel(r->workers, r->n_columns, read_column, r, error);
}

static void reader_free(bl_reader *base) {
  tree_reader *r = (tree_reader *)base;
  for (size_t p = 0; p < r->n_columns; p++) bl_tree_column_release(&r->columns[p]);
  bl_scratch_release(&r->requests);
  bl_scratch_release(&r->answer);
  bl_root_input_free(r->input);
}

bl_status bl_tree_reader_new(bl_root_input *input, const char *path, bl_reader **reader,
                             bl_error *error) {
  tree_reader *r = BL_NEW(input->arena, tree_reader, 1);
  *r = (tree_reader){.base = {.start = start, .next = next, .free = reader_free}, .input = input};
  *reader = &r->base;
  bl_ttree *tree = NULL;
  BL_TRY(bl_ttree_open(input->file, path, &tree, &r->base.n_events, error));
  if (r->base.n_events < 0) return BL_DAMAGED(error, "its number of entries is negative");
  BL_TRY(bl_ttree_leaves(tree, input->arena, &r->leaves, &r->n_leaves, error));
  /* A tree whose branches were filled one by one may say that it is empty. */
  for (size_t i = 0; r->base.n_events == 0 && i < r->n_leaves; i++) {
    if (bl_tbranch_baskets(r->leaves[i].branch, input->arena).n_entries == 0) continue;
    return BL_FAIL(error, BL_ERR_INPUT, "it has no entries, but its branch %s has some",
                   r->leaves[i].branch_name);
  }
  r->schema = bl_tree_schema_of(r->leaves, r->n_leaves, input->arena);
  r->base.branches = r->schema.branches;
  r->base.n_branches = r->schema.n_branches;
  return BL_OK;
}

size_t bl_root_group_starts(bl_reader *reader, bl_arena *arena, const int64_t **starts) {
  if (reader->next != next) return bl_ntuple_group_starts(reader, arena, starts);
  const tree_reader *r = (tree_reader *)reader;
  return bl_tree_clusters(r->leaves, r->n_leaves, arena, starts);
}
