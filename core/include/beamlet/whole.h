/* The operators of BL_MAP on one integer, for int64 and for uint64. Overflow wraps. */
#ifndef BEAMLET_WHOLE_H
#define BEAMLET_WHOLE_H

#include "beamlet/element.h"
#include "beamlet/primitive.h"

BL_INLINE int64_t bl_whole_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 ? 1 : base == -1 ? 1 - 2 * (exponent & 1) : 0;
  uint64_t result = 1;
  for (uint64_t factor = (uint64_t)base; exponent; exponent >>= 1, factor *= factor) {
    if (exponent & 1) result *= factor;
  }
  return (int64_t)result;
}

BL_INLINE bool bl_op_divides(bl_op op) {
  return op >= BL_FMOD && op <= BL_TRUNC_DIV;
}

BL_INLINE int64_t bl_whole_divide(bl_op op, bool is_signed, int64_t a, int64_t b) {
  bool rest_wanted = op == BL_FMOD || op == BL_REMAINDER;
  if (!is_signed)
    return (int64_t)(rest_wanted ? (uint64_t)a % (uint64_t)b : (uint64_t)a / (uint64_t)b);
  int64_t quotient = b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
  int64_t rest = b == -1 ? 0 : a % b;
  bool down = rest != 0 && (rest < 0) != (b < 0) && (op == BL_REMAINDER || op == BL_FLOOR_DIV);
  return rest_wanted ? rest + (down ? b : 0) : quotient - down;
}

/* It must not divide by zero. */
BL_INLINE int64_t bl_whole_op(bl_op op, bool is_signed, int64_t a, int64_t b, int64_t c) {
  uint64_t bits = (uint64_t)a;
  int64_t flip = is_signed ? 0 : INT64_MIN; /* puts unsigned values in signed order */
  switch (op) {
  case BL_NEG: return (int64_t)(0 - bits);
  case BL_ABS: return (int64_t)(is_signed && a < 0 ? 0 - bits : bits);
  case BL_RELU: return is_signed && a < 0 ? 0 : a;
  case BL_ADD: return (int64_t)(bits + (uint64_t)b);
  case BL_SUB: return (int64_t)(bits - (uint64_t)b);
  case BL_MUL: return (int64_t)(bits * (uint64_t)b);
  case BL_MAX: return (a ^ flip) > (b ^ flip) ? a : b;
  case BL_MIN: return (a ^ flip) < (b ^ flip) ? a : b;
  case BL_EQ: return a == b;
  case BL_NE: return a != b;
  case BL_LT: return (a ^ flip) < (b ^ flip);
  case BL_LE: return (a ^ flip) <= (b ^ flip);
  case BL_AND: return a & b;
  case BL_OR: return a | b;
  case BL_XOR: return a ^ b;
  case BL_WHERE: return a ? b : c;
  case BL_POW: return bl_whole_power(a, b);
  case BL_SHIFT_LEFT: return (int64_t)(bits << (b & 63)) & -(int64_t)((uint64_t)b < 64);
  case BL_SHIFT_RIGHT:
    if (!is_signed) return (int64_t)(bits >> (b & 63)) & -(int64_t)((uint64_t)b < 64);
    return (int64_t)((bits ^ (uint64_t)(a >> 63)) >> ((uint64_t)b < 64 ? b : 63)) ^ a >> 63;
  default: return bl_op_divides(op) ? bl_whole_divide(op, is_signed, a, b) : a;
  }
}

#endif
