/* `select` makes only a map. Each column is a part of its own, which runs only
 * if something needs it. */
#include <string.h>

#include "beamlet/parts/select.h"
#include "config/node.h"
#include "expr/columns.h"
#include "modules/builtin.h"
#include "modules/cut.h"
#include "modules/groups.h"
#include "modules/reduce.h"
#include "modules/rows.h"
#include "modules/sort.h"

typedef struct selection {
  const char *from, *to;
  const bl_node *where, *sort, *per;
  int64_t limit;

  const bl_cut *line;
  bl_column rows;      /* any column of `from` */
  bl_column condition; /* these two may be BL_NO_COLUMN */
  bl_column parents, parent_rows;
  bl_column *keys;
  size_t n_keys;
  bl_column map;
} selection;

static const bl_param PARAMS[] = {
    BL_PARAM(selection, from, TEXT, "the collection to select from"),
    BL_PARAM(selection, to, TEXT, "the name of the new collection"),
    BL_PARAM(selection, where, NODE, "the condition that a row must pass", .takes = "text",
             .fallback = ""),
    BL_PARAM(selection, sort, NODE, "an expression to sort by, rising, or a list of them",
             .takes = "text|[text]", .fallback = ""),
    BL_PARAM(selection, limit, INT, "the most rows to keep", .fallback = "", .least = 1),
    BL_PARAM(selection, per, NODE, "a link, to sort and limit within each parent", .takes = "text",
             .fallback = ""),
    {0},
};

/* The rows that are left, parent by parent. */
typedef struct groups {
  int64_t *rows;
  int64_t *starts; /* by parent */
  int64_t count;
} groups;

/* Lists the rows that pass, and how many do so before each row. */
static int64_t apply_cut(const selection *s, bl_batch *batch, int64_t *rows, int64_t *before) {
  int64_t n = bl_batch_rows(batch, s->rows);
  bool cuts = s->condition != BL_NO_COLUMN;
  const uint8_t *passes = cuts ? BL_VALUES(uint8_t, batch, s->condition) : NULL;
  const uint8_t *valid = cuts ? bl_batch_valid(batch, s->condition) : NULL;
  int64_t kept = 0;
  int64_t missing = 0;
  for (int64_t i = 0; i < n; i++) {
    if (before) before[i] = kept;
    rows[kept] = i;
    kept += (passes ? passes[i] : 1) & (valid ? valid[i] : 1);
  }
  if (before) before[n] = kept;
  for (int64_t i = 0; valid && i < n; i++) missing += !valid[i];
  bl_batch_count(batch, s->line->seen, n);
  bl_batch_count(batch, s->line->missing, missing);
  return kept;
}

/* The usual case, in which the rows come parent by parent already. */
static bool find_starts(const int64_t *parents, const int64_t *rows, int64_t n, int64_t *starts,
                        int64_t count) {
  bool grouped = true;
  memset(starts, 0, (size_t)(count + 1) * sizeof *starts);
  for (int64_t i = 0, last = 0; i < n; i++) {
    int64_t parent = parents[rows[i]];
    grouped &= last <= parent;
    last = parent;
    starts[parent + 1] = i + 1;
  }
  for (int64_t p = 0; p < count; p++)
    starts[p + 1] = starts[p + 1] > starts[p] ? starts[p + 1] : starts[p];
  return grouped;
}

/* A counting sort, which is stable. A row without a parent is dropped, and counts as missing. */
static void group_by_parent(const selection *s, bl_batch *batch, const int64_t *rows, int64_t n,
                            groups *g) {
  const int64_t *parents = BL_VALUES(int64_t, batch, s->parents);
  int64_t *next = g->starts + 1;
  memset(g->starts, 0, (size_t)(g->count + 2) * sizeof *g->starts);
  for (int64_t i = 0; i < n; i++) next[parents[rows[i]] + 1]++;
  int64_t orphans = next[0];
  next[0] = 0;
  for (int64_t p = 0; p < g->count; p++) next[p + 1] += next[p];
  for (int64_t i = 0; i < n; i++) {
    if (parents[rows[i]] >= 0) g->rows[next[parents[rows[i]]]++] = rows[i];
  }
  bl_batch_count(batch, s->line->missing, orphans);
}

static bl_status find_groups(const selection *s, bl_batch *batch, groups *g, bl_error *error) {
  int64_t n = bl_batch_rows(batch, s->rows);
  int64_t *before = NULL;
  g->count =
      s->parents == BL_NO_COLUMN ? bl_batch_events(batch) : bl_batch_rows(batch, s->parent_rows);
  BL_TRY(BL_SCRATCH(batch, g->rows, n + 1, error));
  BL_TRY(BL_SCRATCH(batch, g->starts, g->count + 2, error));
  BL_TRY(BL_SCRATCH(batch, before, n + 1, error));
  int64_t kept = apply_cut(s, batch, g->rows, s->parents == BL_NO_COLUMN ? before : NULL);
  if (s->parents != BL_NO_COLUMN) {
    const int64_t *passing = g->rows;
    if (find_starts(BL_VALUES(int64_t, batch, s->parents), passing, kept, g->starts, g->count))
      return BL_OK;
    g->rows = before;
    group_by_parent(s, batch, passing, kept, g);
    return BL_OK;
  }
  const int64_t *offsets = bl_batch_offsets(batch, s->rows);
  for (int64_t e = 0; e <= g->count; e++) g->starts[e] = before[offsets[e]];
  return BL_OK;
}

