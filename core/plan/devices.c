#include "plan/devices.h"

#include <string.h>

#include "base/registry.h"

/* A job file that names one of these is valid even where the build lacks it. */
static const char *const USUAL_BACKENDS[] = {"auto", "cpu", "cuda", "hip"};

bl_status bl_devices_init(bl_devices *devices, bl_arena *arena, bl_registry *registry, int index,
                          bl_error *error) {
  *devices = (bl_devices){.arena = arena, .registry = registry, .index = index};
  bl_device *host = &devices->device[BL_HOST];
  devices->host_stream.device = host;
  BL_TRY(bl_registry_require(registry, BL_BACKEND, "cpu", (const void **)&host->backend, error));
  return host->backend->open(host, error);
}

void bl_devices_release(bl_devices *devices) {
  bl_error ignored; /* the job's result no longer depends on the device */
  while (devices->n_streams) {
    devices->device[BL_DEVICE].backend->stream_release(&devices->streams[--devices->n_streams],
                                                       &ignored);
  }
  devices->device[BL_DEVICE].backend = NULL;
}

static bl_status open_device(bl_devices *devices, const bl_backend *backend, bl_error *error) {
  bl_device *device = &devices->device[BL_DEVICE];
  *device = (bl_device){.backend = backend, .index = devices->index};
  bl_status status = backend->open(device, error);
  while (status == BL_OK && devices->n_streams < BL_MAX_DEVICE_STREAMS) {
    bl_stream *stream = &devices->streams[devices->n_streams];
    stream->device = device;
    status = backend->stream_init(stream, error);
    if (status == BL_OK) devices->n_streams++;
  }
  if (status != BL_OK) bl_devices_release(devices);
  BL_TRY_IN(status, error, "backend %s cannot be used", backend->name);
  return BL_OK;
}

static bl_status unknown_backend(const char *name, bl_error *error) {
  bl_nearest nearest = {.wanted = name};
  for (size_t i = 0; i < BL_COUNT(USUAL_BACKENDS); i++) {
    if (strcmp(name, USUAL_BACKENDS[i]) == 0) {
      return BL_FAIL(error, BL_ERR_DEVICE, "backend %s cannot be used: this build lacks it", name);
    }
    bl_nearest_try(&nearest, USUAL_BACKENDS[i]);
  }
  bl_error_set(error, "unknown backend '%s', not auto, cpu, cuda or hip", name);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

bl_status bl_devices_open(bl_devices *devices, const char *backend, bl_error *error) {
  const bl_backend *found = NULL;
  if (strcmp(backend, "auto") == 0) return BL_OK;
  if (bl_registry_find(devices->registry, BL_BACKEND, backend, (const void **)&found, error)) {
    return BL_FAIL(error, BL_ERR_DEVICE, "backend %s cannot be used: %s", backend, error->message);
  }
  if (!found) return unknown_backend(backend, error);
  const bl_backend *open = devices->device[BL_DEVICE].backend;
  if (found->host || found == open) return BL_OK;
  if (!open) return open_device(devices, found, error);
  return BL_FAIL(error, BL_ERR_CONFIG, "a job cannot use both %s and %s", open->name, backend);
}

bl_status bl_devices_search(bl_devices *devices, bl_error *error) {
  const char **names = NULL;
  size_t n_names = 0;
  if (devices->searched) return BL_OK;
  devices->searched = true;
  BL_TRY(bl_registry_names(devices->registry, BL_BACKEND, &names, &n_names, error));
  for (size_t i = 0; i < n_names && !devices->device[BL_DEVICE].backend; i++) {
    if (bl_devices_open(devices, names[i], error) == BL_OK) continue;
    devices->why_none = bl_arena_printf(devices->arena, "%s", error->message);
  }
  return BL_OK;
}

const bl_stream *bl_devices_stream(const bl_devices *devices, bl_side side, size_t n) {
  return side == BL_HOST ? &devices->host_stream : &devices->streams[n % devices->n_streams];
}
