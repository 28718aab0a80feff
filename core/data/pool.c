#include "data/pool.h"

#include <stdlib.h>

/* Lets AddressSanitizer see the bounds that were asked for, not those of the size class. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define GUARD(pool, verb, data, bytes) \
  ((pool)->device->backend->host ? ASAN_##verb##_MEMORY_REGION(data, bytes) : (void)0)
#else
#define GUARD(pool, verb, data, bytes) ((void)0)
#endif

enum { SMALLEST_CLASS = 8, LARGEST_CLASS = 48, SLACK = 32 << 20 };

bl_status bl_pool_take(bl_pool *pool, size_t bytes, bl_buffer **buffer, bl_error *error) {
  int size_class = bytes <= 1U << SMALLEST_CLASS ? SMALLEST_CLASS : 64 - __builtin_clzl(bytes - 1);
  if (size_class > LARGEST_CLASS) {
    return BL_FAIL(error, BL_ERR_DEVICE, "out of memory: %zu bytes are needed at once", bytes);
  }
  size_t size = (size_t)1 << size_class;
  bl_buffer *found = pool->idle[size_class];
  if (found) {
    pool->idle[size_class] = found->next;
  } else {
    found = malloc(sizeof *found);
    if (!found) return BL_FAIL(error, BL_ERR_DEVICE, "out of memory");
    bl_status status =
        pool->device->backend->alloc(pool->device, pool->memory, size, &found->data, error);
    if (status != BL_OK) {
      free(found);
      return status;
    }
    found->size_class = size_class;
    pool->held += size;
    GUARD(pool, POISON, found->data, size);
  }
  GUARD(pool, UNPOISON, found->data, bytes);
  found->next = NULL;
  pool->taken += size;
  if (pool->taken > pool->peak) pool->peak = pool->taken;
  *buffer = found;
  return BL_OK;
}

void bl_pool_give(bl_pool *pool, bl_buffer *buffer) {
  size_t size = (size_t)1 << buffer->size_class;
  GUARD(pool, POISON, buffer->data, size);
  pool->taken -= size;
  buffer->next = pool->idle[buffer->size_class];
  pool->idle[buffer->size_class] = buffer;
}

bl_status bl_pool_trim(bl_pool *pool, bl_error *error) {
  bool excess = pool->held > 4 * pool->peak + SLACK;
  pool->peak = pool->taken;
  return excess ? bl_pool_release(pool, error) : BL_OK;
}

bl_status bl_pool_release(bl_pool *pool, bl_error *error) {
  bl_status result = BL_OK;
  for (int size_class = SMALLEST_CLASS; size_class <= LARGEST_CLASS; size_class++) {
    for (bl_buffer *buffer; (buffer = pool->idle[size_class]);) {
      pool->idle[size_class] = buffer->next;
      pool->held -= (size_t)1 << size_class;
      GUARD(pool, UNPOISON, buffer->data, (size_t)1 << size_class);
      bl_status status =
          pool->device->backend->free(pool->device, pool->memory, buffer->data, error);
      if (status != BL_OK) result = status;
      free(buffer);
    }
  }
  return result;
}
