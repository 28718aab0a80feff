/* A source, a module and a sink that do as little as they can, to time what lies between them. */
#include "beamlet/format.h"
#include "beamlet/module.h"
#include "sample.h"

enum { MOST_INPUTS = 8 };

typedef struct replay_params {
  const bl_node *files;
  int64_t times;
} replay_params;

/* The files are read once, while the job is planned, and not in its loop. */
static sample samples[MOST_INPUTS];

typedef struct replay {
  bl_reader base;
  bl_arena *arena;
  bl_values *values;
  const size_t *picked;
  size_t n_picked;
} replay;

static bl_status start(bl_reader *reader, const size_t *picked, size_t n_picked,
                       int64_t first_event, bl_workers *workers, bl_error *error) {
  (void)workers;
  replay *r = (replay *)reader;
  r->picked = picked;
  r->n_picked = n_picked;
  return first_event ? BL_FAIL(error, BL_ERR_INPUT, "it cannot skip events") : BL_OK;
}

static bl_status next(bl_reader *reader, int64_t *n_events, bl_values *values, bl_error *error) {
  (void)error;
  const replay *r = (replay *)reader;
  *n_events = samples[0].head.n_events;
  for (size_t i = 0; i < r->n_picked; i++) values[i] = r->values[r->picked[i]];
  return BL_OK;
}

static void reader_free(bl_reader *reader) {
  bl_arena_free(((replay *)reader)->arena);
}

/* Column j of input i is C<collection>.x<i>_<j>. */
static bl_status reader_new(const void *params, bl_reader **reader, bl_error *error) {
  const replay_params *p = params;
  for (size_t i = 0; i < p->files->n_items; i++) {
    const char *path = p->files->items[i]->text;
    if (i < MOST_INPUTS && (samples[i].values || sample_read(&samples[i], path))) continue;
    return BL_FAIL(error, BL_ERR_INPUT, "cannot read %s", path);
  }
  bl_arena *arena = bl_arena_new();
  replay *r = BL_NEW(arena, replay, 1);
  bl_branch *branches = NULL;
  size_t n_branches = 0;
  size_t n_values = 0;
  for (size_t i = 0; i < p->files->n_items; i++) {
    const sample_header *h = &samples[i].head;
    for (int64_t j = 0; j == 0 || j < h->n_columns; j++) {
      *BL_PUSH(arena, branches, n_branches) =
          (bl_branch){.collection = bl_arena_printf(arena, "C%d", (int)h->collection),
                      .name = bl_arena_printf(arena, "x%zu_%d", i, (int)j),
                      .jagged = true,
                      .type = {h->is_index ? BL_I64 : BL_F32,
                               (int)h->rank,
                               {h->shape[0], h->shape[1], h->shape[2]}}};
      *BL_PUSH(arena, r->values, n_values) =
          (bl_values){samples[i].offsets, samples[i].values + j * h->n_rows * h->row_bytes, NULL};
    }
  }
  r->base = (bl_reader){
      samples[0].head.n_events * p->times, n_branches, branches, NULL, start, next, reader_free};
  r->arena = arena;
  *reader = &r->base;
  return BL_OK;
}

static const bl_generator REPLAY = {
    .name = "replay",
    .description = "Gives the events of a sample from memory",
    .params = (const bl_param[]){BL_PARAM(replay_params, files, NODE, "one for each input"),
                                 BL_PARAM(replay_params, times, INT, "how often", .fallback = "1"),
                                 {0}},
    .size = sizeof(replay_params),
    .reader_new = reader_new,
};

static bl_status do_nothing(const void *self, void *state, const bl_event *event, bl_error *error) {
  (void)self, (void)state, (void)event, (void)error;
  return BL_OK;
}

static const bl_module NOTHING = {.name = "nothing",
                                  .description = "Is called for each event",
                                  .side_effect = true,
                                  .event = do_nothing};

static bl_status write_nothing(bl_writer *writer, int64_t n_events, const bl_values *values,
                               bl_error *error) {
  (void)writer, (void)n_events, (void)values, (void)error;
  return BL_OK;
}

static bl_status finish(bl_writer *writer, bl_error *error) {
  (void)writer, (void)error;
  return BL_OK;
}

static void writer_free(bl_writer *writer) {
  (void)writer;
}

static bl_status writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error) {
  static bl_writer empty = {write_nothing, finish, writer_free};
  FILE *file = fopen(spec->path, "w");
  *writer = &empty;
  return file && fclose(file) == 0 ? BL_OK : BL_FAIL(error, BL_ERR_OUTPUT, "cannot write");
}

static const bl_format NONE = {.name = "none", .writer_new = writer_new};

BL_PLUGIN({BL_GENERATOR, &REPLAY}, {BL_MODULE, &NOTHING}, {BL_FORMAT, &NONE});
