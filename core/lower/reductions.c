/* Operators that work along dimensions. */
#include <math.h>
#include <string.h>

#include "lower/rules.h"

static bl_ref over(bl_builder *b, bl_op op, bl_ref x, unsigned dims) {
  for (int d = 0; d < bl_rank(b, x); d++) {
    if (dims >> d & 1) x = bl_reduce(b, op, x, d);
  }
  return x;
}

static bl_ref count_over(bl_builder *b, bl_ref x, unsigned dims) {
  const bl_size *count = bl_count(b, 1);
  for (int d = 0; d < bl_rank(b, x); d++) {
    if (dims >> d & 1) count = bl_calculate(b, BL_SIZE_MUL, count, bl_length(b, x, d));
  }
  return bl_cast(b, bl_size_value(b, count), BL_F32);
}

static bl_ref mean_over(bl_builder *b, bl_ref x, unsigned dims) {
  return bl_map2(b, BL_DIV, over(b, BL_ADD, x, dims), count_over(b, x, dims));
}

/* Drops the dimensions that the result does not keep. */
static bl_ref as_result(bl_builder *b, bl_ref x) {
  return bl_reshape(b, x, bl_result_shape(b, 0));
}

static bl_ref first_as_result(bl_builder *b) {
  return bl_cast(b, bl_nth(b, 0), bl_held_as(bl_result_value(b, 0)->dtype));
}

static bl_ref reduce(bl_builder *b, const bl_rule *rule) {
  bl_ref x = first_as_result(b);
  return as_result(b, over(b, (bl_op)rule->option, x, bl_dims_named(b, x, "dim")));
}

static bl_ref mean(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = first_as_result(b);
  return as_result(b, mean_over(b, x, bl_dims_named(b, x, "dim")));
}

/* Counts the values that are not zero, or with `option` whether none is. */
static bl_ref count_true(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_cast(b, bl_nth(b, 0), BL_BOOL);
  const bl_argument *listed = bl_operation_argument(b->op, "dim");
  /* Unlike other reductions, any and all take an empty list for no dimension. */
  bool none = listed && listed->n_items == 0 && strcmp(b->op->overload, "dims") == 0;
  unsigned dims = none ? 0 : bl_dims_named(b, x, "dim");
  if (rule->option) x = bl_map2(b, BL_EQ, x, bl_real(b, 0));
  bl_ref count = over(b, BL_ADD, bl_cast(b, x, bl_held_as(bl_result_value(b, 0)->dtype)), dims);
  b->failed |= bl_result_value(b, 0)->dtype == BL_U8;
  return as_result(b, rule->option ? bl_map2(b, BL_EQ, count, bl_real(b, 0)) : count);
}

enum { ROOT = 1, WITH_MEAN = 2 };

static bl_ref variance(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  unsigned dims = bl_dims_named(b, x, "dim");
  double correction = bl_double(b, "correction", (double)bl_int(b, "unbiased", 1));
  bl_ref average = mean_over(b, x, dims);
  bl_ref offset = bl_map2(b, BL_SUB, x, average);
  bl_ref freedom =
      bl_map2(b, BL_RELU, bl_map2(b, BL_SUB, count_over(b, x, dims), bl_real(b, correction)), 0);
  bl_ref result =
      bl_map2(b, BL_DIV, over(b, BL_ADD, bl_map2(b, BL_MUL, offset, offset), dims), freedom);
  bl_give(b, as_result(b, rule->option & ROOT ? bl_map2(b, BL_SQRT, result, 0) : result));
  return rule->option & WITH_MEAN ? bl_give(b, as_result(b, average)) : 0;
}

static bl_ref log_sum_exp(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = first_as_result(b);
  unsigned dims = bl_dims_named(b, x, "dim");
  bl_ref most = x;
  for (int d = 0; d < bl_rank(b, x); d++) { /* padded, since no values are allowed here */
    if (!(dims >> d & 1)) continue;
    bool may_be_empty = bl_fixed(bl_length(b, x, d)) <= 0;
    most = bl_reduce(b, BL_MAX, bl_pad(b, most, d, 0, may_be_empty, bl_real(b, -INFINITY)), d);
  }
  bl_ref finite = bl_map2(b, BL_LT, bl_map2(b, BL_ABS, most, 0), bl_real(b, INFINITY));
  most = bl_map(b, BL_WHERE, finite, most, bl_real(b, 0));
  bl_ref sum = over(b, BL_ADD, bl_map2(b, BL_EXP, bl_map2(b, BL_SUB, x, most), 0), dims);
  return as_result(b, bl_map2(b, BL_ADD, bl_map2(b, BL_LOG, sum, 0), most));
}

