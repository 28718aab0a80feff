/* Writes a Parquet file: the pages of each row group in parallel, and then the footer. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "formats.h"
#include "output_schema.h"
#include "parquet_page.h"
#include "schema.h"

/* A wave of pages is encoded, then written, and the next uses the same memory. */
enum { GROUP_BYTES = 16 << 20, WAVE = 32 };

typedef struct parquet_writer {
  bl_gather gather;
  bl_workers *workers;
  const struct ArrowSchema *schema;
  int descriptor;
  int64_t size;

  bl_parquet_page pages[WAVE];
  size_t n_pages;
  bl_scratch entries; /* for the footer: a bl_parquet_entry for each column of each row group */
  size_t n_groups;
  bl_parquet_entry *group; /* those of the one being written */
  bl_scratch footer;
} parquet_writer;

static bl_status put(parquet_writer *w, const void *bytes, size_t size, bl_error *error) {
  for (size_t done = 0; done < size;) {
    ssize_t written = write(w->descriptor, (const char *)bytes + done, size - done);
    if (written >= 0) {
      done += (size_t)written;
    } else if (errno != EINTR) {
      return BL_FAIL(error, BL_ERR_OUTPUT, "cannot write: %s", strerror(errno));
    }
  }
  w->size += (int64_t)size;
  return BL_OK;
}

static bl_status encode_page(void *context, size_t p, bl_error *error) {
  bl_parquet_page *page = &((parquet_writer *)context)->pages[p];
  return bl_branch_blame(page->column->branch, bl_parquet_page_encode(page, error), error);
}

static bl_status write_wave(parquet_writer *w, bl_error *error) {
  BL_TRY(bl_parallel(w->workers, w->n_pages, encode_page, w, error));
  for (const bl_parquet_page *page = w->pages; page < w->pages + w->n_pages; page++) {
    bl_parquet_entry *entry = &w->group[page->column - w->gather.columns];
    if (page->first == 0) entry->offset = w->size;
    entry->n_levels += page->n_levels;
    entry->size += (int64_t)page->size;
    entry->plain_size += (int64_t)page->plain_size;
    entry->n_pages++;
    BL_TRY(put(w, page->bytes, page->size, error));
  }
  w->n_pages = 0;
  return BL_OK;
}

static bl_status add_pages(parquet_writer *w, const bl_field *field, const bl_gathered *column,
                           bl_error *error) {
  for (int64_t first = 0; first < w->gather.n_events;) {
    if (w->n_pages == WAVE) BL_TRY(write_wave(w, error));
    bl_parquet_page *page = &w->pages[w->n_pages++];
    page->column = column;
    page->offsets = field->jagged ? (const int64_t *)field->offsets.bytes : NULL;
    page->first = first;
    bl_parquet_page_cut(page, w->gather.n_events);
    first += page->n_events;
  }
  return BL_OK;
}

static bl_status flush(bl_gather *gather, bl_error *error) {
  parquet_writer *w = (parquet_writer *)gather;
  size_t n_entries = w->n_groups * gather->n_columns;
  size_t size = (n_entries + gather->n_columns) * sizeof(bl_parquet_entry);
  BL_TRY(bl_scratch_reserve(&w->entries, size, BL_ERR_OUTPUT, error));
  w->group = (bl_parquet_entry *)w->entries.bytes + n_entries;
  for (size_t c = 0; c < gather->n_columns; c++) {
    bl_dtype dtype = gather->columns[c].branch->type.dtype;
    w->group[c] = (bl_parquet_entry){
        .n_events = gather->n_events, .offset = w->size, .encoding = bl_parquet_encoding_of(dtype)};
  }
  for (const bl_field *field = gather->fields; field < gather->fields + gather->n_fields; field++) {
    for (size_t c = field->first; c < field->first + field->count; c++) {
      BL_TRY(add_pages(w, field, &gather->columns[c], error));
    }
  }
  BL_TRY(write_wave(w, error));
  w->n_groups++;
  return BL_OK;
}

static void release_events(parquet_writer *w) {
  bl_gather_release(&w->gather);
  for (size_t p = 0; p < WAVE; p++) bl_scratch_release(&w->pages[p].memory);
}

static bl_status finish(bl_writer *base, bl_error *error) {
  parquet_writer *w = (parquet_writer *)base;
  BL_TRY(bl_gather_flush(&w->gather, error));
  if (w->n_groups == 0) BL_TRY(flush(&w->gather, error)); /* awkward needs a row group */
  release_events(w);                                      /* a large footer can use their memory */
  size_t size;
  BL_TRY(bl_parquet_footer_write(w->schema, (const bl_parquet_entry *)w->entries.bytes, w->n_groups,
                                 &w->footer, &size, error));
  BL_TRY(put(w, w->footer.bytes, size, error));
  int result = close(w->descriptor);
  w->descriptor = -1;
  return result == 0 ? BL_OK : BL_FAIL(error, BL_ERR_OUTPUT, "cannot close: %s", strerror(errno));
}

static void writer_free(bl_writer *base) {
  parquet_writer *w = (parquet_writer *)base;
  if (w->descriptor >= 0) close(w->descriptor);
  release_events(w);
  bl_scratch_release(&w->entries);
  bl_scratch_release(&w->footer);
  bl_arena_free(w->gather.arena);
}

static bl_status create(parquet_writer *w, const bl_writer_spec *spec, bl_error *error) {
  BL_TRY(bl_gather_init(&w->gather, spec, error));
  /* pyarrow 24 cannot read a null fixed-size list from Parquet. */
  w->schema = bl_output_schema(&w->gather, spec->provenance, BL_NULL_ELEMENTS);
  w->descriptor = open(spec->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (w->descriptor < 0) return BL_FAIL(error, BL_ERR_OUTPUT, "cannot create: %s", strerror(errno));
  return put(w, "PAR1", 4, error);
}

bl_status bl_parquet_writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  parquet_writer *w = BL_NEW(arena, parquet_writer, 1);
  w->gather = (bl_gather){.base = {.finish = finish, .free = writer_free},
                          .arena = arena,
                          .limit = GROUP_BYTES,
                          .flush = flush};
  w->workers = spec->workers;
  w->descriptor = -1;
  bl_status status = create(w, spec, error);
  *writer = status == BL_OK ? &w->gather.base : NULL;
  if (status != BL_OK) writer_free(&w->gather.base);
  return status;
}
