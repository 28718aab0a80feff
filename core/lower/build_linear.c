/* Moving a product with weights back through the making of its input, where that saves work.
 *
 * An edge convolution multiplies [own, neighbour - own] for each edge. The product commutes with
 * the joining, the gathering and the broadcasting, so it can be done once for each node instead.
 * And two products with nothing between them are one. */
#include "lower/build.h"

/* What writing one element costs, in multiply-adds. */
enum { PASS_COST = 12, MOST_DEPTH = 12, MOST_PARTS = 4, TYPICAL_ROWS = 64, LEAST_MERGED = 32 };

typedef struct mover {
  bl_builder *b;
  double cost;
  int depth;
  bool needed; /* what is being multiplied has other uses, so it is made anyway */
  /* The parts of the tensor being joined. W(x - y) becomes Wx - Wy, which loses digits where x and
   * y are close, only if one of them is multiplied as it is anyway. */
  bl_ref parts[MOST_PARTS];
  size_t n_parts;
} mover;

static double count_of(bl_builder *b, bl_ref x) {
  bl_shape shape = bl_shape_of(b, x);
  return (double)bl_typical(b, bl_product(b, &shape, 0, shape.rank), TYPICAL_ROWS);
}

static bl_ref paid_for(mover *m, bl_ref x) {
  m->cost += PASS_COST * count_of(m->b, x);
  return x;
}

/* Each of these gives x's shape, with the outputs in the place of dimension `dim`; or 0. */
static bl_ref multiply(mover *m, bl_ref x, int dim, bl_ref weights);

static bl_ref directly(mover *m, bl_ref x, int dim, bl_ref weights) {
  bl_builder *b = m->b;
  m->cost += count_of(b, x) * (double)bl_fixed(bl_length(b, weights, 0));
  return paid_for(m, bl_move(b, bl_dense(b, bl_move(b, x, dim, -1), weights, 0, NULL, 0), -1, dim));
}

static bl_shape with_outputs(bl_builder *b, bl_ref x, int dim, bl_ref weights) {
  bl_shape shape = bl_shape_of(b, x);
  shape.dims[dim] = bl_length(b, weights, 0);
  return shape;
}

/* The operand's dimension that a reshape or a broadcast has kept whole as `dim`, or -1. */
static int kept_dim(bl_builder *b, const bl_instruction *view, int dim) {
  bl_shape to = bl_shape_of(b, view->results[0]);
  bl_shape from = bl_shape_of(b, view->operands[0]);
  for (int d = 0; d < from.rank; d++) {
    bool placed = view->action == BL_DO_EXPAND
                      ? from.rank - d == to.rank - dim
                      : bl_typical(b, bl_product(b, &from, 0, d), TYPICAL_ROWS + 3) ==
                            bl_typical(b, bl_product(b, &to, 0, dim), TYPICAL_ROWS + 3);
    if (placed && bl_same_size(from.dims[d], to.dims[dim])) return d;
  }
  return -1;
}

static bl_ref through_view(mover *m, const bl_instruction *view, int dim, bl_ref weights) {
  bl_builder *b = m->b;
  if (view->action == BL_DO_PERMUTE) {
    return bl_permute(b, multiply(m, view->operands[0], view->order[dim], weights), view->order);
  }
  int own =
      view->action == BL_DO_RESHAPE || view->action == BL_DO_EXPAND ? kept_dim(b, view, dim) : -1;
  if (own < 0) return 0;
  bl_ref product = multiply(m, view->operands[0], own, weights);
  return (view->action == BL_DO_EXPAND ? bl_expand : bl_reshape)(
      b, product, with_outputs(b, view->results[0], dim, weights));
}

static bool is_alike_along(bl_builder *b, bl_ref x, int dim) {
  bl_instruction in = bl_maker(b, x);
  if (bl_fixed(bl_length(b, x, dim)) == 1) return true;
  if (in.action == BL_DO_PERMUTE) return is_alike_along(b, in.operands[0], in.order[dim]);
  return in.action == BL_DO_EXPAND && kept_dim(b, &in, dim) < 0;
}

static bl_ref through_gather(mover *m, const bl_instruction *in, int dim, bl_ref weights) {
  bl_builder *b = m->b;
  bl_ref table = in->operands[0];
  if (dim == bl_rank(b, table) - 1 || !is_alike_along(b, in->operands[1], dim) ||
      !bl_same_size(bl_length(b, table, dim), bl_length(b, weights, 1))) {
    return 0;
  }
  m->cost -= PASS_COST * count_of(b, in->results[0]);
  bl_ref index = bl_part(b, in->operands[1], dim, 0, 1);
  return paid_for(m, bl_gather(b, multiply(m, table, dim, weights), -1, index, in->primitive.wrap));
}

