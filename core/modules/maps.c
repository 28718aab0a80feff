/* Makes maps from events, indices and links. */
#include <inttypes.h>

#include "beamlet/element.h"
#include "modules/rows.h"

/* What each part here works on. Not all use every member. */
typedef struct mapping {
  bl_column index;  /* event-local row numbers, or a map */
  bl_column target; /* any column of the collection that they point into */
  bl_column events; /* the map from the index to its events */
  bl_column link;   /* for messages */
  int64_t nth;
  bl_column result;
} mapping;

#define MAPPING(label, function) {.name = (label), .size = sizeof(mapping), .batch = (function)}

static bl_column conclude(bl_setup *part, const char *key, const char *name, int collection,
                          bool gaps) {
  mapping *m = part->instance->self;
  m->result = bl_setup_make(part, name, collection, &(bl_type){.dtype = BL_I64});
  bl_setup_def(part, m->result)->nullable = gaps;
  bl_part_add(part);
  return bl_setup_remember(part, key, m->result);
}

static bl_status to_events(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state, (void)error;
  const mapping *m = self;
  const int64_t *offsets = bl_batch_offsets(batch, m->result);
  int64_t *map = BL_VALUES(int64_t, batch, m->result);
  for (int64_t e = 0, n = bl_batch_events(batch); e < n; e++) {
    bl_count_into(map + offsets[e], offsets[e + 1] - offsets[e], offsets[n] - offsets[e], e, 0);
  }
  return BL_OK;
}

bl_column bl_map_to_events(bl_setup *setup, int collection) {
  static const bl_module TYPE = MAPPING("events", to_events);
  const char *key = bl_setup_key(setup, TYPE.name, collection, 0, 0);
  bl_column map = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &map)) return map;
  bl_setup part = bl_part_new(setup, &TYPE);
  return conclude(&part, key, setup->plan->schema.collections[collection], collection, false);
}

static bl_status to_nth(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state, (void)error;
  const mapping *m = self;
  const int64_t *offsets = bl_batch_offsets(batch, m->target);
  int64_t *map = BL_VALUES(int64_t, batch, m->result);
  uint64_t nth = (uint64_t)m->nth;
  for (int64_t e = 0, n = bl_batch_events(batch); e < n; e++) {
    map[e] = (int64_t)((uint64_t)offsets[e] + nth) |
             -(int64_t)(nth >= (uint64_t)(offsets[e + 1] - offsets[e]));
  }
  return BL_OK;
}

bl_column bl_map_to_nth(bl_setup *setup, int collection, int64_t nth) {
  static const bl_module TYPE = MAPPING("nth", to_nth);
  const char *key = bl_setup_key(setup, TYPE.name, collection, nth, 0);
  bl_column map = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &map)) return map;
  bl_setup part = bl_part_new(setup, &TYPE);
  *(mapping *)part.instance->self = (mapping){.target = bl_use_rows(&part, collection), .nth = nth};
  return conclude(&part, key, setup->plan->schema.collections[collection], BL_EVENTS, true);
}

BL_INLINE void follow_as(const mapping *m, bl_batch *batch, const int64_t *events, bl_dtype dtype) {
  const int64_t *offsets = bl_batch_offsets(batch, m->target);
  const void *index = BL_VALUES(char, batch, m->index);
  int64_t *map = BL_VALUES(int64_t, batch, m->result);
  for (int64_t i = 0, rows = bl_batch_rows(batch, m->result); i < rows; i++) {
    uint64_t row = (uint64_t)bl_load_int(index, dtype, i);
    const int64_t *range = offsets + events[i];
    map[i] =
        (int64_t)((uint64_t)range[0] + row) | -(int64_t)(row >= (uint64_t)(range[1] - range[0]));
  }
}

static bl_status follow(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state, (void)error;
  const mapping *m = self;
  const int64_t *events = BL_VALUES(int64_t, batch, m->events);
  bl_dtype dtype = batch->schema->columns[m->index].type.dtype;
  switch (dtype) {
  case BL_I32: follow_as(m, batch, events, BL_I32); break;
  case BL_I64: follow_as(m, batch, events, BL_I64); break;
  default: follow_as(m, batch, events, dtype);
  }
  const uint8_t *valid = bl_batch_valid(batch, m->index);
  int64_t *map = BL_VALUES(int64_t, batch, m->result);
  for (int64_t i = 0, rows = valid ? bl_batch_rows(batch, m->result) : 0; i < rows; i++) {
    map[i] |= valid[i] - 1;
  }
  return BL_OK;
}

static bl_column map_directly(bl_setup *setup, bl_column index, int collection) {
  static const bl_module TYPE = MAPPING("follow", follow);
  const char *key = bl_setup_key(setup, TYPE.name, index, collection, 0);
  bl_column map = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &map)) return map;
  bl_column_def def = *bl_setup_def(setup, index);
  bl_setup part = bl_part_new(setup, &TYPE);
  *(mapping *)part.instance->self =
      (mapping){.index = bl_setup_use(&part, index),
                .target = bl_use_rows(&part, collection),
                .events = bl_setup_use(&part, bl_map_to_events(setup, def.collection))};
  return conclude(&part, key, def.name, def.collection, true);
}

