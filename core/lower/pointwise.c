/* Element-wise operators, each as a formula in postfix notation.
 *
 * x, y and z are the first three arguments; {name=default} is another. `true` has all bits set for
 * integers, and the greatest float64 stands for the dtype's greatest. The other words are numbers,
 * or the names in BL_OPS. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "beamlet/element.h"
#include "lower/rules.h"

/* What the arguments are converted to. */
enum { AS_RESULT, AS_FIRST, AS_COMMON, AS_TRUTH };
enum { MOST_STACKED = 8 };

static const struct {
  const char *name;
  int operands;
} WORDS[] = {
#define WORD(constant, name, operands) [constant] = {name, operands},
    BL_OPS(WORD)
#undef WORD
};

/* PyTorch's promotion, for a comparison. A float beats an integer, and that a bool. Among those of
 * a kind, a tensor with dimensions beats one without, and that a number; and then the wider wins.
 */
static int standing(const bl_builder *b, const bl_item *item, bl_dtype *dtype) {
  const bl_value *value = bl_item_value(b->graph, item);
  bool tensor = value && value->kind == BL_VALUE_TENSOR;
  bool real = value ? value->kind == BL_VALUE_REAL : item->kind == BL_ITEM_FLOAT;
  bl_dtype own = *dtype = tensor ? value->dtype : real ? BL_F32 : BL_I64;
  return (bl_dtype_is_float(own) ? 12
          : own == BL_BOOL       ? 0
                                 : 6) +
         2 * (tensor + (tensor && value->rank > 0)) + (own == BL_F64 || own == BL_U64);
}

/* The dtype in which PyTorch calculates, but int64 for any that two integer tensors widen to. */
static bl_dtype working_dtype(bl_builder *b, int option) {
  bl_dtype dtype = bl_result_value(b, 0)->dtype;
  int best = -1;
  size_t compared = option == AS_COMMON ? 2 : option == AS_FIRST;
  for (size_t i = 0; i < compared && bl_nth(b, i); i++) {
    bl_dtype own = BL_ANY_DTYPE;
    int rank = standing(b, b->op->arguments[i].items, &own);
    if (rank == best && own != dtype && bl_held_as(own) == BL_I64) dtype = BL_I64;
    if (rank > best) best = rank, dtype = own;
  }
  return option == AS_FIRST && dtype != BL_F64 ? BL_F32 : dtype;
}

/* A scalar does not widen a tensor of narrow integers, but is wrapped to their range. */
static bl_ref operand(bl_builder *b, const char *word, bl_dtype working, int option) {
  bl_dtype dtype = bl_held_as(working);
  if (word[0] >= 'x' && word[0] <= 'z' && !word[1]) {
    bl_ref x = bl_nth(b, (size_t)(word[0] - 'x'));
    bool wraps = dtype == BL_I64 && bl_rank(b, x) == 0;
    return bl_cast(b, x, option == AS_TRUTH ? BL_BOOL : wraps ? working : dtype);
  }
  if (strcmp(word, "true") == 0) return bl_named_as(b, "", dtype == BL_F32 ? 1 : -1, dtype);
  const char *equals = strchr(word, '=');
  const char *name =
      equals ? bl_arena_printf(b->program->arena, "%.*s", (int)(equals - word - 1), word + 1) : "";
  double number = strtod(equals ? equals + 1 : word, NULL);
  if (dtype == BL_F32 && fabs(number) == DBL_MAX) number = copysign(FLT_MAX, number);
  return bl_named_as(b, name, number, dtype);
}

