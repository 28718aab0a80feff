/* The functions and operators that work on one row at a time. Dtypes combine as in NumPy, but that
 * every integer is widened to 64 bits. */
#include <string.h>

#include "beamlet/element.h"
#include "expr/quantity.h"

enum {
  REAL = 1 << 0,     /* integers become float64 */
  WHOLE = 1 << 1,    /* floats are refused */
  ON_BOOLS = 1 << 2, /* bools stay bools */
  UNSIGNED = 1 << 3, /* it works on uint64 */
  TESTS = 1 << 4,    /* its result is a bool */
  DIVIDES = 1 << 5,  /* an integer divided by zero is missing */
  LOGICAL = 1 << 6,  /* its operands become bools */
};

static bool is_unsigned(const bl_quantity *q) {
  bl_dtype dtype = bl_dtype_of(q);
  return dtype == BL_BOOL || (dtype >= BL_U8 && dtype <= BL_U64) ||
         (bl_is_literal(q) && q->value->number.whole >= 0);
}

/* A constant takes the precision of the columns beside it. */
static bl_dtype common_dtype(bl_quantity *const *x, size_t n, unsigned flags) {
  bool real = flags & REAL;
  bool bools = flags & ON_BOOLS;
  bool natural = flags & UNSIGNED;
  bool huge = false;
  bool single = false;
  bool wide = false;
  for (size_t i = 0; i < n; i++) {
    bl_dtype dtype = bl_dtype_of(x[i]);
    real |= bl_dtype_is_float(dtype);
    bools &= dtype == BL_BOOL;
    natural &= is_unsigned(x[i]);
    huge |= dtype == BL_U64;
    if (x[i]->collection == BL_ANY_ROWS) continue;
    single |= dtype == BL_F32 || dtype == BL_F16;
    wide |= dtype != BL_F32 && bl_dtype_size(dtype) >= sizeof(float);
  }
  if (flags & LOGICAL) return BL_BOOL;
  if (real) return single && !wide ? BL_F32 : BL_F64;
  return bools ? BL_BOOL : natural && huge ? BL_U64 : BL_I64;
}

/* Brings the arguments to the same rows, and begins a result that is missing where any is. */
static bl_status begin(bl_evaluator *e, const bl_arguments *arguments, bl_quantity *result) {
  const bl_quantity *array = NULL;
  *result = (bl_quantity){0};
  BL_TRY(bl_align(e, arguments->items, arguments->count, &result->collection));
  for (size_t i = 0; i < arguments->count; i++) {
    const bl_quantity *x = arguments->items[i];
    const bl_type *type = &x->value->type;
    result->valid = bl_formula_both(&e->formulas, result->valid, x->valid);
    result->guards |= x->guards;
    result->from_file |= (x->from_file || x->link) && bl_dtype_of(x) != BL_BOOL;
    if (type->rank == 0) continue;
    if (array && (type->rank != array->value->type.rank ||
                  memcmp(type->shape, array->value->type.shape,
                         (size_t)type->rank * sizeof(int64_t)) != 0)) {
      return BL_FAIL(e->error, BL_ERR_CONFIG, "%s is %s, but %s is %s", array->text,
                     bl_type_label(&array->value->type).text, x->text, bl_type_label(type).text);
    }
    array = x;
  }
  return BL_OK;
}

static bl_status convert_all(bl_evaluator *e, bl_quantity **x, size_t n, bl_dtype dtype) {
  for (size_t i = 0; i < n; i++) BL_TRY(bl_convert(e, x[i], dtype));
  return BL_OK;
}

static bl_formula *whole(bl_evaluator *e, bl_dtype dtype, int64_t value) {
  return bl_number_quantity(e, dtype, value, (double)value).value;
}