static bl_status invert(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state, (void)error;
  const mapping *m = self;
  const int64_t *forward = BL_VALUES(int64_t, batch, m->index);
  int64_t *map = BL_VALUES(int64_t, batch, m->result);
  memset(map, -1, (size_t)bl_batch_rows(batch, m->result) * sizeof *map);
  for (int64_t i = 0, rows = bl_batch_rows(batch, m->index); i < rows; i++) map[forward[i]] = i;
  return BL_OK;
}

/* From a selected collection to the one that it was selected from. */
static bl_column map_up(bl_setup *setup, int selected) {
  bl_lineage lineage = setup->plan->schema.lineages[selected];
  if (lineage.subset == setup->instance->subset) return lineage.rows;
  return map_directly(setup, lineage.index, lineage.selected_from);
}

static bl_column map_down(bl_setup *setup, int selected) {
  static const bl_module TYPE = MAPPING("invert", invert);
  const bl_schema *schema = &setup->plan->schema;
  const char *key = bl_setup_key(setup, TYPE.name, selected, 0, 0);
  bl_column map = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &map)) return map;
  bl_setup part = bl_part_new(setup, &TYPE);
  ((mapping *)part.instance->self)->index = bl_setup_use(&part, map_up(setup, selected));
  return conclude(&part, key, schema->collections[selected],
                  schema->lineages[selected].selected_from, true);
}

/* A selection has a higher number than what it was selected from, so the higher steps first. */
static bl_column carry(bl_setup *setup, bl_column map, int from, int to) {
  const bl_lineage *lineages = setup->plan->schema.lineages;
  if (from == to) return map;
  if (from > to) {
    return carry(setup, bl_chain_maps(setup, map, map_up(setup, from)),
                 lineages[from].selected_from, to);
  }
  map = carry(setup, map, from, lineages[to].selected_from);
  return bl_chain_maps(setup, map, map_down(setup, to));
}

bl_status bl_map_by_index(bl_setup *setup, bl_column index, int collection, bl_column *map,
                          bl_error *error) {
  const bl_schema *schema = &setup->plan->schema;
  const bl_column_def *def = &schema->columns[index];
  const char *name = schema->collections[collection];
  int first = bl_schema_unselected(schema, collection);
  int link = def->link;
  if (link && bl_schema_unselected(schema, link) != first) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s holds row numbers of %s, not of %s", def->name,
                   schema->collections[link], name);
  }
  if (!link && def->from_file && first != collection) {
    return BL_FAIL(
        error, BL_ERR_CONFIG,
        "%s is no link, so it cannot follow rows into the selection %s; if a file's column "
        "holds row numbers of %s, declare it under the source's `links`",
        def->name, name, schema->collections[first]);
  }
  if (!link) link = collection;
  bool own = schema->lineages[def->collection].selected_from &&
             schema->lineages[def->collection].index == index;
  *map = carry(setup, own ? map_up(setup, def->collection) : map_directly(setup, index, link), link,
               collection);
  return BL_OK;
}

static bl_status localize(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const mapping *m = self;
  const bl_schema *schema = batch->schema;
  const int64_t *offsets = bl_batch_offsets(batch, m->target);
  const int64_t *events = BL_VALUES(int64_t, batch, m->events);
  const int64_t *map = BL_VALUES(int64_t, batch, m->index);
  int64_t *local = BL_VALUES(int64_t, batch, m->result);
  for (int64_t i = 0, rows = bl_batch_rows(batch, m->result); i < rows; i++) {
    local[i] = map[i] - offsets[events[i]];
    if (map[i] >= 0) continue;
    const bl_column_def *link = &schema->columns[m->link];
    const uint8_t *valid = bl_batch_valid(batch, m->link);
    bl_batch_blame(batch, events[i]);
    if (valid && !valid[i])
      return BL_FAIL(error, BL_ERR_MODULE, "a value of %s is missing", link->name);
    return BL_FAIL(error, BL_ERR_MODULE, "%s is %" PRId64 ", which leads to no row of %s",
                   link->name, bl_load_int(BL_VALUES(char, batch, m->link), link->type.dtype, i),
                   schema->collections[schema->columns[m->target].collection]);
  }
  return BL_OK;
}

bl_column bl_local_rows(bl_setup *setup, const char *name, bl_column map, int collection,
                        bl_column link) {
  static const bl_module TYPE = MAPPING("localize", localize);
  int own = bl_setup_def(setup, map)->collection;
  bl_setup part = bl_part_new(setup, &TYPE);
  *(mapping *)part.instance->self =
      (mapping){.index = bl_setup_use(&part, map),
                .target = bl_use_rows(&part, collection),
                .events = bl_setup_use(&part, bl_map_to_events(setup, own)),
                .link = bl_setup_use(&part, link)};
  bl_column local = conclude(&part, bl_setup_key(setup, TYPE.name, map, 0, 0), name, own, false);
  bl_setup_def(setup, local)->link = collection;
  return local;
}
