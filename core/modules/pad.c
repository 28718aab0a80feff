#include "modules/pad.h"

#include <inttypes.h>

#include "beamlet/parts/pad.h"
#include "modules/groups.h"
#include "modules/marks.h"

typedef struct padder {
  bl_padding how;
  bool unpads;
  bl_column *features;
  size_t n_features;
  bl_column parents, padded;
  size_t size;                    /* of a feature's value */
  size_t feature_step, slot_step; /* in bytes */
} padder;

BL_INLINE void copy_as(char *to, size_t to_step, const char *from, size_t from_step, int64_t count,
                       size_t size) {
  for (int64_t i = 0; i < count; i++, to += to_step, from += from_step) memcpy(to, from, size);
}

static void copy(char *to, size_t to_step, const char *from, size_t from_step, int64_t count,
                 size_t size) {
  if (to_step == size && from_step == size) {
    memcpy(to, from, (size_t)count * size);
    return;
  }
  switch (size) {
  case 1: copy_as(to, to_step, from, from_step, count, 1); break;
  case 4: copy_as(to, to_step, from, from_step, count, 4); break;
  case 8: copy_as(to, to_step, from, from_step, count, 8); break;
  default: copy_as(to, to_step, from, from_step, count, size);
  }
}

/* Fills `total` bytes with copies of the first `filled`. */
static void repeat(char *data, size_t filled, size_t total) {
  for (; filled < total; filled *= 2)
    memcpy(data + filled, data, filled < total - filled ? filled : total - filled);
}

static bl_status too_many(const padder *p, bl_batch *batch, int64_t parent, bl_error *error) {
  const bl_grouping *g = &p->how.grouping;
  bl_batch_blame_row(batch, p->padded, parent);
  return BL_FAIL(error, BL_ERR_MODULE,
                 "%s%s has more rows of %s than its %" PRId64
                 " slots; a select with `limit` keeps the first",
                 g->parents == BL_EVENTS ? "" : "a row of ", batch->schema->collections[g->parents],
                 batch->schema->collections[g->collection], p->how.slots);
}

/* Neighbouring rows of one parent, and the first of their slots. */
typedef struct run {
  int64_t first, count;
  char *slot;
} run;

static bl_status move_run(const padder *p, bl_batch *batch, char *const *columns, run r,
                          bl_error *error) {
  for (size_t f = 0; f < p->n_features; f++) {
    char *rows = columns[f] + (size_t)r.first * p->size;
    char *slots = r.slot + f * p->feature_step;
    if (p->unpads) {
      copy(rows, p->size, slots, p->slot_step, r.count, p->size);
      continue;
    }
    copy(slots, p->slot_step, rows, p->size, r.count, p->size);
    const uint8_t *valid = batch->any_valid ? bl_batch_valid(batch, p->features[f]) : NULL;
    if (!valid || !memchr(valid + r.first, 0, (size_t)r.count)) continue;
    bl_batch_blame_row(batch, p->parents, r.first);
    return bl_refuse_missing(batch, p->features[f], error);
  }
  return BL_OK;
}

static bl_status mark_orphans(const padder *p, bl_batch *batch, run r, bl_error *error) {
  for (const bl_column *f = p->features; f < p->features + p->n_features; f++) {
    if (!batch->valid[*f]) BL_TRY(bl_batch_start_valid(batch, *f, error));
    memset(batch->valid[*f] + r.first, 0, (size_t)r.count);
    memset(BL_VALUES(char, batch, *f) + (size_t)r.first * p->size, 0, (size_t)r.count * p->size);
  }
  return BL_OK;
}

static void wrap(const padder *p, char *array, int64_t used) {
  size_t lines = p->slot_step == p->size ? p->n_features : 1;
  for (size_t f = 0; used > 0 && f < lines; f++) {
    repeat(array + f * p->feature_step, (size_t)used * p->slot_step,
           (size_t)p->how.slots * p->slot_step);
  }
}

static void fill(const padder *p, const bl_tensor *padded) {
  size_t bytes = bl_tensor_extent(padded);
  size_t size = bl_dtype_size(padded->dtype);
  if (!p->how.filler) {
    memset(padded->data, 0, bytes);
  } else if (bytes) {
    memcpy(padded->data, &p->how.filler, size);
    repeat(padded->data, size, bytes);
  }
}

