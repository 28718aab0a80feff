/* The graph runtime's kernel on the test device. Every pointer in its work must be the device's. */
#include <stdlib.h>
#include <string.h>

#include "beamlet/device/work.h"
#include "device.h"

static void *real_or_null(const bl_device *device, const void *address) {
  return address ? async_real(device, address) : NULL;
}

static bl_status run_work(const bl_device *device, void *arguments, bl_error *error) {
  (void)error;
  const bl_work *given = async_real(device, *(void **)arguments);
  bl_work *work = malloc(bl_work_bytes(given->n_tasks));
  if (!work || given->chip_bytes > BL_CHIP_BYTES) abort();
  memcpy(work, given, bl_work_bytes(given->n_tasks));
  work->fault = real_or_null(device, work->fault);
  for (int axis = 0; axis < BL_MAX_AXES; axis++)
    work->offsets[axis] = real_or_null(device, work->offsets[axis]);
  for (bl_task *task = bl_tasks_of(work); task < bl_tasks_of(work) + work->n_tasks; task++) {
    for (int o = 0; o < BL_MAX_OPERANDS; o++)
      task->launch.operands[o].data = real_or_null(device, task->launch.operands[o].data);
  }
  bl_work_run_on_host(work, BL_BLOCK_THREADS);
  free(work);
  return BL_OK;
}

static bl_status enqueue(const bl_stream *stream, const bl_work *work, const bl_work *on_device,
                         bl_error *error) {
  (void)work;
  BL_TRY(async_may_fail("enqueue", error));
  async_enqueue(stream, run_work, (const void *)&on_device, sizeof(void *));
  return BL_OK;
}

bl_status async_graph_kernels(const bl_device *device, const bl_kernels **kernels,
                              bl_error *error) {
  static const bl_kernels KERNELS = {
      .name = "test",
      .lanes = BL_PANEL,
      .enqueue = enqueue,
      .tensor_cores = 1U << BL_ROUND_BF16 | 1U << BL_ROUND_FP16 | 1U << BL_ROUND_TF32};
  (void)device;
  *kernels = &KERNELS;
  return async_may_fail("kernels", error);
}
