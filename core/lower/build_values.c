/* Constants, conversions, and tensors that are put together from parts. */
#include "beamlet/element.h"
#include "lower/build.h"

bl_dtype bl_held_as(bl_dtype dtype) {
  if (dtype == BL_BOOL) return BL_F32;
  return dtype >= BL_I8 && dtype <= BL_U32 ? BL_I64 : dtype;
}

static bl_ref literal(bl_builder *b, bl_dtype dtype, double real, int64_t whole) {
  bl_instruction in = bl_instruction_new(b->program, BL_DO_LITERAL, 0, 1);
  in.real = real;
  in.whole = whole;
  return bl_emit(b, in, dtype, (bl_shape){0});
}

bl_ref bl_real(bl_builder *b, double value) {
  return literal(b, BL_F32, value, 0);
}

bl_ref bl_whole(bl_builder *b, int64_t value) {
  return literal(b, BL_I64, (double)value, value);
}

bl_ref bl_size_value(bl_builder *b, const bl_size *size) {
  if (size->op == BL_SIZE_NUMBER) return bl_whole(b, size->value);
  bl_instruction in = bl_instruction_new(b->program, BL_DO_SIZE, 0, 1);
  in.size = size;
  return size->op == BL_SIZE_UNKNOWN ? bl_fail(b) : bl_emit(b, in, BL_I64, (bl_shape){0});
}

bl_ref bl_iota(bl_builder *b, const bl_size *count) {
  bl_instruction in = bl_kernel_on(b, (bl_primitive){.kernel = BL_IOTA}, 0, NULL, (int[]){1});
  return bl_emit(b, in, BL_I64, (bl_shape){1, {count}});
}

bl_ref bl_copy(bl_builder *b, bl_ref x, bl_dtype dtype) {
  bl_instruction in = bl_kernel_on(b, (bl_primitive){.kernel = BL_COPY}, 1, &x, NULL);
  bl_ref copy = x ? bl_emit(b, in, dtype, bl_shape_of(b, x)) : bl_fail(b);
  if (copy)
    bl_term_of(b, copy)->truth = bl_term_of(b, x)->truth || bl_term_of(b, x)->dtype == BL_BOOL;
  return copy;
}

bl_ref bl_dense_copy(bl_builder *b, bl_ref x, bl_dtype dtype) {
  bl_ref copy = bl_copy(b, x, dtype);
  if (copy) bl_term_of(b, copy)->dense = true;
  return copy;
}

bl_ref bl_unconverted(const bl_builder *b, bl_ref x) {
  bl_instruction in = bl_maker(b, x);
  if (in.action != BL_DO_KERNEL || in.primitive.kernel != BL_COPY || in.in_place ||
      bl_rank(b, x) > 1) {
    return x;
  }
  const bl_term *from = bl_term_of(b, in.operands[0]);
  bl_dtype to = bl_term_of(b, x)->dtype;
  bool exact = from->truth || from->dtype == BL_BOOL || to == bl_held_as(from->dtype);
  return exact && to != from->dtype ? bl_unconverted(b, in.operands[0]) : x;
}

static bl_ref converted(bl_builder *b, bl_ref x, bl_dtype dtype) {
  if (bl_term_of(b, x)->dtype != dtype) x = bl_unconverted(b, x);
  return bl_term_of(b, x)->dtype == dtype ? x : bl_copy(b, x, dtype);
}

/* A literal stays one, so that kernels can be chosen by it. */
static bl_ref wrapped(bl_builder *b, int64_t value, bl_dtype dtype) {
  union {
#define MEMBER(name, type) type as_##type;
    BL_SIGNED_TYPES(MEMBER)
#undef MEMBER
  } narrow = {0};
  bl_convert_value(&narrow, dtype, 0, &value, BL_I64, 0);
  return bl_whole(b, bl_load_int(&narrow, dtype, 0));
}

bl_ref bl_cast(bl_builder *b, bl_ref x, bl_dtype dtype) {
  bl_term term = *bl_term_of(b, x);
  bl_instruction maker = bl_maker(b, x);
  if (maker.action == BL_DO_LITERAL) {
    float rounded = term.dtype == BL_I64 ? (float)maker.whole : (float)maker.real;
    if (dtype == BL_F32) return bl_real(b, rounded);
    if (term.dtype == BL_I64 && bl_held_as(dtype) == BL_I64) return wrapped(b, maker.whole, dtype);
    if (dtype == BL_F64 || term.dtype == BL_F32) x = literal(b, BL_F64, maker.real, 0);
  }
  if (dtype == BL_BOOL && bl_term_of(b, x)->dtype == BL_F32 && !term.truth)
    return bl_map2(b, BL_NE, x, bl_real(b, 0));
  /* Going through a narrow dtype wraps the values as it would. */
  if (!term.truth) x = converted(b, x, dtype);
  return converted(b, x, bl_held_as(dtype));
}

