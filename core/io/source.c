/* Which columns to read, and where each input has them. */
#include "io/source.h"

#include <string.h>

#include "data/naming.h"

/* With `batch_events: auto`, a job has about `count` batches, so that all threads get some. On the
 * host a batch should stay in the second cache; a device wants few, large ones. */
static const struct batching {
  int64_t count, least_events, most_events;
  size_t bytes;
} BATCHING[] = {[BL_HOST] = {64, 64, 4096, 512 << 10}, [BL_DEVICE] = {16, 1024, 65536, 16 << 20}};
enum { MOST_BYTES = 64 << 20 };
/* Each column has a fixed cost in each batch, so a job with many gets room for this much of each.
 */
enum { COLUMN_BYTES = 4 << 10 };

bl_status bl_source_open(const bl_source *source, const bl_input *input, bl_reader **reader,
                         bl_trees *trees, bl_error *error) {
  *trees = (bl_trees){0};
  BL_TRY_IN(source->generator
                ? source->generator->reader_new(source->params, reader, error)
                : bl_format_open(input->format, input->path, source->tree, reader, trees, error),
            error, "%s", input->path);
  return BL_OK;
}

void bl_source_name(const bl_source *source, const bl_reader *reader, bl_schema *theirs) {
  bl_schema_init(theirs, bl_arena_new());
  bl_name_branches(theirs, reader->branches, reader->n_branches, &source->renames);
}

void bl_source_skip(bl_source *source, bl_input *input, const char *why) {
  source->n_events -= input->end - input->first;
  input->end = input->first;
  input->skipped = why;
}

bl_status bl_source_excuse(bl_source *source, bl_input *input, bl_status status,
                           const bl_error *error) {
  if (status != BL_ERR_INPUT || !source->skips_files || source->generator) return status;
  bl_source_release(source);
  bl_source_skip(source, input, bl_arena_printf(source->reasons, "%s", error->message));
  return BL_OK;
}

static int add_pick(bl_source *source, bl_column branch) {
  source->picked[source->n_picked] = (size_t)branch;
  return (int)source->n_picked++;
}

/* False if the input is not as the survey found it. */
static bool pick_column(bl_source *source, const bl_schema *theirs, size_t i) {
  const bl_column_def *ours = &source->schema->columns[source->columns[i]];
  const bl_origin *origin = &source->origins[source->columns[i]];
  bl_column branch = bl_schema_find(theirs, ours->name);
  source->slots[i] = -1;
  if (branch == BL_NO_COLUMN) return origin->n_lacking > 0;
  const bl_column_def *found = &theirs->columns[branch];
  bl_type type = found->type;
  if (found->unreadable || (found->collection == BL_EVENTS) != (ours->collection == BL_EVENTS)) {
    return false;
  }
  source->slots[i] = add_pick(source, branch);
  source->stored[i] = type.dtype;
  if (source->leaders[ours->collection] < 0) source->leaders[ours->collection] = source->slots[i];
  type.dtype = bl_dtype_holding(type.dtype, ours->type.dtype);
  return bl_type_equal(&type, &ours->type);
}

/* Columns that have only their defaults get their rows from another of the collection. */
static bl_status pick_rows(bl_source *source, const bl_schema *theirs, int collection,
                           bl_error *error) {
  int same = bl_schema_find_collection(theirs, source->schema->collections[collection]);
  if (same < 0) return BL_OK;
  for (size_t c = 0; c < theirs->n_columns; c++) {
    if (theirs->columns[c].collection != same || theirs->columns[c].unreadable) continue;
    source->leaders[collection] = add_pick(source, (bl_column)c);
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_INPUT, "no column of %s can be read, so its rows are unknown",
                 theirs->collections[same]);
}

