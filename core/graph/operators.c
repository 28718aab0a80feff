#include "graph/operators.h"

#include <stdio.h>
#include <string.h>

static const bl_operator OPERATORS[] = {
    {" abs absolute acos acosh add addcdiv addcmul arccos arccosh arcsin arcsinh arctan arctan2 "
     "arctanh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not bitwise_or "
     "bitwise_right_shift bitwise_xor __and__ __or__ __xor__ __lshift__ __rshift__ ceil celu clamp "
     "clamp_max clamp_min clip clone copy copysign cos cosh deg2rad digamma div divide elu eq erf "
     "erfc erfinv exp exp2 expm1 fill floor floor_divide fmax fmin fmod frac ge gelu greater "
     "greater_equal gt hardshrink hardsigmoid hardswish hardtanh heaviside hypot isfinite isinf "
     "isnan isneginf isposinf le leaky_relu lerp less less_equal lgamma log log10 log1p log2 "
     "log_sigmoid logaddexp logical_and logical_not logical_or logical_xor logit lt masked_fill "
     "maximum minimum mish mul multiply nan_to_num ne neg negative not_equal pow rad2deg "
     "reciprocal relu relu6 remainder round rsqrt rsub selu sgn sigmoid sign signbit silu sin sinc "
     "sinh softplus softshrink special_erf special_expit special_logit sqrt square sub subtract "
     "tan tanh threshold true_divide trunc where xlogy zero _to_copy lift_fresh_copy one_hot "
     "max.other min.other ",
     BL_POINTWISE, 0, BL_FRESH},
    {" alias contiguous detach lift_fresh positive to type_as ", BL_POINTWISE, 0, 0},
    {" dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout rrelu ",
     BL_POINTWISE, 0, BL_TRAINABLE},
    {" permute t transpose swapaxes swapdims movedim moveaxis mT numpy_T squeeze unsqueeze ",
     BL_REORDER, 0, 0},
    {" view reshape _unsafe_view flatten unflatten view_as reshape_as ", BL_RESHAPE, 0, 0},
    {" expand expand_as broadcast_to ", BL_FILL, 0, 0},
    {" zeros ones full empty new_zeros new_ones new_full new_empty zeros_like ones_like full_like "
     "empty_like scalar_tensor ",
     BL_FILL, 0, BL_FRESH},
    {" repeat tile ", BL_REPEAT, 0, BL_FRESH},
    {" sum nansum mean nanmean prod amax amin max min argmax argmin all any var std var_mean "
     "std_mean logsumexp norm linalg_vector_norm linalg_norm median count_nonzero aminmax softmax "
     "_softmax _safe_softmax log_softmax _log_softmax cumsum cumprod cummax cummin logcumsumexp "
     "flip roll ",
     BL_ALONG, BL_ALL_DIMS, BL_FRESH},
    {" sort argsort topk kthvalue glu diff linalg_cross ", BL_ALONG, -1, BL_FRESH},
    {" cosine_similarity ", BL_ALONG, 1, BL_FRESH},
    {" cat concat concatenate ", BL_ALONG, 0, BL_FRESH},
    {" select narrow split split_with_sizes chunk unbind tensor_split ", BL_ALONG, 0, 0},
    {" stack ", BL_POINTWISE, 0, BL_FRESH},
    {" slice ", BL_SLICE, 0, 0},
    {" slice_scatter ", BL_SLICE, 0, BL_FRESH},
    {" select_scatter ", BL_ALONG, 0, BL_FRESH},
    {" gather take_along_dim scatter scatter_add scatter_reduce ", BL_SAME_ROWS, BL_ALL_DIMS,
     BL_FRESH},
    {" linear bucketize ", BL_TRAILING, 1, BL_FRESH},
    {" max_pool1d avg_pool1d adaptive_avg_pool1d adaptive_max_pool1d ", BL_TRAILING, 1, BL_FRESH},
    {" max_pool2d max_pool2d_with_indices avg_pool2d adaptive_avg_pool2d _adaptive_avg_pool2d "
     "adaptive_max_pool2d conv1d conv_transpose1d triu tril ",
     BL_TRAILING, 2, BL_FRESH},
    {" max_pool3d avg_pool3d adaptive_avg_pool3d conv2d conv_transpose2d ", BL_TRAILING, 3,
     BL_FRESH},
    {" conv3d ", BL_TRAILING, 4, BL_FRESH},
    {" layer_norm native_layer_norm rms_norm ", BL_TRAILING, BL_BY_SHAPE, BL_FRESH},
    {" pad constant_pad_nd ", BL_TRAILING, BL_BY_PAD, BL_FRESH},
    {" convolution group_norm prelu _native_batch_norm_legit_no_training upsample_nearest1d "
     "upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d "
     "upsample_bicubic2d upsample_trilinear3d ",
     BL_SAMPLES, 0, BL_FRESH},
    {" batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional ",
     BL_SAMPLES, 0, BL_FRESH | BL_TRAINABLE},
    {" matmul mm bmm mv addmm baddbmm ", BL_PRODUCT, 0, BL_FRESH},
    {" scaled_dot_product_attention ", BL_ATTENTION, 0, BL_FRESH | BL_TRAINABLE},
    {" einsum ", BL_EINSUM, 0, 0},
    {" embedding index_select ", BL_LOOKUP, 0, BL_FRESH},
    {" index ", BL_INDEX, 0, BL_FRESH},
    {" sym_size sym_numel _assert_tensor_metadata _operator.add _operator.sub _operator.mul "
     "_operator.floordiv _operator.mod _operator.eq _operator.ne _operator.le _operator.lt "
     "_operator.ge _operator.gt ",
     BL_SIZES, 0, BL_FRESH},
    {" _assert_scalar ", BL_ASSERT, 0, BL_FRESH},
    {" lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell ", BL_RECURRENT, 0,
     BL_FRESH | BL_TRAINABLE},
    {" rand rand_like randn randn_like randint randint_like randperm bernoulli normal "
     "normal_functional uniform exponential multinomial poisson cauchy geometric log_normal "
     "random ",
     BL_MIXES, 0, BL_RANDOM},
};

