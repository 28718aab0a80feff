/* Operators that work in place. A program's terms never change, so a write makes a new state of the
 * memory's owner, and of each view of it. */
#include "lower/lowering.h"
#include "runtime/bind.h"

void bl_define(bl_lowering *l, int value, bl_ref term) {
  l->b.refs[value] = term;
  if (term) bl_term_of(&l->b, term)->shared |= l->uses[value] > 1;
}

bool bl_result_is_view(const bl_lowering *l, const bl_rule *rule) {
  const bl_builder *b = &l->b;
  if (!(rule->flags & BL_MAY_VIEW)) return rule->flags & BL_VIEWS;
  const bl_value *from = bl_item_value(b->graph, b->op->arguments[0].items);
  const bl_value *to = &b->graph->values[b->op->results[0]];
  int64_t strides[BL_MAX_RANK];
  bool view = from && from->dtype == to->dtype && !bl_operation_int(b->op, "copy", 0) &&
              bl_reshape_strides(from->rank, from->traced.shape, from->traced.strides, to->rank,
                                 to->traced.shape, strides);
  for (int d = 0; view && d < to->rank; d++)
    view = to->traced.shape[d] < 2 || strides[d] == to->traced.strides[d];
  return view;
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

bl_status bl_write_through(bl_lowering *l, int value, bl_ref term, bl_error *error) {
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
