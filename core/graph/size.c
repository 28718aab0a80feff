#include "beamlet/graph.h"

const bl_size *bl_size_leaf(bl_arena *arena, bl_size_op op, int64_t value) {
  bl_size *size = BL_NEW(arena, bl_size, 1);
  *size = (bl_size){.op = op, .value = value};
  return size;
}

const bl_size *bl_size_apply(bl_arena *arena, bl_size_op op, const bl_size *left,
                             const bl_size *right) {
  if (left->op == BL_SIZE_UNKNOWN) return left;
  if (right->op == BL_SIZE_UNKNOWN) return right;
  bl_size *size = BL_NEW(arena, bl_size, 1);
  *size = (bl_size){.op = op, .left = left, .right = right};
  int64_t value = 0;
  if (left->op == BL_SIZE_NUMBER && right->op == BL_SIZE_NUMBER) {
    *size = (bl_size){.op = bl_size_eval(size, NULL, &value) ? BL_SIZE_NUMBER : BL_SIZE_UNKNOWN};
    size->value = value;
  }
  return size;
}

static bool divide(bl_size_op op, int64_t a, int64_t b, int64_t *value) {
  if (b == 0 || (a == INT64_MIN && b == -1)) return false;
  bool down = a % b != 0 && (a < 0) != (b < 0);
  *value = op == BL_SIZE_MOD ? a % b + (down ? b : 0) : a / b - down;
  return true;
}

static bool power(int64_t base, int64_t exponent, int64_t *value) {
  if (exponent < 0 || exponent > 64) return false;
  for (*value = 1; exponent > 0; exponent--) {
    if (__builtin_mul_overflow(*value, base, value)) return false;
  }
  return true;
}

bool bl_size_eval(const bl_size *size, const int64_t *symbols, int64_t *value) {
  int64_t a = 0;
  int64_t b = 0;
  if (size->left) {
    if (!bl_size_eval(size->left, symbols, &a)) return false;
    bool decided = (size->op == BL_SIZE_AND && !a) || (size->op == BL_SIZE_OR && a);
    if (!decided && !bl_size_eval(size->right, symbols, &b)) return false;
  }
  switch (size->op) {
  case BL_SIZE_NUMBER: *value = size->value; return true;
  case BL_SIZE_SYMBOL: return symbols && (*value = symbols[size->value]) >= 0;
  case BL_SIZE_ADD: return !__builtin_add_overflow(a, b, value);
  case BL_SIZE_SUB: return !__builtin_sub_overflow(a, b, value);
  case BL_SIZE_MUL: return !__builtin_mul_overflow(a, b, value);
  case BL_SIZE_FLOOR_DIV:
  case BL_SIZE_MOD: return divide(size->op, a, b, value);
  case BL_SIZE_POW: return power(a, b, value);
  case BL_SIZE_MIN: *value = a < b ? a : b; return true;
  case BL_SIZE_MAX: *value = a > b ? a : b; return true;
  case BL_SIZE_EQ: *value = a == b; return true;
  case BL_SIZE_NE: *value = a != b; return true;
  case BL_SIZE_LT: *value = a < b; return true;
  case BL_SIZE_LE: *value = a <= b; return true;
  case BL_SIZE_AND: *value = a && b; return true;
  case BL_SIZE_OR: *value = a || b; return true;
  default: return false;
  }
}

bool bl_size_multiple(const bl_size *size, int *symbol, int64_t *factor) {
  if (size->op == BL_SIZE_SYMBOL) {
    *symbol = (int)size->value;
    *factor = 1;
    return true;
  }
  if (size->op != BL_SIZE_MUL) return false;
  const bl_size *number = size->left->op == BL_SIZE_NUMBER ? size->left : size->right;
  const bl_size *rest = number == size->left ? size->right : size->left;
  return number->op == BL_SIZE_NUMBER && number->value > 0 &&
         bl_size_multiple(rest, symbol, factor) &&
         !__builtin_mul_overflow(*factor, number->value, factor);
}
