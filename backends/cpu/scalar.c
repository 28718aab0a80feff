/* Arithmetic on one element at a time. */
#include "scalar.h"

#include <math.h>
#include <string.h>

#include "elements.h"
#include "loop.h"

typedef uint32_t quad __attribute__((vector_size(16), aligned(4), may_alias));

/* to[i * to_pitch + j] = from[j * from_pitch + i], for `m` of i and `n` of j, both at least four.
 * The last block of each overlaps the one before. */
static void transpose(uint32_t *to, int64_t to_pitch, const uint32_t *from, int64_t from_pitch,
                      int64_t m, int64_t n) {
  for (int64_t row = 0; row < m; row += 4) {
    for (int64_t column = 0; column < n; column += 4) {
      int64_t i = row < m - 4 ? row : m - 4;
      int64_t j = column < n - 4 ? column : n - 4;
      quad v[4];
      for (int k = 0; k < 4; k++) v[k] = *(const quad *)(from + (j + k) * from_pitch + i);
      for (int round = 0; round < 2; round++) {
        quad mixed[] = {__builtin_shufflevector(v[0], v[2], 0, 4, 1, 5),
                        __builtin_shufflevector(v[0], v[2], 2, 6, 3, 7),
                        __builtin_shufflevector(v[1], v[3], 0, 4, 1, 5),
                        __builtin_shufflevector(v[1], v[3], 2, 6, 3, 7)};
        memcpy(v, mixed, sizeof v);
      }
      for (int k = 0; k < 4; k++) *(quad *)(to + (i + k) * to_pitch + j) = v[k];
    }
  }
}

bl_status bl_cpu_copy(const bl_launch *launch, bl_error *error) {
  (void)error;
  const bl_operand *y = &launch->operands[0];
  const bl_operand *x = &launch->operands[1];
  if (y->dtype == x->dtype && y->size == sizeof(uint32_t) && y->loop[0] == 1 && x->loop[1] == 1 &&
      x->loop[0] > 1 && launch->loop[0] >= 4 && launch->loop[1] >= 4) {
    BL_EACH(c, launch, 2) {
      transpose((uint32_t *)c.at[0], y->loop[1], (const uint32_t *)c.at[1], x->loop[0],
                launch->loop[1], launch->loop[0]);
    }
    return BL_OK;
  }
  /* A short innermost dimension makes short lines, so the next takes its place. */
  int inner = launch->loop[0] < 8 && launch->loop[1] > launch->loop[0];
  BL_EACH(c, launch, 2) {
    for (int64_t i = 0; i < launch->loop[!inner]; i++) {
      bl_cpu_line line = {c.at[0] + i * y->loop[!inner] * y->size,
                          c.at[1] + i * x->loop[!inner] * x->size, y->loop[inner], x->loop[inner],
                          launch->loop[inner]};
      bl_cpu_convert_line(line, y->dtype, x->dtype);
    }
  }
  return BL_OK;
}

