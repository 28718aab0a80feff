/* The operators of BL_MAP on one real number. This is included for each type, with BL_REAL as that
 * type and BL_MATH(name) as the name of a function on it. */

BL_INLINE BL_REAL BL_MATH(bl_python_divide)(bl_op op, BL_REAL a, BL_REAL b) {
  BL_REAL rest = BL_MATH(fmod)(a, b);
  bool down = rest != 0 && (rest < 0) != (b < 0);
  if (op != BL_FLOOR_DIV) return down && op == BL_REMAINDER ? rest + b : rest;
  BL_REAL quotient = BL_MATH(rint)((a - rest) / b - (BL_REAL)down);
  return b == 0 ? a / b : quotient == 0 ? BL_MATH(copysign)(quotient, a / b) : quotient;
}

BL_INLINE BL_REAL BL_MATH(bl_real_op)(bl_op op, BL_REAL a, BL_REAL b, BL_REAL c) {
  switch (op) {
  case BL_NEG: return -a;
  case BL_ABS: return BL_MATH(fabs)(a);
  case BL_RELU: return a < 0 ? 0 : a;
  case BL_SQRT: return BL_MATH(sqrt)(a);
  case BL_EXP: return BL_MATH(exp)(a);
  case BL_EXPM1:
  case BL_ELU: return op == BL_ELU && a > 0 ? a : BL_MATH(expm1)(a);
  case BL_LOG: return BL_MATH(log)(a);
  case BL_LOG1P: return BL_MATH(log1p)(a);
  case BL_TANH: return BL_MATH(tanh)(a);
  case BL_SIGMOID:
  case BL_SILU: return (op == BL_SILU ? a : 1) / (1 + BL_MATH(exp)(-a));
  case BL_ERF: return BL_MATH(erf)(a);
  case BL_GELU: return a / 2 * (1 + BL_MATH(erf)(a * (BL_REAL)0.70710678118654752440));
  case BL_ROUND: return BL_MATH(rint)(a);
  case BL_FLOOR: return BL_MATH(floor)(a);
  case BL_LEAKY: return a > 0 ? a : a * b;
  case BL_ADD: return a + b;
  case BL_SUB: return a - b;
  case BL_MUL: return a * b;
  case BL_DIV: return a / b;
  case BL_MAX:
  case BL_OR: return a != a || a > b ? a : b;
  case BL_MIN:
  case BL_AND: return a != a || a < b ? a : b;
  case BL_EQ: return (BL_REAL)(a == b);
  case BL_NE:
  case BL_XOR: return (BL_REAL)(a != b);
  case BL_LT: return (BL_REAL)(a < b);
  case BL_LE: return (BL_REAL)(a <= b);
  case BL_COPYSIGN: return BL_MATH(copysign)(a, b);
  case BL_WHERE: return a != 0 ? b : c;
  case BL_LOG2: return BL_MATH(log2)(a);
  case BL_LOG10: return BL_MATH(log10)(a);
  case BL_SIN: return BL_MATH(sin)(a);
  case BL_COS: return BL_MATH(cos)(a);
  case BL_TAN: return BL_MATH(tan)(a);
  case BL_ASIN: return BL_MATH(asin)(a);
  case BL_ACOS: return BL_MATH(acos)(a);
  case BL_ATAN: return BL_MATH(atan)(a);
  case BL_SINH: return BL_MATH(sinh)(a);
  case BL_COSH: return BL_MATH(cosh)(a);
  case BL_ASINH: return BL_MATH(asinh)(a);
  case BL_ATANH: return BL_MATH(atanh)(a);
  case BL_ERFC: return BL_MATH(erfc)(a);
  case BL_POW: return BL_MATH(pow)(a, b);
  case BL_ATAN2: return BL_MATH(atan2)(a, b);
  case BL_HYPOT: return BL_MATH(hypot)(a, b);
  case BL_ACOSH: return BL_MATH(acosh)(a);
  case BL_FMOD:
  case BL_REMAINDER:
  case BL_FLOOR_DIV: return BL_MATH(bl_python_divide)(op, a, b);
  case BL_SET:
  case BL_PAIR: /* no device takes pairs, and lowering gives the rest integers alone */
  case BL_TRUNC_DIV:
  case BL_SHIFT_LEFT:
  case BL_SHIFT_RIGHT: break;
  }
  return a;
}

#undef BL_REAL
#undef BL_MATH