static bl_status guard_divisor(bl_evaluator *e, bl_quantity *divisor, bl_quantity *result) {
  bl_formulas *f = &e->formulas;
  bl_dtype dtype = bl_dtype_of(divisor);
  if (bl_dtype_is_float(dtype) || (bl_is_literal(divisor) && divisor->value->number.whole))
    return BL_OK;
  if (divisor->value->type.rank > 0) {
    return BL_FAIL(e->error, BL_ERR_CONFIG,
                   "an integer cannot be divided by an array; use float()");
  }
  bl_formula *defined =
      bl_formula_apply(f, "ne", BL_BOOL, divisor->value, whole(e, dtype, 0), NULL);
  divisor->value = bl_formula_apply(f, "where", dtype, defined, divisor->value, whole(e, dtype, 1));
  result->valid = bl_formula_both(f, result->valid, defined);
  return BL_OK;
}

static bl_status plain(bl_evaluator *e, const bl_function *function, const bl_arguments *arguments,
                       bl_quantity *result) {
  bl_quantity **x = arguments->items;
  BL_TRY(begin(e, arguments, result));
  bl_dtype dtype = common_dtype(x, arguments->count, function->flags);
  if (function->flags & WHOLE && bl_dtype_is_float(dtype)) {
    return BL_FAIL(e->error, BL_ERR_CONFIG, "%s takes integers or bools%s", function->name,
                   *function->name == '^' ? "; a power is **" : "");
  }
  BL_TRY(convert_all(e, x, arguments->count, dtype));
  if (function->flags & DIVIDES) BL_TRY(guard_divisor(e, x[1], result));
  result->value =
      bl_formula_apply(&e->formulas, function->text, function->flags & TESTS ? BL_BOOL : dtype,
                       x[0]->value, arguments->count > 1 ? x[1]->value : NULL, NULL);
  return BL_OK;
}

/* An integer's power is an integer only if the exponent is plainly a natural number. */
static bl_status power(bl_evaluator *e, const bl_function *function, const bl_arguments *arguments,
                       bl_quantity *result) {
  static const char *const SMALL[] = {"a * 1", "a * a", "a * a * a"};
  const bl_quantity *exponent = arguments->items[1];
  bl_function general = *function;
  bool natural = bl_is_literal(exponent) && bl_dtype_of(exponent) == BL_I64 &&
                 exponent->value->number.whole >= 0;
  uint64_t small = (uint64_t)exponent->value->number.whole - 1;
  if (natural && small < BL_COUNT(SMALL))
    return bl_expand_definition(e, SMALL[small], arguments, result);
  general.flags = natural ? 0 : REAL;
  return plain(e, &general, arguments, result);
}

static bl_formula *or_true(bl_evaluator *e, bl_formula *valid) {
  return valid ? valid : whole(e, BL_BOOL, 1);
}

/* A negative number is no row of any collection, so it can stand in for a link. */
static bool is_no_row(const bl_quantity *q) {
  return q->value->kind == BL_FORMULA_NUMBER && !bl_dtype_is_float(bl_dtype_of(q)) &&
         (q->value->number.whole < 0 || q->valid);
}

/* Only the chosen side has to be present. */
static bl_status choose(bl_evaluator *e, const bl_function *function, const bl_arguments *arguments,
                        bl_quantity *result) {
  (void)function;
  bl_formulas *f = &e->formulas;
  bl_quantity **x = arguments->items;
  BL_TRY(begin(e, arguments, result));
  if (x[1]->link == x[2]->link || is_no_row(x[1]) || is_no_row(x[2])) {
    result->link = x[1]->link ? x[1]->link : x[2]->link;
  }
  result->from_file = x[1]->from_file || x[2]->from_file || x[1]->link || x[2]->link;
  bl_dtype dtype = common_dtype(x + 1, 2, ON_BOOLS | UNSIGNED);
  BL_TRY(convert_all(e, x, 1, BL_BOOL));
  BL_TRY(convert_all(e, x + 1, 2, dtype));
  result->value = bl_formula_apply(f, "where", dtype, x[0]->value, x[1]->value, x[2]->value);
  if (x[0]->value->type.rank > 0) return BL_OK;
  bl_formula *chosen = x[1]->valid;
  if (x[0]->value->kind == BL_FORMULA_NUMBER) {
    chosen = x[x[0]->value->number.whole ? 1 : 2]->valid;
  } else if (x[0]->value == x[1]->valid) {
    chosen = x[2]->valid
                 ? bl_formula_apply(f, "logical_or", BL_BOOL, x[1]->valid, x[2]->valid, NULL)
                 : NULL;
  } else if (x[1]->valid != x[2]->valid) {
    chosen = bl_formula_apply(f, "where", BL_BOOL, x[0]->value, or_true(e, x[1]->valid),
                              or_true(e, x[2]->valid));
  }
  result->valid = bl_formula_both(f, x[0]->valid, chosen);
  return BL_OK;
}

