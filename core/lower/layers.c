/* Normalisation, convolution and pooling. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "lower/rules.h"

enum { MOST_GROUPS = 64 };

static bl_ref affine(bl_builder *b, bl_ref x, bl_ref scale, bl_ref shift) {
  if (scale) x = bl_map2(b, BL_MUL, x, scale);
  return shift ? bl_map2(b, BL_ADD, x, shift) : x;
}

/* A norm is quickest where these have no stride of 0. */
static bl_ref as_line(bl_builder *b, bl_ref values, double otherwise, const bl_size *length) {
  bl_ref line =
      bl_expand(b, values ? bl_flatten(b, values) : bl_real(b, otherwise), (bl_shape){1, {length}});
  return values || bl_fixed(length) < 0 ? line : bl_copy(b, line, BL_F32);
}

/* Over the dimensions from `first` on. */
static bl_ref normalised(bl_builder *b, bl_norm kind, bl_ref x, int first, double epsilon,
                         bl_ref scale, bl_ref shift) {
  bl_shape shape = bl_shape_of(b, x);
  if (first < 0 || first >= shape.rank || bl_term_of(b, x)->dtype != BL_F32) return bl_fail(b);
  bl_ref centred = kind == BL_LAYER_NORM && first == shape.rank - 1 ? bl_centred(b, x) : 0;
  if (centred) {
    x = centred;
    kind = BL_RMS_NORM;
  }
  const bl_size *length = bl_product(b, &shape, first, shape.rank);
  bool inside = !bl_term_of(b, scale)->varies && !bl_term_of(b, shift)->varies;
  bl_ref operands[] = {bl_regroup(b, x, first, shape.rank - first, &length, 1),
                       as_line(b, inside ? scale : 0, 1, length),
                       as_line(b, inside ? shift : 0, 0, length)};
  b->failed |=
      bl_term_of(b, operands[1])->dtype != BL_F32 || bl_term_of(b, operands[2])->dtype != BL_F32;
  bl_primitive primitive = {.kernel = BL_NORM, .op = (int)kind, .number = (float)epsilon};
  bl_instruction in = bl_kernel_on(b, primitive, 3, operands, (int[]){1, 1, 1, 1});
  bl_ref result = bl_reshape(b, bl_emit(b, in, BL_F32, bl_shape_of(b, operands[0])), shape);
  return inside ? result : affine(b, result, scale, shift);
}

static bl_ref layer_norm(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  const bl_argument *shape = bl_operation_argument(b->op, "normalized_shape");
  double epsilon = bl_double(b, "eps", rule->option == BL_RMS_NORM ? FLT_EPSILON : 1e-5);
  int first = bl_rank(b, x) - (shape && shape->n_items <= BL_MAX_RANK ? (int)shape->n_items : 0);
  return normalised(b, (bl_norm)rule->option, x, first, epsilon, bl_named(b, "weight"),
                    bl_named(b, "bias"));
}

/* A vector with one value for each entry of x's dimension 1, to broadcast with x. */
static bl_ref by_channel(bl_builder *b, bl_ref x, bl_ref vector) {
  while (vector && !b->failed && bl_rank(b, vector) < bl_rank(b, x) - 1)
    vector = bl_unsqueeze(b, vector, -1);
  return vector;
}

static bl_ref group_norm(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  int64_t channels = bl_fixed(bl_length(b, x, 1));
  int64_t groups = rule->option ? channels : bl_int(b, "num_groups", 1);
  if (channels < 1 || groups < 1 || !bl_int(b, "use_input_stats", 1) || bl_named(b, "running_mean"))
    return bl_fail(b);
  const bl_size *sizes[] = {bl_count(b, groups), bl_count(b, channels / groups)};
  bl_ref result = normalised(b, BL_LAYER_NORM, bl_regroup(b, x, 1, 1, sizes, 2), 2,
                             bl_double(b, "eps", 1e-5), 0, 0);
  return affine(b, bl_reshape(b, result, bl_shape_of(b, x)),
                by_channel(b, x, bl_named(b, "weight")), by_channel(b, x, bl_named(b, "bias")));
}

