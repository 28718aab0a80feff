/* Writes a Parquet file, and encodes the pages of each row group in parallel. */
#include <string.h>

#include "formats.h"
#include "output_schema.h"
#include "parquet_page.h"
#include "schema.h"

enum { GROUP_BYTES = 16 << 20 };

typedef struct parquet_writer {
  bl_gather gather;
  bl_parquet_output *output;
  bool has_group;

  /* Of the row group being written. The arrays keep their room from one to the next. */
  bl_parquet_page *pages;
  bl_parquet_body *bodies;
  size_t n_pages, room;
  size_t *firsts; /* each column's first page, and then n_pages */
} parquet_writer;

/* Whether two columns of one field have equal levels of that kind. */
static bool same_levels(const bl_gathered *a, const bl_gathered *b, int kind) {
  bl_type shape = a->branch->type;
  shape.dtype = b->branch->type.dtype;
  if (!bl_type_equal(&shape, &b->branch->type)) return false;
  if (kind == BL_REPETITIONS) return true;
  return a->branch->nullable == b->branch->nullable && a->missing == b->missing &&
         (a->missing == 0 || memcmp(a->valid.bytes, b->valid.bytes, (size_t)a->rows) == 0);
}

static bl_status add_pages(parquet_writer *w, const bl_field *field, size_t c, bl_error *error) {
  const bl_gathered *columns = w->gather.columns;
  bl_parquet_page page = {.column = &columns[c],
                          .offsets = field->jagged ? (const int64_t *)field->offsets.bytes : NULL};
  for (int kind = 0; kind < BL_LEVEL_KINDS; kind++) {
    size_t owner = field->first;
    while (owner < c && !same_levels(&columns[owner], &columns[c], kind)) owner++;
    page.levels[kind].pages_back = w->firsts[c] - w->firsts[owner];
  }
  for (; page.first < w->gather.n_events; page.first += page.n_events) {
    BL_TRY(bl_parquet_page_cut(&page, w->gather.n_events, error));
    if (w->n_pages == w->room) {
      size_t room = w->room;
      BL_PUSH(w->gather.arena, w->pages, room);
      BL_PUSH(w->gather.arena, w->bodies, w->room);
    }
    w->pages[w->n_pages++] = page;
  }
  w->firsts[c + 1] = w->n_pages;
  return BL_OK;
}

static bl_status encode_levels(void *context, size_t p, bl_error *error) {
  bl_parquet_page *page = &((parquet_writer *)context)->pages[p];
  return bl_branch_blame(page->column->branch, bl_parquet_page_encode_levels(page, error), error);
}

static bl_status encode_body(void *context, size_t p, bl_error *error) {
  const bl_parquet_page *page = &((parquet_writer *)context)->pages[p];
  return bl_branch_blame(page->column->branch, bl_parquet_page_encode_body(page, error), error);
}

static bl_status list(bl_gather *gather, const char *path, bl_chunks *chunks, bl_error *error) {
  return bl_parquet_output_list(((parquet_writer *)gather)->output, path, chunks, error);
}

static bl_status put(bl_gather *gather, bl_chunk *chunk, const uint8_t *bytes, bl_error *error) {
  return bl_parquet_output_put(((parquet_writer *)gather)->output, chunk, bytes, error);
}

static bl_status end_group(bl_gather *gather, int64_t n_events, bl_error *error) {
  parquet_writer *w = (parquet_writer *)gather;
  w->has_group = true;
  return bl_parquet_output_end_group(w->output, n_events, error);
}

static bl_status write_group(parquet_writer *w, bl_error *error) {
  bl_gather *gather = &w->gather;
  for (const bl_field *field = gather->fields; field < gather->fields + gather->n_fields; field++) {
    for (size_t c = field->first; c < field->first + field->count; c++) {
      BL_TRY(bl_branch_blame(gather->columns[c].branch, add_pages(w, field, c, error), error));
    }
  }
  for (size_t p = 0; p < w->n_pages; p++) w->pages[p].body = &w->bodies[p];
  BL_TRY(bl_parallel(gather->spec->workers, w->n_pages, encode_levels, w, error));
  BL_TRY(bl_parallel(gather->spec->workers, w->n_pages, encode_body, w, error));
  for (size_t c = 0; c < gather->n_columns; c++) {
    bl_chunk chunk = {.column = (int64_t)c};
    size_t n_pages = w->firsts[c + 1] - w->firsts[c];
    BL_TRY(bl_parquet_output_write(w->output, n_pages ? &w->bodies[w->firsts[c]] : NULL, n_pages,
                                   &chunk, error));
    bl_chunks_add(&gather->written, chunk);
  }
  return end_group(gather, gather->n_events, error);
}

static bl_status flush(bl_gather *gather, bl_error *error) {
  parquet_writer *w = (parquet_writer *)gather;
  bl_status status = write_group(w, error);
  for (size_t p = 0; p < w->n_pages; p++) {
    bl_parquet_page_release(&w->pages[p]);
    bl_scratch_release(&w->bodies[p].memory);
    w->bodies[p] = (bl_parquet_body){0};
  }
  w->n_pages = 0;
  return status;
}

/* pyarrow 24 cannot read a null fixed-size list from Parquet. */
static const struct ArrowSchema *schema_of(const parquet_writer *w) {
  return bl_output_schema(&w->gather, w->gather.spec->provenance, BL_NULL_ELEMENTS);
}

static bl_status finish(bl_writer *base, bl_error *error) {
  parquet_writer *w = (parquet_writer *)base;
  BL_TRY(bl_gather_flush(&w->gather, error));
  if (!w->has_group) BL_TRY(flush(&w->gather, error)); /* awkward needs a row group */
  bl_gather_release(&w->gather);                       /* a large footer can use its memory */
  return bl_parquet_output_finish(w->output, schema_of(w), error);
}

static void writer_free(bl_writer *base) {
  parquet_writer *w = (parquet_writer *)base;
  bl_parquet_output_free(w->output);
  bl_gather_release(&w->gather);
  bl_arena_free(w->gather.arena);
}

static bl_status create(parquet_writer *w, const bl_writer_spec *spec, bl_error *error) {
  BL_TRY(bl_gather_init(&w->gather, spec, error));
  w->firsts = BL_NEW(w->gather.arena, size_t, spec->n_branches + 1);
  return bl_parquet_output_new(spec->path, schema_of(w), &w->output, error);
}

bl_status bl_parquet_writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  parquet_writer *w = BL_NEW(arena, parquet_writer, 1);
  w->gather = (bl_gather){.base = {.finish = finish, .free = writer_free},
                          .arena = arena,
                          .limit = GROUP_BYTES,
                          .flush = flush,
                          .list = list,
                          .put = put,
                          .end_group = end_group};
  bl_status status = create(w, spec, error);
  *writer = status == BL_OK ? &w->gather.base : NULL;
  if (status != BL_OK) writer_free(&w->gather.base);
  return status;
}