static bl_ref vector_norm(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  unsigned dims = bl_dims_named(b, x, "dim");
  double order = bl_double(b, rule->formula, 2);
  /* With an order and two dimensions, linalg_norm is a matrix norm. */
  b->failed |=
      order == 0 || (rule->option && bl_operation_argument(b->op, "ord") && (dims & (dims - 1)));
  if (order != 2) x = bl_map2(b, BL_ABS, x, 0);
  if (isinf(order)) return as_result(b, over(b, order > 0 ? BL_MAX : BL_MIN, x, dims));
  bl_ref sum = over(b, BL_ADD, bl_map2(b, BL_POW, x, bl_real(b, order)), dims);
  return as_result(b, bl_map2(b, BL_POW, sum, bl_real(b, 1 / order)));
}

static bl_ref softmax(bl_builder *b, const bl_rule *rule) {
  bl_primitive primitive = {.kernel = BL_SOFTMAX, .op = rule->option, .number = 1};
  return as_result(b, bl_along(b, primitive, first_as_result(b), bl_int(b, "dim", -1), NULL));
}

static bl_ref scan(bl_builder *b, const bl_rule *rule) {
  bl_primitive primitive = {.kernel = BL_SCAN, .op = rule->option};
  return as_result(b, bl_along(b, primitive, first_as_result(b), bl_int(b, "dim", -1), NULL));
}

static bl_ref places_of(bl_builder *b, bl_op op, bl_ref x, int64_t dim, const bl_size *count) {
  return bl_along(b, (bl_primitive){.kernel = BL_SORT, .op = (int)op}, x, dim, count);
}

/* Gives the values and their places, or only the places if there is one result. */
static bl_ref give_places(bl_builder *b, bl_ref x, int64_t dim, bl_ref places) {
  if (b->op->n_results == 2) bl_give(b, as_result(b, bl_gather(b, x, dim, places, false)));
  return bl_give(b, as_result(b, places));
}

/* Sorting takes NaN as the greatest value, but min takes it as the least. */
static bl_ref extreme(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  if (!bl_operation_argument(b->op, "dim") || bl_rank(b, x) == 0) x = bl_flatten(b, x);
  int64_t dim = bl_int(b, "dim", 0);
  bool negated = rule->option == BL_MIN && bl_term_of(b, x)->dtype == BL_F32;
  bl_ref key = negated ? bl_map2(b, BL_NEG, x, 0) : x;
  bl_ref places = places_of(b, negated ? BL_MAX : (bl_op)rule->option, key, dim, bl_count(b, 1));
  if (b->op->n_results == 2) bl_give(b, as_result(b, bl_reduce(b, (bl_op)rule->option, x, dim)));
  return bl_give(b, as_result(b, places));
}

static bl_ref sort(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  int64_t dim = bl_int(b, "dim", -1);
  bool down = bl_int(b, rule->formula, rule->option);
  return give_places(b, x, dim,
                     places_of(b, down ? BL_MAX : BL_MIN, x, dim, bl_size_named(b, "k", NULL)));
}

const bl_rule bl_reduction_rules[] = {
    {" max.dim argmax ", extreme, 0, BL_MAX, NULL},
    {" min.dim argmin ", extreme, 0, BL_MIN, NULL},
    {" sum ", reduce, 0, BL_ADD, NULL},
    {" prod ", reduce, 0, BL_MUL, NULL},
    {" amax max.default ", reduce, 0, BL_MAX, NULL},
    {" amin min.default ", reduce, 0, BL_MIN, NULL},
    {" mean ", mean, 0, 0, NULL},
    {" any count_nonzero ", count_true, 0, false, NULL},
    {" all ", count_true, 0, true, NULL},
    {" var ", variance, 0, 0, NULL},
    {" std ", variance, 0, ROOT, NULL},
    {" var_mean ", variance, 0, WITH_MEAN, NULL},
    {" std_mean ", variance, 0, ROOT | WITH_MEAN, NULL},
    {" logsumexp ", log_sum_exp, 0, 0, NULL},
    {" linalg_vector_norm ", vector_norm, 0, false, "ord"},
    {" linalg_norm.default ", vector_norm, 0, true, "ord"},
    {" norm ", vector_norm, 0, false, "p"},
    {" softmax _softmax ", softmax, 0, BL_PLAIN_SOFTMAX, NULL},
    {" _safe_softmax ", softmax, 0, BL_SAFE_SOFTMAX, NULL},
    {" log_softmax _log_softmax ", softmax, 0, BL_LOG_SOFTMAX, NULL},
    {" cumsum ", scan, 0, BL_ADD, NULL},
    {" cumprod ", scan, 0, BL_MUL, NULL},
    {" sort argsort ", sort, 0, false, "descending"},
    {" topk ", sort, 0, true, "largest"},
    {0},
};