/* As PyTorch has it, one factor and one term, both of which fuse into a product before it. */
static bl_ref batch_norm(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  bl_ref mean = bl_named(b, "running_mean");
  if (!mean || bl_int(b, "training", 0)) return bl_fail(b);
  bl_ref spread =
      bl_map2(b, BL_ADD, bl_named(b, "running_var"), bl_real(b, bl_double(b, "eps", 1e-5)));
  bl_ref scale =
      bl_map2(b, BL_DIV, bl_named_as(b, "weight", 1, BL_F32), bl_map2(b, BL_SQRT, spread, 0));
  bl_ref shift =
      bl_map2(b, BL_SUB, bl_named_as(b, "bias", 0, BL_F32), bl_map2(b, BL_MUL, mean, scale));
  return affine(b, x, by_channel(b, x, scale), by_channel(b, x, shift));
}

/* x and the weights have their channels last. */
static bl_ref grouped(bl_builder *b, bl_ref x, bl_ref weights, bl_ref bias,
                      const bl_window *windows, int n) {
  int64_t groups = bl_int(b, "groups", 1);
  int64_t k = bl_fixed(bl_length(b, weights, -1));
  int64_t m = bl_fixed(bl_length(b, weights, 0));
  if (k == 1 && m == groups && groups > 1) return bl_depthwise(b, x, weights, bias, windows, n);
  if (groups < 1 || groups > MOST_GROUPS) return bl_fail(b);
  bl_ref parts[MOST_GROUPS];
  m /= groups;
  for (int64_t g = 0; g < groups; g++) {
    parts[g] = bl_dense(b, bl_part(b, x, -1, g * k, k), bl_part(b, weights, 0, g * m, m),
                        bias ? bl_part(b, bias, 0, g * m, m) : 0, windows, n);
  }
  return bl_join(b, parts, (size_t)groups, bl_rank(b, x) - 1);
}

static bl_ref convolution(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref weights = bl_move(b, bl_nth(b, 1), 1, -1);
  int n = bl_rank(b, weights) - 2;
  if (n < 1 || n > 2 || bl_int(b, "transposed", 0) || bl_result_shape(b, 0).rank <= n)
    return bl_fail(b);
  bl_ref x = bl_move(b, bl_nth(b, 0), -1 - n, -1);
  const char *mode = bl_text(b, "padding", NULL);
  bl_window windows[2];
  bool pointwise = bl_int(b, "groups", 1) == 1;
  for (int i = 0; i < n; i++) {
    bl_window *w = &windows[i];
    *w = (bl_window){bl_fixed(bl_length(b, weights, 1 + i)), bl_int_at(b, "stride", (size_t)i, 1),
                     mode ? 0 : bl_int_at(b, "padding", (size_t)i, 0),
                     bl_int_at(b, "dilation", (size_t)i, 1)};
    if (w->size < 1 || w->size > BL_MAX_TAPS) return bl_fail(b);
    if (mode && strcmp(mode, "same") == 0) { /* an odd total has its extra at the end */
      int64_t total = w->dilation * (w->size - 1);
      w->padding = total / 2;
      x = bl_pad(b, x, bl_rank(b, x) - 1 - n + i, 0, total % 2, bl_real(b, 0));
    }
    pointwise &= w->size == 1 && w->stride == 1 && w->padding == 0;
  }
  bl_ref bias = bl_named(b, "bias");
  bl_ref result = pointwise ? bl_linear(b, x, bl_regroup(b, weights, 1, n, NULL, 0), bias)
                            : grouped(b, x, weights, bias, windows, n);
  return bl_move(b, result, -1, -1 - n);
}

/* Pools along the `i`th of the last `n` dimensions of the result, which is `dim` of x. `padding`
 * stands in the padding, and `outside` beyond that. */
