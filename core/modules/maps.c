/* Makes maps from events, indices and links. */
#include <inttypes.h>

#include "beamlet/parts/maps.h"
#include "modules/groups.h"
#include "modules/marks.h"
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

#define MAPPING(label, ...) \
  {.name = (label), .size = sizeof(mapping), .devices = "*", .batch = __VA_ARGS__}

static bl_column conclude(bl_setup *part, const char *key, const char *name, int collection,
                          bool gaps) {
  mapping *m = part->instance->self;
  m->result = bl_setup_make(part, name, collection, &(bl_type){.dtype = BL_I64});
  bl_setup_def(part, m->result)->nullable = gaps;
  bl_part_add(part);
  return bl_setup_remember(part, key, m->result);
}

/* It writes beyond an event's rows where there is room, so that the length of a short event costs
 * no mispredicted branch. */
BL_INLINE void spread_on_host(const int64_t *offsets, int64_t n, const int64_t *firsts, bool counts,
                              int64_t *map) {
  enum { BLOCK = 8 };
  for (int64_t e = 0, rows = offsets[n]; e < n; e++) {
    int64_t *to = map + offsets[e];
    int64_t count = offsets[e + 1] - offsets[e];
    int64_t first = counts ? firsts[e] : e;
    int64_t steps = counts ? ~(first >> 63) : 0;
    int64_t i = 0;
    if (rows - offsets[e] >= BLOCK) {
      for (; i < BLOCK; i++) to[i] = first + (i & steps);
    }
    for (; i < count; i++) to[i] = first + (i & steps);
  }
}

bl_status bl_spread_events(bl_batch *batch, bl_column column, const int64_t *firsts, int64_t *map,
                           bl_error *error) {
  const int64_t *offsets = NULL;
  int64_t n = bl_batch_events(batch);
  BL_TRY(bl_part_offsets(batch, column, &offsets, error));
  if (batch->side == BL_DEVICE) {
    if (firsts)
      BL_TRY(
          bl_batch_to_device(batch, firsts, (size_t)n * sizeof *firsts, (void **)&firsts, error));
    return spread_events(bl_batch_stream(batch), bl_batch_rows(batch, column), map, offsets, n,
                         firsts, error);
  }
  if (firsts) {
    spread_on_host(offsets, n, firsts, true, map);
  } else {
    spread_on_host(offsets, n, NULL, false, map);
  }
  return BL_OK;
}

static bl_status to_events(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const mapping *m = self;
  return bl_spread_events(batch, m->result, NULL, BL_VALUES(int64_t, batch, m->result), error);
}

bl_column bl_map_to_events(bl_setup *setup, int collection) {
  static const bl_module TYPE = MAPPING("events", to_events);
  const char *key = bl_setup_key(setup, TYPE.name, collection, 0, 0);
  bl_column map = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &map)) return map;
  bl_setup part = bl_part_as(setup, &TYPE, BL_COUNTS);
  return conclude(&part, key, setup->plan->schema.collections[collection], collection, false);
}

static bl_status to_nth(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const mapping *m = self;
  const int64_t *offsets = NULL;
  BL_TRY(bl_part_offsets(batch, m->target, &offsets, error));
  return find_nth(bl_batch_stream(batch), bl_batch_events(batch),
                  BL_VALUES(int64_t, batch, m->result), offsets, m->nth, error);
}

bl_column bl_map_to_nth(bl_setup *setup, int collection, int64_t nth) {
  static const bl_module TYPE = MAPPING("nth", to_nth);
  const char *key = bl_setup_key(setup, TYPE.name, collection, nth, 0);
  bl_column map = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &map)) return map;
  bl_setup part = bl_part_as(setup, &TYPE, BL_COUNTS);
  *(mapping *)part.instance->self = (mapping){.target = bl_use_rows(&part, collection), .nth = nth};
  return conclude(&part, key, setup->plan->schema.collections[collection], BL_EVENTS, true);
}

