/* The CUDA backend. The current device belongs to a thread, and libraries change it, so every
 * function sets it. */
#include "beamlet/backend.h"

#include <stdio.h>

#include "kernels.h"

static bl_status checked(cudaError_t result, const char *call, bl_error *error) {
  if (result == cudaSuccess) return BL_OK;
  return BL_FAIL(error, BL_ERR_DEVICE, "%s: %s", call, cudaGetErrorString(result));
}

#define CALL(function, ...) checked(function(__VA_ARGS__), #function, error)
#define ON(device) BL_TRY(CALL(cudaSetDevice, (device)->index))

static bl_status open_device(bl_device *device, bl_error *error) {
  int driver = 0;
  int count = 0;
  struct cudaDeviceProp properties;
  BL_TRY(CALL(cudaDriverGetVersion, &driver));
  if (driver == 0) return BL_FAIL(error, BL_ERR_DEVICE, "this machine has no NVIDIA driver");
  BL_TRY(CALL(cudaGetDeviceCount, &count));
  if (device->index >= count) {
    return BL_FAIL(error, BL_ERR_DEVICE, "there is no GPU %d: %d are visible", device->index,
                   count);
  }
  ON(device);
  BL_TRY(CALL(cudaGetDeviceProperties, &properties, device->index));
  snprintf(device->description, sizeof device->description, "%.127s", properties.name);
  snprintf(device->architecture, sizeof device->architecture, "sm_%d%d", properties.major,
           properties.minor);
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
  return CALL(cudaEventCreateWithFlags, (cudaEvent_t *)event,
              cudaEventBlockingSync | cudaEventDisableTiming);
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

static const bl_backend CUDA = {
    .name = "cuda",
    .open = open_device,
    .alloc = alloc,
    .free = free_memory,
    .stream_init = stream_init,
    .stream_release = stream_release,
    .event_new = event_new,
    .event_free = event_free,
    .event_record = event_record,
    .event_wait = event_wait,
    .stream_wait = stream_wait,
    .copy = copy,
    .convert = convert,
    .count_nonfinite = count_nonfinite,
};

BL_PLUGIN({BL_BACKEND, &CUDA});