static bl_ref pooled(bl_builder *b, bl_op op, bl_ref x, int dim, int i, int n, double padding,
                     double outside) {
  bl_shape result = bl_result_shape(b, 0);
  int64_t size = bl_int_at(b, "kernel_size", (size_t)i, 1);
  bl_window w = {size, bl_int_at(b, "stride", (size_t)i, size),
                 bl_int_at(b, "padding", (size_t)i, 0), bl_int_at(b, "dilation", (size_t)i, 1)};
  if (result.rank < n) return bl_fail(b);
  x = bl_pad(b, x, dim, w.padding, w.padding, bl_real(b, padding));
  if (bl_int(b, "ceil_mode", 0)) x = bl_pad(b, x, dim, 0, w.stride - 1, bl_real(b, outside));
  bl_ref windows = bl_windows(b, x, dim, result.dims[result.rank - n + i], w);
  /* A short window is quicker term by term, as vectors then follow the layout. */
  x = size > 4 ? bl_reduce(b, op, windows, -1) : bl_part(b, windows, -1, 0, 1);
  for (int64_t t = 1; size <= 4 && t < size; t++)
    x = bl_map2(b, op, x, bl_part(b, windows, -1, t, 1));
  return bl_squeeze(b, x, -1);
}

static bl_ref max_pool(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  for (int i = 0, n = rule->option; i < n; i++)
    x = pooled(b, BL_MAX, x, bl_dim(b, x, i - n), i, n, -INFINITY, -INFINITY);
  return x;
}

static bl_ref average_pool(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  bl_ref counts = bl_real(b, 1);
  for (int i = 0, n = rule->option; i < n; i++) {
    bl_ref ones = bl_expand(b, bl_real(b, 1), (bl_shape){1, {bl_length(b, x, i - n)}});
    bl_ref own = pooled(b, BL_ADD, ones, 0, i, n, (double)bl_int(b, "count_include_pad", 1), 0);
    counts = bl_map2(b, BL_MUL, bl_unsqueeze(b, counts, -1), own);
    x = pooled(b, BL_ADD, x, bl_dim(b, x, i - n), i, n, 0, 0);
  }
  bl_ref divisor = bl_named(b, "divisor_override");
  return bl_map2(b, BL_DIV, x, divisor ? bl_cast(b, divisor, BL_F32) : counts);
}

static bl_ref adaptive_pool(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  bl_shape result = bl_result_shape(b, 0);
  bool average = strstr(b->op->op, "avg");
  for (int dim = result.rank - rule->option; dim < result.rank && !(b->failed |= dim < 0); dim++) {
    int64_t from = bl_fixed(bl_length(b, x, dim));
    int64_t to = bl_fixed(result.dims[dim]);
    if (to < 1 || to > 1024 || from > INT32_MAX || (from < 0 && to > 1)) return bl_fail(b);
    bl_ref *parts = BL_NEW(b->program->arena, bl_ref, (size_t)to);
    for (int64_t i = 0; i < to; i++) {
      int64_t first = i * from / to;
      bl_ref part = to == 1 ? x : bl_part(b, x, dim, first, ((i + 1) * from + to - 1) / to - first);
      parts[i] = average ? bl_mean(b, part, dim) : bl_reduce(b, BL_MAX, part, dim);
    }
    x = bl_join(b, parts, (size_t)to, dim);
  }
  return x;
}

const bl_rule bl_layer_rules[] = {
    {" layer_norm native_layer_norm ", layer_norm, 0, BL_LAYER_NORM, NULL},
    {" rms_norm ", layer_norm, 0, BL_RMS_NORM, NULL},
    {" group_norm ", group_norm, 0, false, NULL},
    {" instance_norm ", group_norm, 0, true, NULL},
    {" batch_norm _native_batch_norm_legit_no_training ", batch_norm, 0, 0, NULL},
    {" conv1d conv2d convolution ", convolution, 0, 0, NULL},
    {" max_pool1d ", max_pool, 0, 1, NULL},
    {" max_pool2d max_pool2d_with_indices ", max_pool, 0, 2, NULL},
    {" avg_pool1d ", average_pool, 0, 1, NULL},
    {" avg_pool2d ", average_pool, 0, 2, NULL},
    {" adaptive_avg_pool1d adaptive_max_pool1d ", adaptive_pool, 0, 1, NULL},
    {" adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_max_pool2d ", adaptive_pool, 0, 2, NULL},
    {0},
};
