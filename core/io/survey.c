/* Opening every input before the job is planned, to count its events and to compare its columns. */
#include <fnmatch.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "data/naming.h"
#include "io/source.h"

/* A job that opens all its inputs opens several at once, if they are many. */
enum { MANY_INPUTS = 32, MOST_THREADS = 8 };

typedef struct survey {
  bl_source *source;
  json_t *numbers; /* of the job's columns, by name */
  bool dividing;
  const char *first_with_events;
  size_t n_with_events; /* inputs so far */
  bool any;             /* has been read */
  int64_t skip, most;   /* events; the first counts down */

  atomic_size_t n_begun;
  size_t n_noted;
  pthread_mutex_t lock;
  pthread_cond_t turn;
  bl_status status;
  bl_error *error;
} survey;

const bl_node *bl_pattern_entry(const bl_node *map, const char *name) {
  const bl_node *exact = bl_node_get(map, name);
  for (size_t i = 0; !exact && map && i < map->n_items; i++) {
    if (fnmatch(map->items[i]->key, name, 0) == 0) return map->items[i];
  }
  return exact;
}

static bl_column add_column(survey *s, const char *collection, const char *member,
                            const bl_type *type, const char *path) {
  bl_source *source = s->source;
  bl_column column = bl_schema_add(source->schema, collection, member, type);
  bl_column_def *def = &source->schema->columns[column];
  *BL_PUSH(source->schema->arena, source->origins, source->n_origins) =
      (bl_origin){.first = path,
                  .lacking = s->first_with_events,
                  .n_lacking = s->n_with_events,
                  .fallback = bl_pattern_entry(s->source->defaults, def->name)};
  json_object_set_new_nocheck(s->numbers, def->name, json_integer(column));
  return column;
}

static const char *collection_of(const bl_schema *schema, const bl_column_def *def) {
  return def->collection == BL_EVENTS ? NULL : schema->collections[def->collection];
}

/* Widens the job's column to hold this input's too, or says why it cannot. */
static const char *merge(bl_column_def *ours, const bl_column_def *theirs, const char *first,
                         bl_arena *arena) {
  if (theirs->unreadable) {
    return bl_arena_printf(arena, "column %s cannot be read: it is %s", ours->name,
                           theirs->unreadable);
  }
  if ((theirs->collection == BL_EVENTS) != (ours->collection == BL_EVENTS)) {
    return bl_arena_printf(arena, "column %s is a list in only one of it and %s", ours->name,
                           first);
  }
  bl_type wide = ours->type, other = theirs->type;
  wide.dtype = other.dtype = bl_dtype_holding(wide.dtype, other.dtype);
  if (!wide.dtype || !bl_type_equal(&wide, &other)) {
    return bl_arena_printf(arena, "column %s is %s, but %s in %s, and no type holds both",
                           ours->name, bl_type_label(&theirs->type).text,
                           bl_type_label(&ours->type).text, first);
  }
  ours->type = wide;
  ours->nullable |= theirs->nullable;
  return NULL;
}

/* The job has the columns of its first input, and those of the others that have defaults. */
static void compare(survey *s, const bl_input *input, const bl_schema *theirs) {
  bl_source *source = s->source;
  bl_schema *schema = source->schema;
  bool is_first = schema->n_columns == 0;
  if (!is_first && input->n_events == 0) return;
  for (const bl_column_def *def = theirs->columns; def < theirs->columns + theirs->n_columns;
       def++) {
    const json_t *number = json_object_get(s->numbers, def->name);
    bl_column column = (bl_column)json_integer_value(number);
    if (!number) {
      if (!is_first && !bl_pattern_entry(s->source->defaults, def->name)) continue;
      column = add_column(s, collection_of(theirs, def), def->member, &def->type, input->path);
      schema->columns[column].nullable = def->nullable;
      if (def->unreadable) {
        schema->columns[column].unreadable =
            bl_arena_printf(schema->arena, "%s in %s", def->unreadable, input->path);
      }
    }
    bl_origin *origin = &source->origins[column];
    origin->last = input;
    if (origin->conflict || schema->columns[column].unreadable) continue;
    const char *conflict = merge(&schema->columns[column], def, origin->first, theirs->arena);
    if (!conflict) continue;
    origin->conflict = bl_arena_printf(schema->arena, "%s: %s", input->path, conflict);
  }
  if (input->n_events == 0) return;
  for (bl_origin *origin = source->origins; origin < source->origins + source->n_origins;
       origin++) {
    if (origin->last != input && origin->n_lacking++ == 0) origin->lacking = input->path;
  }
  if (s->n_with_events++ == 0) s->first_with_events = input->path;
}

