// The graph runtime's one kernel. What it does is in beamlet/device/tasks.h.
#include "beamlet/device/tasks.h"
#include "kernels.h"

namespace {

// With four blocks on a processor, a thread has 128 registers.
__global__ __launch_bounds__(BL_BLOCK_THREADS, 4) void run_work(const bl_work *work) {
  extern __shared__ bl_four chip[];
  bl_run_block(work, reinterpret_cast<char *>(chip), static_cast<int>(blockIdx.x),
               BL_BLOCK_THREADS);
}

bl_status checked(cudaError_t result, bl_error *error) {
  if (result == cudaSuccess) return BL_OK;
  return BL_FAIL(error, BL_ERR_DEVICE, "the graph engine's kernel: %s", cudaGetErrorString(result));
}

bl_status enqueue(const bl_stream *stream, const bl_work *work, const bl_work *on_device,
                  bl_error *error) {
  void *arguments[] = {&on_device};
  BL_TRY(checked(cudaSetDevice(stream->device->index), error));
  return checked(
      cudaLaunchKernel(reinterpret_cast<const void *>(run_work),
                       dim3(static_cast<unsigned>(work->n_blocks)), dim3(BL_BLOCK_THREADS),
                       arguments, static_cast<size_t>(work->chip_bytes),
                       static_cast<cudaStream_t>(stream->handle)),
      error);
}

constexpr unsigned TURING = 1U << BL_ROUND_FP16;
constexpr unsigned AMPERE = TURING | 1U << BL_ROUND_BF16 | 1U << BL_ROUND_TF32;

} // namespace

// What the tensor cores take depends on the code that the driver has picked, not on the GPU.
bl_status bl_cuda_graph_kernels(const bl_device *device, const bl_kernels **kernels,
                                bl_error *error) {
  static const bl_kernels ALL[] = {{BL_GPU_NAME, BL_PANEL, false, {}, enqueue, 0},
                                   {BL_GPU_NAME, BL_PANEL, false, {}, enqueue, TURING},
                                   {BL_GPU_NAME, BL_PANEL, false, {}, enqueue, AMPERE}};
  cudaFuncAttributes attributes;
  BL_TRY(checked(cudaSetDevice(device->index), error));
  BL_TRY(
      checked(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void *>(run_work)), error));
#ifdef BL_HIP
  *kernels = &ALL[0];
#else
  *kernels = &ALL[attributes.ptxVersion >= 80 ? 2 : 1];
#endif
  return BL_OK;
}