static bl_ref evaluate(bl_builder *b, const bl_rule *rule) {
  bl_dtype working = working_dtype(b, rule->option);
  bl_dtype dtype = bl_held_as(working);
  bl_ref stack[MOST_STACKED] = {0};
  int n = 0;
  char *rest = bl_arena_printf(b->program->arena, "%s", rule->formula);
  for (const char *word; !b->failed && (word = strsep(&rest, " "));) {
    bl_op op = 0;
    while (op < BL_COUNT(WORDS) && strcmp(word, WORDS[op].name) != 0) op++;
    if (op == BL_COUNT(WORDS)) {
      stack[n++] = operand(b, word, working, rule->option);
      continue;
    }
    int count = WORDS[op].operands;
    n -= count;
    b->failed |= bl_dtype_is_float(dtype) ? op >= BL_SHIFT_LEFT : !bl_suits_integers(op);
    bool truncates = op == BL_TRUNC_DIV && bl_dtype_is_float(dtype);
    bl_ref x = bl_map(b, truncates ? BL_DIV : op, stack[n], count > 1 ? stack[n + 1] : 0,
                      count > 2 ? stack[n + 2] : 0);
    stack[n] = truncates
                   ? bl_map2(b, BL_COPYSIGN, bl_map2(b, BL_FLOOR, bl_map2(b, BL_ABS, x, 0), 0), x)
                   : x;
    n++;
  }
  return bl_expand(b, stack[0], bl_result_shape(b, 0));
}

/* These formulas scale x before they look at its sign. */
static bl_ref scaled_elu(bl_builder *b, const bl_rule *rule) {
  const char *scale = strncmp(b->op->op, "celu", 4) == 0 ? "alpha" : "input_scale";
  return bl_double(b, scale, 1) > 0 ? evaluate(b, rule) : bl_fail(b);
}

static bl_ref nan_to_num(bl_builder *b, const bl_rule *rule) {
  return bl_dtype_is_float(bl_result_value(b, 0)->dtype) ? evaluate(b, rule) : bl_nth(b, 0);
}

/* The slope has one value for each entry of dimension 1. */
static bl_ref prelu(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  bl_ref slope = bl_nth(b, 1);
  while (!b->failed && bl_rank(b, slope) < bl_rank(b, x) - 1) slope = bl_unsqueeze(b, slope, -1);
  return bl_map2(b, BL_LEAKY, x, slope);
}

static bl_ref glu(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  int dim = bl_dim(b, x, bl_int(b, "dim", -1));
  int64_t half = bl_fixed(bl_length(b, x, dim)) / 2;
  bl_ref gate = bl_map2(b, BL_SIGMOID, bl_part(b, x, dim, half, half), 0);
  return bl_map2(b, BL_MUL, bl_part(b, x, dim, 0, half), gate);
}

#define AS(how, names, formula) {" " names " ", evaluate, BL_WIDE, how, formula}
#define IS(names, formula) AS(AS_RESULT, names, formula)

