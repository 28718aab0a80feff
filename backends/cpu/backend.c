/* The CPU backend. All memory is the host's, and work runs at once on the calling thread. */
#include "beamlet/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "elements.h"
#include "variants.h"

static bl_status open_host(bl_device *device, bl_error *error) {
  struct utsname system;
  if (uname(&system) != 0) return BL_FAIL(error, BL_ERR_DEVICE, "uname has failed");
  snprintf(device->architecture, sizeof device->architecture, "%.31s", system.machine);
  snprintf(device->description, sizeof device->description, "%s CPU", system.machine);
  return BL_OK;
}

static bl_status alloc(const bl_device *device, bl_memory memory, size_t bytes, void **data,
                       bl_error *error) {
  (void)device, (void)memory;
  if (posix_memalign(data, BL_ALIGNMENT, bytes) == 0) return BL_OK;
  return BL_FAIL(error, BL_ERR_DEVICE, "out of memory: %zu more bytes are needed", bytes);
}

static bl_status free_memory(const bl_device *device, bl_memory memory, void *data,
                             bl_error *error) {
  (void)device, (void)memory, (void)error;
  free(data);
  return BL_OK;
}

static bl_status convert(const bl_stream *stream, const bl_tensor *to, const bl_tensor *from,
                         bl_error *error) {
  (void)stream, (void)error;
  bl_cpu_convert(to, from);
  return BL_OK;
}

static bl_status count_nonfinite(const bl_stream *stream, const bl_tensor *values, int64_t *count,
                                 bl_error *error) {
  (void)stream, (void)error;
  *count += bl_cpu_count_nonfinite(values);
  return BL_OK;
}

static const bl_backend CPU = {
    .name = "cpu",
    .host = true,
    .open = open_host,
    .alloc = alloc,
    .free = free_memory,
    .convert = convert,
    .count_nonfinite = count_nonfinite,
    .kernels = bl_cpu_choose_kernels,
};

BL_PLUGIN({BL_BACKEND, &CPU});
