/* The functions that activations are made of, within a few units in the last place. They are
 * inlined into the kernels' loops, where a library call would spill every register. */
#ifndef BEAMLET_CPU_FUNCTIONS_H
#define BEAMLET_CPU_FUNCTIONS_H

#include <math.h>

#include "vector.h"

BL_INLINE vf magnitude(vf x) {
  return (vf)((vu)x & 0x7fffffffU);
}

BL_INLINE vf with_sign_of(vf x, vf sign) {
  return (vf)((vu)magnitude(x) | ((vu)sign & 0x80000000U));
}

/* These two give NaN if either is. */
BL_INLINE vf maximum(vf a, vf b) {
  return choose(a != a, a, greater_of(a, b)); /* NOLINT(misc-redundant-expression) */
}

BL_INLINE vf minimum(vf a, vf b) {
  return choose(a != a, a, lesser_of(a, b)); /* NOLINT(misc-redundant-expression) */
}

BL_INLINE vf rounded(vf x) {
  vf size = magnitude(x);
  return choose(size < 0x1p23F, with_sign_of((size + 0x1p23F) - 0x1p23F, x), x);
}

BL_INLINE vf power_of_two(vu exponent) {
  return (vf)((exponent + 127) << 23);
}

/* Splits e^x into 2^n (1 + q), and returns q. The low bits of `*n` hold n. */
BL_INLINE vf exp_parts(vf x, vu *n) {
  const float shift = 0x1.8p23F;
  vf shifted = fma_of(x, splat((float)M_LOG2E), splat(shift));
  vf whole = shifted - shift;
  vf r = fma_of(whole, splat(2.12194440e-4F), fma_of(whole, splat(-0.693359375F), x));
  /* A least-squares fit for |r| <= ln(2) / 2, with a relative error of 1.5e-8. */
  vf p = fma_of(r, splat(0.00138580997F), splat(0.00836674013F));
  p = fma_of(r, p, splat(0.0416676001F));
  p = fma_of(r, p, splat(0.166665415F));
  p = fma_of(r, p, splat(0.499999967F));
  *n = (vu)shifted;
  return fma_of(r * r, p, r);
}

/* Scaling in two steps reaches infinity and the subnormal numbers. */
BL_INLINE vf exp_of(vf x) {
  vu n;
  vf q = exp_parts(greater_of(splat(-110), lesser_of(splat(90), x)), &n);
  vu half = n >> 1;
  vf first = power_of_two(half);
  return fma_of(q, first, first) * power_of_two(n - half);
}

/* For x <= 88. */
BL_INLINE vf small_expm1(vf x) {
  vu n;
  vf q = exp_parts(greater_of(splat(-20), x), &n);
  vf scale = power_of_two(n);
  return fma_of(q, scale, scale - 1);
}

/* Splits 2^t, for t from -127 to 0, into `*scale` (1 + f p), and returns p. The scale of -127 is 0.
 * This is quicker than exp_parts, and leaves a relative error of 4e-7 in f p. */
BL_INLINE vf exp2_parts(vf t, vf *f, vf *scale) {
  const float shift = 0x1.8p23F + 127;
  vf shifted = t + shift;
  *f = t - (shifted - shift);
  *scale = (vf)((vu)shifted << 23);
  vf p = fma_of(*f, splat(0.00133335479F), splat(0.00966625022F));
  p = fma_of(*f, p, splat(0.0555050021F));
  p = fma_of(*f, p, splat(0.240223513F));
  return fma_of(*f, p, splat(0.693147143F));
}

/* For t from -127 to 0. */
BL_INLINE vf quick_exp2(vf t) {
  vf f, scale;
  vf p = exp2_parts(t, &f, &scale);
  return fma_of(f, p, splat(1)) * scale;
}

BL_INLINE vf logistic(vf x) {
  vf tail = quick_exp2(greater_of(splat(-127), magnitude(x) * -(float)M_LOG2E));
  return choose_by_sign(x, tail, splat(1)) / (1 + tail);
}

BL_INLINE vf elu_of(vf x) {
  vf f, scale;
  vf p = exp2_parts(greater_of(splat(-127), x * (float)M_LOG2E), &f, &scale);
  return choose_by_sign(x, fma_of(f * scale, p, scale - 1), x);
}

