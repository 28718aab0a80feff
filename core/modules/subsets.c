/* Carries collections and columns from one subset of events to another. */
#include <string.h>

#include "modules/rows.h"

/* The places in one subset of another's events, which are asked for in order. */
typedef struct finder {
  const int64_t *wanted, *events;
  int64_t n_wanted, n_events;
  bool has_all;
  int64_t cursor;
} finder;

static finder new_finder(const bl_batch *batch, int subset) {
  const bl_subset *own = &batch->subsets[batch->subset];
  const bl_subset *other = &batch->subsets[subset];
  return (finder){own->events, other->events, own->n_events, other->n_events,
                  .has_all = other->n_events == batch->n_events};
}

/* Of the running subset's event `e`, or -1. */
static inline int64_t find_event(finder *f, int64_t e) {
  int64_t event = f->wanted[e];
  if (f->has_all) return event;
  while (f->cursor < f->n_events && f->events[f->cursor] < event) f->cursor++;
  return f->cursor < f->n_events && f->events[f->cursor] == event ? f->cursor : -1;
}

/* A collection's rows in the running subset, and the same rows in another. */
typedef struct crossing {
  int collection;
  int from;
  bl_column result;
} crossing;

static bl_status set_rows(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const crossing *c = self;
  finder f = new_finder(batch, c->from);
  const int64_t *theirs = batch->subsets[c->from].offsets[c->collection];
  int64_t *kept = NULL;
  BL_TRY(bl_batch_add_offsets(batch, batch->subset, c->collection, &kept, error));
  int64_t *offsets = kept;
  offsets[0] = 0;
  for (int64_t e = 0, rows = 0; e < f.n_wanted; e++) {
    int64_t there = find_event(&f, e);
    offsets[e + 1] = rows += there < 0 ? 0 : theirs[there + 1] - theirs[there];
  }
  return bl_batch_acquire_outputs(batch, c->collection, error);
}

static bl_status cross(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state;
  const crossing *c = self;
  finder f = new_finder(batch, c->from);
  const int64_t *theirs = batch->subsets[c->from].offsets[c->collection];
  void *map = BL_VALUES(int64_t, batch, c->result);
  void *room = map; /* for events on the host, the first rows are the map */
  bool direct = batch->side == BL_HOST && c->collection == BL_EVENTS;
  if (!direct)
    BL_TRY(bl_batch_host_scratch(batch, (size_t)f.n_wanted * sizeof(int64_t), &room, error));
  int64_t *firsts = room;
  for (int64_t e = 0; e < f.n_wanted; e++) {
    int64_t there = find_event(&f, e);
    firsts[e] = there < 0 ? -1 : theirs[there];
  }
  return direct ? BL_OK : bl_spread_events(batch, c->result, firsts, map, error);
}

/* For a column that is there only for its rows. */
static const bl_type NOTHING = {BL_BOOL, 1, {0}};

/* Gives a column with the collection's rows in a subset, whose values do not matter. */
static bl_column rows_in(bl_setup *setup, int collection, int subset) {
  static const bl_module ROWS = {.name = "rows"};
  bl_setup part = bl_part_new(setup, &ROWS);
  part.instance->subset = subset;
  bl_column column = bl_rows_maker(&part, collection);
  const char *key = bl_setup_key(&part, "rows", collection, 0, 0);
  if (column != BL_NO_COLUMN || bl_setup_recall(setup, key, &column)) return column;
  column = bl_setup_make(&part, setup->plan->schema.collections[collection], collection, &NOTHING);
  bl_part_add(&part);
  return bl_setup_remember(setup, key, column);
}

/* Gives the map to the rows in another subset, or without `maps`, just sets the offsets. */
static bl_column add_crossing(bl_setup *setup, int collection, int from, bool maps) {
  static const bl_module TYPES[] = {
      {.name = "recount", .size = sizeof(crossing), .batch = set_rows},
      {.name = "crossing", .size = sizeof(crossing), .devices = "*", .batch = cross}};
  const char *key = bl_setup_key(setup, TYPES[maps].name, collection, from, 0);
  bl_column known = BL_NO_COLUMN;
  if (bl_setup_recall(setup, key, &known)) return known;
  const bl_schema *schema = &setup->plan->schema;
  int home = schema->lineages[collection].subset;
  bl_setup part = bl_part_as(setup, &TYPES[maps], maps ? BL_COUNTS : BL_WORKS);
  bl_instance *instance = part.instance;
  if (!maps) *BL_PUSH(schema->arena, instance->made, instance->n_made) = collection;
  bl_setup_add_use(&part, rows_in(setup, collection, from), BL_USE_ROWS);
  bl_column result = bl_setup_make(&part, schema->collections[collection], collection,
                                   maps ? &(bl_type){.dtype = BL_I64} : &NOTHING);
  *(crossing *)instance->self = (crossing){collection, from, result};
  bl_setup_def(setup, result)->nullable = maps &&
                                          !bl_schema_within(schema, instance->subset, from) &&
                                          !bl_schema_within(schema, home, from);
  bl_part_add(&part);
  return bl_setup_remember(setup, key, result);
}

bl_column bl_rows_maker(bl_setup *setup, int collection) {
  const bl_lineage *lineage = &setup->plan->schema.lineages[collection];
  if (collection == BL_EVENTS || lineage->subset == setup->instance->subset) return lineage->rows;
  return add_crossing(setup, collection, lineage->subset, false);
}

bl_column bl_use_rows(bl_setup *part, int collection) {
  bl_column column = rows_in(part, collection, part->instance->subset);
  bl_setup_add_use(part, column, BL_USE_ROWS);
  return column;
}

bl_column bl_fetch(bl_setup *setup, bl_column column) {
  bl_column_def def = *bl_setup_def(setup, column);
  if (def.subset == setup->instance->subset) return column;
  bl_column copy =
      bl_take_rows(setup, def.name, column, add_crossing(setup, def.collection, def.subset, true));
  bl_setup_def(setup, copy)->member = def.member;
  return copy;
}

typedef struct membership {
  int subset;
  bl_column flags;
} membership;

static bl_status mark_members(const void *self, void *state, bl_batch *batch, bl_error *error) {
  (void)state, (void)error;
  const membership *m = self;
  finder f = new_finder(batch, m->subset);
  uint8_t *flags = BL_VALUES(uint8_t, batch, m->flags);
  for (int64_t e = 0; e < f.n_wanted; e++) flags[e] = find_event(&f, e) >= 0;
  return BL_OK;
}

bl_column bl_membership(bl_setup *setup, const char *name, int subset) {
  static const bl_module MEMBERSHIP = {
      .name = "membership", .size = sizeof(membership), .batch = mark_members};
  bl_setup part = bl_part_new(setup, &MEMBERSHIP);
  membership *m = part.instance->self;
  bl_setup_add_use(&part, rows_in(setup, BL_EVENTS, subset), BL_USE_ROWS);
  *m = (membership){subset, bl_setup_make(&part, name, BL_EVENTS, &(bl_type){.dtype = BL_BOOL})};
  bl_part_add(&part);
  return m->flags;
}