static bl_status has(bl_evaluator *e, const bl_function *function, const bl_arguments *arguments,
                     bl_quantity *result) {
  (void)function;
  const bl_quantity *x = arguments->items[0];
  *result = (bl_quantity){
      .value = or_true(e, x->valid), .collection = x->collection, .guards = !e->bound};
  return BL_OK;
}

/* Aligned first, so that the test and the value are of the same column. */
static bl_status fill(bl_evaluator *e, const bl_function *function, const bl_arguments *arguments,
                      bl_quantity *result) {
  BL_TRY(begin(e, arguments, result));
  return bl_by_definition(e, function, arguments, result);
}

/* A left side that tests with has() decides alone where it can, as in Python. */
static bl_status connect(bl_evaluator *e, const bl_function *function,
                         const bl_arguments *arguments, bl_quantity *result) {
  if (!arguments->items[0]->guards) return plain(e, function, arguments, result);
  return bl_expand_definition(
      e, *function->name == 'a' ? "where(a, bool(b), False)" : "where(a, True, bool(b))", arguments,
      result);
}

static bl_status cast(bl_evaluator *e, const bl_function *function, const bl_arguments *arguments,
                      bl_quantity *result) {
  bl_formulas *f = &e->formulas;
  bl_dtype dtype =
      function->text ? bl_dtype_named(function->text) : common_dtype(arguments->items, 1, REAL);
  *result = *arguments->items[0];
  if (dtype != BL_I64) result->link = BL_EVENTS;
  if (dtype == BL_I64 && bl_dtype_is_float(bl_dtype_of(result))) {
    if (result->value->type.rank > 0) {
      return BL_FAIL(e->error, BL_ERR_CONFIG, "an array of floats cannot become integers");
    }
    BL_TRY(bl_convert(e, result, common_dtype(arguments->items, 1, REAL)));
    bl_dtype own = bl_dtype_of(result);
    bl_formula *size = bl_formula_apply(f, "abs", own, result->value, NULL, NULL);
    bl_formula *limit = bl_number_quantity(e, own, 0, 0x1p63).value;
    result->valid =
        bl_formula_both(f, result->valid, bl_formula_apply(f, "lt", BL_BOOL, size, limit, NULL));
  }
  /* A constant's precision would be taken for a guess, so one that is asked for becomes a column.
   */
  BL_TRY(bl_convert(e, result, dtype));
  if (result->collection == BL_ANY_ROWS && bl_dtype_is_float(dtype) && function->text)
    bl_store_one(e, result);
  return BL_OK;
}

#define REAL_FUNCTION(name) {name, 1, plain, name, REAL}
#define DEFINED(name, n, definition) {name, n, bl_by_definition, definition, 0}
#define COMPARISON(name, op) {name, 2, plain, op, TESTS | UNSIGNED}
#define BITWISE(name, n, op) {name, n, plain, op, WHOLE | ON_BOOLS | ((n) > 1 ? UNSIGNED : 0)}