static void apply_limit(groups *g, int64_t limit) {
  int64_t kept = 0;
  for (int64_t p = 0; p < g->count; p++) {
    int64_t first = g->starts[p];
    int64_t n = g->starts[p + 1] - first < limit ? g->starts[p + 1] - first : limit;
    g->starts[p] = kept;
    for (int64_t i = 0; kept != first && i < n; i++) g->rows[kept + i] = g->rows[first + i];
    kept += n;
  }
  g->starts[g->count] = kept;
}

static bl_status select_on_host(const selection *s, bl_batch *batch, bl_error *error) {
  int64_t n_events = bl_batch_events(batch);
  groups g;
  bl_keyed *room = NULL;
  BL_TRY(find_groups(s, batch, &g, error));
  if (s->n_keys) BL_TRY(BL_SCRATCH(batch, room, 2 * g.starts[g.count] + 1, error));
  for (size_t k = s->n_keys; k-- > 0;) {
    bl_tensor key = bl_batch_tensor(batch, s->keys[k]);
    bl_sort_groups(&key, bl_batch_valid(batch, s->keys[k]), g.starts, g.count, g.rows, room);
  }
  if (s->limit) apply_limit(&g, s->limit);
  int64_t kept = g.starts[g.count];
  int64_t *offsets = g.starts;
  if (s->parents != BL_NO_COLUMN) {
    const int64_t *parents = bl_batch_offsets(batch, s->parent_rows);
    BL_TRY(BL_SCRATCH(batch, offsets, n_events + 1, error));
    for (int64_t e = 0; e <= n_events; e++) offsets[e] = g.starts[parents[e]];
  }
  BL_TRY(bl_batch_set_rows(batch, s->map, offsets, error));
  memcpy(BL_VALUES(int64_t, batch, s->map), g.rows, (size_t)kept * sizeof *g.rows);
  bl_batch_count(batch, s->line->passed, kept);
  return BL_OK;
}

/* What a device has worked out, while the host waits for the new offsets. */
typedef struct pending {
  const int64_t *rows;
  int64_t *before;     /* by place in `rows`: how many are kept before it */
  int64_t *offsets[2]; /* by side; after them comes the count of the missing */
} pending;

/* All rows are sorted, since the host does not know yet how many pass. */
static bl_status select_on_device(const selection *s, pending *p, bl_batch *batch,
                                  bl_error *error) {
  const bl_stream *stream = bl_batch_stream(batch);
  int64_t n = bl_batch_rows(batch, s->rows);
  int64_t n_events = bl_batch_events(batch);
  size_t bytes = (size_t)(n_events + 2) * sizeof(int64_t);
  bool cuts = s->condition != BL_NO_COLUMN;
  bl_groups g = {0};
  if (s->parents != BL_NO_COLUMN) {
    BL_TRY(bl_groups_by(batch, s->parents, s->parent_rows, &g, error));
  } else if (s->n_keys || s->limit) {
    BL_TRY(bl_event_groups(batch, s->rows, NULL, &g, error));
  }
  for (size_t k = s->n_keys; k-- > 0;) BL_TRY(bl_groups_sort(batch, &g, s->keys[k], error));
  p->rows = g.rows;
  BL_TRY(bl_batch_keep(batch, BL_ON_DEVICE, bytes, (void **)&p->offsets[BL_DEVICE], error));
  int64_t *n_missing = p->offsets[BL_DEVICE] + n_events + 1;
  BL_TRY(bl_fill(batch, n_missing, 1, 0, error));
  BL_TRY(BL_SCRATCH(batch, p->before, n + 1, error));
  BL_TRY(flag_passing(stream, n + 1, p->before, n_missing, g.rows,
                      cuts ? BL_VALUES(uint8_t, batch, s->condition) : NULL,
                      cuts ? *bl_part_valid(batch, s->condition) : NULL, g.parents, n, error));
  BL_TRY(bl_scan(batch, p->before, n + 1, error));
  if (s->limit) {
    const int64_t *passing = p->before;
    BL_TRY(BL_SCRATCH(batch, p->before, n + 1, error));
    BL_TRY(flag_first(stream, n + 1, p->before, passing, g.rows, g.parents, g.begins, s->limit, n,
                      error));
    BL_TRY(bl_scan(batch, p->before, n + 1, error));
  }
  const int64_t *from = NULL;
  BL_TRY(bl_part_offsets(batch, s->rows, &from, error));
  BL_TRY(count_kept(stream, n_events + 1, p->offsets[BL_DEVICE], p->before, from, error));
  return bl_batch_download(batch, p->offsets[BL_DEVICE], bytes, (void **)&p->offsets[BL_HOST],
                           error);
}

