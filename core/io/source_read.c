/* Cutting decoded events into batches. The cuts follow from the input alone. */
#include <inttypes.h>
#include <string.h>

#include "beamlet/element.h"
#include "io/source.h"

static const bl_column_def *def_of(const bl_source *source, size_t i) {
  return &source->schema->columns[source->columns[i]];
}

/* Branches such as Jet_pt and Jet_eta form a collection only if their rows agree. */
static bl_status check_rows(const bl_source *source, size_t i, int leader, bl_error *error) {
  const int64_t *ours = source->values[source->slots[i]].offsets;
  const int64_t *theirs = source->values[leader].offsets;
  if (ours == theirs || memcmp(ours, theirs, (size_t)(source->n_decoded + 1) * sizeof *ours) == 0) {
    return BL_OK;
  }
  for (int64_t e = 0; e < source->n_decoded; e++) {
    if (ours[e + 1] - ours[e] == theirs[e + 1] - theirs[e]) continue;
    size_t other = 0;
    while (source->slots[other] != leader) other++;
    return BL_FAIL(error, BL_ERR_INPUT,
                   "event %" PRId64 " has %" PRId64 " rows of %s, but %" PRId64 " of %s",
                   source->place.event + e, ours[e + 1] - ours[e], def_of(source, i)->name,
                   theirs[e + 1] - theirs[e], def_of(source, other)->name);
  }
  return BL_OK;
}

static bl_status decode(bl_source *source, bl_error *error) {
  source->n_used = 0;
  source->place.decoded_from = source->place.event;
  BL_TRY(source->reader->next(source->reader, &source->n_decoded, source->values, error));
  if (source->n_decoded == 0) {
    return BL_FAIL(error, BL_ERR_INPUT, "it ends after %" PRId64 " of its %" PRId64 " events",
                   source->place.event, source->place.input->n_events);
  }
  for (const bl_stretch *s = source->stretches; s->end; s++) {
    int collection = def_of(source, s->first)->collection;
    for (size_t i = s->first; collection != BL_EVENTS && i < s->end; i++) {
      if (source->slots[i] >= 0) BL_TRY(check_rows(source, i, source->leaders[collection], error));
    }
  }
  return BL_OK;
}

/* Opens an input at one event, and decodes it up to another. */
static bl_status open_at(bl_source *source, const bl_input *input, int64_t from, int64_t to,
                         bl_workers *workers, bl_error *error) {
  BL_TRY(bl_source_pick(source, input, error));
  bl_reader *reader = source->reader;
  source->place = (bl_place){input, from, from};
  source->n_used = 0;
  source->n_decoded = source->n_picked ? 0 : input->end - from;
  if (source->n_picked) {
    BL_TRY_IN(reader->start(reader, source->picked, source->n_picked, from, workers, error), error,
              "%s", input->path);
  }
  while (source->place.event < to) {
    if (source->n_used == source->n_decoded)
      BL_TRY_IN(decode(source, error), error, "%s", input->path);
    int64_t left = to - source->place.event;
    source->n_used = left < source->n_decoded ? left : source->n_decoded;
    source->place.event += source->n_used;
  }
  return BL_OK;
}

/* A file that may be skipped is first read through, so that it counts whole or not at all. */
static bl_status open_next(bl_source *source, bl_workers *workers, bl_error *error) {
  while (source->next_input < source->n_inputs) {
    bl_input *input = &source->inputs[source->next_input++];
    const bl_place *resumed = &source->resumed;
    if (input == resumed->input)
      return open_at(source, input, resumed->decoded_from, resumed->event, workers, error);
    if (source->skips_files && input->first < input->end) {
      bl_status status = open_at(source, input, input->first, input->end, workers, error);
      BL_TRY(bl_source_excuse(source, input, status, error));
    }
    if (input->first < input->end)
      return open_at(source, input, input->first, input->first, workers, error);
  }
  return BL_OK;
}

void bl_source_resume(bl_source *source, bl_place place) {
  source->resumed = place;
  source->next_input = (size_t)(place.input - source->inputs) + (place.event == place.input->end);
}

/* The decoded offsets of a collection, from the next event on; NULL if it is not read. */
static const int64_t *offsets_of(const bl_source *source, size_t collection) {
  if (source->leaders[collection] < 0) return NULL;
  return source->values[source->leaders[collection]].offsets + source->n_used;
}

static size_t bytes_of(const bl_source *source, int64_t n_events) {
  size_t bytes = (size_t)n_events * source->row_bytes[BL_EVENTS];
  for (size_t c = BL_EVENTS + 1; c < source->schema->n_collections; c++) {
    const int64_t *offsets = offsets_of(source, c);
    if (offsets) bytes += (size_t)(offsets[n_events] - offsets[0]) * source->row_bytes[c];
  }
  return bytes;
}