/* An input that is open. */
typedef struct look {
  bl_reader *reader;
  bl_trees trees;
  bl_arena *arena;
  const char *fingerprint;
  const int64_t *group_starts;
  size_t n_groups;
} look;

static bl_status open_input(const survey *s, const bl_input *input, look *l, bl_error *error) {
  if (input->skipped) return BL_OK;
  BL_TRY(bl_source_open(s->source, input, &l->reader, &l->trees, error));
  if (!s->dividing || !input->format) return BL_OK;
  if (input->stamp)
    l->fingerprint = bl_file_fingerprint(l->arena, bl_local_path(l->arena, input->path));
  if (input->format->group_starts)
    l->n_groups = input->format->group_starts(l->reader, l->arena, &l->group_starts);
  return BL_OK;
}

static void note_input(survey *s, bl_input *input, const look *l) {
  bl_arena *arena = s->source->schema->arena;
  input->n_events = l->reader->n_events;
  for (size_t i = 0; i < l->trees.count; i++) {
    *BL_PUSH(arena, input->trees, input->n_trees) = bl_arena_printf(arena, "%s", l->trees.names[i]);
  }
  if (l->fingerprint) input->fingerprint = bl_arena_printf(arena, "%s", l->fingerprint);
  int64_t *starts = BL_NEW(arena, int64_t, l->n_groups);
  for (; input->n_groups < l->n_groups; input->n_groups++)
    starts[input->n_groups] = l->group_starts[input->n_groups];
  input->group_starts = starts;
  bl_schema theirs;
  bl_source_name(s->source, l->reader, &theirs);
  compare(s, input, &theirs);
  bl_arena_free(theirs.arena);
  s->any = true;
}

static int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static void set_range(survey *s, bl_input *input) {
  bl_source *source = s->source;
  input->begun_here = s->skip == 0 && source->n_events < s->most;
  input->first = least(s->skip, input->n_events);
  input->end = input->first + least(input->n_events - input->first, s->most - source->n_events);
  s->skip -= input->first;
  source->n_events += input->end - input->first;
}

static bool is_over(const survey *s) {
  return s->status != BL_OK || (s->any && s->source->n_events == s->most && !s->dividing);
}

/* Threads open and close inputs side by side, and note them in their order. */
static bool look_at_next(survey *s) {
  size_t i = atomic_fetch_add(&s->n_begun, 1);
  if (i >= s->source->n_inputs) return false;
  bl_input *input = &s->source->inputs[i];
  look l = {.arena = bl_arena_new()};
  bl_error error;
  bl_status status = open_input(s, input, &l, &error);
  pthread_mutex_lock(&s->lock);
  while (s->n_noted < i) pthread_cond_wait(&s->turn, &s->lock);
  if (!is_over(s)) {
    if (status == BL_OK && l.reader) note_input(s, input, &l);
    s->status = bl_source_excuse(s->source, input, status, &error);
    if (s->status != BL_OK) *s->error = error;
    set_range(s, input);
  }
  bool more = !is_over(s);
  s->n_noted++;
  pthread_cond_broadcast(&s->turn);
  pthread_mutex_unlock(&s->lock);
  if (status == BL_OK && l.reader) l.reader->free(l.reader);
  bl_arena_free(l.arena);
  return more;
}

static void *look_at_rest(void *context) {
  while (look_at_next(context)) continue;
  return NULL;
}

