/* Operators that work in place. A program's terms never change, so a write makes a new state of the
 * memory's owner, and of each view of it. */
#include <string.h>

#include "graph/operators.h"
#include "lower/lowering.h"
#include "runtime/bind.h"

void bl_define(bl_lowering *l, int value, bl_ref term) {
  l->b.refs[value] = term;
  if (term) bl_term_of(&l->b, term)->shared |= l->uses[value] > 1;
}

/* The argument that the operation at hand may write to, or give views of; or NULL. */
static const bl_argument *subject_of(const bl_operation *op) {
  if (strcmp(op->op, "einsum") != 0) return op->n_arguments ? op->arguments : NULL;
  const bl_argument *tensors = bl_operation_argument(op, "tensors");
  return tensors && tensors->n_items == 1 ? tensors : NULL;
}

/* Whether, in PyTorch, the result of a native operation is a view of `from`. */
static bool is_view_of(const bl_builder *b, const bl_rule *rule, const bl_value *from) {
  const bl_value *to = &b->graph->values[b->op->results[0]];
  if (rule->flags & BL_MAY_PERMUTE) return from->rank == to->rank;
  if (!(rule->flags & BL_MAY_VIEW)) return rule->flags & BL_VIEWS;
  int64_t strides[BL_MAX_RANK];
  bool view = from->dtype == to->dtype && !bl_operation_int(b->op, "copy", 0) &&
              bl_reshape_strides(from->rank, from->traced.shape, from->traced.strides, to->rank,
                                 to->traced.shape, strides);
  for (int d = 0; view && d < to->rank; d++)
    view = to->traced.shape[d] < 2 || strides[d] == to->traced.strides[d];
  return view;
}

/* Whether an operation that a handler takes may give views, which no term then follows. */
static bool hides_views(const bl_builder *b) {
  static const char OTHERS[] =
      " adjoint atleast_1d atleast_2d atleast_3d broadcast_tensors cartesian_prod conj diagonal "
      "dsplit hsplit linalg_diagonal matrix_H meshgrid mH ravel real resolve_conj resolve_neg "
      "unfold unsafe_chunk unsafe_split unsafe_split_with_sizes vsplit ";
  const bl_operator *known = bl_operator_of(b->op);
  if (known->pattern == BL_MIXES)
    return strstr(OTHERS, bl_arena_printf(b->program->arena, " %s ", b->op->op));
  return known->pattern != BL_POINTWISE && !(known->flags & BL_FRESH);
}

static bool is_gather(const bl_instruction *in) {
  return in->action == BL_DO_KERNEL && in->primitive.kernel == BL_GATHER;
}

/* The same view of the elements' numbers says where each value goes. */
static bl_ref with_windows(bl_builder *b, const bl_instruction *view, bl_ref term) {
  bl_shape shape = bl_shape_of(b, view->operands[0]);
  bl_ref flat = bl_flatten(b, view->operands[0]);
  bl_ref places = bl_view_again(b, view, bl_reshape(b, bl_iota(b, bl_length(b, flat, 0)), shape));
  return bl_reshape(
      b, bl_scatter(b, BL_SET, flat, 0, bl_flatten(b, places), bl_flatten(b, term), false), shape);
}

bl_ref bl_written(bl_builder *b, bl_ref owner, bl_ref view, bl_ref term) {
  while (view != owner && !b->failed) {
    bl_instruction in = bl_maker(b, view);
    if (!bl_is_view(&in) && !is_gather(&in)) return bl_fail(b);
    view = in.operands[0];
    b->mixes |= in.per_event || in.action == BL_DO_WINDOW;
    switch (in.action) {
    case BL_DO_PERMUTE: term = bl_unpermute(b, term, in.order); break;
    case BL_DO_SLICE: term = bl_with_slice(b, view, term, in.dim, in.size, in.step); break;
    case BL_DO_RESHAPE: term = bl_reshape(b, term, bl_shape_of(b, view)); break;
    case BL_DO_WINDOW: term = with_windows(b, &in, term); break;
    case BL_DO_KERNEL: term = bl_scatter(b, BL_SET, view, -1, in.operands[1], term, false); break;
    default: return bl_fail(b);
    }
  }
  return term;
}

bl_ref bl_viewed_again(bl_builder *b, bl_ref view, bl_ref owner, bl_ref new_owner) {
  if (view == owner) return new_owner;
  bl_instruction in = bl_maker(b, view);
  if (!bl_is_view(&in) && !is_gather(&in)) return bl_fail(b);
  bl_ref x = bl_viewed_again(b, in.operands[0], owner, new_owner);
  return is_gather(&in) ? bl_gather(b, x, -1, in.operands[1], false) : bl_view_again(b, &in, x);
}

/* Writes a term to a value in place, which changes every value that shares its memory. */
static bl_status write_through(bl_lowering *l, int value, bl_ref term, bl_error *error) {
  bl_builder *b = &l->b;
  int base = b->base[value];
  if (b->graph->values[base].stored) {
    return BL_FAIL(error, BL_ERR_MODULE,
                   "the model changes its own %s, so a result would depend on earlier events",
                   b->graph->values[base].stored);
  }
  bl_ref owner = b->refs[base];
  bl_ref new_owner = bl_written(b, owner, b->refs[value], term);
  for (int v = 0; v < (int)b->graph->n_values; v++) {
    if (b->base[v] != base || !b->refs[v]) continue;
    b->failed |= b->entangled[v];
    b->refs[v] = bl_viewed_again(b, b->refs[v], owner, new_owner);
    if (b->refs[v] && l->last_use[v] > b->origin) bl_term_of(b, b->refs[v])->shared = true;
  }
  if (!b->failed) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE,
                 "%s writes through a view that the graph engine cannot follow; beamlet.export "
                 "writes a graph without such writes",
                 b->name);
}

bl_status bl_define_results(bl_lowering *l, const bl_rule *rule, const int *results, size_t n,
                            bl_error *error) {
  bl_builder *b = &l->b;
  const bl_argument *subject = subject_of(b->op);
  const bl_value *first =
      subject && subject->n_items ? bl_item_value(b->graph, subject->items) : NULL;
  int self = first ? (int)(first - b->graph->values) : -1;
  bool view = first && rule && is_view_of(b, rule, first);
  bool writes = first && bl_works_in_place(b->op) && !view;
  bool hidden = first && !rule && hides_views(b);
  if (writes && n != 1) {
    return BL_FAIL(error, BL_ERR_MODULE,
                   "%s works in place without returning what it wrote; beamlet.export writes a "
                   "graph without such writes",
                   b->name);
  }
  if (writes) BL_TRY(write_through(l, self, b->made[0], error));
  for (size_t i = 0; hidden && i < subject->n_items; i++) {
    if (subject->items[i].kind == BL_ITEM_VALUE) b->entangled[subject->items[i].integer] = true;
  }
  for (size_t r = 0; r < n; r++) {
    if (view || writes) b->base[results[r]] = b->base[self];
    b->entangled[results[r]] |= hidden;
    bl_define(l, results[r], writes ? b->refs[self] : b->made[r]);
  }
  return BL_OK;
}
