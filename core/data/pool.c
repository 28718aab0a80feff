#include "data/pool.h"

#include <stdlib.h>
#include <string.h>

/* Lets AddressSanitizer see the bounds that were asked for, not those of the size class. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define GUARD(device, verb, data, bytes) \
  ((device)->backend->host ? ASAN_##verb##_MEMORY_REGION(data, bytes) : (void)0)
#else
#define GUARD(device, verb, data, bytes) ((void)0)
#endif

enum { SMALLEST_CLASS = 8, LARGEST_CLASS = 48, SLACK = 32 << 20 };

bool bl_is_shortage(bl_status status, const bl_error *error) {
  return status == BL_ERR_DEVICE && strstr(error->message, BL_OUT_OF_MEMORY);
}

static bl_buffer *pop(bl_buffer **list) {
  bl_buffer *first = *list;
  if (first) *list = first->next;
  return first;
}

static void push(bl_buffer **lists, bl_buffer *buffer) {
  buffer->next = lists[buffer->size_class];
  lists[buffer->size_class] = buffer;
}

static bl_status wait_for(const bl_stream *stream, bl_error *error) {
  const bl_backend *backend = stream->device->backend;
  void *event = NULL;
  bl_error later;
  BL_TRY(backend->event_new(stream->device, &event, error));
  bl_status status = backend->event_record(stream, event, error);
  if (status == BL_OK) status = backend->event_wait(stream->device, event, error);
  bl_status freed = backend->event_free(stream->device, event, status == BL_OK ? error : &later);
  return status == BL_OK ? freed : status;
}

static bl_status allocate(bl_pool *pool, size_t size, void **data, bl_error *error) {
  const bl_device *device = pool->device;
  bl_stock *stock = pool->stock;
  bl_status status = device->backend->alloc(device, pool->memory, size, data, error);
  if (!stock) return status;
  if (bl_is_shortage(status, error)) {
    pool->ran_short = true;
    BL_TRY(wait_for(pool->stream, error));
    BL_TRY(bl_pool_drop_caches(pool, error));
    status = device->backend->alloc(device, pool->memory, size, data, error);
  }
  BL_TRY_IN(status, error, "%zu more bytes are needed on device %d", size, device->index);
  pthread_mutex_lock(&stock->lock);
  stock->held += size;
  if (stock->held > stock->peak) stock->peak = stock->held;
  pthread_mutex_unlock(&stock->lock);
  return BL_OK;
}

static bl_status obtain(bl_pool *pool, int size_class, bl_buffer **buffer, bl_error *error) {
  if (pool->stock) {
    pthread_mutex_lock(&pool->stock->lock);
    *buffer = pop(&pool->stock->idle[size_class]);
    pthread_mutex_unlock(&pool->stock->lock);
    if (*buffer) return BL_OK;
  }
  bl_buffer *fresh = malloc(sizeof *fresh);
  if (!fresh) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
  fresh->size_class = size_class;
  bl_status status = allocate(pool, (size_t)1 << size_class, &fresh->data, error);
  if (status == BL_OK) {
    *buffer = fresh;
  } else {
    free(fresh);
  }
  return status;
}

bl_status bl_pool_take(bl_pool *pool, size_t bytes, bl_buffer **buffer, bl_error *error) {
  int size_class = bytes <= 1U << SMALLEST_CLASS ? SMALLEST_CLASS : 64 - __builtin_clzl(bytes - 1);
  if (size_class > LARGEST_CLASS) {
    return BL_FAIL(error, BL_ERR_DEVICE, "out of memory: %zu bytes are needed at once", bytes);
  }
  size_t size = (size_t)1 << size_class;
  bl_buffer *found = pop(&pool->idle[size_class]);
  if (!found) {
    BL_TRY(obtain(pool, size_class, &found, error));
    pool->held += size;
    GUARD(pool->device, POISON, found->data, size);
  }
  GUARD(pool->device, UNPOISON, found->data, bytes);
  found->next = NULL;
  pool->taken += size;
  if (pool->taken > pool->peak) pool->peak = pool->taken;
  *buffer = found;
  return BL_OK;
}

void bl_pool_give(bl_pool *pool, bl_buffer *buffer) {
  size_t size = (size_t)1 << buffer->size_class;
  GUARD(pool->device, POISON, buffer->data, size);
  pool->taken -= size;
  push(pool->idle, buffer);
}

bl_status bl_pool_trim(bl_pool *pool, bl_error *error) {
  bool excess = pool->held > 4 * pool->peak + SLACK;
  pool->peak = pool->taken;
  return excess ? bl_pool_release(pool, error) : BL_OK;
}

/* Takes the bytes off `held`. */
static bl_status free_idle(const bl_device *device, bl_memory memory, bl_buffer **idle,
                           size_t *held, bl_error *error) {
  bl_status result = BL_OK;
  for (int size_class = SMALLEST_CLASS; size_class <= LARGEST_CLASS; size_class++) {
    for (bl_buffer *buffer; (buffer = pop(&idle[size_class]));) {
      *held -= (size_t)1 << size_class;
      GUARD(device, UNPOISON, buffer->data, (size_t)1 << size_class);
      bl_status status = device->backend->free(device, memory, buffer->data, error);
      if (status != BL_OK) result = status;
      free(buffer);
    }
  }
  return result;
}

static bl_status release_stock(bl_stock *stock, bl_error *error) {
  pthread_mutex_lock(&stock->lock);
  bl_status status = free_idle(stock->device, BL_MEMORY_DEVICE, stock->idle, &stock->held, error);
  pthread_mutex_unlock(&stock->lock);
  return status;
}

bl_status bl_pool_release(bl_pool *pool, bl_error *error) {
  if (!pool->stock) return free_idle(pool->device, pool->memory, pool->idle, &pool->held, error);
  bl_pool_return(pool);
  return release_stock(pool->stock, error);
}

void bl_pool_return(bl_pool *pool) {
  pthread_mutex_lock(&pool->stock->lock);
  for (int size_class = SMALLEST_CLASS; size_class <= LARGEST_CLASS; size_class++) {
    for (bl_buffer *buffer; (buffer = pop(&pool->idle[size_class]));) {
      pool->held -= (size_t)1 << size_class;
      push(pool->stock->idle, buffer);
    }
  }
  pthread_mutex_unlock(&pool->stock->lock);
}

bl_status bl_pool_drop_caches(bl_pool *pool, bl_error *error) {
  const bl_stock *stock = pool->stock;
  for (size_t i = 0; i < stock->n_spares; i++) stock->spares[i].drop(stock->spares[i].object);
  return bl_pool_release(pool, error);
}
