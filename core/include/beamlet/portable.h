/* What lets one source compile as C for the host, as CUDA and as HIP. Code for a GPU is written
 * with CUDA's names. */
#ifndef BEAMLET_PORTABLE_H
#define BEAMLET_PORTABLE_H

#if defined(__HIPCC__) || defined(__CUDACC__)
#include "beamlet/gpu.h"
#define BL_GPU_COMPILER
#endif

#include <stdint.h>

/* BL_INLINE declares a function that both the host and a kernel can call. */
#ifndef BL_GPU_COMPILER
#define BL_INLINE static inline __attribute__((always_inline))
#else
#define BL_INLINE static __host__ __device__ __forceinline__

/* In a kernel that bl_gpu_launch starts: a loop over this thread's share of 0 to n - 1. */
#define BL_GPU_LOOP(i, n)                                                                \
  for (int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x; i < (n); \
       i += static_cast<int64_t>(gridDim.x) * blockDim.x)

/* Unlike <<<>>>, this returns its own error, and not one that an earlier call has left. */
template <typename Kernel>
cudaError_t bl_gpu_launch(Kernel *kernel, cudaStream_t stream, int64_t n, void **arguments) {
  constexpr int64_t THREADS = 256;
  constexpr int64_t MOST_BLOCKS = 4096;
  if (n == 0) return cudaSuccess;
  int64_t blocks = (n + THREADS - 1) / THREADS;
  dim3 grid(static_cast<unsigned>(blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS));
  return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(THREADS), arguments, 0,
                          stream);
}
#endif

/* For a number that several turns of one kernel change. The host takes the turns one by one. */
BL_INLINE void bl_atomic_add(int64_t *sum, int64_t value) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  atomicAdd((unsigned long long *)sum, (unsigned long long)value);
#else
  *sum += value;
#endif
}

/* Neither number may be negative. */
BL_INLINE void bl_atomic_min(int64_t *least, int64_t value) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  atomicMin((unsigned long long *)least, (unsigned long long)value);
#else
  if (value < *least) *least = value;
#endif
}

#endif