/* The normal distribution's tail is 2 to a polynomial, which is fitted so that the result errs by
 * 1.3e-7 at most, and falls to -127 at 13.51. */
BL_INLINE vf gelu_of(vf x) {
  vf size = lesser_of(splat(13.51F), magnitude(x));
  vf t = fma_of(size, splat(2.65734659e-05F), splat(-0.000711012591F));
  t = fma_of(size, t, splat(0.0078856759F));
  t = fma_of(size, t, splat(-0.0531052165F));
  t = fma_of(size, t, splat(-0.459001827F));
  t = fma_of(size, t, splat(-1.15112768F));
  vf tail = quick_exp2(fma_of(size, t, splat(-1)));
  return x * choose_by_sign(x, tail, 1 - tail);
}

/* With x = 2^e m and s = (m - 1) / (m + 1), log(m) = 2 atanh(s). */
BL_INLINE vf log_of(vf x) {
  const uint32_t root_half = 0x3f3504f3U;
  vi tiny = x < 0x1p-126F;
  vu bits = (vu)choose(tiny, x * 0x1p23F, x) - root_half;
  vf e = __builtin_convertvector(((vi)bits >> 23) - (tiny & 23), vf);
  vf m = (vf)((bits & 0x7fffffU) + root_half);
  vf s = (m - 1) / (m + 1);
  vf z = s * s;
  vf p = fma_of(z, fma_of(z, fma_of(z, splat(2.0F / 9), splat(2.0F / 7)), splat(2.0F / 5)),
                splat(2.0F / 3));
  vf result = fma_of(e, splat((float)M_LN2), fma_of(s * z, p, s + s));
  result = choose(x > 0, result, choose(x == 0, splat(-INFINITY), splat(NAN)));
  return choose(x == INFINITY, x, result);
}

/* The quotient undoes the rounding of 1 + x. */
BL_INLINE vf log1p_of(vf x) {
  vf u = x + 1;
  return choose((u == 1) | (u == INFINITY), x, log_of(u) * (x / (u - 1)));
}

BL_INLINE vf tanh_of(vf x) {
  vf t = small_expm1(lesser_of(splat(20), 2 * magnitude(x)));
  return with_sign_of(t / (t + 2), x);
}

/* e^|x| / 2, which is finite a little beyond where e^|x| is. */
BL_INLINE vf half_exp(vf x) {
  vu n;
  vf q = exp_parts(lesser_of(splat(90), magnitude(x)), &n);
  vf scale = power_of_two(n - 3);
  return fma_of(q, scale, scale) * 4;
}

BL_INLINE vf sinh_of(vf x) {
  vf t = small_expm1(lesser_of(splat(80), magnitude(x)));
  vf result = 0.5F * (t + t / (t + 1));
  vi large = magnitude(x) > 80;
  return with_sign_of(lane_bits(large) ? choose(large, half_exp(x), result) : result, x);
}

BL_INLINE vf asinh_of(vf x) {
  vf size = magnitude(x);
  vi large = size > 1e9F;
  vf less_one = size + size * size / (1 + root_of(fma_of(size, size, splat(1))));
  vf result = log1p_of(choose(large, size, less_one));
  return with_sign_of(choose(large, result + (float)M_LN2, result), x);
}

/* 1 - erf(|x|), to 1.5e-7: formula 7.1.26 of Abramowitz and Stegun. */
BL_INLINE vf erf_tail(vf x) {
  vf t = 1 / fma_of(magnitude(x), splat(0.3275911F), splat(1));
  vf p = fma_of(t, splat(1.061405429F), splat(-1.453152027F));
  p = fma_of(t, p, splat(1.421413741F));
  p = fma_of(t, p, splat(-0.284496736F));
  p = fma_of(t, p, splat(0.254829592F));
  vu n;
  vf q = exp_parts(greater_of(splat(-40), -x * x), &n);
  vf scaled = p * t * power_of_two(n);
  return fma_of(q, scaled, scaled);
}

BL_INLINE vu bfloat16_bits(vf x) {
  vu bits = (vu)x;
  vu nearest = (bits + 0x7fffU + (bits >> 16 & 1)) & 0xffff0000U;
  return (vu)choose(x == x, (vf)nearest, splat(NAN)); /* NOLINT(misc-redundant-expression) */
}

#endif