static bl_status select_rows(const void *self, void *state, bl_batch *batch, bl_error *error) {
  return batch->side == BL_HOST ? select_on_host(self, batch, error)
                                : select_on_device(self, state, batch, error);
}

static bl_status finish_on_device(const void *self, void *state, bl_batch *batch, bl_error *error) {
  const selection *s = self;
  const pending *p = state;
  if (batch->side == BL_HOST) return BL_OK;
  const int64_t *end = p->offsets[BL_HOST] + bl_batch_events(batch);
  int64_t n = bl_batch_rows(batch, s->rows);
  BL_TRY(bl_batch_set_rows(batch, s->map, p->offsets[BL_HOST], error));
  batch->subsets[batch->subset].device_offsets[batch->schema->columns[s->map].collection] =
      p->offsets[BL_DEVICE];
  bl_batch_count(batch, s->line->seen, n);
  bl_batch_count(batch, s->line->passed, end[0]);
  bl_batch_count(batch, s->line->missing, end[1]);
  return list_kept(bl_batch_stream(batch), n, BL_VALUES(int64_t, batch, s->map), p->before, p->rows,
                   error);
}

static bl_status read_order(selection *s, bl_setup *setup, int from, bl_error *error) {
  const bl_node *const *keys = NULL;
  BL_TRY(bl_node_texts(&s->sort, &keys, &s->n_keys, error));
  s->keys = BL_NEW(setup->plan->arena, bl_column, s->n_keys);
  for (size_t k = 0; k < s->n_keys; k++) {
    BL_TRY(bl_number_column(setup, keys[k], from, &s->keys[k], error));
    s->keys[k] = bl_setup_use(setup, s->keys[k]);
  }
  return BL_OK;
}

static bl_status read_parents(selection *s, bl_setup *setup, int from, bl_column *link,
                              bl_error *error) {
  bl_grouping grouping;
  BL_TRY(bl_number_column(setup, s->per, from, link, error));
  BL_TRY(bl_group_by_link(setup, *link, &grouping, error));
  s->parents = bl_setup_use(setup, grouping.map);
  s->parent_rows = bl_use_rows(setup, grouping.parents);
  return BL_OK;
}

/* A column of `from` that is named `index` gives way to the selection's own. */
static void add_columns(const selection *s, bl_setup *setup, int from, int to) {
  bl_schema *schema = &setup->plan->schema;
  for (bl_column c = 0; c < s->map; c++) {
    bl_column_def def = schema->columns[c];
    if (def.collection != from || def.hidden || strcmp(def.member, "index") == 0) continue;
    const char *name = bl_arena_printf(schema->arena, "%s.%s", s->to, def.member);
    bl_column_def *copy =
        bl_setup_def(setup, bl_take_rows(setup, name, bl_fetch(setup, c), s->map));
    copy->hidden = false;
    copy->unreadable = def.unreadable;
  }
  bl_column index =
      bl_local_rows(setup, bl_arena_printf(schema->arena, "%s.index", s->to), s->map, from, s->map);
  schema->columns[index].hidden = false;
  schema->lineages[to].index = index;
}

static bl_status set_up(void *self, bl_setup *setup, bl_error *error) {
  selection *s = self;
  bl_schema *schema = &setup->plan->schema;
  bl_column link = s->condition = s->parents = BL_NO_COLUMN;
  int from = BL_EVENTS;
  setup->instance->role = BL_WORKS;
  bl_setup_at(setup, bl_setup_param(setup, "from"));
  BL_TRY(bl_schema_require_collection(schema, s->from, &from, error));
  s->rows = bl_use_rows(setup, from);
  if (s->where) {
    BL_TRY(bl_condition_column(setup, s->where, from, &s->condition, error));
    s->condition = bl_setup_use(setup, s->condition);
  }
  BL_TRY(read_order(s, setup, from, error));
  if (s->per) BL_TRY(read_parents(s, setup, from, &link, error));
  s->line = bl_cut_new(setup, "select", s->where ? s->where->text : "", from);

  bl_setup_at(setup, bl_setup_param(setup, "to"));
  BL_TRY(bl_setup_collection(setup, s->to, error));
  int to = bl_schema_find_collection(schema, s->to);
  s->map = bl_setup_make(setup, s->to, to, &(bl_type){.dtype = BL_I64});
  schema->lineages[to].selected_from = from;
  bl_setup_done(setup);
  add_columns(s, setup, from, to);
  if (s->per) schema->lineages[to].per = bl_take_rows(setup, s->per->text, link, s->map);
  return BL_OK;
}

const bl_module bl_select_module = {
    .name = "select",
    .description = "Makes a new collection from the rows that pass, sorted and limited",
    .params = PARAMS,
    .size = sizeof(selection),
    .state_size = sizeof(pending),
    .devices = "*",
    .setup = set_up,
    .batch = select_rows,
    .resume = finish_on_device,
    .follows = true,
};
