/* Products with constant weights, and what is fused into them. Weights are folded and packed by
 * ordinary instructions, which run once at load if the product survives. */
#include "lower/build.h"

enum { X, WEIGHTS, BIAS, ADD };
enum { MOST_SPREADS = 4 };

/* Neighbours along the last dimension, as pairs of bfloat16. */
static bl_ref paired(bl_builder *b, bl_ref x) {
  int64_t k = bl_fixed(bl_length(b, x, -1));
  const bl_size *half = bl_count(b, (k + 1) / 2);
  x = bl_pad(b, x, -1, 0, k % 2, bl_real(b, 0));
  return bl_map2(b, BL_PAIR, bl_slice(b, x, -1, bl_count(b, 0), half, 2),
                 bl_slice(b, x, -1, bl_count(b, 1), half, 2));
}

static bl_ref packed(bl_builder *b, bl_ref weights, int64_t lanes) {
  int64_t m = bl_fixed(bl_length(b, weights, 0));
  const bl_size *panels[] = {bl_count(b, (m + lanes - 1) / lanes), bl_count(b, lanes)};
  weights = bl_pad(b, weights, 0, 0, panels[0]->value * lanes - m, bl_real(b, 0));
  return bl_dense_copy(b, bl_move(b, bl_regroup(b, weights, 0, 1, panels, 2), 1, -1), BL_F32);
}

static bl_shape result_shape(bl_builder *b, const bl_primitive *p, bl_ref x, bl_ref weights) {
  bl_shape shape = bl_shape_of(b, x);
  int64_t taps = 1;
  if (shape.rank <= p->n_windows || bl_rank(b, weights) != p->n_windows + 2)
    return bl_fail(b), shape;
  for (int i = 0; i < p->n_windows; i++) {
    const bl_window *w = &p->windows[i];
    const bl_size **size = &shape.dims[shape.rank - 1 - p->n_windows + i];
    b->failed |= w->stride < 1 || w->dilation < 1 || w->padding < 0 || w->size < 1 ||
                 (w->size | w->stride | w->dilation | w->padding) >> 24;
    if (b->failed) return shape;
    *size = bl_calculate(b, BL_SIZE_ADD, *size,
                         bl_count(b, 2 * w->padding - w->dilation * (w->size - 1) - 1 + w->stride));
    if (w->stride > 1) *size = bl_calculate(b, BL_SIZE_FLOOR_DIV, *size, bl_count(b, w->stride));
    taps *= w->size;
  }
  int64_t k = bl_fixed(bl_length(b, x, -1));
  b->failed |=
      taps > BL_MAX_TAPS || k < 1 || k != bl_fixed(bl_length(b, weights, p->depthwise ? 0 : -1));
  shape.dims[shape.rank - 1] = bl_length(b, weights, 0);
  return shape;
}

/* Whether x is a product's result, element by element or by a norm, with a ReLU at or near the end.
 */
static bool is_rectified(const bl_builder *b, bl_ref x) {
  bool rectified = false;
  for (bl_instruction in = bl_maker(b, x);; in = bl_maker(b, in.operands[0])) {
    const bl_primitive *p = &in.primitive;
    if (bl_is_view(&in)) continue;
    bool maps = p->kernel == BL_MAP;
    rectified |= p->relu || (maps && p->op == BL_RELU);
    if (!maps && p->kernel != BL_NORM) return rectified && p->kernel == BL_DENSE;
    if (!rectified && !(maps && (p->op == BL_MIN || p->op == BL_MUL))) return false;
  }
}

/* Skipping the zeros that a ReLU leaves pays where each value feeds enough vectors of outputs to
 * hide the latency. */
static bool is_sparse(bl_builder *b, const bl_primitive *p, const bl_ref *terms) {
  int64_t lanes = b->program->kernels->lanes;
  int64_t vectors = (bl_fixed(bl_length(b, terms[WEIGHTS], 0)) + lanes - 1) / lanes;
  int64_t k = bl_fixed(bl_length(b, terms[X], -1));
  int64_t panels = (vectors + BL_SPARSE_VECTORS - 1) / BL_SPARSE_VECTORS;
  if (b->program->kernels->enqueue) return false;
  return !p->paired && !p->depthwise && vectors >= 6 * panels && vectors > 0 && k >= 32 &&
         is_rectified(b, terms[X]);
}

/* A weight that is not finite must show even where its factor is skipped. */
static bl_ref tainted(bl_builder *b, bl_ref bias, bl_ref panels) {
  bl_shape shape = bl_shape_of(b, panels);
  const bl_size *terms = bl_product(b, &shape, 1, shape.rank - 1);
  bl_ref weights = bl_regroup(b, panels, 1, shape.rank - 2, &terms, 1);
  for (bl_op op = BL_MAX; op <= BL_MIN; op++) {
    bl_ref extremes = bl_part(b, bl_flatten(b, bl_reduce(b, op, weights, 1)), 0, 0,
                              bl_fixed(bl_length(b, bias, 0)));
    bias = bl_map2(b, BL_ADD, bias, bl_map2(b, BL_MUL, extremes, bl_real(b, 0)));
  }
  return bias;
}

