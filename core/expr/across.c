/* The functions that look across rows: indices and reductions. */
#include <inttypes.h>

#include "beamlet/element.h"
#include "expr/quantity.h"
#include "modules/reduce.h"
#include "modules/rows.h"

static bool is_integer(const bl_quantity *q) {
  return !bl_dtype_is_float(bl_dtype_of(q)) && bl_dtype_of(q) != BL_BOOL &&
         q->value->type.rank == 0;
}

static bl_status element(bl_evaluator *e, const bl_function *function,
                         const bl_arguments *arguments, bl_quantity *result) {
  (void)function;
  const bl_quantity *index = arguments->items[1];
  *result = *arguments->items[0];
  const bl_type *type = &result->value->type;
  if (type->rank == 0) {
    return BL_FAIL(e->error, BL_ERR_CONFIG, "%s has one number per %s, so it has no elements",
                   result->text, result->collection > BL_EVENTS ? "row" : "event");
  }
  if (!bl_is_literal(index) || !is_integer(index) ||
      (uint64_t)index->value->number.whole >= (uint64_t)type->shape[0]) {
    return BL_FAIL(e->error, BL_ERR_CONFIG, "%s is %s, so its index is a number from 0 to %" PRId64,
                   result->text, bl_type_label(type).text, type->shape[0] - 1);
  }
  bl_formula formula = {BL_FORMULA_ELEMENT,
                        {type->dtype, .rank = type->rank - 1},
                        index->value->number,
                        .operands = {result->value}};
  memcpy(formula.type.shape, type->shape + 1, (size_t)formula.type.rank * sizeof(int64_t));
  result->value = bl_formula_new(&e->formulas, formula);
  return BL_OK;
}

static bl_status indexed(bl_evaluator *e, const bl_function *function,
                         const bl_arguments *arguments, bl_quantity *result) {
  bl_quantity *x = arguments->items[0];
  bl_quantity *index = arguments->items[1];
  bl_column map = BL_NO_COLUMN;
  if (x->collection <= BL_EVENTS) return element(e, function, arguments, result);
  if (!is_integer(index)) {
    return BL_FAIL(e->error, BL_ERR_CONFIG, "an index is an integer, but %s is %s%s", index->text,
                   bl_type_label(&index->value->type).text,
                   bl_dtype_of(index) == BL_BOOL ? "; a select keeps the rows that pass" : "");
  }
  if (bl_is_literal(index)) {
    map = bl_map_to_nth(e->setup, x->collection, index->value->number.whole);
  } else {
    BL_TRY(bl_map_by_index(e->setup, bl_store_one(e, index), x->collection, &map, e->error));
  }
  *result = bl_column_quantity(e, bl_take_rows(e->setup, e->about, bl_store_one(e, x), map));
  return BL_OK;
}

/* Finds whose rows are reduced, and the parent of each. */
static bl_status group(bl_evaluator *e, const bl_arguments *arguments, bl_grouping *grouping) {
  bl_quantity *x = arguments->items[0];
  bl_quantity *per = arguments->per;
  if (x->value->type.rank > 0) {
    return BL_FAIL(e->error, BL_ERR_CONFIG, "%s takes numbers, but %s is %s", arguments->function,
                   x->text, bl_type_label(&x->value->type).text);
  }
  if (per) {
    BL_TRY(bl_group_by_link(e->setup, bl_store_one(e, per), grouping, e->error));
    BL_TRY(bl_spread(e, x, grouping->collection));
    x->collection = grouping->collection;
    return BL_OK;
  }
  if (x->collection <= BL_EVENTS) {
    return BL_FAIL(e->error, BL_ERR_CONFIG,
                   "%s takes the rows of a collection, but %s has one value per event",
                   arguments->function, x->text);
  }
  *grouping = bl_group_by_event(x->collection);
  return BL_OK;
}