static bl_status move_on_host(const padder *p, bl_batch *batch, bl_error *error) {
  const int64_t *parents = BL_VALUES(int64_t, batch, p->parents);
  const uint8_t *present = p->unpads ? bl_batch_valid(batch, p->padded) : NULL;
  bl_tensor padded = bl_batch_tensor(batch, p->padded);
  size_t pitch = p->n_features * (size_t)p->how.slots * p->size;
  int64_t rows = bl_batch_rows(batch, p->parents);
  int64_t *used = NULL;
  char **columns = NULL;
  BL_TRY(BL_SCRATCH(batch, used, padded.shape[0], error));
  BL_TRY(BL_SCRATCH(batch, columns, p->n_features, error));
  memset(used, 0, (size_t)padded.shape[0] * sizeof *used);
  for (size_t f = 0; f < p->n_features; f++) columns[f] = BL_VALUES(char, batch, p->features[f]);
  if (!p->unpads) fill(p, &padded);
  for (run r = {0}; r.first < rows; r.first += r.count) {
    int64_t parent = parents[r.first];
    for (r.count = 1; r.first + r.count < rows && parents[r.first + r.count] == parent;) r.count++;
    if (parent < 0 || (present && !present[parent])) {
      if (p->unpads) BL_TRY(mark_orphans(p, batch, r, error));
      continue;
    }
    if (used[parent] + r.count > p->how.slots) return too_many(p, batch, parent, error);
    r.slot = (char *)padded.data + (size_t)parent * pitch + (size_t)used[parent] * p->slot_step;
    used[parent] += r.count;
    BL_TRY(move_run(p, batch, columns, r, error));
  }
  for (int64_t i = 0; p->how.wrap && !p->unpads && i < padded.shape[0]; i++) {
    wrap(p, (char *)padded.data + (size_t)i * pitch, used[i]);
  }
  return BL_OK;
}

static bl_slots slots_of(const padder *p, const bl_batch *batch) {
  size_t unit = bl_dtype_size(batch->schema->columns[p->padded].type.dtype);
  return (bl_slots){.size = (int)unit,
                    .width = (int64_t)(p->size / unit),
                    .count = p->how.slots,
                    .slot_step = (int64_t)(p->slot_step / unit),
                    .feature_step = (int64_t)(p->feature_step / unit),
                    .parent_step = (int64_t)(p->n_features * p->size / unit) * p->how.slots,
                    .n_features = (int64_t)p->n_features,
                    .wrap = p->how.wrap,
                    .filler = p->how.filler};
}

static int check_of(const padder *p) {
  return bl_check_of(p->unpads ? p->features[0] : p->padded, false);
}

static bl_status move_on_device(const padder *p, bl_batch *batch, bl_error *error) {
  const bl_stream *stream = bl_batch_stream(batch);
  void *padded = BL_VALUES(char, batch, p->padded);
  const uint8_t *present = *bl_part_valid(batch, p->padded);
  bl_slots s = slots_of(p, batch);
  bl_groups g;
  bl_fault_sink fault;
  BL_TRY(bl_groups_by(batch, p->parents, p->padded, &g, error));
  BL_TRY(bl_part_watch(batch, check_of(p), &fault, error));
  for (int64_t f = 0; !p->unpads && f < s.n_features; f++) {
    BL_TRY(pad_feature(stream, bl_batch_rows(batch, p->padded) * s.count * s.width, padded,
                       BL_VALUES(char, batch, p->features[f]),
                       *bl_part_valid(batch, p->features[f]), g.rows, g.begins, g.ends, s, f,
                       fault.where, fault.base, error));
  }
  for (int64_t f = 0; p->unpads && f < s.n_features; f++) {
    if (present || batch->schema->columns[p->parents].nullable)
      BL_TRY(bl_part_add_valid(batch, p->features[f], error));
    BL_TRY(unpad_feature(stream, bl_batch_rows(batch, p->parents) * s.width,
                         BL_VALUES(char, batch, p->features[f]),
                         *bl_part_valid(batch, p->features[f]), padded, present, g.rows, g.parents,
                         g.begins, s, f, fault.where, fault.base, error));
  }
  return BL_OK;
}

