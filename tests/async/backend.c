/* The test device's memory and kernels. The kernels are those of a GPU, compiled for the host. */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "beamlet/element.h"
#include "beamlet/kernel.h"
#include "device.h"

enum { MOST_DEVICES = 8, TAG_SHIFT = 52, RUBBISH = 0xff };

/* What `alloc` has given. */
typedef struct buffer {
  struct buffer *next;
  char *start;
  size_t bytes;
} buffer;

static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;
static buffer *buffers[2]; /* by bl_memory */
static size_t bytes_used[MOST_DEVICES];

/* An address with these bits set is no valid address on the host. */
static uintptr_t tag_of(const bl_device *device) {
  return (uintptr_t)(device->index + 1) << TAG_SHIFT;
}

static void *alloc_rubbish(size_t bytes) {
  void *data = NULL;
  async_require(posix_memalign(&data, BL_ALIGNMENT, bytes + !bytes) == 0, "too large a size");
  return memset(data, RUBBISH, bytes);
}

void *async_alloc(const bl_device *device, size_t bytes) {
  return (char *)alloc_rubbish(bytes) + tag_of(device);
}

void *async_real(const bl_device *device, const void *address) {
  async_require((uintptr_t)address >> TAG_SHIFT << TAG_SHIFT == tag_of(device),
                "memory that is not its own");
  return (char *)address - tag_of(device);
}

/* With the lock held. */
static buffer **find_buffer(bl_memory memory, const char *data, size_t bytes) {
  buffer **link = &buffers[memory];
  while (*link && (data < (*link)->start || data + bytes > (*link)->start + (*link)->bytes)) {
    link = &(*link)->next;
  }
  async_require(*link, memory == BL_MEMORY_PINNED ? "host memory that is not pinned"
                                                  : "memory that it has not allocated");
  return link;
}

static bl_status count_devices(int *n_devices, bl_error *error) {
  async_begin_job();
  *n_devices = (int)async_setting("BEAMLET_TEST_DEVICES", 1);
  async_require(*n_devices <= MOST_DEVICES, "too many devices");
  return async_may_fail("count", error);
}

static bl_status open_device(bl_device *device, bl_error *error) {
  snprintf(device->description, sizeof device->description, "test device %d", device->index);
  return async_may_fail("open", error);
}

static bl_status alloc(const bl_device *device, bl_memory memory, size_t bytes, void **data,
                       bl_error *error) {
  BL_TRY(async_may_fail("alloc", error));
  bytes += !bytes;
  size_t own = memory == BL_MEMORY_DEVICE ? bytes : 0;
  size_t most = (size_t)async_setting("BEAMLET_TEST_MEMORY", LONG_MAX);
  pthread_mutex_lock(&buffers_lock);
  bool fits = bytes_used[device->index] + own <= most;
  if (fits) {
    buffer *entry = alloc_rubbish(sizeof *entry);
    *data = memory == BL_MEMORY_DEVICE ? async_alloc(device, bytes) : alloc_rubbish(bytes);
    *entry = (buffer){buffers[memory], *data, bytes};
    buffers[memory] = entry;
    bytes_used[device->index] += own;
    async_hold(1);
  }
  pthread_mutex_unlock(&buffers_lock);
  return fits ? BL_OK : BL_FAIL(error, BL_ERR_DEVICE, "alloc: " BL_OUT_OF_MEMORY);
}

static bl_status free_memory(const bl_device *device, bl_memory memory, void *data,
                             bl_error *error) {
  pthread_mutex_lock(&buffers_lock);
  buffer **link = find_buffer(memory, data, 1);
  buffer *entry = *link;
  *link = entry->next;
  if (memory == BL_MEMORY_DEVICE) bytes_used[device->index] -= entry->bytes;
  pthread_mutex_unlock(&buffers_lock);
  free(entry);
  free(memory == BL_MEMORY_PINNED ? data : async_real(device, data));
  async_hold(-1);
  return async_may_fail("free", error);
}

static void log_copy(bl_direction direction, size_t bytes) {
  const char *path = getenv("BEAMLET_TEST_COPIES");
  if (!path) return;
  FILE *file = fopen(path, "ae");
  if (!file) abort();
  fprintf(file, "%s %zu\n", direction == BL_TO_DEVICE ? "to_device" : "to_host", bytes);
  fclose(file);
}