/* `whole` must be a term that nothing else uses. */
static bl_ref place(bl_builder *b, bl_ref whole, bl_ref part, int dim, const bl_size *first,
                    int64_t step) {
  bl_ref target = bl_slice(b, whole, dim, first, bl_length(b, part, dim), step);
  bl_instruction in =
      bl_kernel_on(b, (bl_primitive){.kernel = BL_COPY}, 3, (bl_ref[]){part, target, whole}, NULL);
  in.in_place = true;
  b->failed |= bl_rank(b, part) != bl_rank(b, whole);
  return bl_emit(b, in, bl_term_of(b, whole)->dtype, bl_shape_of(b, whole));
}

/* A constant that is then written at each call must be made at each call too. */
static bl_ref varying_if(bl_builder *b, bl_ref x, bool varies) {
  if (!x) return 0;
  bl_term_of(b, x)->varies |= varies;
  bl_term_classify(bl_term_of(b, x));
  return x;
}

bl_ref bl_with_slice(bl_builder *b, bl_ref x, bl_ref part, int dim, const bl_size *first,
                     int64_t step) {
  bool varies = bl_term_of(b, part)->varies || first->op != BL_SIZE_NUMBER;
  return place(b, varying_if(b, bl_copy(b, x, bl_term_of(b, x)->dtype), varies), part, dim, first,
               step);
}

bl_ref bl_join(bl_builder *b, const bl_ref *parts, size_t n, int dim) {
  if (n == 1) return parts[0];
  if (n == 0) return bl_fail(b);
  bl_instruction in = bl_instruction_new(b->program, BL_DO_EMPTY, 1, 1);
  const bl_size *total = bl_count(b, 0);
  int best = -1; /* a part that varies, and is no padding, shows the layout */
  for (size_t i = 0; i < n; i++) {
    total = bl_calculate(b, BL_SIZE_ADD, total, bl_length(b, parts[i], dim));
    int own =
        bl_term_of(b, parts[i])->varies * (1 + (bl_maker(b, parts[i]).action != BL_DO_EXPAND));
    if (own > best) best = own, in.operands[0] = parts[i];
  }
  bl_shape shape = bl_shape_of(b, parts[0]);
  shape.dims[bl_dim(b, parts[0], dim)] = total;
  bl_ref whole = bl_emit(b, in, bl_term_of(b, parts[0])->dtype, shape);
  const bl_size *first = bl_count(b, 0);
  for (size_t i = 0; i < n; i++) {
    whole = place(b, whole, parts[i], dim, first, 1);
    first = bl_calculate(b, BL_SIZE_ADD, first, bl_length(b, parts[i], dim));
  }
  return whole;
}

bl_ref bl_pad(bl_builder *b, bl_ref x, int dim, int64_t before, int64_t after, bl_ref value) {
  if (before < 0 || after < 0) {
    const bl_size *kept =
        bl_calculate(b, BL_SIZE_ADD, bl_length(b, x, dim), bl_count(b, before < 0 ? before : 0));
    kept = bl_calculate(b, BL_SIZE_ADD, kept, bl_count(b, after < 0 ? after : 0));
    x = bl_slice(b, x, dim,
                 bl_calculate(b, BL_SIZE_SUB, bl_count(b, 0), bl_count(b, before < 0 ? before : 0)),
                 kept, 1);
  }
  bl_ref parts[3];
  size_t n = 0;
  for (int side = 0; side < 3; side++) {
    bl_shape shape = bl_shape_of(b, x);
    int64_t amount = side == 0 ? before : after;
    shape.dims[bl_dim(b, x, dim)] = bl_count(b, amount);
    if (side == 1 || amount > 0) parts[n++] = side == 1 ? x : bl_expand(b, value, shape);
  }
  return bl_join(b, parts, n, dim);
}

bl_ref bl_scatter(bl_builder *b, bl_op op, bl_ref x, int64_t dim, bl_ref index, bl_ref source,
                  bool wrap) {
  bl_primitive primitive = {.kernel = BL_SCATTER, .op = (int)op, .wrap = wrap};
  bl_dtype dtype = bl_term_of(b, x)->dtype;
  b->failed |= bl_rank(b, index) != bl_rank(b, x) || bl_rank(b, source) != bl_rank(b, x) ||
               bl_term_of(b, source)->dtype != dtype || bl_term_of(b, index)->dtype != BL_I64;
  bl_ref whole = bl_copy(b, bl_move(b, x, dim, -1), dtype);
  varying_if(b, whole, bl_term_of(b, index)->varies || bl_term_of(b, source)->varies);
  bl_ref operands[] = {bl_move(b, index, dim, -1), bl_move(b, source, dim, -1), whole, whole};
  bl_instruction in = bl_kernel_on(b, primitive, 4, operands, (int[]){1, 1, 1, 0, 0});
  in.in_place = true;
  return bl_move(b, bl_emit(b, in, dtype, bl_shape_of(b, whole)), -1, dim);
}
