/* The few kernels that every graph is lowered to, as a backend implements them.
 *
 * A kernel works on the last dimensions of each operand, its *core*, and is repeated over all the
 * others, its *loop*. Real numbers and bools are float32 here, and integers int64. A result may
 * depend on `along`, but never on the loop's sizes or on any stride: that keeps it the same, bit
 * for bit, at any batch size. */
#ifndef BEAMLET_PRIMITIVE_H
#define BEAMLET_PRIMITIVE_H

#include "beamlet/tensor.h"

/* Each with its operands, the result first, and the dimensions of their cores. */
typedef enum bl_kernel {
  BL_COPY,    /* y = x, converting any dtype */
  BL_MAP,     /* y = op(a, b, c); also in float64 and uint64 */
  BL_IOTA,    /* y[n] = 0, 1, 2... */
  BL_REDUCE,  /* y[1] = op over x[n] */
  BL_SOFTMAX, /* y[n] from x[n] * `number`; op is a bl_softmax */
  BL_NORM,    /* y[n] from x[n], scale[n] and shift[n], with `number` as epsilon; op is a bl_norm */
  BL_SCAN,    /* y[n] = running sum or product of x[n] */
  BL_SORT,    /* y[k] = the places of the k least (BL_MIN) or greatest (BL_MAX) of x[n]; stable */
  BL_GATHER,  /* y[i] = x[index[i]], of any dtype */
  BL_SCATTER, /* y[index[i]] = op(y[index[i]], x[i]), in order; BL_SET takes any dtype */
  BL_DENSE,   /* y[..., m] = bias[m] + weights * x[..., k] + add[..., m]; see bl_kernels */
  BL_MATMUL,  /* y[m, n] = a[m, k] b[k, n] */
  BL_KERNEL_COUNT
} bl_kernel;

/* X(constant, name, operands). They treat NaN and infinity as PyTorch does. */
/* clang-format off */
#define BL_OPS(X) \
  X(BL_SET, "set", 1) X(BL_NEG, "neg", 1) X(BL_ABS, "abs", 1) X(BL_RELU, "relu", 1) \
  X(BL_SQRT, "sqrt", 1) X(BL_EXP, "exp", 1) X(BL_EXPM1, "expm1", 1) X(BL_LOG, "log", 1) \
  X(BL_LOG1P, "log1p", 1) X(BL_TANH, "tanh", 1) X(BL_SIGMOID, "sigmoid", 1) \
  X(BL_SILU, "silu", 1) X(BL_ERF, "erf", 1) X(BL_GELU, "gelu", 1) X(BL_ROUND, "round", 1) \
  X(BL_FLOOR, "floor", 1) X(BL_ELU, "elu", 1) X(BL_LEAKY, "leaky", 2) X(BL_ADD, "+", 2) \
  X(BL_SUB, "-", 2) X(BL_MUL, "*", 2) X(BL_DIV, "/", 2) X(BL_MAX, "max", 2) X(BL_MIN, "min", 2) \
  X(BL_EQ, "==", 2) X(BL_NE, "!=", 2) X(BL_LT, "<", 2) X(BL_LE, "<=", 2) X(BL_AND, "and", 2) \
  X(BL_OR, "or", 2) X(BL_XOR, "xor", 2) X(BL_COPYSIGN, "copysign", 2) X(BL_PAIR, "pair", 2) \
  X(BL_WHERE, "where", 3) X(BL_LOG2, "log2", 1) X(BL_LOG10, "log10", 1) X(BL_SIN, "sin", 1) \
  X(BL_COS, "cos", 1) X(BL_TAN, "tan", 1) X(BL_ASIN, "asin", 1) X(BL_ACOS, "acos", 1) \
  X(BL_ATAN, "atan", 1) X(BL_SINH, "sinh", 1) X(BL_COSH, "cosh", 1) X(BL_ASINH, "asinh", 1) \
  X(BL_ATANH, "atanh", 1) X(BL_ERFC, "erfc", 1) X(BL_POW, "pow", 2) X(BL_ATAN2, "atan2", 2) \
  X(BL_HYPOT, "hypot", 2) X(BL_ACOSH, "acosh", 1) X(BL_FMOD, "fmod", 2) X(BL_REMAINDER, "%", 2) \
  X(BL_FLOOR_DIV, "//", 2) X(BL_TRUNC_DIV, "trunc/", 2) X(BL_SHIFT_LEFT, "<<", 2) \
  X(BL_SHIFT_RIGHT, ">>", 2)