static bl_status follow(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const mapping *m = self;
  bl_tensor index = bl_batch_tensor(batch, m->index);
  const int64_t *offsets = NULL;
  BL_TRY(bl_part_offsets(batch, m->target, &offsets, error));
  return (index.dtype == BL_I32   ? follow_int32
          : index.dtype == BL_I64 ? follow_int64
                                  : follow_any)(
      bl_batch_stream(batch), index.shape[0], BL_VALUES(int64_t, batch, m->result), index.data,
      index.dtype, *bl_part_valid(batch, m->index), BL_VALUES(int64_t, batch, m->events), offsets,
      error);
}

static bl_column map_directly(bl_setup *setup, bl_column index, int collection) {
  static const bl_module TYPE = MAPPING("follow", follow);
  const char *key = bl_setup_key(setup, TYPE.name, index, collection, 0);
  bl_column map = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &map)) return map;
  bl_column_def def = *bl_setup_def(setup, index);
  bl_setup part = bl_part_as(setup, &TYPE, BL_COPIES);
  mapping *m = part.instance->self;
  m->index = bl_setup_use(&part, index);
  m->target = bl_use_rows(&part, collection);
  m->events = bl_setup_use(&part, bl_map_to_events(setup, def.collection));
  return conclude(&part, key, def.name, def.collection, true);
}

static bl_status invert(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const mapping *m = self;
  int64_t *map = BL_VALUES(int64_t, batch, m->result);
  BL_TRY(bl_fill(batch, map, bl_batch_rows(batch, m->result), -1, error));
  return invert_map(bl_batch_stream(batch), bl_batch_rows(batch, m->index), map,
                    BL_VALUES(int64_t, batch, m->index), error);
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
  bl_setup part = bl_part_as(setup, &TYPE, BL_COPIES);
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
  const int64_t *offsets = NULL;
  bl_fault_sink fault = {0};
  BL_TRY(bl_part_offsets(batch, m->target, &offsets, error));
  if (batch->schema->columns[m->index].nullable)
    BL_TRY(bl_part_watch(batch, bl_check_of(m->result, false), &fault, error));
  return localize_map(bl_batch_stream(batch), bl_batch_rows(batch, m->result),
                      BL_VALUES(int64_t, batch, m->result), BL_VALUES(int64_t, batch, m->index),
                      BL_VALUES(int64_t, batch, m->events), offsets, fault.where, fault.base,
                      error);
}

static bl_status tell_gap(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const mapping *m = self;
  const bl_schema *schema = batch->schema;
  const bl_column_def *link = &schema->columns[m->link];
  uint8_t *valid = *bl_part_valid(batch, m->link);
  int64_t row = 0;
  int64_t present = 1;
  int64_t value = 0;
  if (!bl_part_fault(batch, bl_check_of(m->result, false), &row)) return BL_OK;
  bl_batch_blame_row(batch, m->result, row);
  if (valid) BL_TRY(bl_part_peek(batch, valid, BL_BOOL, row, &present, error));
  if (!present) return bl_refuse_missing(batch, m->link, error);
  BL_TRY(
      bl_part_peek(batch, BL_VALUES(char, batch, m->link), link->type.dtype, row, &value, error));
  return BL_FAIL(error, BL_ERR_MODULE, "%s is %" PRId64 ", which leads to no row of %s", link->name,
                 value, schema->collections[schema->columns[m->target].collection]);
}

bl_column bl_local_rows(bl_setup *setup, const char *name, bl_column map, int collection,
                        bl_column link) {
  static const bl_module TYPE = MAPPING("localize", localize, .resume = tell_gap);
  int own = bl_setup_def(setup, map)->collection;
  bl_setup part = bl_part_as(setup, &TYPE, BL_COPIES);
  mapping *m = part.instance->self;
  m->index = bl_setup_use(&part, map);
  m->target = bl_use_rows(&part, collection);
  m->events = bl_setup_use(&part, bl_map_to_events(setup, own));
  m->link = bl_setup_use(&part, link);
  bl_column local = conclude(&part, bl_setup_key(setup, TYPE.name, map, 0, 0), name, own, false);
  bl_setup_def(setup, local)->link = collection;
  return local;
}
