/* Views that no strides of a program's own can express, as gathers. A write to one is a scatter. */
#include "lower/rules.h"

/* In the graphs of beamlet.export, a write through such a view is an operator of its own. */
static bl_ref viewed_or_written(bl_builder *b, const bl_rule *rule, bl_ref owner, bl_ref view) {
  if (rule->flags & BL_VIEWS) return view;
  return bl_written(b, owner, view, bl_expand(b, bl_nth_as_result(b, 1), bl_shape_of(b, view)));
}

static bl_ref scaled_iota(bl_builder *b, const bl_size *count, const bl_size *step) {
  return bl_map2(b, BL_MUL, bl_iota(b, count), bl_size_value(b, step));
}

static bl_ref diagonal(bl_builder *b, const bl_rule *rule) {
  bl_ref owner = bl_nth(b, 0);
  int rank = bl_rank(b, owner);
  int rows = bl_dim(b, owner, bl_int(b, "dim1", rule->option));
  int columns = bl_dim(b, owner, bl_int(b, "dim2", rule->option + 1));
  int64_t offset = bl_int(b, "offset", 0);
  bl_ref x = bl_move(b, bl_move(b, owner, rows, -1), columns - (columns > rows), -1);
  if (b->failed || rank < 2) return bl_fail(b);
  const bl_size *height = bl_length(b, x, -2);
  const bl_size *width = bl_length(b, x, -1);
  const bl_size *down = bl_count(b, offset < 0 ? -offset : 0);
  const bl_size *right = bl_count(b, offset > 0 ? offset : 0);
  bl_shape shape = rule->flags & BL_VIEWS ? bl_result_shape(b, 0) : bl_shape_of(b, bl_nth(b, 1));
  if (shape.rank != rank - 1) return bl_fail(b);
  const bl_size *first =
      bl_calculate(b, BL_SIZE_ADD, bl_calculate(b, BL_SIZE_MUL, down, width), right);
  bl_ref index =
      scaled_iota(b, shape.dims[rank - 2], bl_calculate(b, BL_SIZE_ADD, width, bl_count(b, 1)));
  index = bl_with_rank(b, bl_map2(b, BL_ADD, index, bl_size_value(b, first)), rank - 1);
  const bl_size *area = bl_calculate(b, BL_SIZE_MUL, height, width);
  x = bl_gather(b, bl_regroup(b, x, rank - 2, 2, &area, 1), -1, index, false);
  return viewed_or_written(b, rule, owner, x);
}

/* The order of a tensor's dimensions in PyTorch's memory, where it must have no gaps. */
static void find_order(bl_builder *b, const bl_value *value, uint8_t *order) {
  const bl_tensor *traced = &value->traced;
  for (int d = 0; d < value->rank; d++) {
    int place = d;
    for (; place > 0 && traced->strides[order[place - 1]] < traced->strides[d]; place--)
      order[place] = order[place - 1];
    order[place] = (uint8_t)d;
  }
  double stride = 1;
  for (int d = value->rank; d-- > 0; stride *= (double)traced->shape[order[d]]) {
    b->failed |= traced->shape[order[d]] != 1 && (double)traced->strides[order[d]] != stride;
  }
}

/* Strides count in the memory of the tensor's owner. */
static bl_ref as_strided(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  const bl_argument *sizes = bl_operation_argument(b->op, "size");
  const bl_argument *strides = bl_operation_argument(b->op, "stride");
  if (b->failed || b->op->arguments[0].items->kind != BL_ITEM_VALUE || !sizes || !strides ||
      sizes->n_items != strides->n_items) {
    return bl_fail(b);
  }
  int base = b->base[b->op->arguments[0].items->integer];
  bl_ref owner = b->refs[base];
  uint8_t order[BL_MAX_RANK] = {0};
  find_order(b, &b->graph->values[base], order);
  b->failed |= b->entangled[base];
  bl_ref ordered = bl_permute(b, owner, order);
  bl_ref memory = bl_flatten(b, ordered);
  bl_ref index = bl_named(b, "storage_offset");
  if (!index && x == owner) index = bl_whole(b, 0);
  if (!index) { /* that of x's first element */
    bl_ref places = bl_reshape(b, bl_iota(b, bl_length(b, memory, 0)), bl_shape_of(b, ordered));
    places = bl_viewed_again(b, x, owner, bl_unpermute(b, places, order));
    index = bl_reshape(b, bl_part(b, bl_flatten(b, places), 0, 0, 1), (bl_shape){0});
  }
  for (size_t d = 0; d < sizes->n_items; d++) {
    bl_ref steps =
        scaled_iota(b, bl_item_size(b, &sizes->items[d]), bl_item_size(b, &strides->items[d]));
    index = bl_map2(b, BL_ADD, bl_unsqueeze(b, index, -1), steps);
  }
  bl_ref view =
      bl_reshape(b, bl_gather(b, memory, 0, bl_flatten(b, index), false), bl_shape_of(b, index));
  bl_ref result = viewed_or_written(b, rule, owner, view);
  return rule->flags & BL_VIEWS ? result : bl_viewed_again(b, x, owner, result);
}

const bl_rule bl_strided_rules[] = {
    {" diagonal.default ", diagonal, BL_MOVES_ONLY | BL_VIEWS, 0, NULL},
    {" linalg_diagonal ", diagonal, BL_MOVES_ONLY | BL_VIEWS, -2, NULL},
    {" diagonal_scatter ", diagonal, BL_MOVES_ONLY, 0, NULL},
    {" as_strided ", as_strided, BL_MOVES_ONLY | BL_VIEWS, 0, NULL},
    {" as_strided_scatter ", as_strided, BL_MOVES_ONLY, 0, NULL},
    {0},
};