const bl_rule bl_pointwise_rules[] = {
    IS("add _operator.add", "x y {alpha=1} * +"),
    IS("sub subtract _operator.sub", "x y {alpha=1} * -"),
    IS("rsub", "y x {alpha=1} * -"),
    IS("mul multiply _operator.mul", "x y *"),
    IS("div:floor floor_divide", "x y //"),
    IS("div:trunc", "x y trunc/"),
    IS("div divide true_divide _operator.truediv", "x y /"),
    IS("remainder", "x y %"),
    IS("fmod", "x y fmod"),
    IS("pow _operator.pow", "x y pow"),
    IS("square", "x x *"),
    IS("reciprocal", "1 x /"),
    IS("neg negative _operator.neg", "x neg"),
    IS("abs absolute", "x abs"),
    IS("sign sgn", "0 x < x 0 < -"),
    IS("copysign", "x y copysign"),
    IS("addcmul", "x {value=1} y * z * +"),
    IS("addcdiv", "x {value=1} y * z / +"),
    IS("lerp", "x z y x - * +"),
    IS("maximum max.other", "x y max"),
    IS("minimum min.other", "x y min"),
    IS("clamp clip clamp_min clamp_max", "x {min=-inf} max {max=inf} min"),
    IS("floor", "x floor"),
    IS("ceil", "x neg floor neg"),
    IS("trunc", "x 0 < x neg floor neg x floor where"),
    IS("frac", "x x abs floor x copysign -"),
    IS("round.default", "x round"),
    IS("torch.sym_float", "x"),
    IS("sqrt torch._sym_sqrt torch.sym_sqrt", "x sqrt"),
    IS("rsqrt", "1 x sqrt /"),
    IS("exp", "x exp"),
    IS("exp2", "2 x pow"),
    IS("expm1", "x expm1"),
    IS("log", "x log"),
    IS("log2", "x log2"),
    IS("log10", "x log10"),
    IS("log1p", "x log1p"),
    IS("erf special_erf", "x erf"),
    IS("erfc", "x erfc"),
    IS("sin", "x sin"),
    IS("cos", "x cos"),
    IS("tan", "x tan"),
    IS("sinh", "x sinh"),
    IS("cosh", "x cosh"),
    IS("tanh", "x tanh"),
    IS("asin arcsin", "x asin"),
    IS("acos arccos", "x acos"),
    IS("atan arctan", "x atan"),
    IS("asinh arcsinh", "x asinh"),
    IS("acosh arccosh", "x acosh"),
    IS("atanh arctanh", "x atanh"),
    IS("atan2 arctan2", "x y atan2"),
    IS("hypot", "x y hypot"),

    IS("relu", "x relu"),
    IS("relu6", "x 0 max 6 min"),
    IS("hardtanh", "x {min_val=-1} max {max_val=1} min"),
    IS("leaky_relu", "x {negative_slope=0.01} leaky"),
    IS("threshold", "x y <= z x where"),
    {" elu ", scaled_elu, BL_WIDE, AS_RESULT,
     "x {input_scale=1} * elu {alpha=1} {input_scale=1} * leaky {input_scale=1} / {scale=1} *"},
    {" celu ", scaled_elu, BL_WIDE, AS_RESULT, "x {alpha=1} / elu {alpha=1} *"},
    IS("selu", "x elu 1.6732632423543772 leaky 1.0507009873554805 *"),
    IS("gelu:tanh", "x x x x * * 0.044715 * + 0.7978845608028654 * tanh 1 + x 0.5 * *"),
    IS("gelu", "x gelu"),
    IS("sigmoid special_expit", "x sigmoid"),
    IS("silu", "x silu"),
    IS("mish", "x x exp log1p tanh *"),
    IS("hardsigmoid", "x 3 + 0 max 6 min 6 /"),
    IS("hardswish", "x x 3 + 0 max 6 min * 6 /"),
    IS("softplus", "{threshold=20} x {beta=1} * < x x {beta=1} * exp log1p {beta=1} / where"),
    IS("log_sigmoid", "x 0 min x abs neg exp log1p -"),
    IS("logit",
       "x {eps=-inf} max 1 {eps=-inf} - min 1 x {eps=-inf} max 1 {eps=-inf} - min - / log"),
    {" prelu ", prelu, 0, 0, NULL},
    {" glu ", glu, 0, 0, NULL},

    IS("where", "x y z where"),
    IS("masked_fill", "y z x where"),
    {" nan_to_num ", nan_to_num, BL_WIDE, AS_RESULT,
     "x x != {nan=0} x inf == {posinf=1.7976931348623157e308} "
     "x -inf == {neginf=-1.7976931348623157e308} x where where where"},
    IS("bitwise_and __and__ __iand__", "x y and"),
    IS("bitwise_or __or__ __ior__", "x y or"),
    IS("bitwise_xor __xor__ __ixor__", "x y xor"),
    IS("bitwise_not", "x true xor"),
    IS("bitwise_left_shift __lshift__", "x y <<"),
    IS("bitwise_right_shift __rshift__", "x y >>"),
    AS(AS_TRUTH, "logical_and", "x y and"),
    AS(AS_TRUTH, "logical_or", "x y or"),
    AS(AS_TRUTH, "logical_xor", "x y xor"),
    AS(AS_TRUTH, "logical_not", "x 1 xor"),
    AS(AS_COMMON, "eq", "x y =="),
    AS(AS_COMMON, "ne not_equal", "x y !="),
    AS(AS_COMMON, "lt less", "x y <"),
    AS(AS_COMMON, "le less_equal", "x y <="),
    AS(AS_COMMON, "gt greater", "y x <"),
    AS(AS_COMMON, "ge greater_equal", "y x <="),
    AS(AS_FIRST, "isnan", "x x !="),
    AS(AS_FIRST, "isinf", "x abs inf =="),
    AS(AS_FIRST, "isfinite", "x abs inf <"),
    {0},
};
