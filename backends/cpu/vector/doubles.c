/* The operators of BL_MAP on float64. */
#include <math.h>

#include "library.h"
#include "wide.h"

typedef double vd __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
typedef int64_t vl __attribute__((vector_size(4 * LANES)));

#define EACH_DOUBLE(i) \
  for (int i = 0; (i) < DOUBLES; (i)++) /* NOLINT(bugprone-macro-parentheses) */

BL_INLINE vd all(double value) {
  return value - (vd){0};
}

BL_INLINE vd pick(vl mask, vd yes, vd no) {
  return (vd)choose((vi)mask, (vf)yes, (vf)no);
}

BL_INLINE vd as_number(vl mask) {
  return (vd)(mask & (vl)all(1));
}

BL_INLINE vd magnitude(vd x) {
  return (vd)((vl)x & INT64_MAX);
}

BL_INLINE vd with_sign_of(vd x, vd sign) {
  return (vd)((vl)magnitude(x) | ((vl)sign & INT64_MIN));
}

BL_INLINE vd rounded(vd x) {
  vd size = magnitude(x);
  return pick(size < 0x1p52, with_sign_of((size + 0x1p52) - 0x1p52, x), x);
}

BL_INLINE vd floored(vd x) {
  return rounded(x) - as_number(rounded(x) > x);
}

BL_INLINE vd root(vd x) {
#ifdef X86
  return X86_DOUBLES(sqrt)(x);
#else
  EACH_DOUBLE(i) x[i] = __builtin_sqrt(x[i]);
  return x;
#endif
}

/* Beyond `limit`, SLEEF overflows where the result does not. */
BL_INLINE vd mended(vd result, vd x, double limit, double (*function)(double)) {
  if (!lane_bits((vi)(magnitude(x) > limit))) return result;
  EACH_DOUBLE(i) result[i] = fabs(x[i]) > limit ? function(x[i]) : result[i];
  return result;
}

/* The quotient may round up to the next integer, and what it then leaves is exact too. */
BL_INLINE vd modulus(vd a, vd b) {
#ifdef X86
  vd quotient = magnitude(a / b);
  if (!lane_bits((vi) ~((quotient < 0x1p52) & (magnitude(b) < INFINITY)))) {
    vd rest = X86_DOUBLES(fnmadd)(floored(quotient), magnitude(b), magnitude(a));
    return with_sign_of(pick(rest < 0, rest + magnitude(b), rest), a);
  }
#endif
  EACH_DOUBLE(i) a[i] = fmod(a[i], b[i]);
  return a;
}

BL_INLINE vd python_divide(bl_op op, vd a, vd b) {
  vd rest = modulus(a, b);
  vl down = (rest != 0) & ((rest < 0) ^ (b < 0));
  if (op == BL_REMAINDER) return pick(down, rest + b, rest);
  vd quotient = rounded((a - rest) / b - as_number(down));
  return pick(b == 0, a / b, pick(quotient == 0, with_sign_of(quotient, a / b), quotient));
}

/* NOLINTBEGIN(misc-redundant-expression) */
BL_INLINE vd apply(bl_op op, vd a, vd b, vd c) {
  switch (op) {
  case BL_NEG: return -a;
  case BL_ABS: return magnitude(a);
  case BL_RELU: return pick(a < 0, all(0), a);
  case BL_SQRT: return root(a);
  case BL_EXP: return DOUBLES1(exp, u10, a);
  case BL_EXPM1: return DOUBLES1(expm1, u10, a);
  case BL_LOG: return DOUBLES1(log, u10, a);
  case BL_LOG2: return DOUBLES1(log2, u10, a);
  case BL_LOG10: return DOUBLES1(log10, u10, a);
  case BL_LOG1P: return mended(DOUBLES1(log1p, u10, a), a, 1e300, log1p);
  case BL_TANH: return DOUBLES1(tanh, u35, a);
  case BL_SIGMOID: return 1 / (1 + DOUBLES1(exp, u10, -a));
  case BL_SILU: return a / (1 + DOUBLES1(exp, u10, -a));
  case BL_ERF: return DOUBLES1(erf, u10, a);
  case BL_ERFC: return DOUBLES1(erfc, u15, a);
  case BL_GELU: return 0.5 * a * (1 + DOUBLES1(erf, u10, a * M_SQRT1_2));
  case BL_SIN: return DOUBLES1(sin, u35, a);
  case BL_COS: return DOUBLES1(cos, u35, a);
  case BL_TAN: return DOUBLES1(tan, u35, a);
  case BL_ASIN: return DOUBLES1(asin, u35, a);
  case BL_ACOS: return DOUBLES1(acos, u35, a);
  case BL_ATAN: return DOUBLES1(atan, u35, a);
  case BL_SINH: return mended(DOUBLES1(sinh, u35, a), a, 709, sinh);
  case BL_COSH: return mended(DOUBLES1(cosh, u35, a), a, 709, cosh);
  case BL_ASINH: return mended(DOUBLES1(asinh, u10, a), a, 1e150, asinh);
  case BL_ACOSH: return mended(DOUBLES1(acosh, u10, a), a, 1e150, acosh);
  case BL_ATANH: return DOUBLES1(atanh, u10, a);
  case BL_ROUND: return rounded(a);
  case BL_FLOOR: return floored(a);
  case BL_ELU: return pick(a > 0, a, DOUBLES1(expm1, u10, a));
  case BL_LEAKY: return pick(a > 0, a, a * b);
  case BL_ADD: return a + b;
  case BL_SUB: return a - b;
  case BL_MUL: return a * b;
  case BL_DIV: return a / b;
  case BL_MAX: return pick((a != a) | (a > b), a, b);
  case BL_MIN: return pick((a != a) | (a < b), a, b);
  case BL_EQ: return as_number(a == b);
  case BL_NE: return as_number(a != b);
  case BL_LT: return as_number(a < b);
  case BL_LE: return as_number(a <= b);
  case BL_COPYSIGN: return with_sign_of(a, b);
  case BL_WHERE: return pick(a != 0, b, c);
  case BL_POW: return DOUBLES2(pow, u10, a, b);
  case BL_ATAN2: return DOUBLES2(atan2, u35, a, b);
  case BL_HYPOT: return DOUBLES2(hypot, u35, a, b);
  case BL_FMOD: return modulus(a, b);
  case BL_REMAINDER:
  case BL_FLOOR_DIV: return python_divide(op, a, b);
  default: return a;
  }
}
/* NOLINTEND(misc-redundant-expression) */

BL_INLINE void map_with(bl_op op, bl_block block) {
  vd *y = block.at[0];
  const vd *a = block.at[1], *b = block.at[2], *c = block.at[3];
  for (int64_t i = 0; i * DOUBLES < block.n; i++) y[i] = apply(op, a[i], b[i], c[i]);
}

void ISA(bl_cpu_map_doubles)(bl_op op, const bl_block *block) {
  switch (op) {
#define CASE(constant, name, operands) \
  case constant: map_with(constant, *block); break;
    BL_OPS(CASE)
#undef CASE
  }
}