/* clang-format on */

/* BL_PAIR puts two values, rounded to bfloat16, in the low and the high half of one. */
typedef enum bl_op {
#define BL_OP(constant, name, operands) constant,
  BL_OPS(BL_OP)
#undef BL_OP
} bl_op;

/* Operators that integers have too. */
static inline bool bl_suits_integers(bl_op op) {
  return op <= BL_RELU || op == BL_ROUND || op == BL_FLOOR || op == BL_POW || op == BL_WHERE ||
         (op >= BL_ADD && op <= BL_XOR && op != BL_DIV) || op >= BL_FMOD;
}

/* BL_SAFE_SOFTMAX gives zeros, not NaN, where every value is minus infinity. */
typedef enum bl_softmax { BL_PLAIN_SOFTMAX, BL_SAFE_SOFTMAX, BL_LOG_SOFTMAX } bl_softmax;
typedef enum bl_norm { BL_LAYER_NORM, BL_RMS_NORM } bl_norm;

/* One dimension of a convolution. */
typedef struct bl_window {
  int64_t size, stride, padding, dilation;
} bl_window;

enum { BL_MAX_OPERANDS = 5, BL_MAX_CORE = 3, BL_MAX_TAPS = 256, BL_SPARSE_VECTORS = 8 };

typedef struct bl_primitive {
  bl_kernel kernel;
  int op;
  float number;
  bool relu;      /* BL_DENSE and BL_NORM: applied last */
  bool wrap;      /* BL_GATHER and BL_SCATTER: a negative index counts from the end */
  bool paired;    /* BL_DENSE: x and the weights come from BL_PAIR */
  bool sparse;    /* BL_DENSE: x is rich in zeros, which may be skipped */
  bool depthwise; /* BL_DENSE with windows: k is 1, and output m reads channel m of x */
  bool along;     /* x lies along its core, so vectors should too; otherwise along the loop */
  int n_windows;
  bl_window windows[2]; /* BL_DENSE: the core has these dimensions before its last */
} bl_primitive;

/* Strides count elements, and may be 0 or negative. */
typedef struct bl_operand {
  char *data; /* NULL if it is left out */
  bl_dtype dtype;
  int64_t size; /* of an element */
  int64_t shape[BL_MAX_CORE], strides[BL_MAX_CORE];
  int64_t loop[BL_MAX_RANK + 1];
} bl_operand;

typedef struct bl_launch {
  const bl_primitive *primitive;
  int n_operands;
  int rank;                      /* of the loop, at least 2 */
  int64_t loop[BL_MAX_RANK + 1]; /* innermost first; none is 0 */
  bl_operand operands[BL_MAX_OPERANDS];
} bl_launch;

/* What the factors of a product with weights may be rounded to. It is summed in float32. */
typedef enum bl_precision { BL_FP32, BL_ROUND_BF16, BL_ROUND_FP16, BL_ROUND_TF32 } bl_precision;

struct bl_stream;
struct bl_work;

/* A failure, such as an index out of range, is BL_ERR_MODULE. */
typedef struct bl_kernels {
  const char *name; /* of the instruction set */
  /* BL_DENSE takes its weights as [m / lanes, taps, k, lanes], and its bias as [m], both padded to
   * a multiple of `lanes` outputs. They have no loop. If it is `sparse`, the weights have
   * BL_SPARSE_VECTORS times as many lanes. */
  int lanes;
  bool bfloat16; /* it takes `paired` operands */
  bl_status (*run[BL_KERNEL_COUNT])(const bl_launch *launch, bl_error *error);

  /* A device has this in place of `run`: see device/work.h. `work` is the host's copy of what lies
   * at `on_device`, and lasts only for the call. */
  bl_status (*enqueue)(const struct bl_stream *stream, const struct bl_work *work,
                       const struct bl_work *on_device, bl_error *error);
  unsigned tensor_cores; /* a bit for each bl_precision that they take */
} bl_kernels;

#endif