static const bl_operator UNKNOWN = {"", BL_MIXES, 0, 0};

bool bl_works_in_place(const bl_operation *operation) {
  size_t length = strlen(operation->op);
  if (length > 3 && strncmp(operation->op, "__i", 3) == 0) return true; /* __iand__ */
  return length > 1 && operation->op[length - 1] == '_' && operation->op[length - 2] != '_';
}

static const bl_operator *find(const char *word) {
  for (size_t i = 0; i < BL_COUNT(OPERATORS); i++) {
    if (strstr(OPERATORS[i].names, word)) return &OPERATORS[i];
  }
  return NULL;
}

const bl_operator *bl_operator_of(const bl_operation *operation) {
  char word[128];
  int length = (int)strnlen(operation->op, 64) - bl_works_in_place(operation);
  if (operation->opaque || strchr(operation->op, ' ')) return &UNKNOWN;
  snprintf(word, sizeof word, " %.*s.%.32s ", length, operation->op, operation->overload);
  const bl_operator *found = find(word);
  snprintf(word, sizeof word, " %.*s ", length, operation->op);
  if (!found) found = find(word);
  return found ? found : &UNKNOWN;
}

const bl_argument *bl_operation_argument(const bl_operation *operation, const char *name) {
  for (size_t i = 0; i < operation->n_arguments; i++) {
    const bl_argument *argument = &operation->arguments[i];
    if (strcmp(argument->name, name) != 0) continue;
    return argument->n_items == 1 && argument->items[0].kind == BL_ITEM_NONE ? NULL : argument;
  }
  return NULL;
}

int64_t bl_operation_int(const bl_operation *operation, const char *name, int64_t fallback) {
  const bl_argument *argument = bl_operation_argument(operation, name);
  bool plain = argument && argument->n_items == 1 && argument->items[0].kind == BL_ITEM_INT;
  return plain ? argument->items[0].integer : fallback;
}

const bl_value *bl_item_value(const bl_graph *graph, const bl_item *item) {
  return item->kind == BL_ITEM_VALUE ? &graph->values[item->integer] : NULL;
}

static bool is_zero(const bl_operation *operation, const char *name, bool if_absent) {
  const bl_argument *argument = bl_operation_argument(operation, name);
  if (!argument || argument->n_items != 1) return if_absent;
  const bl_item *item = &argument->items[0];
  return item->kind == BL_ITEM_FLOAT ? item->real == 0
                                     : item->kind == BL_ITEM_INT && !item->integer;
}

bool bl_is_random(const bl_operation *operation) {
  unsigned flags = bl_operator_of(operation)->flags;
  if (!(flags & BL_TRAINABLE)) return flags & BL_RANDOM;
  if (is_zero(operation, "p", false) || is_zero(operation, "dropout", false)) return false;
  /* A batch norm without running statistics is "training" in evaluation mode too. It mixes rows,
   * but depends on nothing else. */
  if (bl_operation_argument(operation, "momentum") &&
      !bl_operation_argument(operation, "running_mean")) {
    return false;
  }
  return !is_zero(operation, "train", true) || !is_zero(operation, "training", true) ||
         !is_zero(operation, "dropout_p", true);
}
