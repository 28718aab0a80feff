#include "plan/devices.h"

#include <string.h>

#include "base/registry.h"
#include "config/keys.h"
#include "config/node.h"

const char *const BL_USUAL_BACKENDS[] = {"auto", "cpu", "cuda", "hip", NULL};

enum { MAX_INDEX = 1023 };

static bl_status read_indices(bl_devices *devices, const bl_node *node, bl_error *error) {
  const bl_node *const *numbers = NULL;
  size_t n = 0;
  if (!node || node->kind == BL_NODE_NULL) return BL_OK;
  if (node->text && (strcmp(node->text, "auto") == 0 || strcmp(node->text, "all") == 0)) {
    return BL_OK;
  }
  BL_TRY(bl_node_texts(&node, &numbers, &n, error));
  bool good = n > 0;
  for (size_t i = 0; good && i < n; i++) {
    int64_t index = 0;
    good = bl_parse_int(numbers[i]->text, &index) && index >= 0 && index <= MAX_INDEX;
    for (size_t j = 0; good && j < i; j++) good = devices->indices[j] != index;
    *BL_PUSH(devices->arena, devices->indices, devices->n_indices) = (int)index;
  }
  if (good) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "%s: 'devices' takes all, or the numbers of different devices, as in [0, 1]",
                 node->where);
}

bl_status bl_devices_init(bl_devices *devices, bl_arena *arena, bl_registry *registry,
                          const bl_node *wanted, bl_error *error) {
  *devices = (bl_devices){.arena = arena, .registry = registry};
  bl_device *host = &devices->device[BL_HOST];
  devices->host_stream.device = host;
  BL_TRY(read_indices(devices, wanted, error));
  BL_TRY(bl_registry_require(registry, BL_BACKEND, "cpu", (const void **)&host->backend, error));
  return host->backend->open(host, error);
}

static void close_gpu(bl_gpu *gpu) {
  bl_error ignored; /* the job's result no longer depends on the device */
  while (gpu->n_streams) {
    gpu->device->backend->stream_release(&gpu->streams[--gpu->n_streams], &ignored);
  }
}

void bl_devices_release(bl_devices *devices) {
  while (devices->n_gpus) close_gpu(devices->gpus[--devices->n_gpus]);
  devices->device[BL_DEVICE].backend = NULL;
}

bl_status bl_gpu_open(bl_gpu *gpu, bl_error *error) {
  const bl_backend *backend = gpu->device->backend;
  bl_status status = backend->open(gpu->device, error);
  while (status == BL_OK && gpu->n_streams < BL_MAX_DEVICE_STREAMS) {
    bl_stream *stream = &gpu->streams[gpu->n_streams];
    stream->device = gpu->device;
    status = backend->stream_init(stream, error);
    if (status == BL_OK) gpu->n_streams++;
  }
  if (status != BL_OK) close_gpu(gpu);
  return status;
}

static bl_gpu *add_gpu(bl_devices *devices, const bl_backend *backend, int index) {
  bl_gpu *gpu = BL_NEW(devices->arena, bl_gpu, 1);
  bl_device *device =
      devices->n_gpus ? BL_NEW(devices->arena, bl_device, 1) : &devices->device[BL_DEVICE];
  *device = (bl_device){.backend = backend, .index = index};
  *gpu = (bl_gpu){device, devices->n_gpus,
                  .stock = {.device = device, .lock = PTHREAD_MUTEX_INITIALIZER}};
  return *BL_PUSH(devices->arena, devices->gpus, devices->n_gpus) = gpu;
}

static bl_status open_named(bl_devices *devices, const bl_backend *backend, int n_visible,
                            bl_error *error) {
  for (const int *i = devices->indices; i < devices->indices + devices->n_indices; i++) {
    if (*i >= n_visible) {
      return BL_FAIL(error, BL_ERR_DEVICE, "there is no device %d: %d %s visible", *i, n_visible,
                     n_visible == 1 ? "is" : "are");
    }
    add_gpu(devices, backend, *i);
  }
  BL_TRY_IN(bl_gpu_open(devices->gpus[0], error), error, "device %d", devices->indices[0]);
  return BL_OK;
}

/* The first that opens comes first. Those before it are tried again later, which tells the user. */
static bl_status open_any(bl_devices *devices, const bl_backend *backend, int n_visible,
                          bl_error *error) {
  bl_status status = BL_FAIL(error, BL_ERR_DEVICE, "no device is visible");
  int first = -1;
  while (status != BL_OK && ++first < n_visible) {
    bl_devices_release(devices);
    status = bl_gpu_open(add_gpu(devices, backend, first), error);
  }
  for (int i = 0; status == BL_OK && i < n_visible; i++) {
    if (i != first) add_gpu(devices, backend, i);
  }
  return status;
}

static bl_status open_backend(bl_devices *devices, const bl_backend *backend, bl_error *error) {
  int n_visible = 0;
  bl_status status = backend->count(&n_visible, error);
  if (status == BL_OK) {
    status = (devices->n_indices ? open_named : open_any)(devices, backend, n_visible, error);
  }
  if (status != BL_OK) bl_devices_release(devices);
  BL_TRY_IN(status, error, "backend %s cannot be used", backend->name);
  return BL_OK;
}

static bl_status unknown_backend(const char *name, bl_error *error) {
  bl_nearest nearest = {.wanted = name};
  for (size_t i = 0; BL_USUAL_BACKENDS[i]; i++) {
    if (strcmp(name, BL_USUAL_BACKENDS[i]) == 0) {
      return BL_FAIL(error, BL_ERR_DEVICE, "backend %s cannot be used: this build lacks it", name);
    }
    bl_nearest_try(&nearest, BL_USUAL_BACKENDS[i]);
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
  if (!open) return open_backend(devices, found, error);
  return BL_FAIL(error, BL_ERR_CONFIG, "a job cannot use both %s and %s", open->name, backend);
}

bl_status bl_devices_search(bl_devices *devices, bl_error *error) {
  const char **names = NULL;
  size_t n_names = 0;
  if (devices->searched) return BL_OK;
  devices->searched = true;
  BL_TRY(bl_registry_names(devices->registry, BL_BACKEND, &names, &n_names, error));
  for (size_t i = 0; i < n_names && !devices->device[BL_DEVICE].backend; i++) {
    /* Its runtime is slow to load, and aborts on a GPU that the build has no code for. */
    if (strcmp(names[i], "hip") == 0) continue;
    if (bl_devices_open(devices, names[i], error) == BL_OK) continue;
    devices->why_none = bl_arena_printf(devices->arena, "%s", error->message);
  }
  return BL_OK;
}

/* Spare batches let a thread go on while an earlier batch holds up the output, or is on a device,
 * where one batch is copied while another is worked on. */
int bl_devices_lanes(int threads, size_t n_gpus) {
  int n = (int)n_gpus;
  if (n == 0) return threads > 1 ? 3 * threads : 1;
  return n * ((2 * threads + n - 1) / n + 2);
}
