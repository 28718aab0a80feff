/* The one matrix product: c = relu(bias + a b + add).
 *
 * Values of a are broadcast, and rows of b and c lie in vectors. Each element is one chain of fused
 * multiply-adds in the order of k, whichever factor is which and however the work is tiled. */
#ifndef BEAMLET_CPU_GEMM_H
#define BEAMLET_CPU_GEMM_H

#include "vector.h"

/* The operands of BL_DENSE. */
enum { Y, X, WEIGHTS, BIAS, ADD };

/* Element [i, j] is data[i * row + j * column], unless it has `panels`. Packed weights have those:
 * their outputs, which are a's rows or b's columns, go in groups of LANES that are so far apart. */
typedef struct bl_matrix {
  float *data;
  int64_t row, column, panels;
} bl_matrix;

/* A convolution sums the products at several offsets into a and b. */
typedef struct bl_tap {
  int64_t a, b;
} bl_tap;

typedef struct bl_gemm {
  int64_t m, n, k;
  bl_matrix a, b, c;
  bl_matrix add;     /* may have no data */
  const float *bias; /* by the packed factor's outputs; or NULL */
  bool relu, paired;
  const bl_tap *taps;
  int n_taps; /* other than 1 only if b's vectors can be read where they lie */
} bl_gemm;

static inline int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

void OWN_ISA(bl_cpu_gemm)(const bl_gemm *g);
/* BL_DENSE where it is `sparse`. */
void ISA(bl_cpu_sparse)(const bl_launch *launch);

#endif
