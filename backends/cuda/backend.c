/* The CUDA backend, and with other names the HIP one. The current device belongs to a thread, and
 * libraries change it, so every function sets it. */
#include "beamlet/backend.h"

#include <stdio.h>
#include <string.h>

#include "beamlet/gpu.h"
#include "kernels.h"

static bl_status checked(cudaError_t result, const char *call, bl_error *error) {
  if (result == cudaSuccess) return BL_OK;
  (void)cudaGetLastError(); /* or a later launch would report it again */
  return BL_FAIL(
      error, BL_ERR_DEVICE, "%s: %s", call,
      result == cudaErrorMemoryAllocation ? BL_OUT_OF_MEMORY : cudaGetErrorString(result));
}

/* The detour gives the name after its renaming. */
#define NAME_OF(function) #function
#define CALL(function, ...) checked(function(__VA_ARGS__), NAME_OF(function), error)
#define ON(device) BL_TRY(CALL(cudaSetDevice, (device)->index))

#ifdef BL_HIP
#define MAKER "AMD"
static void name_architecture(bl_device *device, const struct cudaDeviceProp *properties) {
  snprintf(device->architecture, sizeof device->architecture, "%.*s",
           (int)strcspn(properties->gcnArchName, ":"), properties->gcnArchName);
}
#else
#include <nvtx3/nvToolsExt.h>
#define MAKER "NVIDIA"
static void name_architecture(bl_device *device, const struct cudaDeviceProp *properties) {
  snprintf(device->architecture, sizeof device->architecture, "sm_%d%d", properties->major,
           properties->minor);
}

static void range(const char *name) {
  if (name) {
    nvtxRangePushA(name);
  } else {
    nvtxRangePop();
  }
}
#endif

static bl_status count_devices(int *n_devices, bl_error *error) {
#ifndef BL_HIP
  int driver = 0;
  BL_TRY(CALL(cudaDriverGetVersion, &driver));
  if (driver == 0) return BL_FAIL(error, BL_ERR_DEVICE, "this machine has no NVIDIA driver");
#endif
  BL_TRY_IN(CALL(cudaGetDeviceCount, n_devices), error, "no " MAKER " GPU is visible");
  return BL_OK;
}

static bl_status open_device(bl_device *device, bl_error *error) {
  struct cudaDeviceProp properties;
  ON(device);
  /* Libraries that wait for the device then sleep too. */
  BL_TRY(CALL(cudaSetDeviceFlags, cudaDeviceScheduleBlockingSync));
  BL_TRY(CALL(cudaGetDeviceProperties, &properties, device->index));
  snprintf(device->description, sizeof device->description, "%.127s", properties.name);
  name_architecture(device, &properties);
  return checked(bl_cuda_check_kernels(), device->description, error);
}

static bl_status alloc(const bl_device *device, bl_memory memory, size_t bytes, void **data,
                       bl_error *error) {
  ON(device);
  return memory == BL_MEMORY_DEVICE ? CALL(cudaMalloc, data, bytes)
                                    : CALL(cudaHostAlloc, data, bytes, cudaHostAllocPortable);
}

static bl_status free_memory(const bl_device *device, bl_memory memory, void *data,
                             bl_error *error) {
  ON(device);
  return memory == BL_MEMORY_DEVICE ? CALL(cudaFree, data) : CALL(cudaFreeHost, data);
}

static bl_status stream_init(bl_stream *stream, bl_error *error) {
  ON(stream->device);
  return CALL(cudaStreamCreateWithFlags, (cudaStream_t *)&stream->handle, cudaStreamNonBlocking);
}

static bl_status stream_release(bl_stream *stream, bl_error *error) {
  ON(stream->device);
  return CALL(cudaStreamDestroy, stream->handle);
}

static bl_status event_new(const bl_device *device, void **event, bl_error *error) {
  ON(device);
  return CALL(cudaEventCreateWithFlags, (cudaEvent_t *)event, cudaEventBlockingSync);
}

static bl_status event_free(const bl_device *device, void *event, bl_error *error) {
  ON(device);
  return CALL(cudaEventDestroy, event);
}

static bl_status event_record(const bl_stream *stream, void *event, bl_error *error) {
  ON(stream->device);
  return CALL(cudaEventRecord, event, stream->handle);
}

static bl_status event_wait(const bl_device *device, void *event, bl_error *error) {
  ON(device);
  return CALL(cudaEventSynchronize, event);
}

static bl_status elapsed(const bl_device *device, void *from, void *to, double *seconds,
                         bl_error *error) {
  float milliseconds = 0;
  ON(device);
  BL_TRY(CALL(cudaEventElapsedTime, &milliseconds, from, to));
  *seconds = 1e-3 * milliseconds;
  return BL_OK;
}

static bl_status stream_wait(const bl_stream *stream, void *event, bl_error *error) {
  ON(stream->device);
  return CALL(cudaStreamWaitEvent, stream->handle, event, 0);
}

static bl_status copy(const bl_stream *stream, bl_direction direction, void *to, const void *from,
                      size_t bytes, bl_error *error) {
  ON(stream->device);
  return CALL(cudaMemcpyAsync, to, from, bytes,
              direction == BL_TO_DEVICE ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost,
              stream->handle);
}

static bl_status convert(const bl_stream *stream, const bl_tensor *to, const bl_tensor *from,
                         bl_error *error) {
  ON(stream->device);
  return CALL(bl_cuda_convert, stream->handle, to, from);
}

static bl_status count_nonfinite(const bl_stream *stream, const bl_tensor *values, int64_t *count,
                                 bl_error *error) {
  ON(stream->device);
  return CALL(bl_cuda_count_nonfinite, stream->handle, values, count);
}

static const bl_backend GPU = {
    .name = BL_GPU_NAME,
    .count = count_devices,
    .open = open_device,
    .alloc = alloc,
    .free = free_memory,
    .stream_init = stream_init,
    .stream_release = stream_release,
    .event_new = event_new,
    .event_free = event_free,
    .event_record = event_record,
    .event_wait = event_wait,
    .elapsed = elapsed,
    .stream_wait = stream_wait,
#ifndef BL_HIP
    .range = range,
#endif
    .copy = copy,
    .convert = convert,
    .count_nonfinite = count_nonfinite,
    .kernels = bl_cuda_graph_kernels,
};

BL_PLUGIN({BL_BACKEND, &GPU});
