/* Operators that give views, and those that put tensors together. */
#include <string.h>

#include "lower/rules.h"

static bl_ref same(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  return bl_cast(b, bl_nth(b, 0), bl_held_as(bl_result_value(b, 0)->dtype));
}

static bl_ref convert(bl_builder *b, const bl_rule *rule) {
  return bl_expand(b, bl_nth_as_result(b, (size_t)rule->option), bl_result_shape(b, 0));
}

static bl_ref reshape(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  return strcmp(b->op->overload, "dtype") == 0 ? bl_fail(b)
                                               : bl_reshape(b, bl_nth(b, 0), bl_result_shape(b, 0));
}

static bl_ref expand(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  return bl_expand(b, bl_nth(b, 0), bl_result_shape(b, 0));
}

enum { LISTED, SWAPPED, REVERSED, LAST_TWO };

static bl_ref permute(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  int rank = bl_rank(b, x);
  uint8_t order[BL_MAX_RANK] = {0};
  for (int d = 0; d < rank && d < BL_MAX_RANK; d++) {
    order[d] = (uint8_t)(rule->option == LISTED ? bl_dim(b, x, bl_int_at(b, "dims", (size_t)d, 0))
                         : rule->option == REVERSED ? rank - 1 - d
                                                    : d);
  }
  if (rank > 1 && (rule->option == SWAPPED || rule->option == LAST_TWO)) {
    int first = bl_dim(b, x, bl_int(b, "dim0", bl_int(b, "axis0", -2)));
    int second = bl_dim(b, x, bl_int(b, "dim1", bl_int(b, "axis1", -1)));
    order[first] = (uint8_t)second;
    order[second] = (uint8_t)first;
  }
  return bl_permute(b, x, order);
}

static bl_ref move(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  return bl_move(b, bl_nth(b, 0), bl_int(b, "source", 0), bl_int(b, "destination", 0));
}

/* A place that counts from the end if negative. A slice's is also cut to the length. */
static const bl_size *place_named(bl_builder *b, const char *name, const bl_size *length,
                                  bool cut) {
  const bl_size *zero = bl_count(b, 0);
  const bl_size *place = bl_size_named(b, name, zero);
  if (bl_fixed(place) == 0) return place;
  const bl_size *negative = bl_calculate(b, BL_SIZE_LT, place, zero);
  if (bl_fixed(negative) != 0) {
    place = bl_calculate(b, BL_SIZE_ADD, place, bl_calculate(b, BL_SIZE_MUL, negative, length));
  }
  return cut ? bl_calculate(b, BL_SIZE_MAX, bl_calculate(b, BL_SIZE_MIN, place, length), zero)
             : place;
}

static bl_ref slice(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  bl_shape shape = bl_result_shape(b, 0);
  int dim = bl_dim(b, x, bl_int(b, "dim", 0));
  if (b->failed || shape.rank != bl_rank(b, x)) return bl_fail(b);
  return bl_slice(b, x, dim, place_named(b, "start", bl_length(b, x, dim), true), shape.dims[dim],
                  bl_int(b, "step", 1));
}

static bl_ref select_one(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  int dim = bl_dim(b, x, bl_int(b, "dim", 0));
  x = bl_slice(b, x, dim, place_named(b, "index", bl_length(b, x, dim), false), bl_count(b, 1), 1);
  return bl_squeeze(b, x, dim);
}

static bl_ref scatter_slice(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  int dim = bl_dim(b, x, bl_int(b, "dim", 0));
  bl_ref part = bl_nth_as_result(b, 1);
  const bl_size *first =
      place_named(b, rule->option ? "index" : "start", bl_length(b, x, dim), !rule->option);
  int64_t step = bl_int(b, "step", 1);
  if (rule->option) part = bl_unsqueeze(b, part, dim);
  if (step == 1 && bl_fixed(first) == 0 &&
      bl_same_size(bl_length(b, part, dim), bl_length(b, x, dim)))
    return part;
  return bl_with_slice(b, x, part, dim, first, step);
}

/* The results' shapes say where it is cut. */
static bl_ref split(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  int dim = bl_dim(b, x, bl_int(b, "dim", 0));
  const bl_size *first = bl_count(b, 0);
  for (size_t i = 0; i < b->op->n_results; i++) {
    bl_shape shape = bl_result_shape(b, i);
    if (shape.rank + rule->option != bl_rank(b, x)) return bl_fail(b);
    const bl_size *count = rule->option ? bl_count(b, 1) : shape.dims[dim];
    bl_give(b, bl_reshape(b, bl_slice(b, x, dim, first, count, 1), shape));
    first = bl_calculate(b, BL_SIZE_ADD, first, count);
  }
  return 0;
}

static bl_ref unfold(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  bl_shape shape = bl_result_shape(b, 0);
  int dim = bl_dim(b, x, bl_int(b, "dimension", 0));
  if (dim >= shape.rank) return bl_fail(b);
  return bl_windows(b, x, dim, shape.dims[dim],
                    (bl_window){bl_int(b, "size", 1), bl_int(b, "step", 1), 0, 1});
}