/* Products with the same weights, as in an unrolled loop, share them. */
static bl_ref packed_weights(bl_builder *b, const bl_primitive *p, bl_ref weights) {
  const bl_program *program = b->program;
  for (size_t i = program->n_code; i-- > (size_t)bl_term_of(b, weights)->maker;) {
    const bl_instruction *in = &program->code[i];
    if (in->dense[WEIGHTS] == weights && in->primitive.sparse == p->sparse &&
        in->primitive.paired == p->paired)
      return in->operands[WEIGHTS];
  }
  return packed(b, p->paired ? paired(b, weights) : weights,
                (int64_t)program->kernels->lanes * (p->sparse ? BL_SPARSE_VECTORS : 1));
}

static bl_ref emit_dense(bl_builder *b, bl_primitive p, const bl_ref *terms, bool per_event) {
  bl_shape shape = result_shape(b, &p, terms[X], terms[WEIGHTS]);
  for (int i = X; i <= ADD; i++) {
    const bl_term *term = bl_term_of(b, terms[i]);
    b->failed |=
        terms[i] && (term->dtype != BL_F32 || (term->varies && (i == WEIGHTS || i == BIAS)));
  }
  if (b->failed) return 0;
  bl_ref bias = bl_expand(b, terms[BIAS] ? terms[BIAS] : bl_real(b, 0),
                          (bl_shape){1, {bl_length(b, terms[WEIGHTS], 0)}});
  p.sparse = is_sparse(b, &p, terms);
  int64_t lanes = b->program->kernels->lanes;
  bl_ref weights = packed_weights(b, &p, terms[WEIGHTS]);
  bl_ref operands[] = {p.paired ? paired(b, terms[X]) : terms[X], weights,
                       packed(b, p.sparse ? tainted(b, bias, weights) : bias, lanes), terms[ADD]};
  int core = p.n_windows + 1;
  bl_instruction in = bl_kernel_on(b, p, 4, operands, (int[]){core, core, -1, -1, core});
  in.dense[X] = terms[X];
  in.dense[WEIGHTS] = terms[WEIGHTS];
  in.dense[BIAS] = bias;
  in.per_event = per_event;
  return bl_emit(b, in, BL_F32, shape);
}

/* y as a vector, if it is constant and varies along the last dimension alone. */
static bl_ref per_feature(bl_builder *b, bl_ref y) {
  bl_shape shape = bl_shape_of(b, y);
  if (bl_term_of(b, y)->varies || bl_fixed(bl_product(b, &shape, 0, shape.rank - 1)) != 1) return 0;
  return bl_flatten(b, y);
}

static bool adjusts_features(bl_builder *b, const bl_instruction *in) {
  return in->action == BL_DO_KERNEL && in->primitive.kernel == BL_MAP &&
         bl_rank(b, in->operands[0]) == bl_rank(b, in->results[0]) &&
         per_feature(b, in->operands[1]) &&
         bl_same_size(bl_length(b, in->operands[0], -1), bl_length(b, in->results[0], -1));
}

/* The offset of a standardisation goes into the bias only if it is small beside the spread, since
 * the product would lose as many digits. Only loading shows that, so the subtraction stays, with an
 * offset that is then zero. */
static bl_ref fold_offset(bl_builder *b, bl_ref x, bl_op by, bl_ref factor, bl_ref weights,
                          bl_ref *bias) {
  bl_instruction in = bl_maker(b, x);
  bl_op op = (bl_op)in.primitive.op;
  if ((op != BL_ADD && op != BL_SUB) || !adjusts_features(b, &in) || in.per_event ||
      bl_term_of(b, x)->shared)
    return x;
  bl_ref offset = per_feature(b, in.operands[1]);
  bl_ref most = bl_reduce(b, BL_MAX, bl_map2(b, BL_ABS, bl_map2(b, by, offset, factor), 0), 0);
  bl_ref safe = bl_map2(b, BL_LE, most, bl_real(b, MOST_SPREADS));
  bl_ref folded = bl_map2(b, BL_MUL, weights, bl_map(b, BL_WHERE, safe, offset, bl_real(b, 0)));
  *bias =
      bl_map2(b, op, *bias ? *bias : bl_real(b, 0), bl_flatten(b, bl_reduce(b, BL_ADD, folded, 1)));
  bl_ref operands[] = {in.operands[0], bl_map(b, BL_WHERE, safe, bl_real(b, 0), offset)};
  bl_instruction rest = bl_kernel_on(b, in.primitive, 2, operands, NULL);
  rest.may_be_idle = true;
  return bl_emit(b, rest, BL_F32, bl_shape_of(b, x));
}

