/* What a block of threads does with a bl_work. The same code compiles for a GPU and for the host.
 */
#ifndef BEAMLET_DEVICE_TASKS_H
#define BEAMLET_DEVICE_TASKS_H

#include "beamlet/device/indices.h"
#include "beamlet/device/products.h"

BL_INLINE void bl_run_task(const bl_team *team) {
  switch (team->task->primitive.kernel) {
  case BL_COPY:
  case BL_MAP: bl_run_map(team); break;
  case BL_IOTA:
  case BL_GATHER: bl_run_gather(team); break;
  case BL_SCATTER: bl_run_scatter(team); break;
  case BL_MATMUL: bl_run_matmul(team); break;
  case BL_DENSE:
    if (team->task->primitive.depthwise) {
      bl_run_depthwise(team);
    } else {
      bl_run_dense(team);
    }
    break;
  default: bl_run_lines(team);
  }
}

BL_INLINE bool bl_segment_has_work(const bl_team *team) {
  bool any = team->work->needs == 0;
  BL_ROLLED
  for (int axis = 0; !any && axis < BL_MAX_AXES; axis++)
    any = (team->work->needs >> axis & 1) && bl_rows_along(team, axis) > 0;
  return any;
}

BL_INLINE void bl_run_block(const bl_work *work, char *chip, int block, int threads) {
  bool shared = work->division == BL_UNDIVIDED;
  bl_team team = {
      work, NULL, chip, block, 0, 0, shared ? (int64_t)work->n_blocks * threads : threads};
  int64_t first = shared ? (int64_t)block * threads : 0;
  for (team.segment = shared ? 0 : block; team.segment < work->n_segments;
       team.segment += work->n_blocks) {
    if (!bl_segment_has_work(&team)) continue;
    for (int t = 0; t < work->n_tasks; t++) {
      team.task = bl_tasks_of(work) + t;
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
      team.thread = first + threadIdx.x;
      bl_run_task(&team);
      __syncthreads();
#else /* backwards, so that no test can pass by the threads' order */
      for (team.thread = first + threads - 1; team.thread >= first; team.thread--)
        bl_run_task(&team);
#endif
    }
  }
}

#endif