typedef struct copying {
  void *to;
  const void *from;
  size_t bytes;
} copying;

static bl_status run_copy(const bl_device *device, void *arguments, bl_error *error) {
  (void)device, (void)error;
  const copying *c = arguments;
  memcpy(c->to, c->from, c->bytes);
  return BL_OK;
}

static bl_status copy(const bl_stream *stream, bl_direction direction, void *to, const void *from,
                      size_t bytes, bl_error *error) {
  BL_TRY(async_may_fail("copy", error));
  bool up = direction == BL_TO_DEVICE;
  pthread_mutex_lock(&buffers_lock);
  find_buffer(BL_MEMORY_PINNED, up ? from : to, bytes);
  pthread_mutex_unlock(&buffers_lock);
  log_copy(direction, bytes);
  copying c = {up ? async_real(stream->device, to) : to,
               up ? from : async_real(stream->device, from), bytes};
  async_enqueue(stream, run_copy, &c, sizeof c);
  return BL_OK;
}

static bl_status run_convert(const bl_device *device, void *arguments, bl_error *error) {
  (void)error;
  bl_tensor *pair = arguments;
  for (int i = 0; i < 2; i++) pair[i].data = async_real(device, pair[i].data);
  for (int64_t i = bl_tensor_count(pair); i-- > 0;) bl_convert_element(&pair[0], &pair[1], i);
  return BL_OK;
}

static bl_status convert(const bl_stream *stream, const bl_tensor *to, const bl_tensor *from,
                         bl_error *error) {
  BL_TRY(async_may_fail("convert", error));
  bl_tensor pair[] = {*to, *from};
  async_enqueue(stream, run_convert, pair, sizeof pair);
  return BL_OK;
}

typedef struct counting {
  bl_tensor values;
  int64_t *count;
} counting;

static bl_status run_count(const bl_device *device, void *arguments, bl_error *error) {
  (void)error;
  counting *c = arguments;
  c->values.data = async_real(device, c->values.data);
  int64_t *count = async_real(device, c->count);
  for (int64_t i = bl_tensor_count(&c->values); i-- > 0;)
    *count += bl_element_is_nonfinite(&c->values, i);
  return BL_OK;
}

static bl_status count_nonfinite(const bl_stream *stream, const bl_tensor *values, int64_t *count,
                                 bl_error *error) {
  BL_TRY(async_may_fail("count_nonfinite", error));
  async_enqueue(stream, run_count, &(counting){*values, count}, sizeof(counting));
  return BL_OK;
}

typedef struct launching {
  void (*on_host)(int64_t n, const void *arguments);
  int64_t n;
  _Alignas(max_align_t) char arguments[4096]; /* as many bytes as CUDA takes */
} launching;

static bl_status run_kernel(const bl_device *device, void *arguments, bl_error *error) {
  (void)device, (void)error;
  const launching *l = arguments;
  l->on_host(l->n, l->arguments);
  return BL_OK;
}

static bl_status launch(const bl_module_kernel *kernel, const bl_stream *stream, int64_t n,
                        const void *arguments, bl_error *error) {
  BL_TRY(async_may_fail("launch", error));
  launching l = {.on_host = kernel->on_host, .n = n};
  async_require(kernel->size <= sizeof l.arguments, "too many bytes of arguments");
  memcpy(l.arguments, arguments, kernel->size);
  for (size_t i = 0; i < kernel->n_arguments; i++) {
    if (kernel->pointers[i] < 0) continue;
    void **pointer = (void **)(l.arguments + kernel->pointers[i]);
    if (*pointer) *pointer = async_real(stream->device, *pointer);
  }
  async_enqueue(stream, run_kernel, &l, offsetof(launching, arguments) + kernel->size);
  return BL_OK;
}

const bl_backend async_backend = {
    .name = "test",
    .count = count_devices,
    .open = open_device,
    .alloc = alloc,
    .free = free_memory,
    .stream_init = async_stream_init,
    .stream_release = async_stream_release,
    .event_new = async_event_new,
    .event_free = async_event_free,
    .event_record = async_event_record,
    .event_wait = async_event_wait,
    .elapsed = async_elapsed,
    .range = async_range,
    .stream_wait = async_stream_wait,
    .copy = copy,
    .convert = convert,
    .count_nonfinite = count_nonfinite,
    .launch = launch,
    .kernels = async_graph_kernels,
};
