/* F.interpolate, as gathers along one dimension after another. */
#include <math.h>

#include "lower/rules.h"

/* The input's entries for each of the output's, as PyTorch rounds it. 0 where its kernels differ
 * among themselves, which is for a fractional factor that gives a whole ratio. */
static double spacing(bl_builder *b, size_t i, int64_t from, int64_t to) {
  const bl_argument *factors = bl_operation_argument(b->op, "scale_factors");
  if (bl_int(b, "align_corners", 0)) return to > 1 ? (float)(from - 1) / (float)(to - 1) : 1;
  if (!factors) return (float)from / (float)to;
  double factor =
      i < factors->n_items && factors->items[i].kind == BL_ITEM_FLOAT ? factors->items[i].real : 0;
  return factor > 0 && (to % from || factor == floor(factor)) ? (float)(1 / factor) : 0;
}

static bl_ref entries(bl_builder *b, bl_ref x, int dim, bl_ref places) {
  bl_ref last = bl_whole(b, bl_fixed(bl_length(b, x, dim)) - 1);
  return bl_take(b, x, dim, bl_map2(b, BL_MIN, bl_cast(b, places, BL_I64), last), false);
}

static bl_ref blended(bl_builder *b, bl_ref x, int dim, bl_ref places, bl_ref step) {
  bl_ref half = bl_real(b, bl_int(b, "align_corners", 0) ? 0 : 0.5), one = bl_real(b, 1);
  places = bl_map2(b, BL_SUB, bl_map2(b, BL_MUL, bl_map2(b, BL_ADD, places, half), step), half);
  places = bl_map2(b, BL_RELU, places, 0);
  bl_ref below = bl_map2(b, BL_FLOOR, places, 0), share = bl_map2(b, BL_SUB, places, below);
  for (int d = dim + 1; d < bl_rank(b, x); d++) share = bl_unsqueeze(b, share, -1);
  return bl_map2(b, BL_ADD,
                 bl_map2(b, BL_MUL, entries(b, x, dim, below), bl_map2(b, BL_SUB, one, share)),
                 bl_map2(b, BL_MUL, entries(b, x, dim, bl_map2(b, BL_ADD, below, one)), share));
}

static bl_ref resample(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  bl_shape result = bl_result_shape(b, 0);
  for (int dim = result.rank - 1; dim >= 2; dim--) {
    int64_t from = bl_fixed(bl_length(b, x, dim)), to = bl_fixed(result.dims[dim]);
    bool fixed = from > 0 && to > 0 && (from | to) >> 24 == 0;
    double step = fixed ? spacing(b, (size_t)dim - 2, from, to) : 0;
    if (step == 0 || bl_term_of(b, x)->dtype != BL_F32) return bl_fail(b);
    if (to == from) continue;
    bl_ref places = bl_cast(b, bl_iota(b, result.dims[dim]), BL_F32);
    x = rule->option ? blended(b, x, dim, places, bl_real(b, step))
                     : entries(b, x, dim, bl_map2(b, BL_MUL, places, bl_real(b, step)));
  }
  return x;
}

const bl_rule bl_resampling_rules[] = {
    {" upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec ", resample, 0, false,
     NULL},
    {" upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec ", resample, 0, true,
     NULL},
    {0},
};
