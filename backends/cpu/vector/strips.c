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
/* A norm takes up to this many strips at a time, with about this many values. */
enum { GROUP = 16, GROUP_VALUES = 2048, MOST_BUFFERED = 512 };

/* WHOLE is ALONG for a core of whole vectors without gaps. */
typedef enum form { FULL_LANES, SOME_LANES, ALONG, WHOLE } form;

typedef struct strip {
  float *at[4];
  int64_t core[4], lane[4]; /* strides */
  int64_t length;           /* of the core */
  int64_t lanes;            /* that are in use, unless ALONG */
} strip;

BL_INLINE int64_t n_vectors(form f, const strip *s) {
  return f >= ALONG ? (s->length + LANES - 1) / LANES : s->length;
}

/* Lanes beyond the end of the core become `neutral`. */
BL_INLINE vf masked(form f, const strip *s, int64_t j, vf value, float neutral) {
  int64_t left = s->length - j * LANES;
  return f == ALONG && left < LANES ? choose(first_lanes(left), value, splat(neutral)) : value;
}

BL_INLINE vf get(form f, const strip *s, int o, int64_t j) {
  if (f == WHOLE) return load(s->at[o] + j * LANES);
  if (f == ALONG && s->core[o])
    return load_some(s->at[o] + j * LANES * s->core[o], s->core[o], s->length - j * LANES);
  if (f == ALONG || o > 1) return splat(s->at[o][f == ALONG ? 0 : j * s->core[o]]);
  const float *from = s->at[o] + j * s->core[o];
  return f == FULL_LANES ? load(from) : load_some(from, s->lane[o], s->lanes);
}

BL_INLINE void put(form f, const strip *s, int64_t j, vf value) {
  if (f == WHOLE) {
    store(s->at[0] + j * LANES, value);
  } else if (f == ALONG) {
    store_some(s->at[0] + j * LANES * s->core[0], s->core[0], s->length - j * LANES, value);
  } else {
    store_some(s->at[0] + j * s->core[0], f == FULL_LANES ? 1 : s->lane[0],
               f == FULL_LANES ? LANES : s->lanes, value);
  }
}

BL_INLINE vf combine(bl_op op, vf a, vf b) {
  return op == BL_ADD ? a + b : op == BL_MUL ? a * b : op == BL_MAX ? maximum(a, b) : minimum(a, b);
}

/* Each lane trades places with the one at this distance. */
#define FOUR(i, d) (i) ^ (d), ((i) + 1) ^ (d), ((i) + 2) ^ (d), ((i) + 3) ^ (d)
#define PARTNERS_4(d) FOUR(0, d)
#define PARTNERS_8(d) PARTNERS_4(d), FOUR(4, d)
#define PARTNERS_16(d) PARTNERS_8(d), FOUR(8, d), FOUR(12, d)
#define SWAPPED(x, distance) __builtin_shufflevector(x, x, BL_PASTE(PARTNERS, LANES)(distance))

/* Gives every lane the combination of all. */
BL_INLINE vf across(form f, bl_op op, vf value) {
  if (f < ALONG) return value;
#if LANES == 16
  value = combine(op, value, SWAPPED(value, 8));
#endif
#if LANES >= 8
  value = combine(op, value, SWAPPED(value, 4));
#endif
  value = combine(op, value, SWAPPED(value, 2));
  return combine(op, value, SWAPPED(value, 1));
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
  if (f >= ALONG) {
    *s->at[0] = result[0];
  } else {
    put(SOME_LANES, s, 0, result);
  }
}

BL_INLINE void softmax(form f, const strip *s, bl_softmax kind, float scale) {
  int64_t n = n_vectors(f, s);
  vf most = splat(-INFINITY); /* a NaN that this misses gets into the sum */
#pragma GCC unroll 4
  for (int64_t j = 0; j < n; j++)
    most = greater_of(masked(f, s, j, get(f, s, 1, j), -INFINITY), most);
  most = across(f, BL_MAX, most);
  vi excluded = kind == BL_SAFE_SOFTMAX ? most == -INFINITY : (vi){0};
  most = choose(excluded, splat(0), most);
  vf sum = splat(0);
  for (int64_t j = 0; j < n;) {
    vf part = splat(0);
    for (int64_t end = n - j < BLOCK ? n : j + BLOCK; j < end; j++) {
      vf shifted = get(f, s, 1, j) - most;
      vf power = quick_exp2(greater_of(splat(-127), shifted * (scale * (float)M_LOG2E)));
      part += masked(f, s, j, power, 0);
      put(f, s, j, kind == BL_LOG_SOFTMAX ? shifted * scale : power);
    }
    sum += part;
  }
  sum = across(f, BL_ADD, sum);
  if (kind == BL_LOG_SOFTMAX) {
    vf offset = log_of(sum);
    for (int64_t j = 0; j < n; j++) put(f, s, j, get(f, s, 0, j) - offset);
  } else {
    vf factor = choose(excluded, splat(0), 1 / sum);
#pragma GCC unroll 4
    for (int64_t j = 0; j < n; j++) put(f, s, j, get(f, s, 0, j) * factor);
  }
}

BL_INLINE strip advanced(strip s, int64_t steps) {
  for (int o = 0; o < 4; o++) s.at[o] += steps * s.lane[o];
  return s;
}

/* Strips that lie along their cores come in groups, whose roots and divisions share vectors. Any
 * other comes alone. */