static bl_status pick_all(bl_source *source, const bl_input *input, const bl_schema *theirs,
                          bl_error *error) {
  bool same = source->reader->n_events == input->n_events;
  source->n_picked = 0;
  for (size_t c = 0; c < source->schema->n_collections; c++) source->leaders[c] = -1;
  for (size_t i = 0; i < source->n_columns; i++) same &= pick_column(source, theirs, i);
  if (!same) return BL_FAIL(error, BL_ERR_INPUT, "it has changed since the job began");
  for (size_t c = BL_EVENTS + 1; c < source->schema->n_collections; c++) {
    if (!source->row_bytes[c] || source->leaders[c] >= 0) continue;
    BL_TRY(pick_rows(source, theirs, (int)c, error));
  }
  return BL_OK;
}

bl_status bl_source_pick(bl_source *source, const bl_input *input, bl_error *error) {
  bl_schema theirs;
  bl_source_release(source);
  BL_TRY(bl_source_open(source, input, &source->reader, &(bl_trees){0}, error));
  bl_source_name(source, source->reader, &theirs);
  bl_status status = pick_all(source, input, &theirs, error);
  bl_arena_free(theirs.arena);
  BL_TRY_IN(status, error, "%s", input->path);
  return BL_OK;
}

static void list_columns(bl_source *source) {
  const bl_schema *schema = source->schema;
  source->row_bytes = BL_NEW(schema->arena, size_t, schema->n_collections);
  for (size_t c = 0; c < schema->n_columns; c++) {
    const bl_column_def *def = &schema->columns[c];
    if (!def->needed) continue;
    if (!def->where) *BL_PUSH(schema->arena, source->columns, source->n_columns) = (bl_column)c;
    /* The rows of a module's collection are not known yet: at most those it is selected from. */
    int like = bl_schema_unselected(schema, def->collection);
    source->row_bytes[schema->lineages[like].where ? BL_EVENTS : like] += bl_type_size(&def->type);
  }
  source->stretches = bl_schema_stretches(schema, source->columns, source->n_columns);
  source->stored = BL_NEW(schema->arena, bl_dtype, source->n_columns);
  source->leaders = BL_NEW(schema->arena, int, schema->n_collections);
  source->slots = BL_NEW(schema->arena, int, source->n_columns);
  source->picked = BL_NEW(schema->arena, size_t, source->n_columns);
  source->values = BL_NEW(schema->arena, bl_values, source->n_columns);
}

static bl_status check_column(const bl_column_def *def, bl_origin *origin, bl_error *error) {
  const bl_node *fallback = origin->fallback;
  if (origin->conflict) return BL_FAIL(error, BL_ERR_INPUT, "%s", origin->conflict);
  if (origin->n_lacking == 0) return BL_OK;
  if (!fallback) {
    return BL_FAIL(error, BL_ERR_INPUT,
                   "%s: it has no column %s, which %s has; `defaults` can give it a value",
                   origin->lacking, def->name, origin->first);
  }
  const char *text = fallback->kind == BL_NODE_NULL ? "0" : fallback->text;
  if (bl_constant_parse(text, def->type.dtype, &origin->value)) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: defaults: %s is %s, which cannot hold %s",
                 fallback->where, def->name, bl_dtype_name(def->type.dtype), fallback->text);
}

bl_status bl_source_plan(bl_source *source, int64_t batch_events, bool device, bl_error *error) {
  list_columns(source);
  for (const bl_column *c = source->columns; c < source->columns + source->n_columns; c++) {
    BL_TRY(check_column(&source->schema->columns[*c], &source->origins[*c], error));
  }
  const struct batching *usual = &BATCHING[device ? BL_DEVICE : BL_HOST];
  int64_t share = source->n_events / usual->count;
  if (share < usual->least_events) share = usual->least_events;
  if (share > usual->most_events) share = usual->most_events;
  source->batch_events = batch_events ? batch_events : share;
  size_t least = usual->bytes;
  size_t wanted = 0;
  for (size_t b = 0; b < source->schema->n_blocks; b++)
    wanted += (size_t)source->schema->blocks[b].n_columns * COLUMN_BYTES;
  source->batch_bytes = batch_events || wanted > MOST_BYTES ? MOST_BYTES
                        : wanted > least                    ? wanted
                                                            : least;
  return BL_OK;
}

void bl_source_release(bl_source *source) {
  if (source->reader) source->reader->free(source->reader);
  source->reader = NULL;
}
