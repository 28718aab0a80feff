/* Declares the columns of a form. */
#include "beamlet/form.h"

#include <string.h>

#include "beamlet/element.h"
#include "expr/columns.h"
#include "modules/pad.h"
#include "modules/rows.h"

/* A shape's collections: the table's, and then each padded one, whose parent is the one before. */
typedef struct nesting {
  int collections[BL_MAX_RANK + 1];
  int places[BL_MAX_RANK + 1]; /* in the shape */
  int depth;                   /* the number of padded ones */
  int features;                /* their place in the shape, or BL_NO_DIM */
} nesting;

static bl_status find_nesting(bl_setup *setup, const bl_form *form, nesting *n, bl_error *error) {
  *n = (nesting){.collections = {form->shaped ? BL_EVENTS : BL_ANY_ROWS},
                 .places = {BL_NO_DIM},
                 .features = BL_NO_DIM};
  bl_setup_at(setup, form->node);
  for (int d = 0; d < form->rank; d++) {
    const bl_form_dim *dim = &form->dims[d];
    if (dim->kind == BL_DIM_FEATURES) n->features = d;
    if (!dim->collection) continue;
    int level = dim->kind == BL_DIM_SLOTS ? ++n->depth : 0;
    n->places[level] = d;
    BL_TRY(bl_schema_require_collection(&setup->plan->schema, dim->collection,
                                        &n->collections[level], error));
  }
  if (n->places[0] == BL_NO_DIM && form->rank > 0 && form->dims[0].kind == BL_DIM_ONE)
    n->places[0] = 0;
  return BL_OK;
}

static bool related(const bl_schema *schema, int a, int b) {
  return a > BL_EVENTS && b > BL_EVENTS &&
         bl_schema_unselected(schema, a) == bl_schema_unselected(schema, b);
}

/* The link by which the rows were selected, or else their only one to such parents. */
static bl_status find_link(const bl_schema *schema, int rows, int parents, bl_column *link,
                           bl_error *error) {
  const bl_lineage *lineage = &schema->lineages[rows];
  size_t count = 0;
  *link = lineage->per;
  if (*link != BL_NO_COLUMN && related(schema, schema->columns[*link].link, parents)) return BL_OK;
  for (bl_column c = 0; c < (bl_column)schema->n_columns; c++) {
    const bl_column_def *def = &schema->columns[c];
    if (def->hidden || def->collection != rows || !related(schema, def->link, parents)) continue;
    *link = c;
    count++;
  }
  if (count == 1) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "%s has %s to %s; %s", schema->collections[rows],
                 count ? "several links" : "no link", schema->collections[parents],
                 count ? "name one with `per`" : "declare one under the source's `links`");
}

static bl_status read_pad(const bl_form *form, bl_padding *padding, bl_error *error) {
  const char *text = !form->pad ? "0" : form->pad->text ? form->pad->text : "";
  padding->wrap = strcmp(text, "wrap") == 0;
  if (padding->wrap) return BL_OK;
  double value = 0;
  bool good = bl_parse_float(text, &value);
  bl_convert_value(&padding->filler, form->dtype, 0, &value, BL_F64, 0);
  if (good &&
      (bl_dtype_is_float(form->dtype) || bl_load_double(&padding->filler, form->dtype, 0) == value))
    return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "'pad' takes wrap, or a number that %s can hold",
                 bl_dtype_name(form->dtype));
}

static bl_status find_padding(bl_setup *setup, const bl_form *form, const nesting *n, int level,
                              bl_padding *padding, bl_error *error) {
  int rows = n->collections[level];
  int parents = n->collections[level - 1];
  bool innermost = level == n->depth;
  *padding = (bl_padding){.grouping = bl_group_by_event(rows),
                          .slots = form->dims[n->places[level]].size,
                          .has_features = innermost && n->features != BL_NO_DIM,
                          .features_first = n->features < n->places[level]};
  bl_setup_at(setup, form->node);
  BL_TRY(read_pad(form, padding, error));
  if (parents == BL_EVENTS) return BL_OK;
  bl_column link = BL_NO_COLUMN;
  BL_TRY(form->per && innermost ? bl_number_column(setup, form->per, rows, &link, error)
                                : find_link(&setup->plan->schema, rows, parents, &link, error));
  padding->grouping.parents = parents;
  return bl_map_by_index(setup, link, parents, &padding->grouping.map, error);
}

