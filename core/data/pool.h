/* The caching allocator. Each batch has its own pools, so they need no lock, and device memory is
 * reused only in the order of that batch's stream. */
#ifndef BEAMLET_DATA_POOL_H
#define BEAMLET_DATA_POOL_H

#include "beamlet/backend.h"

typedef struct bl_buffer bl_buffer;
struct bl_buffer {
  void *data;
  int size_class;  /* it holds 2^size_class bytes */
  bl_buffer *next; /* free for the holder's use while the buffer is taken */
};

/* Start with `device` and `memory` set and the rest zero. */
typedef struct bl_pool {
  const bl_device *device;
  bl_memory memory;
  bl_buffer *idle[64];
  size_t held;  /* bytes that the backend has given */
  size_t taken; /* of those, in use */
  size_t peak;  /* of `taken`, since the last trim */
} bl_pool;

BL_MUST_USE bl_status bl_pool_take(bl_pool *pool, size_t bytes, bl_buffer **buffer,
                                   bl_error *error);
void bl_pool_give(bl_pool *pool, bl_buffer *buffer);
/* Frees the idle buffers if the pool holds far more than was lately needed, so that one huge event
 * does not keep its memory. No enqueued work may use them. */
BL_MUST_USE bl_status bl_pool_trim(bl_pool *pool, bl_error *error);
/* Frees the idle buffers. */
BL_MUST_USE bl_status bl_pool_release(bl_pool *pool, bl_error *error);

#endif
