/* Prints the most float32 operations a second that one core does, with its widest vectors. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif
enum { CHAINS = 12, STEPS = 10000000, ROUNDS = 15 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

int main(void) {
  static volatile float half = 0.5F;
  double best = 0;
  for (int round = 0; round < ROUNDS; round++) {
    vector factor = (vector){0} + half;
    vector sums[CHAINS];
    for (int c = 0; c < CHAINS; c++) sums[c] = factor * (float)c;
    double start = now();
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
      for (int c = 0; c < CHAINS; c++) sums[c] = sums[c] * factor + factor;
    }
    for (int c = 0; c < CHAINS; c++) half = sums[c][0] / 2;
    double rate = 2.0 * LANES * CHAINS * STEPS / (now() - start);
    if (rate > best) best = rate;
  }
  printf("%.0f\n", best);
  return 0;
}
