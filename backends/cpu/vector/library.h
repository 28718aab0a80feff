/* SLEEF's functions on whole vectors. These are its deterministic ones: in the others, a lane's
 * result depends on the values in the other lanes. */
#ifndef BEAMLET_CPU_LIBRARY_H
#define BEAMLET_CPU_LIBRARY_H

#include <sleef.h>

#include "vector.h"

/* `error` is the most that it errs, in tenths of the last place, as in u35. */
#if defined(X86) && LANES == 16
#define SLEEF_FLOATS(name, error) Sleef_finz_##name##f16_##error##avx512f
#define SLEEF_DOUBLES(name, error) Sleef_finz_##name##d8_##error##avx512f
#elif defined(X86)
#define SLEEF_FLOATS(name, error) Sleef_finz_##name##f8_##error##avx2
#define SLEEF_DOUBLES(name, error) Sleef_finz_##name##d4_##error##avx2
#elif defined(__aarch64__)
#define SLEEF_FLOATS(name, error) Sleef_finz_##name##f4_##error##advsimd
#define SLEEF_DOUBLES(name, error) Sleef_finz_##name##d2_##error##advsimd
#else
#define SLEEF_FLOATS(name, error) Sleef_cinz_##name##f4_##error##sse2
#define SLEEF_DOUBLES(name, error) Sleef_cinz_##name##d2_##error##sse2
#endif

#ifdef BL_EMULATE
/* Calls a function of 16 bytes on each part of a and b, which the arguments name as `x` and `y`. */
#define IN_PARTS(type, a, b, call)                               \
  __extension__({                                                \
    union {                                                      \
      __typeof__(a) whole;                                       \
      type __attribute__((vector_size(16))) parts[LANES / 4];    \
    } left = {a}, right = {b};                                   \
    for (int part = 0; part < LANES / 4; part++) {               \
      __auto_type x = left.parts[part];                          \
      __attribute__((unused)) __auto_type y = right.parts[part]; \
      left.parts[part] = call;                                   \
    }                                                            \
    left.whole;                                                  \
  })
#define FLOATS1(name, error, a) IN_PARTS(float, a, a, SLEEF_FLOATS(name, error)(x))
#define FLOATS2(name, error, a, b) IN_PARTS(float, a, b, SLEEF_FLOATS(name, error)(x, y))
#define DOUBLES1(name, error, a) IN_PARTS(double, a, a, SLEEF_DOUBLES(name, error)(x))
#define DOUBLES2(name, error, a, b) IN_PARTS(double, a, b, SLEEF_DOUBLES(name, error)(x, y))
#else
#define FLOATS1(name, error, a) SLEEF_FLOATS(name, error)(a)
#define FLOATS2(name, error, a, b) SLEEF_FLOATS(name, error)(a, b)
#define DOUBLES1(name, error, a) SLEEF_DOUBLES(name, error)(a)
#define DOUBLES2(name, error, a, b) SLEEF_DOUBLES(name, error)(a, b)
#endif

#endif
