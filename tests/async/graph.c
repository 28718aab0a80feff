/* The graph runtime's kernel on the test device. Every pointer in its work must be the device's. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "beamlet/device/work.h"
#include "beamlet/runtime.h"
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

static void log_launch(const bl_work *work) {
  static const char *const DIVISIONS[] = {"whole", "tiles", "events"};
  const char *path = getenv("BEAMLET_TEST_LAUNCHES");
  if (!path) return;
  FILE *file = fopen(path, "ae");
  if (!file) abort();
  fprintf(file, "%s %d %d\n", DIVISIONS[work->division], work->n_tasks, work->chip_bytes);
  fclose(file);
}

static bl_status enqueue(const bl_stream *stream, const bl_work *work, const bl_work *on_device,
                         bl_error *error) {
  BL_TRY(async_may_fail("enqueue", error));
  log_launch(work);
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

/* A handler that stays on the device, as ATen does on a GPU. It takes one rare operator. */
static size_t match(const bl_graph *graph, size_t first) {
  const bl_operation *op = &graph->operations[first];
  return strcmp(op->op, "sinc") == 0 && graph->values[op->results[0]].dtype == BL_F32;
}

static bl_status sinc(const void *kernel, void **state, const bl_tensor *inputs, bl_tensor *outputs,
                      bl_error *error) {
  (void)kernel, (void)state, (void)error;
  for (int64_t i = bl_tensor_count(inputs); i-- > 0;) {
    double angle = M_PI * ((const float *)inputs->data)[i];
    ((float *)outputs->data)[i] = angle == 0 ? 1 : (float)(sin(angle) / angle);
  }
  return BL_OK;
}

static bool suits(const bl_claim *claim, const bl_device *device) {
  (void)claim;
  return device->backend == &async_backend;
}

static bl_status run_sinc(const bl_device *device, void *arguments, bl_error *error) {
  bl_tensor *pair = arguments;
  for (int i = 0; i < 2; i++) pair[i].data = async_real(device, pair[i].data);
  return sinc(NULL, NULL, &pair[0], &pair[1], error);
}

static bl_status enqueue_sinc(const void *kernel, void **state, const bl_stream *stream,
                              const bl_tensor *inputs, bl_tensor *outputs, bl_error *error) {
  (void)kernel, (void)state;
  BL_TRY(async_may_fail("sinc", error));
  async_enqueue(stream, run_sinc, (bl_tensor[]){*inputs, *outputs}, 2 * sizeof(bl_tensor));
  return BL_OK;
}

const bl_handler async_sinc = {.name = "sinc",
                               .keeps_rows = true,
                               .match = match,
                               .run = sinc,
                               .suits = suits,
                               .enqueue = enqueue_sinc};
