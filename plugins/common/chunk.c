/* A format's `save`, `restore` and `append`. A state holds the list of chunks, and the group that
 * is not yet full, so a checkpoint leaves no trace in the file. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "gather.h"
#include "infile.h"

enum { SAVING_BYTES = 16 << 20 };

void bl_chunks_add(bl_chunks *chunks, bl_chunk chunk) {
  *BL_PUSH(chunks->arena, chunks->items, chunks->count) = chunk;
}

void bl_chunks_end_group(bl_chunks *chunks, int64_t n_events) {
  bl_chunks_add(chunks, (bl_chunk){.column = BL_GROUP_END, .count = n_events});
}

static bl_status copy_chunk(bl_gather *g, const bl_infile *from, bl_chunk chunk, bl_error *error) {
  if (chunk.column == BL_GROUP_END) {
    if (g->end_group) BL_TRY(g->end_group(g, chunk.count, error));
  } else {
    if (chunk.position < 0 || chunk.size < 0 || chunk.size > from->size - chunk.position) {
      return BL_FAIL(error, BL_ERR_INPUT, "the file is truncated");
    }
    BL_TRY(bl_scratch_reserve(&g->copied, (size_t)chunk.size, BL_ERR_OUTPUT, error));
    BL_TRY(bl_infile_read(from, chunk.position, (size_t)chunk.size, g->copied.bytes, error));
    BL_TRY(g->put(g, &chunk, g->copied.bytes, error));
  }
  bl_chunks_add(&g->written, chunk);
  return BL_OK;
}

static bl_status copy_chunks(bl_gather *g, const char *path, const bl_chunks *chunks,
                             bl_error *error) {
  bl_infile from = {.descriptor = open(path, O_RDONLY | O_CLOEXEC)};
  if (from.descriptor < 0) return BL_FAIL(error, BL_ERR_INPUT, "cannot open: %s", strerror(errno));
  from.size = lseek(from.descriptor, 0, SEEK_END);
  bl_status status = BL_OK;
  for (size_t i = 0; status == BL_OK && i < chunks->count; i++) {
    status = copy_chunk(g, &from, chunks->items[i], error);
    if ((g->unsaved += chunks->items[i].size) < SAVING_BYTES) continue;
    bl_gather_start_saving(g);
    g->unsaved = 0;
  }
  bl_infile_release(&from);
  return status;
}

bl_status bl_gather_append(bl_writer *writer, const char *path, int64_t *n_events,
                           bl_error *error) {
  bl_gather *g = (bl_gather *)writer;
  BL_TRY(bl_gather_flush(g, error));
  bl_chunks chunks = {.arena = bl_arena_new()};
  bl_status status = g->list(g, path, &chunks, error);
  if (status == BL_OK) status = copy_chunks(g, path, &chunks, error);
  *n_events = 0;
  for (size_t i = 0; i < chunks.count; i++) {
    if (chunks.items[i].column == BL_GROUP_END) *n_events += chunks.items[i].count;
  }
  bl_arena_free(chunks.arena);
  return status;
}

/* One walk over the state serves both directions. */
typedef struct passage {
  FILE *state;
  bool saving;
  bl_error *error;
} passage;

static bl_status pass(const passage *p, void *data, size_t size) {
  if (size == 0 || (p->saving ? fwrite(data, size, 1, p->state) : fread(data, size, 1, p->state)))
    return BL_OK;
  return BL_FAIL(p->error, BL_ERR_OUTPUT, "cannot %s a checkpoint: %s",
                 p->saving ? "write" : "read", feof(p->state) ? "it ends early" : strerror(errno));
}

static bl_status pass_scratch(const passage *p, bl_scratch *scratch, size_t size) {
  BL_TRY(bl_scratch_reserve(scratch, size, BL_ERR_OUTPUT, p->error));
  return pass(p, scratch->bytes, size);
}

static bl_status pass_state(const passage *p, bl_gather *g, bl_chunks *chunks) {
  BL_TRY(pass(p, &chunks->count, sizeof chunks->count));
  if (!p->saving) chunks->items = BL_NEW(chunks->arena, bl_chunk, chunks->count);
  BL_TRY(pass(p, chunks->items, chunks->count * sizeof(bl_chunk)));
  BL_TRY(pass(p, &g->n_events, sizeof g->n_events));
  BL_TRY(pass(p, &g->bytes, sizeof g->bytes));
  if (g->n_events == 0) return BL_OK;
  for (bl_field *f = g->fields; f < g->fields + g->n_fields; f++) {
    if (f->jagged) BL_TRY(pass_scratch(p, &f->offsets, (g->n_events + 1) * sizeof(int64_t)));
  }
  for (bl_gathered *c = g->columns; c < g->columns + g->n_columns; c++) {
    BL_TRY(pass(p, &c->rows, sizeof c->rows));
    BL_TRY(pass(p, &c->missing, sizeof c->missing));
    BL_TRY(pass_scratch(p, &c->data, (size_t)c->rows * c->row_size));
    if (c->branch->nullable) BL_TRY(pass_scratch(p, &c->valid, (size_t)c->rows));
  }
  return BL_OK;
}

bl_status bl_gather_save(bl_writer *writer, FILE *state, bl_error *error) {
  bl_gather *g = (bl_gather *)writer;
  return pass_state(&(passage){state, true, error}, g, &g->written);
}

bl_status bl_gather_restore(bl_writer *writer, const char *path, FILE *state, bl_error *error) {
  bl_gather *g = (bl_gather *)writer;
  bl_chunks chunks = {.arena = bl_arena_new()};
  bl_status status = pass_state(&(passage){state, false, error}, g, &chunks);
  if (status == BL_OK) status = copy_chunks(g, path, &chunks, error);
  bl_arena_free(chunks.arena);
  return status;
}
