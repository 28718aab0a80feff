/* A product of 16 x 8 by 8 x 8 values on NVIDIA's tensor cores: the PTX instruction mma.m16n8k8,
 * and a model of it for the host. Of its 32 threads, number 4g + t holds
 *
 *   of A: [g][t], [g + 8][t], [g][t + 4] and [g + 8][t + 4]
 *   of B: [t][g] and [t + 4][g]
 *   of C: [g][2t], [g][2t + 1], [g + 8][2t] and [g + 8][2t + 1].
 *
 * That is the layout for tf32. The 16-bit forms take steps 2t and 2t + 1 of the sum where these are
 * t and t + 4, in both factors alike, which only changes its order. */
#ifndef BEAMLET_DEVICE_CORES_H
#define BEAMLET_DEVICE_CORES_H

#include "beamlet/device/work.h"
#include "beamlet/element.h"

/* One thread's values of A and B, not yet rounded. */
typedef struct bl_fragments {
  float a[4], b[2];
} bl_fragments;

#ifndef BL_GPU_COMPILER
#define BL_HAS_CORES

/* The host runs one thread at a time, which so has to bring the fragments of all that it depends
 * on: those of B's columns 2t and 2t + 1. They stand in for A's row g too, so they must hold its
 * values.
 */
enum { BL_SOURCES = 8 };

BL_INLINE int bl_source(int thread, int s) {
  return 8 * (thread % 4) + s;
}

/* tf32 keeps ten bits of the fraction, and rounds ties away from zero. */
BL_INLINE float bl_rounded_to(bl_precision precision, float value) {
  if (precision == BL_ROUND_FP16) return (float)(bl_half)value;
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  if (precision == BL_ROUND_BF16) bits = (uint32_t)bl_bfloat16_bits(value) << 16;
  if (precision == BL_ROUND_TF32 && value == value) bits = (bits + 0x1000U) & ~0x1fffU;
  memcpy(&value, &bits, sizeof bits);
  return value;
}

BL_INLINE void bl_mma(bl_precision precision, const bl_fragments *all, float *const *c) {
  for (int i = 0; i < 4; i++) {
    for (int step = 0; step < 8; step++) {
      const bl_fragments *own = &all[4 * (i % 2) + step % 4];
      *c[i] += bl_rounded_to(precision, own->a[2 * (step / 4) + i / 2]) *
               bl_rounded_to(precision, own->b[step / 4]);
    }
  }
}

#elif defined(__CUDA_ARCH__)
#define BL_HAS_CORES

enum { BL_SOURCES = 1 };

BL_INLINE int bl_source(int thread, int) {
  return thread;
}

/* What the instruction takes for the values of steps t and t + 4: both in `low`, or one in each. */
typedef struct bl_registers {
  uint32_t low, high;
} bl_registers;

BL_INLINE bl_registers bl_registers_of(bl_precision precision, float first, float second) {
  bl_registers f = {0, 0};
  if (precision == BL_ROUND_FP16) {
    f.low = __half_as_ushort(__float2half_rn(first)) |
            (uint32_t)__half_as_ushort(__float2half_rn(second)) << 16;
  }
#if __CUDA_ARCH__ >= 800
  if (precision == BL_ROUND_BF16)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(f.low) : "f"(second), "f"(first));
  if (precision == BL_ROUND_TF32) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(f.low) : "f"(first));
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(f.high) : "f"(second));
  }
#endif
  return f;
}

#define BL_MMA(type, factors, ...)                                   \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type \
               ".f32 "                                               \
               "{%0, %1, %2, %3}, " factors ", {%0, %1, %2, %3};"    \
               : "+f"(*c[0]), "+f"(*c[1]), "+f"(*c[2]), "+f"(*c[3])  \
               : __VA_ARGS__)

BL_INLINE void bl_mma(bl_precision precision, const bl_fragments *own, float *const *c) {
  bl_registers upper = bl_registers_of(precision, own->a[0], own->a[2]);
  bl_registers lower = bl_registers_of(precision, own->a[1], own->a[3]);
  bl_registers b = bl_registers_of(precision, own->b[0], own->b[1]);
  if (precision == BL_ROUND_FP16)
    BL_MMA("f16", "{%4, %5}, {%6}", "r"(upper.low), "r"(lower.low), "r"(b.low));
#if __CUDA_ARCH__ >= 800
  if (precision == BL_ROUND_BF16)
    BL_MMA("bf16", "{%4, %5}, {%6}", "r"(upper.low), "r"(lower.low), "r"(b.low));
  if (precision == BL_ROUND_TF32) {
    BL_MMA("tf32", "{%4, %5, %6, %7}, {%8, %9}", "r"(upper.low), "r"(lower.low), "r"(upper.high),
           "r"(lower.high), "r"(b.low), "r"(b.high));
  }
#endif
}
#endif

#endif