/* Once the form has its columns. */
static bl_status describe(bl_setup *setup, bl_form *form, const nesting *n, bool inputs,
                          bl_error *error) {
  const bl_column_def *def = bl_setup_def(setup, form->columns[0]);
  bl_order *order = &form->order;
  int next = 2;
  form->type = def->type;
  form->collection = def->collection;
  *order = form->shaped ? (bl_order){.rank = form->rank} : (bl_order){1 + form->listed, {0, 1}};
  for (int d = 0; d < form->rank; d++)
    order->dims[d] = d == n->places[0] ? 0 : d == n->features ? 1 : BL_NO_DIM;
  for (int level = 1; level <= n->depth; level++) {
    bool with_features = level == n->depth && n->features != BL_NO_DIM;
    if (with_features && n->features < n->places[level]) order->dims[n->features] = next++;
    order->dims[n->places[level]] = next++;
    if (with_features && n->features > n->places[level]) order->dims[n->features] = next++;
  }
  if (form->type.rank + 2 > BL_MAX_RANK || order->rank + form->type.rank + 2 - next > BL_MAX_RANK) {
    return BL_FAIL(error, BL_ERR_MODULE, "%s has too many dimensions", def->name);
  }
  while (next < form->type.rank + 2) order->dims[order->rank++] = next++;
  bl_setup_adjacent(setup, form->columns, form->n_columns, inputs);
  return BL_OK;
}

static bl_status check_alike(bl_setup *setup, const bl_form *form, const bl_column *columns,
                             bl_error *error) {
  const bl_column_def *first = bl_setup_def(setup, columns[0]);
  for (size_t i = 1; i < form->n_features; i++) {
    const bl_column_def *other = bl_setup_def(setup, columns[i]);
    if (other->collection == first->collection && bl_type_equal(&other->type, &first->type))
      continue;
    bl_setup_at(setup, form->features[i]);
    return BL_FAIL(error, BL_ERR_CONFIG, "%s and %s cannot be in one tensor: they differ in %s",
                   first->name, other->name,
                   other->collection != first->collection ? "their collection" : "their shape");
  }
  return BL_OK;
}

/* A constant in a list is taken for a float, as the 1 of a mask is meant. */
bl_status bl_form_feature_dtype(bl_setup *setup, const bl_form *form, size_t feature,
                                bl_dtype *dtype, bl_error *error) {
  bl_column column = BL_NO_COLUMN;
  const bl_node *node = form->features[feature];
  BL_TRY(bl_expression_columns(setup, &node, 1, &(int){BL_ANY_ROWS}, BL_ANY_DTYPE, &column, error));
  bool constant = (form->listed || form->shaped) && bl_parse_float(node->text, &(double){0});
  *dtype = constant ? BL_F64 : bl_setup_def(setup, column)->type.dtype;
  return BL_OK;
}

/* Of the collections whose rows the module gets, the one that a link's numbers must count. */
static bl_status find_counted(const bl_schema *schema, const nesting *all, size_t n,
                              const bl_column_def *link, int *counted, bl_error *error) {
  int other = BL_EVENTS;
  /* A selection's `index` would only count its own rows. */
  bool is_index =
      schema->lineages[link->collection].selected_from && strcmp(link->member, "index") == 0;
  *counted = BL_EVENTS;
  for (size_t i = 0; i < n; i++) {
    for (int level = 0; level <= all[i].depth; level++) {
      int collection = all[i].collections[level];
      if (!related(schema, collection, link->link) || collection == *counted ||
          (is_index && collection == link->collection))
        continue;
      other = *counted;
      *counted = collection;
    }
  }
  if (!*counted) *counted = link->link;
  if (!other) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "%1$s could count the rows of %2$s or of %3$s, which are both inputs; `%1$s + 0` "
                 "is its plain number",
                 link->name, schema->collections[other], schema->collections[*counted]);
}

static bl_status localize_links(bl_setup *setup, bl_form *form, const nesting *all, size_t n,
                                bl_error *error) {
  for (size_t i = 0; i < form->n_features && !bl_dtype_is_float(form->dtype); i++) {
    bl_column *column = &form->columns[i];
    bl_column_def def = *bl_setup_def(setup, *column);
    bl_column map = BL_NO_COLUMN;
    int counted = BL_EVENTS;
    if (!def.link) continue;
    bl_setup_at(setup, form->features[i]);
    BL_TRY(find_counted(&setup->plan->schema, all, n, &def, &counted, error));
    BL_TRY(bl_map_by_index(setup, def.origin, counted, &map, error));
    *column = bl_local_rows(setup, def.name, map, counted, def.origin);
    BL_TRY(bl_setup_convert(setup, column, form->dtype, error));
  }
  return BL_OK;
}

