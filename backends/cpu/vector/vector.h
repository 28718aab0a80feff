/* Vectors of float32. The files of this folder are compiled once for each instruction set, named by
 * BL_ISA, and only this one knows how those differ. Nothing is contracted unless `fma` says so, so
 * a lane's result does not depend on which loop computed it. */
#ifndef BEAMLET_CPU_VECTOR_H
#define BEAMLET_CPU_VECTOR_H

#include "beamlet/element.h"
#include "beamlet/primitive.h"

#define BL_PASTE_(a, b) a##_##b
#define BL_PASTE(a, b) BL_PASTE_(a, b)
#define ISA(name) BL_PASTE(name, BL_BASE_ISA)
#define OWN_ISA(name) BL_PASTE(name, BL_ISA) /* for the dense products */

/* BL_EMULATE gives AVX-512's lanes and bfloat16 to any processor, slowly, so that tests reach them.
 */
#if defined(BL_EMULATE)
#define LANES 16
#elif defined(__AVX512F__)
#define LANES 16
#define X86(name) _mm512_##name##_ps
#define X86_DOUBLES(name) _mm512_##name##_pd
#elif defined(__AVX2__)
#define LANES 8
#define X86(name) _mm256_##name##_ps
#define X86_DOUBLES(name) _mm256_##name##_pd
#else
#define LANES 4
#endif

#ifdef X86
#include <immintrin.h>
#elif defined(__aarch64__) && LANES == 4
#include <arm_neon.h>
#endif

#if defined(BL_EMULATE) || defined(__AVX512BF16__)
#define HAS_BFLOAT16 1
#else
#define HAS_BFLOAT16 0
#endif

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));

#define EACH_LANE(i) for (int i = 0; (i) < LANES; (i)++) /* NOLINT(bugprone-macro-parentheses) */

BL_INLINE vf splat(float value) {
  return value - (vf){0};
}

BL_INLINE vf choose(vi mask, vf yes, vf no) {
#if defined(X86) && LANES == 8
  return _mm256_blendv_ps(no, yes, (vf)mask);
#else
  return (vf)((mask & (vi)yes) | (~mask & (vi)no));
#endif
}

BL_INLINE vf choose_by_sign(vf x, vf negative, vf positive) {
#if defined(X86) && LANES == 8
  return _mm256_blendv_ps(positive, negative, x);
#else
  return choose((vi)x >> 31, negative, positive);
#endif
}

/* One bit for each lane. */
BL_INLINE uint64_t lane_bits(vi mask) {
#if defined(X86) && LANES == 8
  return (unsigned)_mm256_movemask_ps((vf)mask);
#elif defined(X86)
  return _mm512_movepi32_mask((__m512i)mask);
#else
  uint64_t bits = 0;
  EACH_LANE(i) bits |= (uint32_t)mask[i] & 1U << i;
  return bits;
#endif
}

BL_INLINE vf fma_of(vf a, vf b, vf c) {
#ifdef X86
  return X86(fmadd)(a, b, c);
#elif defined(__aarch64__) && LANES == 4
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

/* c + the dot product of a and b, whose lanes are pairs of bfloat16. */
BL_INLINE vf dot_pairs(vf a, vf b, vf c) {
#ifdef __AVX512BF16__
  return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b);
#else
  c = fma_of((vf)((vu)a & 0xffff0000U), (vf)((vu)b & 0xffff0000U), c);
  return fma_of((vf)((vu)a << 16), (vf)((vu)b << 16), c);
#endif
}

/* These two give b if either is NaN. */
BL_INLINE vf greater_of(vf a, vf b) {
#ifdef X86
  return X86(max)(a, b);
#else
  return choose(a > b, a, b);
#endif
}

BL_INLINE vf lesser_of(vf a, vf b) {
#ifdef X86
  return X86(min)(a, b);
#else
  return choose(a < b, a, b);
#endif
}

/* ReLU. Integer instructions leave AVX2's multipliers free. As integers, the NaNs and the positive
 * numbers lie above minus infinity. */
BL_INLINE vf rectified(vf x) {
#if defined(X86) && LANES == 8
  return (vf)((vi)x & ((vi)x > (vi)splat(-__builtin_inff())));
#else
  return greater_of(splat(0), x);
#endif
}

BL_INLINE vf root_of(vf a) {
#ifdef X86
  return X86(sqrt)(a);
#else
  EACH_LANE(i) a[i] = __builtin_sqrtf(a[i]);
  return a;
#endif
}

BL_INLINE vf load(const float *from) {
  vf value;
  memcpy(&value, from, sizeof value);
  return value;
}

BL_INLINE void store(float *to, vf value) {
  memcpy(to, &value, sizeof value);
}

BL_INLINE vi first_lanes(int64_t n) {
  vi numbers = {0};
  EACH_LANE(i) numbers[i] = i;
  return numbers < (int32_t)n;
}

/* Up to a vector's worth of values at any stride. The other lanes are 0. */
BL_INLINE vf load_some(const float *from, int64_t stride, int64_t n) {
  if (stride == 1 && n >= LANES) return load(from);
#if defined(X86) && LANES == 16
  if (stride == 1) return _mm512_maskz_loadu_ps((__mmask16)((1U << n) - 1), from);
#elif defined(X86)
  if (stride == 1) return _mm256_maskload_ps(from, (__m256i)first_lanes(n));
#endif
  float values[LANES] = {0};
  for (int64_t i = 0; i < n && i < LANES; i++) values[i] = from[i * stride];
  return load(values);
}

BL_INLINE void store_some(float *to, int64_t stride, int64_t n, vf value) {
  if (stride == 1 && n >= LANES) {
    store(to, value);
    return;
  }
#if defined(X86) && LANES == 16
  if (stride == 1) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << n) - 1), value);
    return;
  }
#endif
  float values[LANES];
  store(values, value);
  EACH_LANE(i) {
    if (i < n) to[i * stride] = values[i];
  }
}

bl_status ISA(bl_cpu_copy)(const bl_launch *launch, bl_error *error);
/* Also BL_COPY, for float32. */
bl_status ISA(bl_cpu_map)(const bl_launch *launch, bl_error *error);
/* BL_REDUCE, BL_SOFTMAX and BL_NORM. */
bl_status ISA(bl_cpu_strips)(const bl_launch *launch, bl_error *error);
bl_status OWN_ISA(bl_cpu_dense)(const bl_launch *launch, bl_error *error);
bl_status OWN_ISA(bl_cpu_matmul)(const bl_launch *launch, bl_error *error);

#endif
