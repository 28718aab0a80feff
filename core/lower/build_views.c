#include "lower/build.h"

static bl_ref emit_view(bl_builder *b, bl_instruction view, bl_ref x, bl_shape shape) {
  bl_instruction fresh = bl_instruction_new(b->program, view.action, 1, 1);
  view.operands = fresh.operands;
  view.results = fresh.results;
  view.n_operands = view.n_results = 1;
  view.operands[0] = x;
  bl_ref result = bl_emit(b, view, bl_term_of(b, x)->dtype, shape);
  if (result) bl_term_of(b, result)->truth = bl_term_of(b, x)->truth;
  return result;
}

bl_ref bl_view_again(bl_builder *b, const bl_instruction *view, bl_ref x) {
  return emit_view(b, *view, x, bl_shape_of(b, view->results[0]));
}

bl_ref bl_permute(bl_builder *b, bl_ref x, const uint8_t *order) {
  bl_instruction view = {.action = BL_DO_PERMUTE};
  bl_shape from = bl_shape_of(b, x);
  bl_shape shape = from;
  bool seen[BL_MAX_RANK] = {false};
  bool moves = false;
  for (int d = 0; d < from.rank; d++) {
    if (order[d] >= from.rank || seen[order[d]]) return bl_fail(b);
    seen[order[d]] = true;
    moves |= order[d] != d;
    shape.dims[d] = from.dims[order[d]];
    view.order[d] = order[d];
  }
  return moves ? emit_view(b, view, x, shape) : x;
}

bl_ref bl_unpermute(bl_builder *b, bl_ref x, const uint8_t *order) {
  uint8_t inverse[BL_MAX_RANK] = {0};
  for (int d = 0; d < bl_rank(b, x); d++) inverse[order[d]] = (uint8_t)d;
  return bl_permute(b, x, inverse);
}

bl_ref bl_move(bl_builder *b, bl_ref x, int64_t from, int64_t to) {
  int source = bl_dim(b, x, from);
  int target = bl_dim(b, x, to);
  uint8_t order[BL_MAX_RANK] = {0};
  for (int d = 0, next = 0; d < bl_rank(b, x); d++) {
    next += next == source;
    order[d] = (uint8_t)(d == target ? source : next++);
  }
  return bl_permute(b, x, order);
}

bl_ref bl_slice(bl_builder *b, bl_ref x, int64_t dim, const bl_size *first, const bl_size *count,
                int64_t step) {
  bl_instruction view = {
      .action = BL_DO_SLICE, .dim = bl_dim(b, x, dim), .size = first, .step = step};
  bl_shape shape = bl_shape_of(b, x);
  if (b->failed) return 0;
  if (bl_fixed(first) == 0 && step == 1 && bl_same_size(count, shape.dims[view.dim])) return x;
  shape.dims[view.dim] = count;
  return emit_view(b, view, x, shape);
}

bl_ref bl_part(bl_builder *b, bl_ref x, int64_t dim, int64_t first, int64_t count) {
  return bl_slice(b, x, dim, bl_count(b, first), bl_count(b, count), 1);
}

static bool has_shape(const bl_builder *b, bl_ref x, const bl_shape *shape) {
  const bl_shape *own = &bl_term_of(b, x)->shape;
  bool same = own->rank == shape->rank;
  for (int d = 0; same && d < shape->rank; d++) same = bl_same_size(own->dims[d], shape->dims[d]);
  return same;
}

bl_ref bl_reshape(bl_builder *b, bl_ref x, bl_shape shape) {
  return has_shape(b, x, &shape)
             ? x
             : emit_view(b, (bl_instruction){.action = BL_DO_RESHAPE}, x, shape);
}

bl_ref bl_regroup(bl_builder *b, bl_ref x, int dim, int n, const bl_size *const *sizes, int n_new) {
  bl_shape from = bl_shape_of(b, x);
  bl_shape shape = {0};
  if (dim < 0 || dim + n > from.rank) return bl_fail(b);
  for (int d = 0; d < dim; d++) bl_shape_push(b, &shape, from.dims[d]);
  for (int d = 0; d < n_new; d++) bl_shape_push(b, &shape, sizes[d]);
  for (int d = dim + n; d < from.rank; d++) bl_shape_push(b, &shape, from.dims[d]);
  return bl_reshape(b, x, shape);
}

bl_ref bl_unsqueeze(bl_builder *b, bl_ref x, int dim) {
  const bl_size *one = bl_count(b, 1);
  return bl_regroup(b, x, dim < 0 ? dim + bl_rank(b, x) + 1 : dim, 0, &one, 1);
}

bl_ref bl_squeeze(bl_builder *b, bl_ref x, int dim) {
  return bl_regroup(b, x, bl_dim(b, x, dim), 1, NULL, 0);
}

bl_ref bl_with_rank(bl_builder *b, bl_ref x, int rank) {
  while (!b->failed && bl_rank(b, x) < rank) x = bl_unsqueeze(b, x, 0);
  return x;
}

bl_ref bl_flatten(bl_builder *b, bl_ref x) {
  bl_shape shape = bl_shape_of(b, x);
  return bl_reshape(b, x, (bl_shape){1, {bl_product(b, &shape, 0, shape.rank)}});
}

bl_ref bl_expand(bl_builder *b, bl_ref x, bl_shape shape) {
  if (bl_rank(b, x) > shape.rank) return bl_fail(b);
  return has_shape(b, x, &shape) ? x
                                 : emit_view(b, (bl_instruction){.action = BL_DO_EXPAND}, x, shape);
}

bl_ref bl_windows(bl_builder *b, bl_ref x, int dim, const bl_size *count, bl_window window) {
  bl_instruction view = {.action = BL_DO_WINDOW,
                         .dim = bl_dim(b, x, dim),
                         .step = window.stride,
                         .dilation = window.dilation};
  bl_shape shape = bl_shape_of(b, x);
  shape.dims[view.dim] = count;
  bl_shape_push(b, &shape, bl_count(b, window.size));
  b->failed |= window.size < 1 || window.stride < 1 || window.dilation < 1 ||
               (window.size | window.stride | window.dilation) >> 24;
  return emit_view(b, view, x, shape);
}