static int64_t cut(const bl_source *source) {
  int64_t most = source->n_decoded - source->n_used;
  int64_t left = source->place.input->end - source->place.event;
  if (most > left) most = left;
  if (most > source->batch_events) most = source->batch_events;
  int64_t fits = 1; /* one event is a batch, however large */
  while (fits < most) {
    int64_t middle = most - (most - fits) / 2;
    if (bytes_of(source, middle) <= source->batch_bytes) {
      fits = middle;
    } else {
      most = middle - 1;
    }
  }
  return fits;
}

static bl_status fill_default(const bl_source *source, bl_column column, bl_batch *batch,
                              size_t rows, bl_error *error) {
  const bl_origin *origin = &source->origins[column];
  size_t size = rows * bl_type_size(&source->schema->columns[column].type);
  bl_constant_fill(&origin->value, bl_batch_data(batch, column, BL_HOST), size);
  if (origin->fallback->kind != BL_NODE_NULL) return BL_OK;
  BL_TRY(bl_batch_add_valid(batch, column, error));
  memset(batch->valid[column], 0, rows);
  return BL_OK;
}

static void convert(void *to, const bl_type *type, const void *from, bl_dtype stored, size_t first,
                    size_t rows) {
  size_t each = bl_type_size(type) / bl_dtype_size(type->dtype);
  for (size_t i = 0; i < rows * each; i++) {
    bl_convert_value(to, type->dtype, (int64_t)i, from, stored, (int64_t)(first * each + i));
  }
}

static bl_status fill_stretch(const bl_source *source, bl_stretch s, bl_batch *batch,
                              bl_error *error) {
  const bl_column_def *def = def_of(source, s.first);
  size_t rows = (size_t)bl_batch_rows(batch, source->columns[s.first]);
  if (!batch->blocks[def->block].buffer[BL_HOST]) {
    BL_TRY(bl_batch_acquire(batch, def->block, BL_HOST, error));
  }
  if (rows == 0) return BL_OK;
  char *to = bl_batch_data(batch, source->columns[s.first], BL_HOST);
  size_t pitch = batch->blocks[def->block].pitch,
         row_bytes = source->schema->blocks[def->block].row_bytes;
  for (size_t i = s.first; i < s.end; i++, to += pitch) {
    if (source->slots[i] < 0) {
      BL_TRY(fill_default(source, source->columns[i], batch, rows, error));
      continue;
    }
    const bl_values *values = &source->values[source->slots[i]];
    size_t first =
        (size_t)(def->collection == BL_EVENTS ? source->n_used : values->offsets[source->n_used]);
    if (source->stored[i] == def->type.dtype) {
      memcpy(to, (const char *)values->data + first * row_bytes, rows * row_bytes);
    } else {
      convert(to, &def->type, values->data, source->stored[i], first, rows);
    }
    if (!values->valid || !memchr(values->valid + first, 0, rows)) continue;
    BL_TRY(bl_batch_add_valid(batch, source->columns[i], error));
    memcpy(batch->valid[source->columns[i]], values->valid + first, rows);
  }
  return BL_OK;
}

bl_status bl_source_read(bl_source *source, bl_batch *batch, bl_workers *workers, bl_place *place,
                         bl_error *error) {
  *place = (bl_place){0};
  if (!source->reader) BL_TRY(open_next(source, workers, error));
  if (!source->reader) return BL_OK;
  if (source->n_used == source->n_decoded) {
    BL_TRY_IN(decode(source, error), error, "%s", source->place.input->path);
  }
  int64_t n_events = cut(source);
  BL_TRY(bl_batch_begin(batch, n_events, error));
  for (size_t c = BL_EVENTS + 1; c < source->schema->n_collections; c++) {
    const int64_t *offsets = offsets_of(source, c);
    if (!source->row_bytes[c]) continue;
    int64_t *own = NULL;
    BL_TRY(bl_batch_add_offsets(batch, BL_ALL_EVENTS, (int)c, &own, error));
    for (int64_t e = 0; e <= n_events; e++) own[e] = offsets ? offsets[e] - offsets[0] : 0;
  }
  for (const bl_stretch *s = source->stretches; s->end; s++)
    BL_TRY(fill_stretch(source, *s, batch, error));
  *place = source->place;
  source->n_used += n_events;
  source->place.event += n_events;
  if (source->place.event == source->place.input->end) bl_source_release(source);
  return BL_OK;
}