static bl_status reduce(bl_evaluator *e, const bl_function *function, const bl_arguments *arguments,
                        bl_quantity *result) {
  bl_reduction how = (bl_reduction)(function->flags & ~BL_REDUCES);
  bl_quantity *x = arguments->items[0];
  bl_grouping grouping;
  bl_column values = BL_NO_COLUMN;
  BL_TRY(group(e, arguments, &grouping));
  if (how != BL_COUNT_ROWS) {
    bl_quantity own = *x;
    bl_dtype dtype = bl_dtype_of(x);
    if (how == BL_SUM_ROWS && (dtype == BL_F16 || dtype == BL_U64)) {
      BL_TRY(bl_convert(e, &own, dtype == BL_F16 ? BL_F32 : BL_I64));
      x = &own;
    }
    values = bl_store_one(e, x);
  }
  *result = bl_column_quantity(e, bl_reduce_rows(e->setup, e->about, how, values, &grouping));
  return BL_OK;
}

/* In float64, since the square of a mass is a small difference of large numbers. */
static bl_status mass(bl_evaluator *e, const bl_function *function, const bl_arguments *arguments,
                      bl_quantity *result) {
  enum { PARTS = 4 };
  static const char *const MOMENTUM[PARTS] = {
      "float64(a) * cos(float64(c))", "float64(a) * sin(float64(c))",
      "float64(a) * sinh(float64(b))",
      "sqrt((float64(a) * sinh(float64(b))) ** 2 + float64(a) ** 2 + float64(d) ** 2)"};
  if (arguments->count % PARTS || (arguments->per && arguments->count > PARTS)) {
    return BL_FAIL(
        e->error, BL_ERR_CONFIG,
        "mass takes pt, eta, phi and mass: of a collection, or of each of several objects");
  }
  bl_quantity sums[PARTS];
  bl_quantity *total[PARTS];
  for (size_t p = 0; p < PARTS; p++) {
    total[p] = &sums[p];
    for (size_t first = 0; first < arguments->count; first += PARTS) {
      bl_quantity part;
      bl_arguments object = {function->name, arguments->items + first, PARTS, NULL};
      BL_TRY(bl_expand_definition(e, MOMENTUM[p], &object, first ? &part : &sums[p]));
      bl_arguments terms = {function->name, (bl_quantity *[]){&sums[p], &part}, 2, arguments->per};
      if (first || arguments->count == PARTS) {
        BL_TRY(bl_expand_definition(e, first ? "a + b" : "sum(a)", &terms, &sums[p]));
      }
    }
  }
  BL_TRY(bl_expand_definition(e, "sqrt(maximum(d * d - a * a - b * b - c * c, 0))",
                              &(bl_arguments){function->name, total, PARTS, NULL}, result));
  return bl_convert(e, result, bl_dtype_of(arguments->items[0]) == BL_F32 ? BL_F32 : BL_F64);
}

#define REDUCTION(name, how) {name, 1, reduce, NULL, BL_REDUCES | (how)}
#define DEFINED(name, definition) {name, 1, bl_by_definition, definition, BL_REDUCES}

const bl_function bl_across_functions[] = {
    {"[]", 2, indexed, NULL, 0},
    {"[:]", 2, element, NULL, 0},
    REDUCTION("count", BL_COUNT_ROWS),
    REDUCTION("sum", BL_SUM_ROWS),
    REDUCTION("argmin", BL_LEAST_ROW),
    REDUCTION("argmax", BL_GREATEST_ROW),
    DEFINED("min", "a[argmin(a)]"),
    DEFINED("max", "a[argmax(a)]"),
    DEFINED("mean", "sum(float64(a)) / count(a) if count(a) > 0 else None"),
    DEFINED("any", "sum(bool(a)) > 0"),
    DEFINED("all", "sum(not a) == 0"),
    {"mass", BL_ANY_COUNT, mass, NULL, BL_REDUCES},
    {0},
};