static float python_remainder(float a, float b) {
  float rest = fmodf(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static float python_floor_div(float a, float b) {
  if (b == 0) return a / b;
  float rest = fmodf(a, b);
  return rintf((a - rest) / b - (float)(rest != 0 && (rest < 0) != (b < 0)));
}

static float real_op(bl_op op, float a, float b) {
  static float (*const UNARY[])(float) = {
      [BL_SIN] = sinf,     [BL_COS] = cosf,     [BL_TAN] = tanf,     [BL_ASIN] = asinf,
      [BL_ACOS] = acosf,   [BL_ATAN] = atanf,   [BL_SINH] = sinhf,   [BL_COSH] = coshf,
      [BL_ASINH] = asinhf, [BL_ACOSH] = acoshf, [BL_ATANH] = atanhf, [BL_ERFC] = erfcf};
  switch (op) {
  case BL_POW: return powf(a, b);
  case BL_ATAN2: return atan2f(a, b);
  case BL_HYPOT: return hypotf(a, b);
  case BL_FMOD: return fmodf(a, b);
  case BL_REMAINDER: return python_remainder(a, b);
  case BL_FLOOR_DIV: return python_floor_div(a, b);
  case BL_TRUNC_DIV: return truncf(a / b);
  default: return UNARY[op](a);
  }
}

static int64_t whole_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 ? 1 : base == -1 ? 1 - 2 * (exponent & 1) : 0;
  uint64_t result = 1;
  for (uint64_t factor = (uint64_t)base; exponent; exponent >>= 1, factor *= factor) {
    if (exponent & 1) result *= factor;
  }
  return (int64_t)result;
}

static int64_t divide(bl_op op, int64_t a, int64_t b) {
  int64_t quotient = b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
  int64_t rest = b == -1 ? 0 : a % b;
  bool down = rest != 0 && (rest < 0) != (b < 0) && (op == BL_REMAINDER || op == BL_FLOOR_DIV);
  return op == BL_FMOD || op == BL_REMAINDER ? rest + (down ? b : 0) : quotient - down;
}

/* Overflow wraps. */
int64_t bl_cpu_whole_op(bl_op op, int64_t a, int64_t b, int64_t c) {
  uint64_t bits = (uint64_t)a;
  switch (op) {
  case BL_NEG: return (int64_t)(0 - bits);
  case BL_ABS: return (int64_t)(a < 0 ? 0 - bits : bits);
  case BL_RELU: return a < 0 ? 0 : a;
  case BL_ADD: return (int64_t)(bits + (uint64_t)b);
  case BL_SUB: return (int64_t)(bits - (uint64_t)b);
  case BL_MUL: return (int64_t)(bits * (uint64_t)b);
  case BL_MAX: return a > b ? a : b;
  case BL_MIN: return a < b ? a : b;
  case BL_EQ: return a == b;
  case BL_NE: return a != b;
  case BL_LT: return a < b;
  case BL_LE: return a <= b;
  case BL_AND: return a & b;
  case BL_OR: return a | b;
  case BL_XOR: return a ^ b;
  case BL_WHERE: return a ? b : c;
  case BL_POW: return whole_power(a, b);
  case BL_SHIFT_LEFT: return (uint64_t)b < 64 ? (int64_t)(bits << b) : 0;
  case BL_SHIFT_RIGHT: return a >> ((uint64_t)b < 64 ? b : 63);
  default: return op >= BL_FMOD ? divide(op, a, b) : a;
  }
}

bl_status bl_cpu_scalar_map(const bl_launch *launch, bl_error *error) {
  bl_op op = (bl_op)launch->primitive->op;
  const bl_operand *o = launch->operands;
  int second = launch->n_operands > 2 ? 2 : 1;
  int third = launch->n_operands - 1;
  BL_EACH(c, launch, 1) {
    for (int64_t i = 0; o->dtype == BL_F32 && i < launch->loop[0]; i++) {
      ((float *)c.at[0])[i * o[0].loop[0]] = real_op(
          op, ((float *)c.at[1])[i * o[1].loop[0]], ((float *)c.at[second])[i * o[second].loop[0]]);
    }
    for (int64_t i = 0; o->dtype == BL_I64 && i < launch->loop[0]; i++) {
      int64_t b = ((int64_t *)c.at[second])[i * o[second].loop[0]];
      if (b == 0 && op >= BL_FMOD && op <= BL_TRUNC_DIV) {
        return BL_FAIL(error, BL_ERR_MODULE, "an integer is divided by zero");
      }
      ((int64_t *)c.at[0])[i * o[0].loop[0]] =
          bl_cpu_whole_op(op, ((int64_t *)c.at[1])[i * o[1].loop[0]], b,
                          ((int64_t *)c.at[third])[i * o[third].loop[0]]);
    }
  }
  return BL_OK;
}

bl_status bl_cpu_iota(const bl_launch *launch, bl_error *error) {
  (void)error;
  const bl_operand *y = launch->operands;
  BL_EACH(c, launch, 0) {
    for (int64_t i = 0; i < y->shape[0]; i++) ((int64_t *)c.at[0])[i * y->strides[0]] = i;
  }
  return BL_OK;
}

bl_status bl_cpu_check_reduce(const bl_launch *launch, bl_error *error) {
  bl_op op = (bl_op)launch->primitive->op;
  if (launch->operands[1].shape[0] > 0 || op == BL_ADD || op == BL_MUL) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE, "there is no %s of no values",
                 op == BL_MAX ? "greatest" : "least");
}

/* Reals accumulate in double, as in PyTorch. */
bl_status bl_cpu_scan(const bl_launch *launch, bl_error *error) {
  bl_op op = (bl_op)launch->primitive->op;
  const bl_operand *y = &launch->operands[0];
  const bl_operand *x = &launch->operands[1];
  bool reduces = launch->primitive->kernel == BL_REDUCE;
  int64_t step = reduces ? 0 : y->strides[0];
  BL_TRY(bl_cpu_check_reduce(launch, error));
  BL_EACH(c, launch, 0) {
    double real = op == BL_MUL;
    int64_t whole = op == BL_MAX ? INT64_MIN : op == BL_MIN ? INT64_MAX : op == BL_MUL;
    if (reduces) *(int64_t *)c.at[0] = whole;
    for (int64_t i = 0; i < x->shape[0]; i++) {
      if (x->dtype == BL_I64) {
        whole = bl_cpu_whole_op(op, whole, ((int64_t *)c.at[1])[i * x->strides[0]], 0);
        ((int64_t *)c.at[0])[i * step] = whole;
      } else {
        double value = ((float *)c.at[1])[i * x->strides[0]];
        real = op == BL_MUL ? real * value : real + value;
        ((float *)c.at[0])[i * step] = (float)real;
      }
    }
  }
  return BL_OK;
}
