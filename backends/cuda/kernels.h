/* Launches of the CUDA backend's kernels. What they do to each element is in beamlet/element.h. */
#ifndef BEAMLET_CUDA_KERNELS_H
#define BEAMLET_CUDA_KERNELS_H

#include "beamlet/backend.h"
#include "beamlet/gpu.h"

#ifdef __cplusplus
extern "C" {
#endif

cudaError_t bl_cuda_convert(cudaStream_t stream, const bl_tensor *to, const bl_tensor *from);
cudaError_t bl_cuda_count_nonfinite(cudaStream_t stream, const bl_tensor *values, int64_t *count);
/* Fails if the kernels have no code for the current device. */
cudaError_t bl_cuda_check_kernels(void);
/* For bl_backend.kernels. */
bl_status bl_cuda_graph_kernels(const bl_device *device, const bl_kernels **kernels,
                                bl_error *error);

#ifdef __cplusplus
}
#endif

#endif