static bl_status declare_input(bl_setup *setup, bl_form *form, const nesting *n, bl_error *error) {
  form->n_columns = form->n_features;
  for (int level = n->depth; level > 0; level--) {
    bl_padding padding;
    BL_TRY(find_padding(setup, form, n, level, &padding, error));
    BL_TRY(bl_pad_rows(setup, &padding, form->columns, form->n_columns, form->columns, error));
    form->n_columns = 1;
  }
  for (size_t i = 0; i < form->n_columns; i++) {
    BL_TRY(bl_setup_use_as(setup, &form->columns[i], form->dtype, false, error));
  }
  return describe(setup, form, n, true, error);
}

bl_status bl_setup_input_forms(bl_setup *setup, bl_form *const *forms, size_t n, bl_error *error) {
  nesting *all = BL_NEW(setup->plan->arena, nesting, n);
  for (size_t i = 0; i < n; i++) {
    bl_form *form = forms[i];
    form->columns = BL_NEW(setup->plan->arena, bl_column, form->n_features);
    BL_TRY(find_nesting(setup, form, &all[i], error));
    BL_TRY(bl_expression_columns(setup, form->features, form->n_features,
                                 &all[i].collections[all[i].depth], form->dtype, form->columns,
                                 error));
    BL_TRY(check_alike(setup, form, form->columns, error));
  }
  for (size_t i = 0; i < n; i++) {
    BL_TRY(localize_links(setup, forms[i], all, n, error));
    BL_TRY(declare_input(setup, forms[i], &all[i], error));
  }
  return BL_OK;
}

static bl_status check_name(bl_setup *setup, const bl_form *form, const nesting *n, size_t i,
                            bl_error *error) {
  const char *name = form->features[i]->text;
  int collection = BL_EVENTS;
  bl_setup_at(setup, form->features[i]);
  BL_TRY(bl_setup_collection_of(setup, name, &collection, error));
  if (!form->shaped || collection == n->collections[n->depth]) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "by its shape, %s must be a column of %s", name,
                 setup->plan->schema.collections[n->collections[n->depth]]);
}

/* What is kept of an output until the module is in the plan. */
typedef struct unpadding {
  nesting nesting;
  bl_padding paddings[BL_MAX_RANK + 1];
  bl_type types[BL_MAX_RANK + 1]; /* of a column at each level */
} unpadding;

static bl_status declare_output(bl_setup *setup, bl_form *form, const bl_type *type, unpadding *u,
                                bl_error *error) {
  nesting *n = &u->nesting;
  BL_TRY(find_nesting(setup, form, n, error));
  form->dtype = type->dtype;
  form->n_columns = n->depth ? 1 : form->n_features;
  form->columns = BL_NEW(setup->plan->arena, bl_column, form->n_columns);
  for (size_t i = 0; i < form->n_features; i++) {
    BL_TRY(check_name(setup, form, n, i, error));
    if (!n->depth)
      BL_TRY(
          bl_setup_output(setup, form->features[i]->text, type, false, &form->columns[i], error));
  }
  if (!n->depth) BL_TRY(check_alike(setup, form, form->columns, error));
  u->types[n->depth] = *type;
  for (int level = n->depth; level > 0; level--) {
    BL_TRY(find_padding(setup, form, n, level, &u->paddings[level], error));
    BL_TRY(bl_padded_type(&u->paddings[level], form->n_features, &u->types[level],
                          &u->types[level - 1], error));
  }
  if (n->depth)
    form->columns[0] = bl_setup_make(setup, form->features[0]->text, n->collections[0], u->types);
  return describe(setup, form, n, false, error);
}

static bl_status unpad(bl_setup *setup, const bl_form *form, const unpadding *u, bl_error *error) {
  int depth = u->nesting.depth;
  bl_column *columns = BL_NEW(setup->plan->arena, bl_column, form->n_features);
  columns[0] = form->columns[0];
  for (int level = 1; level <= depth; level++) {
    bl_unpad_rows(setup, &u->paddings[level], columns[0], &u->types[level], form->features,
                  level < depth ? 1 : form->n_features, columns);
  }
  for (size_t i = 0; depth && i < form->n_features; i++) {
    bl_setup_at(setup, form->features[i]);
    BL_TRY(bl_setup_name(setup, columns[i], error));
  }
  return BL_OK;
}

bl_status bl_setup_output_forms(bl_setup *setup, bl_form *const *forms, const bl_type *types,
                                size_t n, bl_error *error) {
  unpadding *all = BL_NEW(setup->plan->arena, unpadding, n);
  for (size_t i = 0; i < n; i++) BL_TRY(declare_output(setup, forms[i], &types[i], &all[i], error));
  bl_setup_done(setup);
  for (size_t i = 0; i < n; i++) BL_TRY(unpad(setup, forms[i], &all[i], error));
  return BL_OK;
}