static bl_status move_rows(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  return (batch->side == BL_HOST ? move_on_host : move_on_device)(self, batch, error);
}

static bl_status tell_fault(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const padder *p = self;
  int64_t detail = 0;
  if (!bl_part_fault(batch, check_of(p), &detail)) return BL_OK;
  int64_t parent = detail / (int64_t)(p->n_features + 1);
  int64_t feature = detail % (int64_t)(p->n_features + 1) - 1;
  if (feature < 0) return too_many(p, batch, parent, error);
  bl_batch_blame_row(batch, p->padded, parent);
  return bl_refuse_missing(batch, p->features[feature], error);
}

bl_status bl_padded_type(const bl_padding *padding, size_t n_features, const bl_type *feature,
                         bl_type *padded, bl_error *error) {
  enum { MOST_BYTES = 1 << 30 };
  size_t n = padding->has_features ? n_features : 1;
  if (feature->rank + 1 + padding->has_features > BL_MAX_RANK - 2 ||
      (double)bl_type_size(feature) * (double)n * (double)padding->slots > MOST_BYTES) {
    return BL_FAIL(error, BL_ERR_CONFIG,
                   "a padded tensor may have %d dimensions and 1 GiB for each parent",
                   BL_MAX_RANK - 2);
  }
  *padded = (bl_type){.dtype = feature->dtype};
  if (padding->has_features && padding->features_first) padded->shape[padded->rank++] = (int64_t)n;
  padded->shape[padded->rank++] = padding->slots;
  if (padding->has_features && !padding->features_first) padded->shape[padded->rank++] = (int64_t)n;
  for (int d = 0; d < feature->rank; d++) padded->shape[padded->rank++] = feature->shape[d];
  return BL_OK;
}

static bl_setup begin(bl_setup *setup, const bl_padding *padding, size_t n_features,
                      const bl_type *feature) {
  static const bl_module PAD = {.name = "pad",
                                .size = sizeof(padder),
                                .devices = "*",
                                .batch = move_rows,
                                .resume = tell_fault};
  bl_setup part = bl_part_new(setup, &PAD);
  size_t size = bl_type_size(feature);
  *(padder *)part.instance->self =
      (padder){.how = *padding,
               .features = BL_NEW(setup->plan->arena, bl_column, n_features),
               .n_features = n_features,
               .parents = bl_setup_use(&part, bl_group_map(setup, &padding->grouping)),
               .size = size,
               .feature_step = padding->features_first ? (size_t)padding->slots * size : size,
               .slot_step = padding->features_first ? size : n_features * size};
  return part;
}

bl_status bl_pad_rows(bl_setup *setup, const bl_padding *padding, const bl_column *features,
                      size_t n_features, bl_column *padded, bl_error *error) {
  bl_column_def first = *bl_setup_def(setup, features[0]);
  bl_type type;
  BL_TRY(bl_padded_type(padding, n_features, &first.type, &type, error));
  bl_setup part = begin(setup, padding, n_features, &first.type);
  padder *p = part.instance->self;
  for (size_t f = 0; f < n_features; f++) p->features[f] = bl_setup_use(&part, features[f]);
  *padded = p->padded = bl_setup_make(&part, first.name, padding->grouping.parents, &type);
  bl_part_add(&part);
  return BL_OK;
}

void bl_unpad_rows(bl_setup *setup, const bl_padding *padding, bl_column padded,
                   const bl_type *feature, const bl_node *const *names, size_t n_features,
                   bl_column *features) {
  bl_setup part = begin(setup, padding, n_features, feature);
  padder *p = part.instance->self;
  p->unpads = true;
  p->padded = bl_setup_use(&part, padded);
  bool orphans = bl_setup_def(setup, p->parents)->nullable || bl_setup_def(setup, padded)->nullable;
  for (size_t f = 0; f < n_features; f++) {
    features[f] = p->features[f] =
        bl_setup_make(&part, names[f]->text, padding->grouping.collection, feature);
    bl_setup_def(setup, features[f])->nullable = orphans;
  }
  bl_part_add(&part);
}
