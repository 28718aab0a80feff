/* From `key`, `bins` and `columns` to the table's columns and the job's. */
#include <string.h>

#include "beamlet/element.h"
#include "beamlet/expression.h"
#include "lookup.h"

typedef struct binder {
  bl_lookup *m;
  bl_setup *setup;
  bl_arena *arena;
  bl_wanted *wanted;
  size_t n_wanted;
  const bl_node *expressions[BL_MAX_DIMENSIONS];
} binder;

static bool is_given(const bl_node *node) {
  return node && node->kind != BL_NODE_NULL;
}

/* One name alone counts as a list of one. */
static size_t count_entries(const bl_node *node) {
  return !is_given(node) ? 0 : node->kind == BL_NODE_TEXT ? 1 : node->n_items;
}

static bl_status entry_at(const binder *b, const bl_node *node, size_t i, const bl_node **entry,
                          bl_error *error) {
  *entry = node->kind == BL_NODE_TEXT ? node : node->items[i];
  bl_setup_at(b->setup, *entry);
  if ((*entry)->kind == BL_NODE_TEXT) return BL_OK;
  if (node == b->m->bins && node->kind == BL_NODE_MAP && (*entry)->kind == BL_NODE_MAP)
    return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "'%s' takes names, or a mapping of one name or expression each", node->key);
}

/* Where the job gives one name only, the table's column is called like it: Hit.gain is `gain`. */
static const char *member_of(const char *name) {
  const char *dot = strrchr(name, '.');
  return dot ? dot + 1 : name;
}

static void want(binder *b, const char *name, const bl_node *node, const bl_table_column **column) {
  *BL_PUSH(b->arena, b->wanted, b->n_wanted) = (bl_wanted){name, node, column};
}

static bl_status read_bin(binder *b, const bl_node *entry, bl_dimension *dimension,
                          bl_error *error) {
  static const char *const KEYS[] = {"value", "low", "high"};
  const char *low = bl_arena_printf(b->arena, "%s_low", dimension->name);
  const char *high = bl_arena_printf(b->arena, "%s_high", dimension->name);
  if (entry->kind == BL_NODE_MAP) {
    bool good = entry->n_items == BL_COUNT(KEYS);
    for (size_t i = 0; good && i < BL_COUNT(KEYS); i++) {
      const bl_node *part = bl_node_get(entry, KEYS[i]);
      good = part && part->kind == BL_NODE_TEXT;
    }
    if (!good) {
      return BL_FAIL(error, BL_ERR_CONFIG,
                     "bin '%s' takes an expression, or 'value', 'low' and 'high'", dimension->name);
    }
    b->expressions[dimension - b->m->dimensions] = bl_node_get(entry, "value");
    low = bl_node_get(entry, "low")->text;
    high = bl_node_get(entry, "high")->text;
  }
  want(b, low, entry, &dimension->low);
  want(b, high, entry, &dimension->high);
  return BL_OK;
}

static bl_status read_dimensions(binder *b, const bl_node *node, bl_error *error) {
  bl_lookup *m = b->m;
  for (size_t i = 0; i < count_entries(node); i++) {
    const bl_node *entry = NULL;
    BL_TRY(entry_at(b, node, i, &entry, error));
    if (m->n_dimensions == BL_MAX_DIMENSIONS) {
      return BL_FAIL(error, BL_ERR_CONFIG, "a lookup has at most %d keys and bins",
                     BL_MAX_DIMENSIONS);
    }
    b->expressions[m->n_dimensions] = entry;
    bl_dimension *dimension = &m->dimensions[m->n_dimensions++];
    dimension->name = node->kind == BL_NODE_MAP ? entry->key : member_of(entry->text);
    if (node == m->bins) {
      BL_TRY(read_bin(b, entry, dimension, error));
    } else {
      want(b, dimension->name, entry, &dimension->low);
    }
  }
  return BL_OK;
}