static bl_ref flip(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  const bl_argument *listed = bl_operation_argument(b->op, "dims");
  unsigned dims = listed && listed->n_items ? bl_dims_named(b, x, "dims") : 0;
  for (int d = 0; d < bl_rank(b, x); d++) {
    const bl_size *length = bl_length(b, x, d);
    if (dims >> d & 1)
      x = bl_slice(b, x, d, bl_calculate(b, BL_SIZE_SUB, length, bl_count(b, 1)), length, -1);
  }
  return x;
}

static bl_ref join(bl_builder *b, const bl_rule *rule) {
  size_t n = 0;
  size_t kept = 0;
  bl_ref *parts = bl_tensor_list(b, "tensors", &n);
  int rank = bl_result_shape(b, 0).rank;
  int64_t dim = bl_int(b, "dim", 0);
  if (dim < -rank || dim >= rank) return bl_fail(b);
  if (dim < 0) dim += rank;
  for (size_t i = 0; i < n; i++) {
    bl_ref part = rule->option ? bl_unsqueeze(b, parts[i], (int)dim) : parts[i];
    if (bl_rank(b, part) == rank) parts[kept++] = part; /* cat skips a tensor of shape [0] */
  }
  return bl_join(b, parts, kept, (int)dim);
}

/* Repeats whole dimensions, or with `option` each entry of one. */
static bl_ref repeat(bl_builder *b, const bl_rule *rule) {
  bl_shape result = bl_result_shape(b, 0);
  bl_ref x = bl_nth(b, 0);
  x = rule->option && !bl_operation_argument(b->op, "dim") ? bl_flatten(b, x)
                                                           : bl_with_rank(b, x, result.rank);
  for (int d = 0; !b->failed && d < result.rank; d++) {
    const bl_size *length = bl_length(b, x, d);
    if (bl_same_size(length, result.dims[d])) continue;
    bl_ref spread = bl_unsqueeze(b, x, d + rule->option);
    bl_shape shape = bl_shape_of(b, spread);
    const bl_size *divisor = bl_calculate(b, BL_SIZE_MAX, length, bl_count(b, 1));
    shape.dims[d + rule->option] =
        bl_fixed(length) == 1 ? result.dims[d]
                              : bl_calculate(b, BL_SIZE_FLOOR_DIV, result.dims[d], divisor);
    x = bl_regroup(b, bl_expand(b, spread, shape), d, 2, &result.dims[d], 1);
  }
  return x;
}

static bl_ref pad(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_ref x = bl_nth(b, 0);
  const bl_argument *amounts = bl_operation_argument(b->op, "pad");
  if (!amounts || strcmp(bl_text(b, "mode", "constant"), "constant") != 0) return bl_fail(b);
  bl_ref value = bl_named_as(b, "value", 0, bl_result_value(b, 0)->dtype);
  for (size_t i = 0; i + 1 < amounts->n_items; i += 2) {
    x = bl_pad(b, x, bl_dim(b, x, -1 - (int64_t)i / 2), bl_int_at(b, "pad", i, 0),
               bl_int_at(b, "pad", i + 1, 0), value);
  }
  return x;
}

#define VIEW (BL_MOVES_ONLY | BL_VIEWS)
#define MAYBE (BL_MOVES_ONLY | BL_MAY_VIEW)

const bl_rule bl_shape_rules[] = {
    {" alias detach lift_fresh positive dropout feature_dropout alpha_dropout "
     "feature_alpha_dropout ",
     same, VIEW, 0, NULL},
    {" clone lift_fresh_copy ", same, BL_MOVES_ONLY, 0, NULL},
    {" contiguous to type_as ", convert, MAYBE, 0, NULL},
    {" _to_copy ", convert, BL_MOVES_ONLY, 0, NULL},
    {" copy ", convert, BL_MOVES_ONLY, 1, NULL},
    {" view _unsafe_view view_as squeeze unsqueeze unflatten ", reshape, VIEW, 0, NULL},
    {" reshape reshape_as flatten ravel ", reshape, MAYBE, 0, NULL},
    {" expand expand_as broadcast_to ", expand, VIEW, 0, NULL},
    {" permute ", permute, VIEW, LISTED, NULL},
    {" transpose swapaxes swapdims ", permute, VIEW, SWAPPED, NULL},
    {" t numpy_T ", permute, VIEW, REVERSED, NULL},
    {" mT ", permute, VIEW, LAST_TWO, NULL},
    {" movedim.int moveaxis.int ", move, VIEW, 0, NULL},
    {" slice narrow.default ", slice, VIEW, 0, NULL},
    {" select ", select_one, VIEW, 0, NULL},
    {" split split_with_sizes chunk tensor_split.sections ", split, VIEW, 0, NULL},
    {" unbind ", split, VIEW, 1, NULL},
    {" unfold ", unfold, VIEW, 0, NULL},
    {" slice_scatter ", scatter_slice, BL_MOVES_ONLY, 0, NULL},
    {" select_scatter ", scatter_slice, BL_MOVES_ONLY, 1, NULL},
    {" flip ", flip, BL_MOVES_ONLY, 0, NULL},
    {" cat concat concatenate ", join, BL_MOVES_ONLY, 0, NULL},
    {" stack ", join, BL_MOVES_ONLY, 1, NULL},
    {" repeat tile ", repeat, BL_MOVES_ONLY, 0, NULL},
    {" repeat_interleave.self_int ", repeat, BL_MOVES_ONLY, 1, NULL},
    {" pad constant_pad_nd ", pad, 0, 0, NULL},
    {0},
};