/* The first input starts its format's library, which may change the environment. */
static bl_status look_at_all(survey *s, int threads) {
  const bl_source *source = s->source;
  bool alike = (s->dividing || s->most == INT64_MAX) && source->n_inputs >= MANY_INPUTS;
  for (size_t i = 1; alike && i < source->n_inputs; i++)
    alike = source->inputs[i].format == source->inputs[0].format;
  bool more = true;
  while (more && !s->any) more = look_at_next(s);
  pthread_t helpers[MOST_THREADS];
  int n = 0;
  while (more && alike && n + 1 < least(threads, MOST_THREADS) &&
         pthread_create(&helpers[n], NULL, look_at_rest, s) == 0)
    n++;
  if (more) look_at_rest(s);
  while (n) pthread_join(helpers[--n], NULL);
  if (s->status != BL_OK || s->any) return s->status;
  return BL_FAIL(s->error, BL_ERR_INPUT, "no input can be read; %s", source->inputs[0].skipped);
}

/* A column that no input has takes its type from its default. */
static bl_status add_absent(survey *s, const bl_node *entry, bl_error *error) {
  bl_type type = {.dtype = entry->kind == BL_NODE_NULL ? BL_F64 : BL_ANY_DTYPE};
  if (entry->kind == BL_NODE_TEXT) type.dtype = bl_constant_dtype(entry->text);
  if (!type.dtype) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: defaults: %s takes a number, true, false or null",
                   entry->where, entry->key);
  }
  if (strpbrk(entry->key, "*?[") || json_object_get(s->numbers, entry->key)) return BL_OK;
  char *name = bl_arena_printf(s->source->schema->arena, "%s", entry->key);
  char *dot = strchr(name, '.');
  if (dot) *dot = '\0';
  add_column(s, dot ? name : NULL, dot ? dot + 1 : name, &type, NULL);
  return BL_OK;
}

static bl_status apply_defaults(survey *s, bl_error *error) {
  bl_source *source = s->source;
  for (size_t i = 0; s->source->defaults && i < s->source->defaults->n_items; i++) {
    BL_TRY(add_absent(s, s->source->defaults->items[i], error));
  }
  for (size_t c = 0; c < source->n_origins; c++) {
    const bl_origin *origin = &source->origins[c];
    source->schema->columns[c].nullable |=
        origin->n_lacking && origin->fallback && origin->fallback->kind == BL_NODE_NULL;
  }
  return BL_OK;
}

static bl_status check_renames(const bl_source *source, bl_error *error) {
  for (size_t i = 0; i < source->renames.n_rules; i++) {
    const bl_node *rule = source->renames.rules[i];
    if (source->renames.met[i]) continue;
    bl_error_set(error, "%s: '%s' in rename matches no column", rule->where, rule->key);
    bl_schema_suggest(source->schema, rule->key, error);
    return BL_ERR_CONFIG;
  }
  return BL_OK;
}

bl_status bl_source_mapping(const bl_source *source, const char *key, const char *example,
                            const bl_node **map, bl_error *error) {
  *map = bl_node_get(source->node, key);
  if (*map && (*map)->kind == BL_NODE_NULL) *map = NULL;
  if (!*map || (*map)->kind == BL_NODE_MAP) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: '%s' takes a mapping, as in %s", (*map)->where, key,
                 example);
}

bl_status bl_source_survey(bl_source *source, const bl_job_options *options, int threads,
                           bl_error *error) {
  survey s = {.source = source,
              .numbers = json_object(),
              .dividing = options->check_only || options->n_shards,
              .skip = options->skip_events,
              .most = options->limited ? options->max_events : INT64_MAX,
              .lock = PTHREAD_MUTEX_INITIALIZER,
              .turn = PTHREAD_COND_INITIALIZER,
              .error = error};
  bl_status status = look_at_all(&s, threads);
  if (status == BL_OK) status = check_renames(source, error);
  if (status == BL_OK) status = apply_defaults(&s, error);
  json_decref(s.numbers);
  return status;
}
