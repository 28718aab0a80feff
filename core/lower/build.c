/* Sizes, shapes, and the instructions themselves. */
#include "lower/build.h"

bl_ref bl_fail(bl_builder *b) {
  b->failed = true;
  return 0;
}

const bl_size *bl_count(bl_builder *b, int64_t number) {
  return bl_size_leaf(b->program->arena, BL_SIZE_NUMBER, number);
}

const bl_size *bl_calculate(bl_builder *b, bl_size_op op, const bl_size *left,
                            const bl_size *right) {
  int64_t neutral = op == BL_SIZE_MUL;
  if (op == BL_SIZE_ADD || op == BL_SIZE_MUL) {
    if (left->op == BL_SIZE_NUMBER && left->value == neutral) return right;
    if (right->op == BL_SIZE_NUMBER && right->value == neutral) return left;
  }
  return bl_size_apply(b->program->arena, op, left, right);
}

const bl_size *bl_product(bl_builder *b, const bl_shape *shape, int first, int end) {
  const bl_size *product = bl_count(b, 1);
  for (int d = first; d < end; d++) product = bl_calculate(b, BL_SIZE_MUL, product, shape->dims[d]);
  return product;
}

bool bl_same_size(const bl_size *a, const bl_size *b) {
  return a == b ||
         (a->op == b->op && a->op != BL_SIZE_UNKNOWN && a->value == b->value &&
          (!a->left || (bl_same_size(a->left, b->left) && bl_same_size(a->right, b->right))));
}

int64_t bl_typical(const bl_builder *b, const bl_size *size, int64_t base) {
  if (size->op == BL_SIZE_NUMBER) return size->value;
  int64_t *symbols = BL_NEW(b->program->arena, int64_t, b->graph->n_symbols);
  for (size_t s = 0; s < b->graph->n_symbols; s++) symbols[s] = base * (1 + (int64_t)s);
  int64_t value = 0;
  return bl_size_eval(size, symbols, &value) ? value : -1;
}

void bl_shape_push(bl_builder *b, bl_shape *shape, const bl_size *size) {
  if (shape->rank == BL_MAX_RANK) {
    bl_fail(b);
  } else {
    shape->dims[shape->rank++] = size;
  }
}

bl_shape bl_broadcast(bl_builder *b, bl_shape first, bl_shape second, int core) {
  if (first.rank < core || second.rank < core) return bl_fail(b), (bl_shape){0};
  bl_shape result = first.rank >= second.rank ? first : second;
  const bl_shape *other = first.rank >= second.rank ? &second : &first;
  for (int d = 0; d < other->rank - core; d++) {
    const bl_size **size = &result.dims[d + result.rank - other->rank];
    if (bl_fixed(*size) == 1) *size = other->dims[d];
  }
  result.rank -= core;
  return result;
}

int bl_dim(bl_builder *b, bl_ref x, int64_t dim) {
  int rank = bl_rank(b, x);
  return dim < -rank || dim >= rank ? bl_fail(b) : (int)(dim < 0 ? dim + rank : dim);
}

const bl_size *bl_length(bl_builder *b, bl_ref x, int64_t dim) {
  int own = bl_dim(b, x, dim);
  return b->failed ? bl_count(b, 1) : bl_term_of(b, x)->shape.dims[own];
}

bl_instruction bl_maker(const bl_builder *b, bl_ref x) {
  return x ? b->program->code[bl_term_of(b, x)->maker] : (bl_instruction){.action = BL_DO_INPUT};
}

void bl_append(bl_builder *b, bl_instruction in) {
  in.origin = b->origin;
  in.name = b->name;
  in.per_event |= b->mixes;
  for (int r = 0; r < in.n_results; r++)
    bl_term_of(b, in.results[r])->maker = (int)b->program->n_code;
  *BL_PUSH(b->program->arena, b->program->code, b->program->n_code) = in;
}

bl_ref bl_emit(bl_builder *b, bl_instruction in, bl_dtype dtype, bl_shape shape) {
  bool varies = in.action == BL_DO_INPUT || in.action == BL_DO_SIZE || in.output ||
                (in.size && in.size->op != BL_SIZE_NUMBER);
  for (int o = 0; o < in.n_operands; o++) varies |= bl_term_of(b, in.operands[o])->varies;
  for (int d = 0; d < shape.rank; d++) b->failed |= shape.dims[d]->op == BL_SIZE_UNKNOWN;
  if (b->failed || dtype == BL_ANY_DTYPE) return bl_fail(b);
  in.results[0] = bl_term_new(b->program, dtype, &shape, varies);
  bl_append(b, in);
  return in.results[0];
}

bl_instruction bl_kernel_on(bl_builder *b, bl_primitive primitive, int n, const bl_ref *operands,
                            const int *core) {
  bl_instruction in = bl_instruction_new(b->program, BL_DO_KERNEL, n, 1);
  in.primitive = primitive;
  for (int i = 0; i < n; i++) in.operands[i] = operands[i];
  for (int i = 0; core && i <= n; i++) {
    in.core[i] = core[i];
    b->failed |= i > 0 && operands[i - 1] && bl_rank(b, operands[i - 1]) < core[i];
  }
  return in;
}
