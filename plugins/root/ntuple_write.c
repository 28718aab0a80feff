/* Writes an RNTuple, which ROOT encodes. */
#include <inttypes.h>

#include "output.h"
#include "types.h"

typedef struct ntuple_writer {
  bl_root_output output;
  bl_nwriter *writer;
  bl_nvalues *fields;
  size_t n_put; /* pages of the cluster being copied */
} ntuple_writer;

static bl_status flush(bl_gather *gather, bl_error *error) {
  ntuple_writer *w = (ntuple_writer *)gather;
  BL_TRY(bl_root_output_flatten(&w->output, error));
  for (size_t i = 0; i < w->output.n_flats; i++) {
    w->fields[i].offsets = w->output.flats[i].offsets;
    w->fields[i].data = w->output.flats[i].data;
  }
  return bl_nwriter_write(w->writer, w->fields, gather->n_events, &gather->written, error);
}

static bl_status list_pages(bl_root_output *output, bl_root_input *input, const bl_tkey *key,
                            bl_chunks *chunks, bl_error *error) {
  bl_ntuple *ntuple = NULL;
  BL_TRY(bl_ntuple_open(input->name, key->path, &ntuple, error));
  bl_status status = bl_nwriter_list(((ntuple_writer *)output)->writer, ntuple, chunks, error);
  bl_ntuple_free(ntuple);
  return status;
}

static bl_status put(bl_gather *gather, bl_chunk *chunk, const uint8_t *bytes, bl_error *error) {
  ntuple_writer *w = (ntuple_writer *)gather;
  w->n_put++;
  return bl_nwriter_put(w->writer, chunk, bytes, error);
}

/* ROOT tells where pages lie only once their cluster is complete. */
static bl_status end_group(bl_gather *gather, int64_t n_events, bl_error *error) {
  ntuple_writer *w = (ntuple_writer *)gather;
  gather->written.count -= w->n_put;
  w->n_put = 0;
  return bl_nwriter_end_cluster(w->writer, n_events, &gather->written, error);
}

static bl_status finish(bl_writer *base, bl_error *error) {
  ntuple_writer *w = (ntuple_writer *)base;
  BL_TRY(bl_gather_flush(&w->output.gather, error));
  BL_TRY(bl_nwriter_finish(w->writer, error));
  bl_nwriter_free(w->writer);
  w->writer = NULL;
  return bl_root_output_finish(&w->output, error);
}

static void writer_free(bl_writer *base) {
  ntuple_writer *w = (ntuple_writer *)base;
  bl_nwriter_free(w->writer);
  bl_root_output_release(&w->output);
}

static const char *type_of(const bl_flat *flat, bl_arena *arena) {
  const char *type = BL_ROOT_TYPES[flat->type.dtype].field;
  for (int d = flat->type.rank; d-- > 0;) {
    type = bl_arena_printf(arena, "std::array<%s,%" PRId64 ">", type, flat->type.shape[d]);
  }
  return flat->counter ? bl_arena_printf(arena, "ROOT::VecOps::RVec<%s>", type) : type;
}

bl_status bl_ntuple_writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  ntuple_writer *w = BL_NEW(arena, ntuple_writer, 1);
  bl_root_output *o = &w->output;
  o->gather = (bl_gather){.base = {.finish = finish, .free = writer_free},
                          .arena = arena,
                          .flush = flush,
                          .put = put,
                          .end_group = end_group};
  o->list = list_pages;
  *writer = &o->gather.base;
  BL_TRY(bl_root_output_init(o, spec, error));
  w->fields = BL_NEW(arena, bl_nvalues, o->n_flats);
  for (size_t i = 0; i < o->n_flats; i++) {
    const bl_flat *flat = &o->flats[i];
    w->fields[i] =
        (bl_nvalues){flat->name, type_of(flat, arena), .row_size = bl_type_size(&flat->type)};
  }
  return bl_nwriter_new(o->file, spec->tree, w->fields, o->n_flats, &w->writer, error);
}