static bl_status read_parameters(binder *b, bl_error *error) {
  bl_lookup *m = b->m;
  m->n_fetched = count_entries(m->columns);
  m->fetched = BL_NEW(b->arena, bl_fetched, m->n_fetched);
  if (count_entries(m->key) + count_entries(m->bins) == 0 || m->n_fetched == 0) {
    return BL_FAIL(error, BL_ERR_CONFIG, "a lookup needs 'columns', and 'key' or 'bins'");
  }
  if (is_given(bl_setup_param(b->setup, "outside")) != (count_entries(m->bins) > 0)) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s",
                   count_entries(m->bins)
                       ? "'bins' needs 'outside', for a value in no bin: missing, clamp or error"
                       : "'outside' is for 'bins'; an unknown key gives missing");
  }
  BL_TRY(read_dimensions(b, m->key, error));
  BL_TRY(read_dimensions(b, m->bins, error));
  for (size_t i = 0; i < m->n_fetched; i++) {
    const bl_node *entry = NULL;
    BL_TRY(entry_at(b, m->columns, i, &entry, error));
    want(b, m->columns->kind == BL_NODE_MAP ? entry->text : member_of(entry->text), entry,
         &m->fetched[i].from);
  }
  return BL_OK;
}

static bl_status declare_inputs(binder *b, bl_error *error) {
  bl_lookup *m = b->m;
  BL_TRY(bl_setup_features(b->setup, b->expressions, m->n_dimensions, BL_ANY_DTYPE, true, m->inputs,
                           error));
  for (size_t d = 0; d < m->n_dimensions; d++) {
    bl_type type = bl_setup_column(b->setup, m->inputs[d]).type;
    bl_setup_on_host(b->setup, m->inputs[d]);
    bool key = d < count_entries(m->key);
    if (type.rank == 0 && !(key && bl_dtype_is_float(type.dtype))) continue;
    bl_setup_at(b->setup, b->expressions[d]);
    return BL_FAIL(error, BL_ERR_CONFIG, "%s is %s, but %s", b->expressions[d]->text,
                   bl_type_label(&type).text, key ? "a key is an integer" : "a bin takes a number");
  }
  return BL_OK;
}

static bl_status declare_outputs(binder *b, bl_error *error) {
  bl_lookup *m = b->m;
  bl_column_info input = bl_setup_column(b->setup, m->inputs[0]);
  for (size_t i = 0; i < m->n_fetched; i++) {
    const bl_node *entry = NULL;
    BL_TRY(entry_at(b, m->columns, i, &entry, error));
    const char *name = m->columns->kind == BL_NODE_MAP ? entry->key : entry->text;
    BL_TRY(
        bl_setup_output(b->setup, name, &m->fetched[i].from->type, true, &m->fetched[i].to, error));
    if (bl_setup_column(b->setup, m->fetched[i].to).collection == input.collection) continue;
    bool per_event = input.collection == BL_EVENTS;
    return BL_FAIL(error, BL_ERR_CONFIG,
                   "%s must have the rows of the keys and bins, as %s%s%s has", name,
                   per_event ? "" : input.collection_name, per_event ? "" : ".", member_of(name));
  }
  return BL_OK;
}

static bl_status share_index(binder *b, const char *table, bl_error *error) {
  bl_lookup *m = b->m;
  const char *key = bl_arena_printf(b->arena, "index of table %s", table);
  for (const bl_dimension *d = m->dimensions; d < m->dimensions + m->n_dimensions; d++) {
    key = bl_arena_printf(b->arena, "%s %s %p %p", key, d->name, (const void *)d->low,
                          (const void *)d->high);
  }
  void **shared = bl_setup_shared_host(b->setup, key, bl_index_free);
  if (!*shared) {
    BL_TRY_IN(bl_index_new(m->dimensions, m->n_dimensions, (bl_index **)shared, error), error, "%s",
              m->table);
  }
  m->index = *shared;
  return BL_OK;
}

bl_status bl_lookup_bind(bl_lookup *m, bl_setup *setup, bl_error *error) {
  binder b = {m, setup, .arena = bl_setup_arena(setup)};
  const char *identity = NULL;
  BL_TRY(read_parameters(&b, error));
  BL_TRY(declare_inputs(&b, error));
  BL_TRY(bl_table_load(setup, m->table, b.wanted, b.n_wanted, &identity, error));
  BL_TRY(share_index(&b, identity, error));
  return declare_outputs(&b, error);
}
