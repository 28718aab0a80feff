/* Kernels that go along one dimension: reductions, softmax and normalisation.
 *
 * Each is written once, on a strip of vectors. Either each lane is another entry of the loop, and
 * the strip has one vector for each step along the core; or the vectors lie along the core, and
 * their lanes are combined at the end. */
#include "functions.h"
#include "loop.h"
#include "scalar.h"

/* Sums start anew after this many vectors, which keeps the rounding of a long one small. */
enum { BLOCK = 256 };

typedef enum form { FULL_LANES, SOME_LANES, ALONG } form;

typedef struct strip {
  float *at[4];
  int64_t core[4], lane[4]; /* strides */
  int64_t length;           /* of the core */
  int64_t lanes;            /* that are in use, unless ALONG */
} strip;

BL_INLINE int64_t n_vectors(form f, const strip *s) {
  return f == ALONG ? (s->length + LANES - 1) / LANES : s->length;
}

/* Lanes beyond the end of the core become `neutral`. */
BL_INLINE vf masked(form f, const strip *s, int64_t j, vf value, float neutral) {
  int64_t left = s->length - j * LANES;
  return f == ALONG && left < LANES ? choose(first_lanes(left), value, splat(neutral)) : value;
}

BL_INLINE vf get(form f, const strip *s, int o, int64_t j) {
  if (f == ALONG && s->core[o])
    return load_some(s->at[o] + j * LANES * s->core[o], s->core[o], s->length - j * LANES);
  if (f == ALONG || o > 1) return splat(s->at[o][f == ALONG ? 0 : j * s->core[o]]);
  const float *from = s->at[o] + j * s->core[o];
  return f == FULL_LANES ? load(from) : load_some(from, s->lane[o], s->lanes);
}

BL_INLINE void put(form f, const strip *s, int64_t j, vf value) {
  if (f == ALONG) {
    store_some(s->at[0] + j * LANES * s->core[0], s->core[0], s->length - j * LANES, value);
  } else {
    store_some(s->at[0] + j * s->core[0], f == FULL_LANES ? 1 : s->lane[0],
               f == FULL_LANES ? LANES : s->lanes, value);
  }
}

BL_INLINE vf combine(bl_op op, vf a, vf b) {
  return op == BL_ADD ? a + b : op == BL_MUL ? a * b : op == BL_MAX ? maximum(a, b) : minimum(a, b);
}

/* Gives every lane the combination of all. */
BL_INLINE vf across(form f, bl_op op, vf value) {
#pragma GCC unroll 4
  for (int distance = LANES / 2; f == ALONG && distance > 0; distance /= 2) {
    float own[LANES], other[LANES];
    store(own, value);
#pragma GCC unroll 16
    EACH_LANE(i) other[i] = own[i ^ distance];
    value = combine(op, value, load(other));
  }
  return value;
}

typedef enum summand { PLAIN, SQUARED_OFFSET } summand;

BL_INLINE vf term(form f, bl_op op, summand what, const strip *s, int64_t j, vf centre, vf sum) {
  float neutral = op == BL_MAX ? -INFINITY : op == BL_MIN ? INFINITY : (float)(op == BL_MUL);
  if (what == PLAIN) return combine(op, sum, masked(f, s, j, get(f, s, 1, j), neutral));
  vf offset = masked(f, s, j, get(f, s, 1, j) - centre, 0);
  return fma_of(offset, offset, sum);
}

/* Four chains hide the latency of each step. */
BL_INLINE vf fold(form f, bl_op op, summand what, const strip *s, vf centre) {
  vf neutral = splat(op == BL_MAX ? -INFINITY : op == BL_MIN ? INFINITY : (float)(op == BL_MUL));
  vf total = neutral;
  for (int64_t j = 0, n = n_vectors(f, s); j < n;) {
    vf a = neutral, b = neutral, c = neutral, d = neutral;
    int64_t end = n - j < BLOCK ? n : j + BLOCK;
    for (; j + 4 <= end; j += 4) {
      a = term(f, op, what, s, j, centre, a);
      b = term(f, op, what, s, j + 1, centre, b);
      c = term(f, op, what, s, j + 2, centre, c);
      d = term(f, op, what, s, j + 3, centre, d);
    }
    for (; j < end; j++) a = term(f, op, what, s, j, centre, a);
    total = combine(op, total, combine(op, combine(op, a, b), combine(op, c, d)));
  }
  return across(f, op, total);
}

