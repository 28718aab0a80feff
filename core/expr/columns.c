#include "expr/columns.h"

#include "beamlet/element.h"
#include "beamlet/expression.h"

/* What to do with the quantities of some nodes. */
typedef struct request {
  const bl_node *const *nodes;
  size_t n;
  int collection;
  bl_dtype dtype;
  bool numbers; /* arrays are refused */
  bool condition;
  const char *name;
  bl_column *columns;
} request;

/* What no value can suffer from is done in the formula. The rest is left to a checked conversion.
 */
static bl_status adapt(bl_evaluator *e, const request *r, bl_quantity *q) {
  const bl_type *type = &q->value->type;
  if ((r->numbers && type->rank > 0) || (r->condition && bl_dtype_is_float(type->dtype))) {
    return BL_FAIL(e->error, BL_ERR_CONFIG, "%s is %s, but %s is needed", q->text,
                   bl_type_label(type).text, r->condition ? "a condition" : "a number");
  }
  double real = q->value->number.real;
  if (bl_is_literal(q) && r->dtype && !bl_dtype_is_float(r->dtype) && (real == 0 || real == 1)) {
    q->value = bl_number_quantity(e, BL_BOOL, real == 1, real).value; /* as for a mask */
  }
  bool free = r->condition || (q->value->kind != BL_FORMULA_COLUMN && r->dtype &&
                               (bl_dtype_is_float(r->dtype) || bl_dtype_of(q) == BL_BOOL));
  return free ? bl_convert(e, q, r->dtype) : BL_OK;
}

static bl_status fulfil(bl_evaluator *e, request *r) {
  bl_quantity **quantities = BL_NEW(e->formulas.arena, bl_quantity *, r->n);
  int found = BL_EVENTS;
  for (size_t i = 0; i < r->n; i++) {
    const bl_node *node = r->nodes[i];
    bl_setup_at(e->setup, node);
    if (node->kind != BL_NODE_TEXT) {
      return BL_FAIL(e->error, BL_ERR_CONFIG, "expected an expression, but found %s",
                     node->kind == BL_NODE_NULL   ? "nothing"
                     : node->kind == BL_NODE_LIST ? "a list"
                                                  : "a mapping");
    }
    quantities[i] = BL_NEW(e->formulas.arena, bl_quantity, 1);
    BL_TRY(bl_evaluate(e, node->text, quantities[i]));
    BL_TRY(adapt(e, r, quantities[i]));
    if (found == BL_EVENTS && quantities[i]->collection > BL_EVENTS)
      found = quantities[i]->collection;
  }
  if (r->collection == BL_ANY_ROWS) r->collection = found;
  for (size_t i = 0; i < r->n; i++) {
    bl_setup_at(e->setup, r->nodes[i]);
    BL_TRY(bl_spread(e, quantities[i], r->collection));
  }
  bl_store(e, quantities, r->n, r->collection, r->name ? &r->name : NULL, r->columns);
  for (size_t i = 0; i < r->n; i++) {
    bl_setup_at(e->setup, r->nodes[i]);
    BL_TRY(bl_setup_convert(e->setup, &r->columns[i], r->dtype, e->error));
  }
  return BL_OK;
}

static bl_status serve(bl_setup *setup, request *r, bl_error *error) {
  bl_evaluator e = {.setup = setup,
                    .formulas = {.arena = setup->plan->arena, .known = json_object()},
                    .error = error};
  bl_status status = fulfil(&e, r);
  json_decref(e.formulas.known);
  return status;
}

bl_status bl_expression_columns(bl_setup *setup, const bl_node *const *nodes, size_t n,
                                int *collection, bl_dtype dtype, bl_column *columns,
                                bl_error *error) {
  request r = {nodes, n, *collection, dtype, .columns = columns};
  BL_TRY(serve(setup, &r, error));
  *collection = r.collection;
  return BL_OK;
}

bl_status bl_condition_column(bl_setup *setup, const bl_node *node, int collection,
                              bl_column *column, bl_error *error) {
  return serve(setup,
               &(request){&node, 1, collection, BL_BOOL, .numbers = true, .condition = true,
                          .columns = column},
               error);
}

bl_status bl_number_column(bl_setup *setup, const bl_node *node, int collection, bl_column *column,
                           bl_error *error) {
  return serve(setup, &(request){&node, 1, collection, .numbers = true, .columns = column}, error);
}

bl_status bl_define_column(bl_setup *setup, const char *name, const bl_node *node,
                           bl_error *error) {
  bl_column column = BL_NO_COLUMN;
  request r = {&node, 1, .name = name, .columns = &column};
  bl_setup_at(setup, node);
  BL_TRY(bl_setup_collection_of(setup, name, &r.collection, error));
  BL_TRY(serve(setup, &r, error));
  return bl_setup_name(setup, column, error);
}

bl_status bl_setup_features(bl_setup *setup, const bl_node *const *nodes, size_t n, bl_dtype dtype,
                            bool nullable, bl_column *columns, bl_error *error) {
  BL_TRY(bl_expression_columns(setup, nodes, n, &(int){BL_ANY_ROWS}, dtype, columns, error));
  for (size_t i = 0; i < n; i++)
    BL_TRY(bl_setup_use_as(setup, &columns[i], dtype, nullable, error));
  return BL_OK;
}

bl_status bl_setup_expression(bl_setup *setup, const bl_node *node, bl_dtype dtype, bool nullable,
                              bl_column *column, bl_error *error) {
  return bl_setup_features(setup, &node, 1, dtype, nullable, column, error);
}
