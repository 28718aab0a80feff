#include "beamlet/element.h"
#include "kernels.h"

namespace {

constexpr int THREADS = 256;
constexpr int64_t MOST_BLOCKS = 4096;

__device__ int64_t first_index() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ int64_t index_step() {
  return static_cast<int64_t>(gridDim.x) * blockDim.x;
}

__global__ void convert(bl_tensor to, bl_tensor from, int64_t n) {
  for (int64_t i = first_index(); i < n; i += index_step()) bl_convert_element(&to, &from, i);
}

__global__ void count_nonfinite(bl_tensor values, int64_t n, int64_t *count) {
  unsigned long long own = 0;
  for (int64_t i = first_index(); i < n; i += index_step())
    own += bl_element_is_nonfinite(&values, i);
  if (own) atomicAdd(reinterpret_cast<unsigned long long *>(count), own);
}

// Unlike <<<>>>, this returns its own error, and not one that an earlier call has left.
template <typename Kernel>
cudaError_t launch(Kernel *kernel, cudaStream_t stream, int64_t n, void **arguments) {
  if (n == 0) return cudaSuccess;
  int64_t blocks = (n + THREADS - 1) / THREADS;
  dim3 grid(static_cast<unsigned>(blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS));
  return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(THREADS), arguments, 0,
                          stream);
}

} // namespace

cudaError_t bl_cuda_convert(cudaStream_t stream, const bl_tensor *to, const bl_tensor *from) {
  int64_t n = bl_tensor_count(to);
  void *arguments[] = {const_cast<bl_tensor *>(to), const_cast<bl_tensor *>(from), &n};
  return launch(convert, stream, n, arguments);
}

cudaError_t bl_cuda_count_nonfinite(cudaStream_t stream, const bl_tensor *values, int64_t *count) {
  int64_t n = bl_tensor_count(values);
  void *arguments[] = {const_cast<bl_tensor *>(values), &n, &count};
  return launch(count_nonfinite, stream, n, arguments);
}

cudaError_t bl_cuda_check_kernels(void) {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void *>(convert));
}