static bl_ref through_difference(mover *m, const bl_instruction *in, int dim, bl_ref weights) {
  bl_builder *b = m->b;
  bool safe = false;
  for (size_t i = 0; i < m->n_parts; i++)
    safe |= m->parts[i] == in->operands[0] || m->parts[i] == in->operands[1];
  for (int o = 0; safe && o < 2; o++) {
    safe = bl_rank(b, in->operands[o]) == bl_rank(b, in->results[0]) &&
           bl_same_size(bl_length(b, in->operands[o], dim), bl_length(b, weights, 1));
  }
  if (!safe) return 0;
  m->cost -= PASS_COST * count_of(b, in->results[0]);
  bl_ref first = multiply(m, in->operands[0], dim, weights);
  return paid_for(m, bl_map2(b, BL_SUB, first, multiply(m, in->operands[1], dim, weights)));
}

static bl_ref through_join(mover *m, bl_ref x, int dim, bl_ref weights) {
  bl_builder *b = m->b;
  if (m->n_parts) return 0;
  bl_instruction in = bl_maker(b, x);
  for (; in.in_place && in.primitive.kernel == BL_COPY; in = bl_maker(b, bl_alias_of(&in))) {
    bl_instruction target = bl_maker(b, in.operands[1]);
    if (m->n_parts == MOST_PARTS || target.action != BL_DO_SLICE || target.dim != dim) return 0;
    m->parts[m->n_parts++] = in.operands[0];
  }
  if (in.action != BL_DO_EMPTY) return 0;
  m->cost -= PASS_COST * count_of(b, x);
  bl_ref sum = 0;
  int64_t end = bl_fixed(bl_length(b, x, dim));
  for (size_t i = 0; i < m->n_parts; i++) {
    int64_t width = bl_fixed(bl_length(b, m->parts[i], dim));
    if (width == 0) continue;
    end -= width;
    bl_ref product = multiply(m, m->parts[i], dim, bl_part(b, weights, 1, end, width));
    sum = sum ? paid_for(m, bl_map2(b, BL_ADD, product, sum)) : product;
  }
  return sum;
}

/* An infinite input would meet weights of both signs between the two products, and give NaN. So it
 * must here, lest an activation make a number of it. */
static bl_ref through_product(mover *m, const bl_instruction *in, bl_ref weights) {
  bl_builder *b = m->b;
  bl_ref x = in->dense[0], inner = in->dense[1], add = in->operands[3];
  double k = (double)bl_fixed(bl_length(b, x, -1));
  double between = count_of(b, in->results[0]),
         outputs = (double)bl_fixed(bl_length(b, weights, 0));
  double rows = between / (double)bl_fixed(bl_length(b, weights, 1));
  double cost = (k + 3 * PASS_COST) * rows * outputs - (m->needed ? 0 : (k + PASS_COST) * between);
  if (cost >= (add ? 0 : between * outputs)) return 0;
  m->cost += cost;
  bl_ref bias = bl_flatten(b, bl_matmul(b, weights, bl_unsqueeze(b, in->dense[2], 1)));
  bl_ref product = bl_dense(b, x, bl_matmul(b, weights, inner), bias, NULL, 0);
  product = bl_map2(b, BL_ADD, bl_map2(b, BL_SUB, product, product), product);
  return add ? bl_map2(b, BL_ADD, directly(m, add, bl_rank(b, add) - 1, weights), product)
             : product;
}

static bl_ref multiply(mover *m, bl_ref x, int dim, bl_ref weights) {
  bl_instruction in = bl_maker(m->b, x);
  const bl_primitive *p = &in.primitive;
  bl_ref product = 0;
  bool needed = m->needed;
  m->needed |= bl_term_of(m->b, x)->shared;
  if (++m->depth < MOST_DEPTH && !in.per_event && !m->b->failed) {
    if (bl_is_view(&in)) {
      product = through_view(m, &in, dim, weights);
    } else if (in.action == BL_DO_KERNEL && p->kernel == BL_GATHER) {
      product = through_gather(m, &in, dim, weights);
    } else if (in.action == BL_DO_KERNEL && p->kernel == BL_MAP && p->op == BL_SUB) {
      product = through_difference(m, &in, dim, weights);
    } else if (in.in_place && p->kernel == BL_COPY) {
      product = through_join(m, x, dim, weights);
    } else if (p->kernel == BL_DENSE && !p->relu && !p->n_windows && dim == bl_rank(m->b, x) - 1 &&
               bl_fixed(bl_length(m->b, x, dim)) >= LEAST_MERGED) {
      product = through_product(m, &in, weights);
    }
  }
  m->depth--;
  m->needed = needed;
  return product ? product : directly(m, x, dim, weights);
}

bl_ref bl_linear(bl_builder *b, bl_ref x, bl_ref weights, bl_ref bias) {
  bl_ref plain = bl_dense(b, x, weights, bias, NULL, 0);
  if (b->failed || b->mixes) return plain;
  mover direct = {.b = b};
  mover moved = {.b = b};
  directly(&direct, x, bl_rank(b, x) - 1, weights);
  bl_ref product = multiply(&moved, x, bl_rank(b, x) - 1, weights);
  /* What follows fuses into a plain product, so a small saving is none. */
  bool better = !b->failed && moved.cost < 0.6 * direct.cost;
  b->failed = false;
  return !better ? plain : bias ? bl_map2(b, BL_ADD, product, bias) : product;
}
