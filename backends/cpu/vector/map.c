/* BL_MAP on float32. */
#include "functions.h"
#include "library.h"
#include "loop.h"
#include "wide.h"

BL_INLINE vf as_number(vi mask) {
  return (vf)(mask & (vi)splat(1));
}

/* The others go by way of float64. */
BL_INLINE bool suits_floats(bl_op op) {
  return op < BL_ACOSH;
}

BL_INLINE vf apply(bl_op op, vf a, vf b, vf c) {
  switch (op) {
  case BL_NEG: return -a;
  case BL_ABS: return magnitude(a);
  case BL_RELU: return rectified(a);
  case BL_SQRT: return root_of(a);
  case BL_EXP: return exp_of(a);
  case BL_EXPM1: return choose(a > 80, exp_of(a), small_expm1(lesser_of(splat(80), a)));
  case BL_LOG: return log_of(a);
  case BL_LOG1P: return log1p_of(a);
  case BL_TANH: return tanh_of(a);
  case BL_SIGMOID: return logistic(a);
  case BL_SILU: return a * logistic(a);
  case BL_ERF: return with_sign_of(1 - erf_tail(a), a);
  case BL_GELU: return gelu_of(a);
  case BL_ROUND: return rounded(a);
  case BL_FLOOR: return rounded(a) - as_number(rounded(a) > a);
  case BL_ELU: return elu_of(a);
  case BL_LEAKY: return choose(a > 0, a, a * b);
  case BL_ADD: return a + b;
  case BL_SUB: return a - b;
  case BL_MUL: return a * b;
  case BL_DIV: return a / b;
  case BL_MAX:
  case BL_OR: return maximum(a, b);
  case BL_MIN:
  case BL_AND: return minimum(a, b);
  case BL_EQ: return as_number(a == b);
  case BL_NE:
  case BL_XOR: return as_number(a != b);
  case BL_LT: return as_number(a < b);
  case BL_LE: return as_number(a <= b);
  case BL_COPYSIGN: return with_sign_of(a, b);
  case BL_PAIR: return (vf)(bfloat16_bits(a) >> 16 | bfloat16_bits(b));
  case BL_WHERE: return choose(a != 0, b, c);
  case BL_LOG2: return FLOATS1(log2, u10, a);
  case BL_LOG10: return FLOATS1(log10, u10, a);
  case BL_SIN: return FLOATS1(sin, u35, a);
  case BL_COS: return FLOATS1(cos, u35, a);
  case BL_TAN: return FLOATS1(tan, u35, a);
  case BL_ASIN: return FLOATS1(asin, u35, a);
  case BL_ACOS: return FLOATS1(acos, u35, a);
  case BL_ATAN: return FLOATS1(atan, u35, a);
  case BL_SINH: return sinh_of(a);
  case BL_COSH: return half_exp(a) + 0.25F / half_exp(a);
  case BL_ASINH: return asinh_of(a);
  case BL_ATANH: return FLOATS1(atanh, u10, a);
  case BL_ERFC: return FLOATS1(erfc, u15, a);
  case BL_POW: return FLOATS2(pow, u10, a, b);
  case BL_ATAN2: return FLOATS2(atan2, u35, a, b);
  case BL_HYPOT: return FLOATS2(hypot, u35, a, b);
  default: return a;
  }
}

/* One line of the loop. Operands that the operator lacks repeat the first. */
typedef struct line {
  float *at[4];
  int64_t steps[4];
} line;

/* Values from `first` to `end`, at any strides. */
static __attribute__((noinline)) void map_slowly(bl_op op, const line *l, int64_t first,
                                                 int64_t end) {
  for (int64_t i = first; i < end; i += LANES) {
    vf x[4];
    for (int o = 1; o < 4; o++) {
      x[o] = l->steps[o] ? load_some(l->at[o] + i * l->steps[o], l->steps[o], end - i)
                         : splat(*l->at[o]);
    }
    store_some(l->at[0] + i * l->steps[0], l->steps[0], end - i, apply(op, x[1], x[2], x[3]));
  }
}

/* An activation is one long chain of steps. A processor overlaps several only if their steps
 * alternate, so some vectors go abreast, and the compiler is told to schedule them. */
enum { ABREAST = 4, SPAN = ABREAST * LANES };
#define EACH_ABREAST _Pragma("GCC unroll 4") for (int64_t j = 0; j < ABREAST; j++)
#ifdef __clang__
#define SCHEDULED
#else
#define SCHEDULED __attribute__((optimize("schedule-insns", "sched-pressure")))
#endif

BL_INLINE bool is_activation(bl_op op) {
  return op == BL_TANH || op == BL_GELU || op == BL_ELU || op == BL_SIGMOID || op == BL_SILU;
}

/* Whole vectors, where each operand has a stride of 1 or 0. */
BL_INLINE void map_quickly(bl_op op, int n_operands, const line *l, int64_t end) {
  float repeated[4][LANES];
  const float *at[4];
  int64_t steps[4];
  for (int o = 1; o < 4; o++) {
    int own = o <= n_operands ? o : 1;
    steps[o] = l->steps[own];
    at[o] = steps[o] ? l->at[own] : repeated[own];
    if (o == own && !steps[o]) store(repeated[o], splat(*l->at[o]));
  }
  float *y = l->at[0];
  int64_t i = 0;
  for (; is_activation(op) && steps[1] && i + SPAN <= end; i += SPAN) {
    vf x[ABREAST];
    EACH_ABREAST x[j] = load(at[1] + i + j * LANES);
    EACH_ABREAST x[j] = apply(op, x[j], x[j], x[j]);
    EACH_ABREAST store(y + i + j * LANES, x[j]);
  }
#pragma GCC unroll 2
  for (; i < end; i += LANES) {
    store(y + i, apply(op, load(at[1] + i * steps[1]), load(at[2] + i * steps[2]),
                       load(at[3] + i * steps[3])));
  }
}

SCHEDULED static void map_line(bl_op op, const line *l, int64_t end) {
  switch (op) {
#define CASE(constant, name, operands)                                   \
  case constant:                                                         \
    if (suits_floats(constant)) map_quickly(constant, operands, l, end); \
    break;
    BL_OPS(CASE)
#undef CASE
  }
}

bl_status ISA(bl_cpu_map)(const bl_launch *launch, bl_error *error) {
  const bl_operand *operands = launch->operands;
  bool copies = launch->primitive->kernel == BL_COPY;
  bl_op op = copies ? BL_SET : (bl_op)launch->primitive->op;
  bool quick = operands[0].loop[0] == 1;
  for (int o = 1; o < launch->n_operands; o++) quick &= (uint64_t)operands[o].loop[0] <= 1;
  if (operands[0].dtype != BL_F32 || !suits_floats(op)) return ISA(bl_cpu_map_wide)(launch, error);
  int64_t n = launch->loop[0];
  int64_t whole = quick ? n / LANES * LANES : 0;
  BL_EACH(c, launch, 2) {
    line l;
    int64_t next[4];
    for (int o = 0; o < 4; o++) {
      int own = o < launch->n_operands ? o : 1;
      l.at[o] = (float *)c.at[own];
      l.steps[o] = operands[own].loop[0];
      next[o] = operands[own].loop[1];
    }
    for (int64_t i = 0; i < launch->loop[1]; i++) {
      for (int o = 0; i && o < 4; o++) l.at[o] += next[o];
      if (whole) map_line(op, &l, whole);
      if (whole < n) map_slowly(op, &l, whole, n);
    }
  }
  return BL_OK;
}
