#include "beamlet/element.h"
#include "kernels.h"

namespace {

__global__ void convert(bl_tensor to, bl_tensor from, int64_t n) {
  BL_GPU_LOOP(i, n) bl_convert_element(&to, &from, i);
}

__global__ void count_nonfinite(bl_tensor values, int64_t n, int64_t *count) {
  unsigned long long own = 0;
  BL_GPU_LOOP(i, n) own += bl_element_is_nonfinite(&values, i);
  if (own) atomicAdd(reinterpret_cast<unsigned long long *>(count), own);
}

} // namespace

cudaError_t bl_cuda_convert(cudaStream_t stream, const bl_tensor *to, const bl_tensor *from) {
  int64_t n = bl_tensor_count(to);
  void *arguments[] = {const_cast<bl_tensor *>(to), const_cast<bl_tensor *>(from), &n};
  return bl_gpu_launch(convert, stream, n, arguments);
}

cudaError_t bl_cuda_count_nonfinite(cudaStream_t stream, const bl_tensor *values, int64_t *count) {
  int64_t n = bl_tensor_count(values);
  void *arguments[] = {const_cast<bl_tensor *>(values), &n, &count};
  return bl_gpu_launch(count_nonfinite, stream, n, arguments);
}

cudaError_t bl_cuda_check_kernels(void) {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void *>(convert));
}