/* A factor on the input goes into the weights. */
bl_ref bl_dense(bl_builder *b, bl_ref x, bl_ref weights, bl_ref bias, const bl_window *windows,
                int n_windows) {
  bl_primitive p = {
      .kernel = BL_DENSE, .paired = b->program->info.bfloat16, .n_windows = n_windows};
  for (int i = 0; i < n_windows; i++) p.windows[i] = windows[i];
  bl_instruction scaling = bl_maker(b, x);
  bl_op by = (bl_op)scaling.primitive.op;
  if ((by == BL_MUL || by == BL_DIV) && adjusts_features(b, &scaling)) {
    bl_ref factor = per_feature(b, scaling.operands[1]);
    weights = bl_map2(b, by, weights, factor);
    x = scaling.operands[0];
    if (n_windows == 0 && !p.paired) x = fold_offset(b, x, by, factor, weights, &bias);
  }
  return emit_dense(b, p, (bl_ref[]){x, weights, bias, 0}, false);
}

bl_ref bl_depthwise(bl_builder *b, bl_ref x, bl_ref weights, bl_ref bias, const bl_window *windows,
                    int n_windows) {
  bl_primitive p = {.kernel = BL_DENSE, .depthwise = true, .n_windows = n_windows};
  for (int i = 0; i < n_windows; i++) p.windows[i] = windows[i];
  return emit_dense(b, p, (bl_ref[]){x, weights, bias, 0}, false);
}

static bl_ref fuse_dense(bl_builder *b, bl_op op, bl_ref x, bl_ref y) {
  bl_instruction in = bl_maker(b, x);
  bl_ref terms[] = {in.dense[X], in.dense[WEIGHTS], in.dense[BIAS], in.operands[ADD]};
  bl_shape shape = bl_shape_of(b, x);
  bool same_shape = y && bl_term_of(b, y)->varies;
  for (int d = 0; y && d < shape.rank; d++) {
    const bl_size *size = bl_length(b, y, d);
    if (bl_fixed(size) != 1 && !bl_same_size(size, shape.dims[d])) return 0;
    same_shape &= bl_same_size(size, shape.dims[d]);
  }
  bl_ref factor = y ? per_feature(b, y) : 0;
  if (op == BL_RELU) {
    in.primitive.relu = true;
  } else if (factor && (op == BL_ADD || op == BL_SUB)) {
    terms[BIAS] = bl_map2(b, op, terms[BIAS], factor);
  } else if (factor && !terms[ADD]) {
    terms[BIAS] = bl_map2(b, op, terms[BIAS], factor);
    terms[WEIGHTS] = bl_move(b, bl_map2(b, op, bl_move(b, terms[WEIGHTS], 0, -1), factor), -1, 0);
  } else if (same_shape && op == BL_ADD && !terms[ADD]) {
    terms[ADD] = y;
  } else {
    return 0;
  }
  return emit_dense(b, in.primitive, terms, in.per_event);
}

bl_ref bl_centred(bl_builder *b, bl_ref x) {
  bl_instruction in = bl_maker(b, x);
  if (in.action != BL_DO_KERNEL || in.primitive.kernel != BL_DENSE || in.primitive.relu ||
      in.primitive.depthwise || in.operands[ADD] || bl_term_of(b, x)->shared || b->mixes) {
    return 0;
  }
  bl_ref terms[] = {in.dense[X], in.dense[WEIGHTS], in.dense[BIAS], 0};
  for (int i = WEIGHTS; i <= BIAS; i++)
    terms[i] = bl_map2(b, BL_SUB, terms[i], bl_mean(b, terms[i], 0));
  return emit_dense(b, in.primitive, terms, in.per_event);
}

static bl_ref fuse_norm(bl_builder *b, bl_ref x) {
  bl_instruction norm = bl_maker(b, x);
  norm.primitive.relu = true;
  bl_instruction in = bl_kernel_on(b, norm.primitive, norm.n_operands, norm.operands, norm.core);
  in.per_event = norm.per_event;
  return bl_emit(b, in, BL_F32, bl_shape_of(b, x));
}

bl_ref bl_fuse(bl_builder *b, bl_op op, bl_ref x, bl_ref y) {
  bl_instruction in = bl_maker(b, x);
  const bl_term *term = bl_term_of(b, x);
  bool fusable = op == BL_RELU || op == BL_ADD || op == BL_SUB || op == BL_MUL || op == BL_DIV;
  /* An operation that runs for each event would take the product with it. */
  if (!fusable || !term->varies || term->shared || b->mixes || bl_rank(b, y) > term->shape.rank)
    return 0;
  if (y) y = bl_with_rank(b, y, term->shape.rank);
  if (in.action == BL_DO_PERMUTE && !in.per_event) {
    bl_ref fused = bl_fuse(b, op, in.operands[0], y ? bl_unpermute(b, y, in.order) : 0);
    return fused ? bl_permute(b, fused, in.order) : 0;
  }
  if (in.action != BL_DO_KERNEL || in.primitive.relu) return 0;
  if (in.primitive.kernel == BL_NORM && op == BL_RELU) return fuse_norm(b, x);
  return in.primitive.kernel == BL_DENSE ? fuse_dense(b, op, x, y) : 0;
}
