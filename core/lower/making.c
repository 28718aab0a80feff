/* Operators that make a tensor from its shape, or from the places in it. */
#include "lower/rules.h"

static bl_ref fill(bl_builder *b, const bl_rule *rule) {
  bl_ref value = bl_named_as(b, rule->formula, rule->option, bl_result_value(b, 0)->dtype);
  return bl_expand(b, value, bl_result_shape(b, 0));
}

static bl_ref arange(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_dtype dtype = bl_held_as(bl_result_value(b, 0)->dtype);
  bl_shape shape = bl_result_shape(b, 0);
  bl_ref places = bl_cast(b, bl_iota(b, bl_product(b, &shape, 0, shape.rank)), dtype);
  bl_ref steps = bl_map2(b, BL_MUL, places, bl_named_as(b, "step", 1, dtype));
  return bl_named(b, "start") ? bl_map2(b, BL_ADD, steps, bl_named_as(b, "start", 0, dtype))
                              : steps;
}

/* Compares column - row with a diagonal, for the result's last two dimensions. */
static bl_ref by_diagonal(bl_builder *b, bl_op op, bool swapped) {
  bl_shape shape = bl_result_shape(b, 0);
  if (shape.rank < 2) return bl_fail(b);
  bl_ref rows = bl_unsqueeze(b, bl_iota(b, shape.dims[shape.rank - 2]), 1);
  bl_ref offset = bl_map2(b, BL_SUB, bl_iota(b, shape.dims[shape.rank - 1]), rows);
  bl_ref diagonal = bl_named_as(b, "diagonal", 0, BL_I64);
  bl_ref holds = bl_map2(b, op, swapped ? diagonal : offset, swapped ? offset : diagonal);
  return bl_cast(b, holds, bl_held_as(bl_result_value(b, 0)->dtype));
}

static bl_ref eye(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  return by_diagonal(b, BL_EQ, false);
}

static bl_ref triangle(bl_builder *b, const bl_rule *rule) {
  bl_ref x = bl_nth(b, 0);
  bl_ref zero = bl_named_as(b, "", 0, bl_term_of(b, x)->dtype);
  return bl_map(b, BL_WHERE, by_diagonal(b, BL_LE, rule->option), x, zero);
}

/* Looking each value up among the classes checks it. */
static bl_ref one_hot(bl_builder *b, const bl_rule *rule) {
  (void)rule;
  bl_shape shape = bl_result_shape(b, 0);
  if (shape.rank == 0 || bl_fixed(shape.dims[shape.rank - 1]) < 0) return bl_fail(b);
  bl_ref classes = bl_iota(b, shape.dims[shape.rank - 1]);
  return bl_map2(b, BL_EQ, bl_unsqueeze(b, bl_take(b, classes, 0, bl_nth(b, 0), false), -1),
                 classes);
}

const bl_rule bl_making_rules[] = {
    {" zeros zeros_like new_zeros zero empty empty_like new_empty ", fill, BL_MOVES_ONLY, 0, ""},
    {" ones ones_like new_ones ", fill, BL_MOVES_ONLY, 1, ""},
    {" full full_like new_full ", fill, BL_MOVES_ONLY, 0, "fill_value"},
    {" fill ", fill, BL_MOVES_ONLY, 0, "value"},
    {" scalar_tensor ", fill, BL_MOVES_ONLY, 0, "s"},
    {" arange ", arange, 0, 0, NULL},
    {" eye ", eye, 0, 0, NULL},
    {" tril ", triangle, 0, false, NULL},
    {" triu ", triangle, 0, true, NULL},
    {" one_hot ", one_hot, 0, 0, NULL},
    {0},
};
