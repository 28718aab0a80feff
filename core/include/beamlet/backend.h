/* A backend: one kind of device, with its memory, streams, events and kernels.
 * The caching allocator and all ordering are in the core. Any thread may make any call, and
 * several may enqueue on one stream at once. Failures are BL_ERR_DEVICE. */
#ifndef BEAMLET_BACKEND_H
#define BEAMLET_BACKEND_H

#include "beamlet/plugin.h"
#include "beamlet/primitive.h"

typedef struct bl_backend bl_backend;
typedef struct bl_module_kernel bl_module_kernel;

typedef struct bl_device {
  const bl_backend *backend;
  int index;
  char description[128];
  char architecture[32]; /* what code must be built for, such as "sm_90" */
} bl_device;

/* Work on one stream runs in the order enqueued. On the host it runs at once. */
typedef struct bl_stream {
  const bl_device *device;
  void *handle; /* a cudaStream_t for CUDA */
} bl_stream;

/* Pinned memory is host memory that the device can copy from and to in the background. */
typedef enum bl_memory { BL_MEMORY_PINNED, BL_MEMORY_DEVICE } bl_memory;
typedef enum bl_direction { BL_TO_DEVICE, BL_TO_HOST } bl_direction;

enum { BL_ALIGNMENT = 64 };

/* A BL_ERR_DEVICE with these words in its message may not recur once more memory is free. */
#define BL_OUT_OF_MEMORY "out of memory"

struct bl_backend {
  const char *name;
  /* The device is the host: all memory is the same, and streams, events and `copy` need no
   * functions. */
  bool host;

  /* How many devices are visible, or why none is. The host needs no function. */
  bl_status (*count)(int *n_devices, bl_error *error);
  /* Fills in the device whose `index` is given, or says why it cannot be used. */
  bl_status (*open)(bl_device *device, bl_error *error);

  /* Aligned to BL_ALIGNMENT. The core frees only what no enqueued work uses. */
  bl_status (*alloc)(const bl_device *device, bl_memory memory, size_t bytes, void **data,
                     bl_error *error);
  bl_status (*free)(const bl_device *device, bl_memory memory, void *data, bl_error *error);

  /* Sets `handle` to a stream that waits for no other. */
  bl_status (*stream_init)(bl_stream *stream, bl_error *error);
  bl_status (*stream_release)(bl_stream *stream, bl_error *error);

  bl_status (*event_new)(const bl_device *device, void **event, bl_error *error);
  bl_status (*event_free)(const bl_device *device, void *event, bl_error *error);
  bl_status (*event_record)(const bl_stream *stream, void *event, bl_error *error);
  /* Sleeps until the work before the last record is done, and reports any failure of it. */
  bl_status (*event_wait)(const bl_device *device, void *event, bl_error *error);
  /* The device's time from one event to another, which are both done. */
  bl_status (*elapsed)(const bl_device *device, void *from, void *to, double *seconds,
                       bl_error *error);
  /* Makes the stream's later work wait for what was before the event's latest record, if any. */
  bl_status (*stream_wait)(const bl_stream *stream, void *event, bl_error *error);

  /* Enqueues a copy between pinned and device memory. */
  bl_status (*copy)(const bl_stream *stream, bl_direction direction, void *to, const void *from,
                    size_t bytes, bl_error *error);

  /* Enqueues to = from, for tensors of one shape with any strides and dtypes. */
  bl_status (*convert)(const bl_stream *stream, const bl_tensor *to, const bl_tensor *from,
                       bl_error *error);
  /* Enqueues *count += the NaNs and infinities in a matrix whose dimension 0 has no gaps. */
  bl_status (*count_nonfinite)(const bl_stream *stream, const bl_tensor *values, int64_t *count,
                               bl_error *error);

  /* Optional: begins a named stretch of the calling thread's work in the device's profiler. NULL
   * ends it. */
  void (*range)(const char *name);

  /* Optional, for a device that runs the host's code: enqueues a kernel of kernel.h. */
  bl_status (*launch)(const bl_module_kernel *kernel, const bl_stream *stream, int64_t n,
                      const void *arguments, bl_error *error);

  /* Optional: the kernels of the graph runtime. */
  bl_status (*kernels)(const bl_device *device, const bl_kernels **kernels, bl_error *error);
};

#endif