BL_INLINE void reduce(form f, const strip *s, bl_op op) {
  vf zero = splat(0);
  vf result = op == BL_ADD   ? fold(f, BL_ADD, PLAIN, s, zero)
              : op == BL_MUL ? fold(f, BL_MUL, PLAIN, s, zero)
              : op == BL_MAX ? fold(f, BL_MAX, PLAIN, s, zero)
                             : fold(f, BL_MIN, PLAIN, s, zero);
  if (f == ALONG) {
    *s->at[0] = result[0];
  } else {
    put(SOME_LANES, s, 0, result);
  }
}

BL_INLINE void softmax(form f, const strip *s, bl_softmax kind, float scale) {
  int64_t n = n_vectors(f, s);
  vf most = splat(-INFINITY); /* a NaN that this misses gets into the sum */
  for (int64_t j = 0; j < n; j++)
    most = greater_of(masked(f, s, j, get(f, s, 1, j), -INFINITY), most);
  most = across(f, BL_MAX, most);
  vi excluded = kind == BL_SAFE_SOFTMAX ? most == -INFINITY : (vi){0};
  most = choose(excluded, splat(0), most);
  vf sum = splat(0);
  for (int64_t j = 0; j < n;) {
    vf part = splat(0);
    for (int64_t end = n - j < BLOCK ? n : j + BLOCK; j < end; j++) {
      vf shifted = (get(f, s, 1, j) - most) * scale;
      vf power = exp_of(shifted);
      part += masked(f, s, j, power, 0);
      put(f, s, j, kind == BL_LOG_SOFTMAX ? shifted : power);
    }
    sum += part;
  }
  sum = across(f, BL_ADD, sum);
  if (kind == BL_LOG_SOFTMAX) {
    vf offset = log_of(sum);
    for (int64_t j = 0; j < n; j++) put(f, s, j, get(f, s, 0, j) - offset);
  } else {
    vf factor = choose(excluded, splat(0), 1 / sum);
    for (int64_t j = 0; j < n; j++) put(f, s, j, get(f, s, 0, j) * factor);
  }
}

BL_INLINE void normalise(form f, bool centres, const strip *s, const bl_primitive *p) {
  vf length = splat((float)s->length);
  vf mean = centres ? fold(f, BL_ADD, PLAIN, s, length) / length : splat(0);
  vf factor =
      root_of(length / fma_of(length, splat(p->number), fold(f, BL_ADD, SQUARED_OFFSET, s, mean)));
  vf least = splat(p->relu ? 0 : -INFINITY);
#pragma GCC unroll 4
  for (int64_t j = 0, n = n_vectors(f, s); j < n; j++) {
    put(f, s, j,
        greater_of(least,
                   fma_of((get(f, s, 1, j) - mean) * factor, get(f, s, 2, j), get(f, s, 3, j))));
  }
}

/* Taking the strip by value lets the compiler keep it in registers across the stores. */
BL_INLINE void run_strip(form f, strip s, const bl_primitive *p) {
  if (p->kernel == BL_NORM && p->op == BL_RMS_NORM && f == FULL_LANES) {
    normalise(f, false, &s, p);
  } else if (p->kernel == BL_NORM) {
    normalise(f, p->op == BL_LAYER_NORM, &s, p);
  } else if (p->kernel == BL_SOFTMAX) {
    softmax(f, &s, (bl_softmax)p->op, p->number);
  } else {
    reduce(f, &s, (bl_op)p->op);
  }
}

bl_status ISA(bl_cpu_strips)(const bl_launch *launch, bl_error *error) {
  const bl_primitive *p = launch->primitive;
  const bl_operand *operands = launch->operands;
  if (operands[0].dtype != BL_F32) return bl_cpu_scan(launch, error);
  if (p->kernel == BL_REDUCE) BL_TRY(bl_cpu_check_reduce(launch, error));
  strip s = {.length = operands[1].shape[0]};
  for (int o = 0; o < launch->n_operands; o++) {
    s.core[o] = operands[o].strides[0];
    s.lane[o] = operands[o].loop[0];
  }
  BL_EACH(c, launch, 1) {
    for (int64_t i = 0; i < launch->loop[0]; i += p->along ? 1 : LANES) {
      for (int o = 0; o < launch->n_operands; o++) s.at[o] = (float *)c.at[o] + i * s.lane[o];
      s.lanes = launch->loop[0] - i;
      if (p->along) {
        run_strip(ALONG, s, p);
      } else if (s.lanes >= LANES && s.lane[1] == 1 && (s.lane[0] == 1 || p->kernel == BL_REDUCE)) {
        run_strip(FULL_LANES, s, p);
      } else {
        run_strip(SOME_LANES, s, p);
      }
    }
  }
  return BL_OK;
}