const bl_function bl_row_functions[] = {
    {"+", 2, plain, "add", 0},
    {"-", 2, plain, "sub", 0},
    {"*", 2, plain, "mul", 0},
    {"/", 2, plain, "div", REAL},
    {"//", 2, plain, "floor_divide", DIVIDES | UNSIGNED},
    {"%", 2, plain, "remainder", DIVIDES | UNSIGNED},
    {"**", 2, power, "pow", 0},
    {"pow", 2, power, "pow", 0},
    {"negative", 1, plain, "neg", 0},
    COMPARISON("<", "lt"),
    COMPARISON("<=", "le"),
    COMPARISON(">", "gt"),
    COMPARISON(">=", "ge"),
    COMPARISON("==", "eq"),
    COMPARISON("!=", "ne"),
    BITWISE("&", 2, "bitwise_and"),
    BITWISE("|", 2, "bitwise_or"),
    BITWISE("^", 2, "bitwise_xor"),
    BITWISE("~", 1, "bitwise_not"),
    {"<<", 2, plain, "bitwise_left_shift", WHOLE},
    {">>", 2, plain, "bitwise_right_shift", WHOLE | UNSIGNED},
    {"and", 2, connect, "logical_and", LOGICAL},
    {"or", 2, connect, "logical_or", LOGICAL},
    {"not", 1, plain, "logical_not", LOGICAL},

    {"abs", 1, plain, "abs", 0},
    {"sign", 1, plain, "sign", 0},
    {"floor", 1, plain, "floor", 0},
    {"ceil", 1, plain, "ceil", 0},
    {"trunc", 1, plain, "trunc", 0},
    {"round", 1, plain, "round", 0},
    {"minimum", 2, plain, "minimum", 0},
    {"maximum", 2, plain, "maximum", 0},
    {"min", 2, plain, "minimum", 0},
    {"max", 2, plain, "maximum", 0},
    DEFINED("clip", 3, "minimum(maximum(a, b), c)"),
    REAL_FUNCTION("sqrt"),
    REAL_FUNCTION("exp"),
    REAL_FUNCTION("expm1"),
    REAL_FUNCTION("log"),
    REAL_FUNCTION("log2"),
    REAL_FUNCTION("log10"),
    REAL_FUNCTION("log1p"),
    REAL_FUNCTION("sin"),
    REAL_FUNCTION("cos"),
    REAL_FUNCTION("tan"),
    REAL_FUNCTION("sinh"),
    REAL_FUNCTION("cosh"),
    REAL_FUNCTION("tanh"),
    REAL_FUNCTION("asin"),
    REAL_FUNCTION("acos"),
    REAL_FUNCTION("atan"),
    REAL_FUNCTION("asinh"),
    REAL_FUNCTION("acosh"),
    REAL_FUNCTION("atanh"),
    REAL_FUNCTION("arcsin"),
    REAL_FUNCTION("arccos"),
    REAL_FUNCTION("arctan"),
    REAL_FUNCTION("arcsinh"),
    REAL_FUNCTION("arccosh"),
    REAL_FUNCTION("arctanh"),
    REAL_FUNCTION("erf"),
    REAL_FUNCTION("erfc"),
    REAL_FUNCTION("sigmoid"),
    {"atan2", 2, plain, "atan2", REAL},
    {"arctan2", 2, plain, "atan2", REAL},
    {"hypot", 2, plain, "hypot", REAL},
    {"copysign", 2, plain, "copysign", REAL},
    {"isnan", 1, plain, "isnan", REAL | TESTS},
    {"isinf", 1, plain, "isinf", REAL | TESTS},
    {"isfinite", 1, plain, "isfinite", REAL | TESTS},

    {"bool", 1, cast, "bool", 0},
    {"int", 1, cast, "int64", 0},
    {"float", 1, cast, NULL, 0},
    {"float32", 1, cast, "float32", 0},
    {"float64", 1, cast, "float64", 0},
    {"where", 3, choose, NULL, 0},
    {"has", 1, has, NULL, 0},
    {"fill", 2, fill, "where(has(a), a, b)", 0},
    DEFINED("finite", 2, "where(isfinite(a), a, b)"),
    DEFINED("delta_phi", 2,
            "a - b - floor((a - b) * 0.15915494309189535 + 0.5) * 6.283185307179586"),
    DEFINED("delta_r", 4, "sqrt((a - c) ** 2 + delta_phi(b, d) ** 2)"),
    {0},
};