BL_INLINE void normalise(form f, bool centres, strip first, int64_t count, const bl_primitive *p) {
  float means[GROUP + LANES], factors[GROUP + LANES];
  vf length = splat((float)first.length);
  vf least = splat(p->relu ? 0 : -INFINITY);
  for (int64_t i = 0; i < count; i++) {
    strip s = advanced(first, i);
    vf mean = centres ? fold(f, BL_ADD, PLAIN, &s, length) / length : splat(0);
    if (centres) store(means + i, mean);
    store(factors + i, fold(f, BL_ADD, SQUARED_OFFSET, &s, mean));
  }
  for (int64_t i = 0; i < count; i += LANES)
    store(factors + i, root_of(length / fma_of(length, splat(p->number), load(factors + i))));
  for (int64_t i = 0; i < count; i++) {
    strip s = advanced(first, i);
    vf mean = !centres ? splat(0) : f >= ALONG ? splat(means[i]) : load(means);
    vf factor = f >= ALONG ? splat(factors[i]) : load(factors);
#pragma GCC unroll 4
    for (int64_t j = 0, n = n_vectors(f, &s); j < n; j++) {
      vf scaled = fma_of((get(f, &s, 1, j) - mean) * factor, get(f, &s, 2, j), get(f, &s, 3, j));
      put(f, &s, j, greater_of(least, scaled));
    }
  }
}

/* Taking the strip by value lets the compiler keep it in registers across the stores. */
BL_INLINE void run_strips(form f, strip first, int64_t count, const bl_primitive *p) {
  if (p->kernel == BL_NORM && p->op == BL_RMS_NORM && (f == FULL_LANES || f == WHOLE)) {
    normalise(f, false, first, count, p);
  } else if (p->kernel == BL_NORM) {
    normalise(f, p->op == BL_LAYER_NORM, first, count, p);
  }
  for (int64_t i = 0; p->kernel != BL_NORM && i < count; i++) {
    strip s = advanced(first, f >= ALONG ? i : i * LANES);
    if (p->kernel == BL_REDUCE) {
      reduce(f, &s, (bl_op)p->op);
    } else if (p->op == BL_LOG_SOFTMAX) {
      softmax(f, &s, BL_LOG_SOFTMAX, p->number);
    } else {
      softmax(f, &s, p->op == BL_SAFE_SOFTMAX ? BL_SAFE_SOFTMAX : BL_PLAIN_SOFTMAX, p->number);
    }
  }
}

#define STRIPS(name, f)                                                     \
  static __attribute__((noinline)) void name(const strip *s, int64_t count, \
                                             const bl_primitive *p) {       \
    run_strips(f, *s, count, p);                                            \
  }
STRIPS(full_strips, FULL_LANES)
STRIPS(partial_strips, SOME_LANES)
STRIPS(strips_along, ALONG)
STRIPS(whole_strips, WHOLE)

/* A partial vector is slow to store, so the last strip overlaps the one before. It goes first, to a
 * buffer, as the others may overwrite what it reads. */
static void run_lanes(strip s, int64_t n, const bl_primitive *p) {
  vf buffer[MOST_BUFFERED];
  bool full = s.lane[1] == 1 && (s.lane[0] == 1 || p->kernel == BL_REDUCE);
  bool overlaps =
      full && n > LANES && n % LANES && p->kernel != BL_REDUCE && s.length <= MOST_BUFFERED;
  strip last = advanced(s, overlaps ? n - LANES : 0);
  s.lanes = LANES;
  if (overlaps) {
    strip buffered = last;
    buffered.at[0] = (float *)buffer;
    buffered.core[0] = LANES;
    full_strips(&buffered, 1, p);
    n -= n % LANES;
  }
  for (int64_t count = 0; n > 0; n -= count * LANES) {
    count = !full || n < LANES || p->kernel == BL_NORM ? 1 : n / LANES;
    s.lanes = n < LANES ? n : LANES;
    (full && n >= LANES ? full_strips : partial_strips)(&s, count, p);
    if (n > count * LANES) s = advanced(s, count * LANES);
  }
  for (int64_t j = 0; overlaps && j < s.length; j++)
    store(last.at[0] + j * last.core[0], buffer[j]);
}

bl_status ISA(bl_cpu_strips)(const bl_launch *launch, bl_error *error) {
  const bl_primitive *p = launch->primitive;
  const bl_operand *operands = launch->operands;
  if (operands[0].dtype != BL_F32) return bl_cpu_scan(launch, error);
  if (p->kernel == BL_REDUCE) BL_TRY(bl_cpu_check_reduce(launch, error));
  strip s = {.length = operands[1].shape[0]};
  bool whole = s.length % LANES == 0;
  for (int o = 0; o < 4; o++) {
    int own = o < launch->n_operands ? o : 1;
    s.core[o] = operands[own].strides[0];
    s.lane[o] = operands[own].loop[0];
    whole &= s.core[o] == 1 || (o == 0 && p->kernel == BL_REDUCE);
  }
  int64_t n = launch->loop[0];
  int64_t group = s.length > GROUP_VALUES / GROUP ? GROUP_VALUES / s.length + 1 : GROUP;
  BL_EACH(c, launch, 1) {
    for (int o = 0; o < 4; o++) s.at[o] = (float *)c.at[o < launch->n_operands ? o : 1];
    if (!p->along) run_lanes(s, n, p);
    for (int64_t i = 0; p->along && i < n; i += group) {
      strip first = advanced(s, i);
      (whole ? whole_strips : strips_along)(&first, n - i < group ? n - i : group, p);
    }
  }
  return BL_OK;
}
