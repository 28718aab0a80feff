#include <math.h>

#include "beamlet/element.h"
#include "lower/build.h"

static bool is_literal(const bl_builder *b, bl_ref x, double value) {
  bl_instruction maker = bl_maker(b, x);
  return maker.action == BL_DO_LITERAL && maker.real == value;
}

/* The usual powers, as PyTorch takes them too. */
static bl_ref simple_power(bl_builder *b, bl_ref x, bl_ref y) {
  if (is_literal(b, y, 2)) return bl_map2(b, BL_MUL, x, x);
  if (is_literal(b, y, 3)) return bl_map2(b, BL_MUL, bl_map2(b, BL_MUL, x, x), x);
  bl_dtype dtype = bl_term_of(b, x)->dtype;
  if (!bl_dtype_is_float(dtype)) return 0;
  bl_ref one = bl_cast(b, bl_real(b, 1), dtype);
  if (is_literal(b, y, 0.5)) return bl_map2(b, BL_SQRT, x, 0);
  if (is_literal(b, y, -0.5)) return bl_map2(b, BL_DIV, one, bl_map2(b, BL_SQRT, x, 0));
  if (is_literal(b, y, -2)) return bl_map2(b, BL_DIV, one, bl_map2(b, BL_MUL, x, x));
  return is_literal(b, y, -1) ? bl_map2(b, BL_DIV, one, x) : 0;
}

static bool changes_nothing(const bl_builder *b, bl_op op, bl_ref y) {
  return ((op == BL_MUL || op == BL_DIV || op == BL_POW || op == BL_LEAKY) &&
          is_literal(b, y, 1)) ||
         (op == BL_MAX && is_literal(b, y, -INFINITY)) ||
         (op == BL_MIN && is_literal(b, y, INFINITY));
}

bl_ref bl_map(bl_builder *b, bl_op op, bl_ref x, bl_ref y, bl_ref z) {
  bl_ref operands[] = {x, y, z};
  int n = z ? 3 : y ? 2 : 1;
  bl_dtype dtype = bl_term_of(b, x)->dtype;
  bl_shape shape = {0};
  for (int i = 0; i < n; i++) {
    b->failed |= bl_term_of(b, operands[i])->dtype != dtype;
    shape = bl_broadcast(b, shape, bl_shape_of(b, operands[i]), 0);
  }
  if (b->failed || (dtype != BL_F32 && bl_dtype_size(dtype) != sizeof(int64_t))) return bl_fail(b);
  if (changes_nothing(b, op, y)) return x;
  if (op == BL_MAX && dtype == BL_F32 && is_literal(b, y, 0)) return bl_map2(b, BL_RELU, x, 0);
  bl_ref result = op == BL_POW ? simple_power(b, x, y) : bl_fuse(b, op, x, y);
  if (!result && (op == BL_ADD || op == BL_MUL)) result = bl_fuse(b, op, y, x);
  if (result) return result;
  result = bl_emit(
      b, bl_kernel_on(b, (bl_primitive){.kernel = BL_MAP, .op = (int)op}, n, operands, NULL), dtype,
      shape);
  if (result)
    bl_term_of(b, result)->truth = op >= BL_EQ && op <= (dtype == BL_F32 ? BL_XOR : BL_LE);
  return result;
}

bl_ref bl_along(bl_builder *b, bl_primitive primitive, bl_ref x, int64_t dim,
                const bl_size *length) {
  bl_dtype dtype = bl_term_of(b, x)->dtype;
  b->failed |= dtype != BL_F32 && (dtype != BL_I64 || primitive.kernel == BL_SOFTMAX);
  x = bl_move(b, bl_with_rank(b, x, 1), dim, -1);
  bl_shape shape = bl_shape_of(b, x);
  if (length) shape.dims[bl_dim(b, x, -1)] = length;
  bl_instruction in = bl_kernel_on(b, primitive, 1, &x, (int[]){1, 1});
  return bl_move(b, bl_emit(b, in, primitive.kernel == BL_SORT ? BL_I64 : dtype, shape), -1, dim);
}

bl_ref bl_reduce(bl_builder *b, bl_op op, bl_ref x, int64_t dim) {
  return bl_along(b, (bl_primitive){.kernel = BL_REDUCE, .op = (int)op}, x, dim, bl_count(b, 1));
}

bl_ref bl_mean(bl_builder *b, bl_ref x, int64_t dim) {
  bl_ref count = bl_cast(b, bl_size_value(b, bl_length(b, x, dim)), BL_F32);
  return bl_map2(b, BL_DIV, bl_reduce(b, BL_ADD, x, dim), count);
}

bl_ref bl_gather(bl_builder *b, bl_ref x, int64_t dim, bl_ref index, bool wrap) {
  b->failed |= bl_rank(b, x) != bl_rank(b, index) || bl_term_of(b, index)->dtype != BL_I64;
  bl_ref operands[] = {bl_move(b, x, dim, -1), bl_move(b, index, dim, -1)};
  bl_shape shape = bl_broadcast(b, bl_shape_of(b, operands[0]), bl_shape_of(b, operands[1]), 1);
  bl_shape_push(b, &shape, bl_length(b, index, dim));
  bl_instruction in = bl_kernel_on(b, (bl_primitive){.kernel = BL_GATHER, .wrap = wrap}, 2,
                                   operands, (int[]){1, 1, 1});
  return bl_move(b, bl_emit(b, in, bl_term_of(b, x)->dtype, shape), -1, dim);
}

/* The index's dimensions become part of the loop, so that its rows stay apart. */
bl_ref bl_take(bl_builder *b, bl_ref x, int dim, bl_ref index, bool wrap) {
  int before = bl_dim(b, x, dim);
  int after = bl_rank(b, x) - 1 - before;
  int own = bl_rank(b, index);
  x = bl_move(b, x, before, -1);
  for (int d = 0; d < own; d++) x = bl_unsqueeze(b, x, before);
  for (int d = 0; d <= after; d++) index = bl_unsqueeze(b, index, -1);
  return bl_squeeze(b, bl_gather(b, x, -1, bl_with_rank(b, index, bl_rank(b, x)), wrap), -1);
}

static bool is_constant_matrix(const bl_builder *b, bl_ref x) {
  return !bl_term_of(b, x)->varies && bl_rank(b, x) == 2;
}

bl_ref bl_matmul(bl_builder *b, bl_ref x, bl_ref y) {
  if (bl_term_of(b, x)->dtype != BL_F32 || bl_term_of(b, y)->dtype != BL_F32) return bl_fail(b);
  if (is_constant_matrix(b, y) && bl_term_of(b, x)->varies)
    return bl_linear(b, x, bl_move(b, y, 0, 1), 0);
  if (is_constant_matrix(b, x) && bl_term_of(b, y)->varies) {
    return bl_move(b, bl_linear(b, bl_move(b, y, -2, -1), x, 0), -2, -1);
  }
  bl_shape shape = bl_broadcast(b, bl_shape_of(b, x), bl_shape_of(b, y), 2);
  bl_shape_push(b, &shape, bl_length(b, x, -2));
  bl_shape_push(b, &shape, bl_length(b, y, -1));
  bl_instruction in =
      bl_kernel_on(b, (bl_primitive){.kernel = BL_MATMUL}, 2, (bl_ref[]){x, y}, (int[]){2, 2, 2});
  return bl_emit(b, in, BL_F32, shape);
}
